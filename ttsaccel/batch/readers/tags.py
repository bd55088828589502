"""`[voice:name]` tags. Pause tags are `infer`'s, except where there are no words beside them."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ttsaccel.batch.rows import Place, Reference, Row, count_rows
from ttsaccel.errors import InputError
from ttsaccel.text import clean
from ttsaccel.text.split import MARK

VOICE = re.compile(r"\[\s{0,9}voice\s{0,9}[:：]([^\[\]\n]{0,200})\]", re.IGNORECASE)
OPENING = re.compile(r"\[\s{0,9}(voice|pause)\s{0,9}[:：]", re.IGNORECASE)


class Turn(NamedTuple):
    voice: str | None  # None before the first tag
    text: str


def turns(text: str) -> list[Turn]:
    parts = VOICE.split(text)
    count_rows(len(parts) // 2)
    if not all(names := [name.strip() for name in parts[1::2]]) and names:
        raise InputError("A voice tag needs a name, like [voice:anna].")
    for part in parts[::2]:
        if match := OPENING.search(clean.PAUSE.sub(" ", part)):
            raise InputError(f"A {match[1].lower()} tag is malformed. Write it like [voice:anna] or [pause:1.5s].")
    return [Turn(name, part.strip()) for name, part in zip([None, *names], parts[::2], strict=True)]


def untagged(text: str) -> str:
    return " ".join(clean.PAUSE.sub(" ", VOICE.sub(" ", text)).split())


def unmarked(text: str) -> str:
    """Pronunciation marks give way to their words."""
    return re.sub(MARK, r"\1", text)


def has_words(text: str) -> bool:
    return any(map(str.isalnum, untagged(text)))


def silence(text: str) -> float:
    return sum(map(clean.seconds, clean.PAUSE.findall(text)))


def rows_of(
    place: Place, text: str, voice: Reference, options: dict[str, Any], named: Callable[[str], Reference]
) -> list[Row]:
    """A manifest's row or a cue: one Row for each voice. They share its duration by their lengths."""
    rows, waiting = list[Row](), 0.0
    for name, words in turns(text):
        voice = named(name) if name else voice
        if has_words(words):
            rows.append(Row(place, words, voice, options, before=waiting))
            waiting = 0
        else:
            waiting += silence(words)
    if not rows:
        raise InputError("The text has nothing to speak.")
    rows[-1].after = waiting
    pauses = waiting + sum(row.before for row in rows)
    if "duration" in options and (pauses or rows[1:]):
        if pauses >= options["duration"] > 0:
            raise InputError("The pauses leave no time for the words.")
        each = (options["duration"] - pauses) / sum(len(row.text) for row in rows)
        for row in rows:
            row.options = options | {"duration": round(each * len(row.text), 3)}
    return rows
