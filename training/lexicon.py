"""Packs CMUdict's first pronunciations into the package."""

import lzma
import re
from pathlib import Path

from ttsaccel.models.nano.phones import DATA


def pack(cmudict: Path) -> None:
    entries = (line.split(" #")[0] for line in cmudict.read_text("utf-8").splitlines())
    kept = sorted(entry for entry in entries if re.match(r"[a-z]+('[a-z]+)* ", entry))
    packed = lzma.compress("\n".join(kept).encode(), preset=9 | lzma.PRESET_EXTREME)
    (DATA / "cmudict.txt.xz").write_bytes(packed)
