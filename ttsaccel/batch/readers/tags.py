"""`[voice:name]` tags. Pause tags are left for `infer`, except where there are no words beside them."""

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
    """The text between one voice tag and the next."""

    voice: str | None  # None before the first tag
    text: str


def turns(text: str) -> list[Turn]:
    """Split a text at its voice tags.

    Args:
        text: A paragraph, a cue or a manifest's text.

    Returns:
        The text before the first tag, and then a turn for each tag.

    Raises:
        InputError: A voice or pause tag is malformed.
    """
    parts = VOICE.split(text)
    count_rows(len(parts) // 2)
    names = [name.strip() for name in parts[1::2]]
    texts = parts[::2]
    if "" in names:
        raise InputError("A voice tag needs a name, like [voice:anna].")
    for part in texts:
        malformed = OPENING.search(clean.PAUSE.sub(" ", part))
        if malformed:
            raise InputError(f"A {malformed[1].lower()} tag is malformed. Write it like [voice:anna] or [pause:1.5s].")
    return [Turn(name, part.strip()) for name, part in zip([None, *names], texts, strict=True)]


def untagged(text: str) -> str:
    """The text without its voice and pause tags."""
    without_voices = VOICE.sub(" ", text)
    return " ".join(clean.PAUSE.sub(" ", without_voices).split())


def unmarked(text: str) -> str:
    """The text with each pronunciation mark replaced by its word."""
    return re.sub(MARK, r"\1", text)


def has_words(text: str) -> bool:
    return any(map(str.isalnum, untagged(text)))


def silence(text: str) -> float:
    """The seconds that the text's pause tags add up to."""
    return sum(map(clean.seconds, clean.PAUSE.findall(text)))


def rows_of(
    place: Place, text: str, voice: Reference, options: dict[str, Any], find_voice: Callable[[str], Reference]
) -> list[Row]:
    """Turn a manifest's record or a cue into one row for each voice in it.

    Args:
        place: Where the text stands in its file.
        text: The text, with any tags.
        voice: The voice before the first tag.
        options: Keywords of `infer`. The rows share its `duration`.
        find_voice: Looks up the name in a tag.

    Returns:
        At least one row.

    Raises:
        InputError: A tag is malformed or names no voice, or there is nothing to speak.
    """
    rows: list[Row] = []
    pause = 0.0  # asked for by turns that have no words
    for name, words in turns(text):
        if name:
            voice = find_voice(name)
        if has_words(words):
            rows.append(Row(place, words, voice, options, before=pause))
            pause = 0
        else:
            pause += silence(words)
    if not rows:
        raise InputError("The text has nothing to speak.")
    rows[-1].after = pause
    if "duration" in options:
        share_duration(rows, options["duration"])
    return rows


def share_duration(rows: list[Row], duration: float) -> None:
    """Give each row a part of the duration, in proportion to its length."""
    pauses = rows[-1].after + sum(row.before for row in rows)
    if len(rows) == 1 and not pauses:
        return
    if pauses >= duration > 0:
        raise InputError("The pauses leave no time for the words.")
    per_character = (duration - pauses) / sum(len(row.text) for row in rows)
    for row in rows:
        row.options = row.options | {"duration": round(per_character * len(row.text), 3)}
