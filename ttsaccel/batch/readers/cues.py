"""Parses SRT, VTT, ASS and SSA files into cues, each with its line."""

import io
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import pysubs2

from ttsaccel.batch.rows import Diagnostics, Place, count_rows
from ttsaccel.errors import InputError
from ttsaccel.text.normalize import numbers
from ttsaccel.text.normalize.notation import roman_value

LONGEST_CUE = 10_000  # characters
LONGEST_TIMING = 300  # characters
LONGEST_NUMBER = 40  # characters
STAMP = r"(?:(\d{1,4}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,3}))?"
TIMING = re.compile(rf"{STAMP}\s*-{{1,2}}>\s*{STAMP}(?!\S)")
LIKE_TIMING = re.compile(r"^[-\d].{0,30}-->|^\d+:\d\d:\d\d[.,:]\d+\W{1,9}\d+:\d\d|^\d+:\d\d[.,]\d{3}\W{1,9}\d+:\d\d")
CUE_SETTINGS = re.compile(r"(?:\s+[A-Za-z][\w-]*\s?[:=]\s?\S+)*")  # align:start, or SRT's X1:100
VTT_METADATA = re.compile(r"(?:NOTE|WEBVTT)(?:\s|$)|(?:STYLE|REGION|Style:|##)$")
VTT_HEADER = re.compile(r"[\w-]+\s?[:=]")  # Kind: captions
LOST_TIMES = re.compile(r"\S\n\n+\d+\n\S")  # a cue's number, straight above its text
# A cue's number as editors and translating programs leave it: 2., #2, (2), Cue 2, 1,002, 2a or <i>2</i>.
ALTERED_NUMBER = re.compile(
    r"(?:<\w+>)?\W{0,3}(?i:(?:cue|sub\w*|caption|line|no|n[º°]|第) ?\W{0,2})?(\d{1,3}(?:[ ,.]?\d{3}){0,2})"
    r"(?:[a-zº°号]|st|nd|rd|th|[-.]\d)?\W{0,3}(?:</\w+>)?"
)
ASS_FIELDS = ("layer", "start", "end", "style", "name", "marginl", "marginr", "marginv", "effect", "text")
ASS_DRAWING = re.compile(r"\{[^{}]{0,500}\\p[1-9].*?(?:\\p0[^{}]{0,500}\}|$)")
ASS_OTHER_EVENTS = ("comment", "format", "picture", "sound", "movie", "command")


class Cue(NamedTuple):
    """A subtitle. Times are in seconds."""

    place: Place
    start: float
    end: float
    text: str
    speaker: str | None = None


def timed_blocks(text: str, diagnostics: Diagnostics) -> Iterator[Cue]:
    """Parse SRT or VTT. pysubs2 would give no lines, and would speak VTT's notes, cue names and any mistyped time.

    Args:
        text: The file's text.
        diagnostics: Collects mistyped times, and text that belongs to no cue.

    Returns:
        The cues in the file's order.

    Raises:
        LimitError: There are too many cues.
    """
    lines = text.split("\n")
    is_vtt = text.lstrip().startswith("WEBVTT")
    timing_indices = []
    for index, line in enumerate(lines):
        start = line.strip()[:LONGEST_TIMING]
        if TIMING.match(start) or LIKE_TIMING.search(start):
            timing_indices.append(index)
            count_rows(len(timing_indices))
    if timing_indices:
        note_text_above(lines[: timing_indices[0]], is_vtt, diagnostics)
    for count, (index, next_index) in enumerate(pairwise([*timing_indices, len(lines)]), 1):
        place = Place(index + 1)
        line = lines[index].strip()
        timing = TIMING.match(line[:LONGEST_TIMING])
        if not timing:
            diagnostics.problem(place, "Write the times like 00:00:01,000 --> 00:00:03,400.")
            continue
        body = lines[index + 1 : next_index]
        has_next = next_index < len(lines)
        if is_vtt:
            body = vtt_text(body, has_next)
        body = [part.strip() for part in body]
        if has_next:
            own_number = cue_number(lines[index - 1].strip(), count) if index else None
            body = without_next_number(body, own_number)
        after_times = line[timing.end() :]
        if not CUE_SETTINGS.fullmatch(after_times[:LONGEST_TIMING]):
            body.insert(0, after_times.strip())
        words = "\n".join(body).strip()
        if LOST_TIMES.search(words):
            diagnostics.problem(place, "The cue after this one has no times.")
        yield Cue(place, seconds(*timing.groups()[:4]), seconds(*timing.groups()[4:]), words)


