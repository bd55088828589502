"""Tells the dash that opens a speaker's line in subtitles from a minus sign."""

import re
from collections.abc import Iterator

from ttsaccel.batch.readers.cues import Cue
from ttsaccel.batch.readers.paragraphs import ends_sentence

DASH = "[-‐–—]"
BEFORE_DIGIT = re.compile(rf"{DASH}(?=\d)")
BEFORE_WORD = re.compile(rf"^{DASH}(?=[^\d\s-])", re.MULTILINE)
SECOND_SPEAKER = re.compile(rf"(?<=[.!?…。！？]) ?(?={DASH}\d)")  # in a line that holds two
TEMPERATURE = re.compile(r".[\d.,]+ ?(?:[°º℃℉度]|degrees?\b|grados?\b|celsius|fahrenheit|[CF]\b)", re.IGNORECASE)
UNFINISHED = re.compile(r"(?:[,:=]|\b(?:to|of|at|is|was|be|about|around|below|and|or|a|de|es|hasta|los))$")


def with_spaced_dashes(cues: list[Cue]) -> list[Cue]:
    """Put a space after each speaker's dash that touches a number, so that any other is a minus sign."""
    file_has_tight_dashes = any(BEFORE_WORD.search(cue.text) for cue in cues)
    return [cue._replace(text="\n".join(spaced_lines(cue.text, file_has_tight_dashes))) for cue in cues]


def spaced_lines(text: str, file_has_tight_dashes: bool) -> Iterator[str]:
    if re.match(DASH, text):
        text = SECOND_SPEAKER.sub("\n", text)
    lines = text.split("\n")
    dash_count = sum(bool(re.match(DASH, line)) for line in lines)
    for previous, line in zip(["", *lines], lines, strict=False):
        if not BEFORE_DIGIT.match(line) or UNFINISHED.search(previous):
            opens_turn = False
        elif line.startswith("—"):
            opens_turn = True
        elif TEMPERATURE.match(line):
            opens_turn = dash_count > 1 and BEFORE_WORD.search(text) is not None
        elif dash_count > 1:
            opens_turn = True
        else:  # some files mark only the second speaker, and some mark every line
            opens_turn = ends_sentence(previous) if previous else file_has_tight_dashes
        yield f"- {line[1:]}" if opens_turn else line
