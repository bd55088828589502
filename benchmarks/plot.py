"""Draws the decode steps from `ttsaccel bench --json` and `peers.py --json`. Needs matplotlib."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

COLOURS = {"engine": "#0072b2", "llama.cpp": "#e69f00", "CTranslate2": "#009e73"}
TITLES = {"accel=False": "transformers"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("reports", type=Path, nargs="+", help="one panel each, as only a run's own figures compare")
    args = parser.parse_args()
    figure, [panels] = plt.subplots(1, len(args.reports), figsize=(5.5 * len(args.reports), 3.6), squeeze=False)
    for panel, path in zip(panels, args.reports, strict=True):
        rows = [row for row in json.loads(path.read_text())["rows"] if row["name"].startswith("step")][:3]
        names = list(rows[0]["values"])
        for index, name in enumerate(names):
            shift = (index - (len(names) - 1) / 2) * 0.8 / len(names)  # of this bar within its group
            places = [group + shift for group in range(len(rows))]
            times = [row["values"][name] for row in rows]
            label = f"{TITLES.get(name, name)}, {rows[0]['precisions'][name]}"
            bars = panel.barh(places, times, 0.75 / len(names), label=label, color=COLOURS.get(name, "#999"))
            panel.bar_label(bars, fmt=" %.3g")
        panel.set_yticks(range(len(rows)), [row["name"].split(", ")[1] for row in rows])
        panel.set_xlabel("Milliseconds a decode step (shorter is better)")
        panel.invert_yaxis()
        panel.margins(x=0.12)
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(
            frameon=False, fontsize="small", columnspacing=1, ncols=len(names), loc="lower left", bbox_to_anchor=(0, 1)
        )
    figure.tight_layout()
    figure.savefig(args.output, dpi=110)


if __name__ == "__main__":
    main()