def note_text_above(lines: list[str], is_vtt: bool, diagnostics: Diagnostics) -> None:
    """Report what stands above the first cue, unless it is that cue's number or name, or VTT's header."""
    in_metadata = False
    for number, line in enumerate(lines, 1):
        if is_vtt and VTT_METADATA.match(line.strip()):
            in_metadata = True
        elif not line:
            in_metadata = False
        is_metadata = is_vtt and (in_metadata or number == len(lines) or VTT_HEADER.match(line))
        if not is_metadata and any(map(str.isalpha, line)):
            diagnostics.note(Place(number), "Text above the first cue has no times, and is not spoken.")


def vtt_text(body: list[str], has_next: bool) -> list[str]:
    """The lines between two timings, without notes, styles and the next cue's name.

    Only an empty line ends a cue in VTT, and automatic captions pad theirs with a line of spaces. Stray text after an
    empty line is kept, although a player would drop it.
    """
    if has_next and len(body) > 1 and body[-1].strip() and not body[-2].strip():
        is_padded_text = body[-2] != "" and not "".join(body[:-1]).strip()
        if not is_padded_text:
            body = body[:-1]
    kept = []
    in_metadata = False
    after_blank = False
    for line in body:
        if after_blank and VTT_METADATA.match(line.strip()):
            in_metadata = True
        elif not line:
            in_metadata = False
        if not in_metadata:
            kept.append(line)
        after_blank = not line.strip()
    return kept


def cue_number(line: str, expected: int | None) -> int | None:
    """The number that a line holds, if it holds no more. In words or Roman numerals, it must be the one expected."""
    if len(line) > LONGEST_NUMBER:
        return None
    digits = ALTERED_NUMBER.fullmatch(line)
    if digits:
        return int(re.sub(r"\D", "", digits[1]))
    words = " ".join(re.findall(r"\w+", line.lower()))
    if not words or expected is None:
        return None
    is_expected = roman_value(words) == expected or any(
        words == numbers.spell_out(expected, lang) for lang in ("en", "es", "zh")
    )
    return expected if is_expected else None


def without_next_number(body: list[str], own_number: int | None) -> list[str]:
    """The next cue's number follows a blank line, or else counts on from this cue's. Any other is to be spoken."""
    *rest, last = "\n".join(body).rstrip().split("\n")
    stands_above_times = body[-1:] != [""]
    follows_blank = bool(rest) and rest[-1] == "" and (any(rest) or stands_above_times)
    if not follows_blank and not (stands_above_times and any(map(str.isdecimal, last))):
        return body
    expected = None if own_number is None else own_number + 1
    number = cue_number(last, expected)
    if number is None:
        return body
    return rest if number == expected or (follows_blank and (stands_above_times or last.isdecimal())) else body


def seconds(hours: str | None, minutes: str, whole: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + int(whole) + float(f"0.{fraction or 0}")


def events(text: str, diagnostics: Diagnostics) -> Iterator[Cue]:
    """Parse ASS or SSA, a line at a time, so that each fault has its line.

    Args:
        text: The file's text.
        diagnostics: Collects damaged lines.

    Returns:
        The dialogue lines in the file's order, without their override codes and drawings.

    Raises:
        LimitError: There are too many lines of dialogue.
    """
    names = list(ASS_FIELDS)
    in_events = False
    count = 0
    for number, line in enumerate(io.StringIO(text), 1):
        kind, _, values = line.partition(":")
        kind = kind.strip().lower()
        values = values.strip()
        if re.fullmatch(r"\[[\w +]+\]", kind):
            in_events = kind == "[events]"
        elif kind == "format" and values.lower().endswith("text"):
            names = [name.strip().replace("actor", "name") for name in values.lower().split(",")]
        elif kind == "dialogue":
            count += 1
            count_rows(count)
            with diagnostics.at(Place(number)):
                yield dialogue_cue(Place(number), names, values)
        elif in_events and kind and kind not in ASS_OTHER_EVENTS and not kind.startswith((";", "!")):
            diagnostics.note(Place(number), "The line does not start with Dialogue, and is not spoken.")


def dialogue_cue(place: Place, names: list[str], values: str) -> Cue:
    values = ASS_DRAWING.sub("", values)
    try:
        given = dict(zip(names, values.split(",", len(names) - 1), strict=True))
        # pysubs2 does not read the Format line, so the fields are put in the order that it expects.
        kept = {"start": given["start"], "end": given["end"], "text": given["text"][: 10 * LONGEST_CUE]}
        ordered = ",".join(kept.get(name, "0") for name in ASS_FIELDS)
        [event] = pysubs2.SSAFile.from_string(f"Dialogue: {ordered}", "ass")
    except (KeyError, ValueError) as error:
        raise InputError("The dialogue line lacks a field, or has a time unlike 0:00:01.00.") from error
    if len(given["text"]) > 10 * LONGEST_CUE:
        raise InputError(f"The cue is longer than {LONGEST_CUE:,} characters.")
    return Cue(place, event.start / 1000, event.end / 1000, event.plaintext, given.get("name", "").strip() or None)
