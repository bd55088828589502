"""Edits that keep track of where each character came from.

Every function here takes plain text too, and then returns plain text at no extra cost. Python's own string methods
return plain text, whose origins `retraced` can recover.
"""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Self

import numpy as np

from ttsaccel.text.language import CJK

Pattern = str | re.Pattern[str]
Replacement = str | Callable[[re.Match[str]], str]

# The origin of a character that was added. It changes neither the least start nor the greatest end.
NOWHERE = (np.iinfo(np.int32).max, 0)
# Two texts are compared by these: a number, a word, or any other character but a space.
_UNIT = re.compile(rf"\d+|[^\W\d_{CJK}]+|\S")
_UNITS_AT_ONCE = 80  # difflib's time grows faster than its input
_LOOSE_SPACE = re.compile(r"\s{2,}|[^\S ]")


class Traced(str):
    """Text that knows where its characters came from.

    Attributes:
        origins: For each character, the start and end of what it stands for. [len, 2]
    """

    origins: np.ndarray

    def __new__(cls, text: str, origins: np.ndarray) -> Self:
        traced = super().__new__(cls, text)
        traced.origins = origins
        return traced


def trace(text: str) -> Traced:
    """The text, with each character's own offsets as its origin."""
    starts = np.arange(len(text), dtype=np.int32)
    return Traced(text, np.stack([starts, starts + 1], axis=1))


def cut(text: str, start: int, end: int | None = None) -> str:
    """`text[start:end]`"""
    if not isinstance(text, Traced):
        return text[start:end]
    return Traced(text[start:end], text.origins[start:end])


def group(text: str, match: re.Match[str], name: int | str = 0) -> str:
    """A group of a match in the text."""
    return cut(text, *match.span(name))


def join(parts: Iterable[str], separator: str = "") -> str:
    """`separator.join(parts)`. Plain parts among traced ones come from nowhere."""
    parts = list(parts)
    if len(parts) == 1:
        return parts[0]
    if not any(isinstance(part, Traced) for part in parts):
        return separator.join(parts)
    if separator:
        parts = [piece for part in parts for piece in (separator, part)][1:]
    origins = [part.origins if isinstance(part, Traced) else _repeated(NOWHERE, len(part)) for part in parts]
    return Traced("".join(parts), np.concatenate(origins))


def strip(text: str) -> str:
    """`text.strip()`"""
    return cut(text, len(text) - len(text.lstrip()), len(text.rstrip()))


def single_spaced(text: str) -> str:
    """The text's words, one space apart."""
    spaced = " ".join(text.split())
    if not isinstance(text, Traced):
        return spaced
    return text if spaced == text else sub(_LOOSE_SPACE, " ", strip(text))


def split(pattern: Pattern, text: str) -> list[str]:
    """What lies between the pattern's matches."""
    parts = []
    start = 0
    for match in re.finditer(pattern, text):
        parts.append(cut(text, start, match.start()))
        start = match.end()
    return [*parts, cut(text, start)]


def sub(pattern: Pattern, replacement: Replacement, text: str) -> str:
    """`re.sub`. A replacement is `retraced` to its match, unless a function gives one that is traced already."""
    regex = re.compile(pattern) if isinstance(pattern, str) else pattern
    if not isinstance(text, Traced):
        return regex.sub(replacement, text)
    first = regex.search(text)
    if first is None:
        return text
    parts = []
    start = 0
    for match in regex.finditer(text, first.start()):
        new = match.expand(replacement) if isinstance(replacement, str) else replacement(match)
        if isinstance(new, Traced) or new != match[0]:
            parts += [cut(text, start, match.start()), retraced(group(text, match), new)]
            start = match.end()
    return join([*parts, cut(text, start)]) if parts else text


def between(pattern: Pattern, text: str, change: Callable[[str], str]) -> str:
    """Change what lies between the pattern's matches."""
    parts = []
    start = 0
    for match in re.finditer(pattern, text):
        parts += [changed(cut(text, start, match.start()), change), group(text, match)]
        start = match.end()
    return join([*parts, changed(cut(text, start), change)])


def changed(text: str, change: Callable[[str], str]) -> str:
    """`change(text)`, whether or not the function keeps origins."""
    return retraced(text, change(text))


def by_character(text: str, change: Callable[[str], str]) -> str:
    """`change(text)`, for a function that turns each character into one or more, as `str.upper` does."""
    new = change(text)
    if not isinstance(text, Traced):
        return new
    if len(new) == len(text):
        return Traced(new, text.origins)
    lengths = [len(change(character)) for character in text]
    return Traced(new, text.origins.repeat(lengths, axis=0))


