"""Subtitles: each cue is a row with a start and a duration, on one track."""

import html
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pysubs2

from ttsaccel.batch.cast import VoiceResolver
from ttsaccel.batch.readers import decoding, fields, tags
from ttsaccel.batch.readers.markup import unwrapped
from ttsaccel.batch.rows import Diagnostics, Output, Place, Row, count_rows
from ttsaccel.batch.settings import Settings
from ttsaccel.errors import InputError

LATEST = 24 * 3600  # seconds
LONGEST_CUE = 10_000  # characters
STAMP = r"(?:(\d{1,4}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,3}))?"
TIMING = re.compile(rf"{STAMP}\s*-{{1,2}}>\s*{STAMP}(?:\s.*)?")
LIKE_TIMING = re.compile(r"^[-\d].{0,30}-->|^\d+:\d\d:\d\d[.,:]\d+\W{1,9}\d+:\d\d")
SPEAKER_TAG = re.compile(r"<v(?:\.[^\s<>]{1,100})?\s([^<>\[\]]{1,200})>")
LABEL = re.compile(r"\[([^\[\]:]{1,40})\]:?|([^:：\[\]]{1,40})[:：]")
# Furigana; tags, but not pronunciation marks; ASS overrides; the dash of a new speaker; notes of music.
MARKUP = re.compile(r"<rt>[^<]{0,200}|</?[A-Za-z\d][^<>|]{0,200}>|\{\\[^{}]{0,500}\}|[♪♫]")
SOUND = re.compile(r"\[(?!\s*(?:voice|pause)\s*[:：])[^\[\]]{0,200}\]", re.IGNORECASE)


class Cue(NamedTuple):
    place: Place
    start: float
    end: float
    text: str
    speaker: str = ""


def read(file: Path, settings: Settings, voices: VoiceResolver, diagnostics: Diagnostics) -> list[Output]:
    text = decoding.read(file, settings.encoding, diagnostics)
    substation = file.suffix.lower() in (".ass", ".ssa")
    cues = list(events(text, diagnostics) if substation else timed_blocks(text, diagnostics))
    rows, options, seen = list[Row](), fields.options({}, settings.defaults), set()
    for cue in sorted(cues, key=lambda cue: cue.start):
        with diagnostics.at(cue.place):
            if len(cue.text) > LONGEST_CUE:
                raise InputError(f"The cue is longer than {LONGEST_CUE:,} characters.")
            if not tags.has_words(words := speech_of(cue, voices, diagnostics)):
                diagnostics.note(cue.place, "The cue has no words, and is left silent.")
            elif not 0 <= cue.start < cue.end <= LATEST:
                raise InputError(f"A cue must end after it starts, and within {LATEST // 3600} hours.")
            elif (cue.start, cue.end, words) not in seen:  # ASS draws a line twice for a shadow
                seen.add((cue.start, cue.end, words))
                fitted = options | {"duration": round(cue.end - cue.start, 3)}
                turns = tags.rows_of(cue.place, words, voices.default, fitted, voices.named)
                turns[0].start = cue.start
                rows += turns
                count_rows(len(rows))
    return [Output(settings.output or Path(), rows)]


def timed_blocks(text: str, diagnostics: Diagnostics) -> Iterator[Cue]:
    """SRT and VTT. pysubs2 would give no lines, and would speak VTT's notes, cue names and any mistyped time."""
    lines = [line.strip() for line in text.split("\n")]
    heads = []
    for at, line in enumerate(lines):
        if TIMING.fullmatch(line[:300]) or LIKE_TIMING.search(line[:300]):
            heads.append(at)
            count_rows(len(heads))
    vtt = text.lstrip().startswith("WEBVTT")
    for head, following in zip(heads, [*heads[1:], len(lines)], strict=False):
        body = lines[head + 1 : following]
        if not (match := TIMING.fullmatch(lines[head][:300])):
            diagnostics.problem(Place(head + 1), "Write the times like 00:00:01,000 --> 00:00:03,400.")
            continue
        if vtt and "" in body:  # a blank line ends the cue; notes and the next cue's name may follow
            body = body[: body.index("")]
        elif following < len(lines):
            body = without_next_number(body, lines[head - 1] if head else "")
        if re.search(r"\S\n\n+\d+\n\S", words := "\n".join(body)):
            diagnostics.problem(Place(head + 1), "The cue after this one has no times.")
        yield Cue(Place(head + 1), seconds(*match.groups()[:4]), seconds(*match.groups()[4:]), words)


def without_next_number(body: list[str], number: str) -> list[str]:
    """It follows a blank line, or else counts on from this cue's. Any other number is to be spoken."""
    *rest, last = "\n".join(body).rstrip().split("\n")
    counts_on = number.isdecimal() and len(number) < 10 and last == str(int(number) + 1)
    return rest if counts_on or (last.isdecimal() and rest[-1:] == [""]) else body


def seconds(hours: str | None, minutes: str, whole: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + int(whole) + float(f"0.{fraction or 0}")


def events(text: str, diagnostics: Diagnostics) -> Iterator[Cue]:
    """ASS and SSA, a line at a time, so that each fault has its line."""
    count, names = 0, "layer start end style name marginl marginr marginv effect text".split()
    usual = list(names)
    for number, line in enumerate(io.StringIO(text), 1):
        kind, _, rest = (part.strip() for part in line.partition(":"))
        if kind.lower() == "format" and rest.lower().endswith("text"):
            names = [name.strip().replace("actor", "name") for name in rest.lower().split(",")]
        if kind.lower() != "dialogue":
            continue
        count_rows(count := count + 1)
        with diagnostics.at(Place(number)):
            if re.search(r"\\p[1-9]", rest):  # a drawing
                continue
            try:
                # pysubs2 does not read the Format line, so the fields are put in the order that it expects.
                given = dict(zip(names, rest[: 2 * LONGEST_CUE].split(",", len(names) - 1), strict=True))
                kept = {name: given[name] for name in ("start", "end", "text")} | {"name": given.get("name", "")}
                ordered = "Dialogue: " + ",".join(kept.get(name, "0") for name in usual)
                [event] = pysubs2.SSAFile.from_string(ordered, "ass")
            except (KeyError, ValueError) as error:
                raise InputError("The dialogue line lacks a field, or has a time unlike 0:00:01.00.") from error
            yield Cue(Place(number), event.start / 1000, event.end / 1000, event.plaintext, event.name.strip())


def speech_of(cue: Cue, voices: VoiceResolver, diagnostics: Diagnostics) -> str:
    """The words, with each speaker who has a voice as a voice tag."""

    def tag(speaker: str) -> str:
        if not voices.knows(speaker := html.unescape(speaker).strip()):
            diagnostics.note(cue.place, f"Speaker {speaker!r} has the default voice. See --voices and --speaker.")
        return f"[voice:{speaker if voices.knows(speaker) else 'default'}]"

    lines = [tag(cue.speaker)] if cue.speaker else []
    text = SPEAKER_TAG.sub(lambda match: tag(match[1]), cue.text.replace("\\N", "\n").replace("\\h", " "))
    for line in html.unescape(MARKUP.sub("", text)).split("\n"):
        line = re.sub(r"^(?:[-–—](?!\d)|>>)\s*", "", line.strip())
        if (label := LABEL.match(line)) and voices.knows(name := (label[1] or label[2]).strip()):
            line = tag(name) + line[label.end() :]
        lines.append(line)
    words = unwrapped("\n".join(lines))
    if SOUND.search(words):
        diagnostics.note(cue.place, "Text in square brackets is taken for a sound, and is not spoken.")
    return " ".join(SOUND.sub(" ", words).split())
