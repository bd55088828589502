"""`[voice:name]` tags. Pause tags are left for `infer`, except where there are no words beside them."""

import difflib
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ttsaccel.batch.rows import Diagnostics, Place, Reference, Row, count_rows
from ttsaccel.errors import InputError, NothingToSpeakError
from ttsaccel.text.split import MARK
from ttsaccel.text.tags import PAUSE, seconds

VOICE = re.compile(
    r"\[\s{0,9}voice\s{0,9}[:：]([^\[\]\n]{0,200})\](?::(?!\S)|：)?", re.IGNORECASE
)  # and a script's colon
OPENING = re.compile(r"\[\s{0,9}(voice|pause)\s{0,9}[:：]", re.IGNORECASE)

# A word and a value in any brackets, or with one of them missing: [voice anna], {pause=2s}, voice:anna]
LIKE_TAG = re.compile(
    r"(?:[\[{(【［（] ?|(?<![\w\[])(?=[a-z]{5}[:=][\w.]{1,40}\]))([A-Za-z]{3,8})"
    r"( ?[:：=;,_-] ?| |(?=\d))([^\[\]{}()【】［］（）\n]{1,60})[\]})】］）]"
)
DOUBTFUL_TAG = re.compile(r"\[ ?/?(?:voice|pause)\b(?!\s{0,9}[:：])[^\[\]\n]{0,60}\]", re.IGNORECASE)
LENGTH_OF_TIME = re.compile(r"[\d.,]+ ?(?:m?s|secs?|seconds?)", re.IGNORECASE)
OTHER_NAMES = {"speaker": "voice", "voz": "voice", "break": "pause", "silence": "pause", "wait": "pause"}
ANGLE_BRACKETS = re.compile(r"</?([^\W\d_][^<>|\n]{0,200}(?<![\s/]))/?>")


class Turn(NamedTuple):
    """The text between one voice tag and the next."""

    voice: str | None  # None before the first tag
    text: str
    speaker: str | None = None  # a cue's name for who says it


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
        malformed = OPENING.search(PAUSE.sub(" ", part))
        if malformed:
            raise InputError(f"A {malformed[1].lower()} tag is malformed. Write it like [voice:anna] or [pause:1.5s].")
    return [Turn(name, part.strip()) for name, part in zip([None, *names], texts, strict=True)]


def check_spelling(text: str, is_voice: Callable[[str], bool]) -> None:
    """Refuse what can only be a misspelt tag, such as `[voice=anna]` or `[puase:2s]`.

    Args:
        text: A paragraph, a cue or a manifest's text.
        is_voice: Whether a name is a voice's.

    Raises:
        InputError: The text holds a misspelt tag.
    """
    for match in LIKE_TAG.finditer(VOICE.sub(" ", PAUSE.sub(" ", text))):
        word = match[1].lower()
        separator = match[2].strip()
        value = match[3].strip(" \"'“”")
        similar = difflib.get_close_matches(word, ["voice", "pause"], n=1, cutoff=0.8)
        kind = similar[0] if similar else OTHER_NAMES.get(word)
        is_assignment = match[0].startswith("[") and separator in (":", "：", "=")
        if kind == "voice":
            is_misspelt = is_voice(value) or (is_assignment and word.startswith("v") and word not in ("voices", "vice"))
        elif kind == "pause":
            is_length = LENGTH_OF_TIME.fullmatch(value) is not None
            is_misspelt = is_length if word.startswith("p") else is_length and match[0].startswith("[")
        else:
            continue
        if is_misspelt:
            example = "[voice:anna]" if kind == "voice" else "[pause:1.5s]"
            raise InputError(f"{match[0]} looks like a misspelt {kind} tag. Write it like {example}.")


def note_doubtful(place: Place, text: str, diagnostics: Diagnostics) -> None:
    """`[pause]` and `[voice breaking]` may be a transcript's words, so they are spoken, with a note."""
    for match in DOUBTFUL_TAG.finditer(text):
        diagnostics.note(place, f"{match[0]} is spoken as text. A tag is written like [voice:anna] or [pause:1.5s].")


def without_angle_brackets(text: str) -> str:
    """Free words such as `<Enter>` from their brackets, so that `infer` cannot take them for HTML."""

    def replace(match: re.Match[str]) -> str:
        before = text[match.start() - 1 : match.start()]
        after = text[match.end() : match.end() + 1]
        if before.isalnum() and after.isalnum() and " " in match[1]:  # x<y and y>z
            return f" < {match[1]} > "
        opening_space = " " if before.isalnum() or before == ">" else ""
        closing_space = " " if after.isalnum() else ""
        return opening_space + match[1] + closing_space

    return ANGLE_BRACKETS.sub(replace, text)


def untagged(text: str) -> str:
    """The text without its voice and pause tags."""
    without_voices = VOICE.sub(" ", text)
    return " ".join(PAUSE.sub(" ", without_voices).split())


def unmarked(text: str) -> str:
    """The text with each pronunciation mark replaced by its word."""
    return re.sub(MARK, r"\1", text)


def has_words(text: str) -> bool:
    return any(map(str.isalnum, untagged(text)))


def silence(text: str) -> float:
    """The seconds that the text's pause tags add up to."""
    return sum(map(seconds, PAUSE.findall(text)))


def rows_of(
    place: Place, spoken: list[Turn], voice: Reference, options: dict[str, Any], find_voice: Callable[[str], Reference]
) -> list[Row]:
    """Turn a manifest's record or a cue into one row for each voice in it.

    Args:
        place: Where the text stands in its file.
        spoken: Its turns.
        voice: The voice before the first tag.
        options: Keywords of `infer`. The rows share its `duration`.
        find_voice: Looks up the name in a tag.

    Returns:
        At least one row.

    Raises:
        InputError: A tag names no voice, or there is nothing to speak.
    """
    rows: list[Row] = []
    has_own_voice = False
    pause = 0.0  # asked for by turns that have no words
    for name, words, speaker in spoken:
        if name:
            voice = find_voice(name)
            has_own_voice = name.lower() != "default"
        if has_words(words):
            rows.append(Row(place, words, voice, options, before=pause, speaker=speaker, has_own_voice=has_own_voice))
            pause = 0
        else:
            pause += silence(words)
    if not rows:
        raise NothingToSpeakError()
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