def translate(text: str, table: Mapping[int, int | str]) -> str:
    """`text.translate(table)`, for a table that deletes nothing."""
    return by_character(text, lambda characters: characters.translate(table))


def standing_for(old: str, new: str) -> str:
    """The new text, each of whose characters stands for all of the old."""
    if not isinstance(old, Traced):
        return new
    return Traced(new, _repeated(_extent(old.origins), len(new)))


def retraced(old: str, new: str) -> str:
    """The new text, with origins found by comparing it with the old text that it was made from.

    Words that both have keep their origins. Any other stands for all that it replaced, or else for the word before it.
    """
    if isinstance(new, Traced) or not isinstance(old, Traced):
        return new
    if new == old:
        return old
    if not old or not new.strip():
        return Traced(new, _repeated(NOWHERE, len(new)))
    if len(old) == 1 or old.origins[0].tolist() == old.origins[-1].tolist() != list(NOWHERE):
        return standing_for(old, new)
    origins = np.empty((len(new), 2), np.int32)
    old_end = 0
    new_end = 0
    for old_start, new_start, length in [*_common_units(old, new), (len(old), len(new), 0)]:
        if new_start > new_end:
            origins[new_end:new_start] = _replaced_extent(old, old_end, old_start)
        old_end = old_start + length
        new_end = new_start + length
        origins[new_start:new_end] = old.origins[old_start:old_end]
    return Traced(new, origins)


def _repeated(origin: tuple[int, int], count: int) -> np.ndarray:
    origins = np.empty((count, 2), np.int32)
    origins[:] = origin
    return origins


def _extent(origins: np.ndarray) -> tuple[int, int]:
    starts, ends = origins.T.tolist()
    return min(starts, default=NOWHERE[0]), max(ends, default=NOWHERE[1])


def _replaced_extent(old: Traced, start: int, end: int) -> tuple[int, int]:
    """The origin of `old[start:end]` without its outer spaces. If that is empty, it is the nearest character's."""
    replaced = old[start:end]
    if replaced.strip():
        first = end - len(replaced.lstrip())
        return _extent(old.origins[first : start + len(replaced.rstrip())])
    nearest = start - 1 if start > 0 else end
    return _extent(old.origins[nearest : nearest + 1])


def _common_units(old: str, new: str) -> Iterator[tuple[int, int, int]]:
    """The offset in each text, and the length, of each unit that both have. They are in order in both."""
    old_units = list(_UNIT.finditer(old))
    new_units = list(_UNIT.finditer(new))
    old_index = 0
    new_index = 0
    while old_index < len(old_units) and new_index < len(new_units):
        old_window = old_units[old_index : old_index + _UNITS_AT_ONCE]
        new_window = new_units[new_index : new_index + _UNITS_AT_ONCE]
        pairs = _equal_pairs([unit[0].lower() for unit in old_window], [unit[0].lower() for unit in new_window])
        if _UNITS_AT_ONCE in (len(old_window), len(new_window)):  # the later pairs may be wrong for want of context
            pairs = pairs[: len(pairs) // 2 + 1]
        for in_old, in_new in pairs:
            length = min(len(old_window[in_old][0]), len(new_window[in_new][0]))
            yield old_window[in_old].start(), new_window[in_new].start(), length
        last_in_old, last_in_new = pairs[-1] if pairs else (_UNITS_AT_ONCE - 1, _UNITS_AT_ONCE - 1)
        old_index += last_in_old + 1
        new_index += last_in_new + 1


def _pairs_if_all_kept(old: list[str], new: list[str]) -> list[tuple[int, int]] | None:
    """The usual case, in which every unit that the new text still has is there in order. Otherwise None."""
    opening = 0
    while opening < min(len(old), len(new)) and old[opening] == new[opening]:
        opening += 1
    kept = set(new[opening:])
    pairs = []
    in_new = len(new)
    # From the end, since a reading may hold the word that follows it: 1.5点 is 一点五点.
    for in_old in reversed(range(opening, len(old))):
        if old[in_old] not in kept:
            continue
        in_new -= 1
        while in_new >= opening and new[in_new] != old[in_old]:
            in_new -= 1
        if in_new < opening:
            return None
        pairs.append((in_old, in_new))
    return [(index, index) for index in range(opening)] + pairs[::-1]


def _equal_pairs(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The indexes of the units that pair off."""
    pairs = _pairs_if_all_kept(old, new) if _UNITS_AT_ONCE not in (len(old), len(new)) else None
    if pairs is not None:
        return pairs
    blocks = difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]
