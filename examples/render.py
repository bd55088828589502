"""Renders the sample book to one M4B with chapter marks. Stop it and run it again: it goes on where it was.

python examples/render.py [MODEL]
"""

import sys
from pathlib import Path

from ttsaccel.batch import render

report = render(
    Path(__file__).with_name("book.md"),
    model=sys.argv[1] if len(sys.argv) > 1 else "nano",
    output="out/keeper.m4b",
    loudness=-20,
    srt=True,
    progress=lambda done, total: print(f"{done} of {total}", end="\r"),
)
for row in report.rows:
    outcome = row.error or f"{row.duration:.1f} s, seed {row.seed}"
    print(f"{row.where}: {outcome}")
print("Wrote", *report.files)
sys.exit(bool(report.failures))
