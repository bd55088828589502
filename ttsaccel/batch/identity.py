"""What identifies a row: its words, and a number that tells it from other rows with the same words.

A row gets its number when it is first seen. After that the input is compared with its last version, as `diff` would,
so that a row keeps its number when its twins are edited, added, moved or deleted.
"""

import difflib
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ttsaccel.batch.rows import Row
from ttsaccel.batch.store.takes import key_of, settings_of
from ttsaccel.batch.voices import folded

HASH_DIGITS = 12


class RowSummary(NamedTuple):
    """What is stored of a row, to know it again. The first three fields are hashes, and their order is the format's."""

    text: str
    speaker: str  # its name in the file, or else the voice that the file gives it
    details: str  # its start, its options, and a file of its own
    number: int = 0  # among the rows that have had this text

    @property
    def identity(self) -> str:
        return f"{self.text}-{self.number}"


Likeness = Callable[[RowSummary], Hashable]  # two rows match if it gives them the same value


def same_text(row: RowSummary) -> Hashable:
    return row.text


def same_speaker(row: RowSummary) -> Hashable:
    return row.text, row.speaker


def same_details(row: RowSummary) -> Hashable:
    return row.text, row.speaker, row.details


def summarise(row: Row, own_file: str) -> RowSummary:
    """Summarise a row as it was read. `own_file` is the name of the output that it asks for, if it does."""
    own_voice = row.voice.digest if row.has_own_voice else ""
    speaker = folded(row.speaker) if row.speaker else own_voice
    return RowSummary(
        text=key_of(row.text)[:HASH_DIGITS],
        speaker=key_of(speaker)[:HASH_DIGITS] if speaker else "",
        details=key_of(row.start, settings_of(row), row.options.get("seed"), own_file)[:HASH_DIGITS],
    )


def renumber(
    rows: Sequence[RowSummary], earlier: Sequence[RowSummary], gone: Sequence[RowSummary]
) -> tuple[list[RowSummary], list[RowSummary]]:
    """Give each row the number that it had, or else a new one.

    Args:
        rows: The input's rows now, in order.
        earlier: Its rows when it was last rendered.
        gone: Rows that it had before that, the latest first. One comes back when an edit is undone.

    Returns:
        The numbered rows, and those that are now gone.
    """
    # Times and options tell twins apart, unless they have changed, as when every cue is moved.
    details_hold = overlap(earlier, rows, same_details) == overlap(earlier, rows, same_speaker)
    likeness = same_details if details_hold else same_speaker
    pairs = aligned([likeness(row) for row in earlier], [likeness(row) for row in rows])
    matches = {new: earlier[old] for old, new in pairs}
    match_the_rest(rows, matches, earlier, likeness)  # rows that were moved
    match_the_rest(rows, matches, gone, same_speaker)
    match_the_rest(rows, matches, earlier, same_text)  # rows that have another voice

    next_number: Counter[str] = Counter()
    for row in (*earlier, *gone):
        next_number[row.text] = max(next_number[row.text], row.number + 1)
    numbered = []
    for index, row in enumerate(rows):
        if index in matches:
            number = matches[index].number
        else:
            number = next_number[row.text]
            next_number[row.text] += 1
        numbered.append(row._replace(number=number))
    matched = set(matches.values())
    return numbered, [row for row in (*earlier, *gone) if row not in matched]


def overlap(old: Sequence[RowSummary], new: Sequence[RowSummary], likeness: Likeness) -> int:
    """Count the rows that match, in any order."""
    return (Counter(map(likeness, old)) & Counter(map(likeness, new))).total()


def aligned(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Return the positions of the items that two sequences share, in order."""
    shortest = min(len(old), len(new))
    head = 0
    while head < shortest and old[head] == new[head]:
        head += 1
    tail = 0
    while head + tail < shortest and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    old_middle = old[head : len(old) - tail]
    new_middle = new[head : len(new) - tail]

    blocks = difflib.SequenceMatcher(None, old_middle, new_middle).get_matching_blocks()
    middle = [(head + block.a + step, head + block.b + step) for block in blocks for step in range(block.size)]
    if len(old) == len(new):  # where edits in place explain as much, they are likelier than moves
        in_place = [(index, index) for index in range(head, len(old) - tail) if old[index] == new[index]]
        middle = max(in_place, middle, key=len)
    heads = [(index, index) for index in range(head)]
    tails = [(len(old) - back, len(new) - back) for back in range(tail, 0, -1)]
    return heads + middle + tails


def match_the_rest(
    rows: Sequence[RowSummary], matches: dict[int, RowSummary], known: Sequence[RowSummary], likeness: Likeness
) -> None:
    """Add to `matches`, for each row that has none, the first known row that is like it and is still free."""
    matched = set(matches.values())
    free: dict[Hashable, deque[RowSummary]] = {}
    for row in known:
        if row not in matched:
            free.setdefault(likeness(row), deque()).append(row)
    for index, row in enumerate(rows):
        candidates = free.get(likeness(row))
        if candidates and index not in matches:
            matches[index] = candidates.popleft()
