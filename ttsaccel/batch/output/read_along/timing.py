"""Finds when each letter of a page is read.

A page and its rows differ: a row has no note marks, and has words for a formula. So they are matched, as a diff does.
"""

from bisect import bisect_right
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from ttsaccel.batch.output.read_along.page import letters_of, sentence_spans
from ttsaccel.batch.output.track import Placed

SHORTEST_MATCH = 3  # letters. Fewer may agree by chance


class SpokenSentence(NamedTuple):
    letters: str
    times: list[float]  # for each letter, the second on the track at which a clip for its word would begin


def spoken_sentences(placed: Placed) -> list[SpokenSentence]:
    """A clip begins with its take, or halfway through the pause before its first word."""
    row, take, start = placed
    words = take.words or []
    word_ends = [word.span[1] for word in words[:-1]]
    begins = [0.0, *((earlier.end + later.start) / 2 for earlier, later in pairwise(words))]
    sentences = []
    for first, end in sentence_spans(row.text):
        offsets = [offset for offset in range(first, end) if row.text[offset].isalnum()]
        times = [start / take.rate + begins[bisect_right(word_ends, offset)] for offset in offsets]
        sentences.append(SpokenSentence(letters_of(row.text[first:end]), times))
    return sentences


def letter_times(written: Sequence[str], placed: Sequence[Placed]) -> list[float | None]:
    """For each letter of a page's sentences, when it is read, or None if it is not."""
    spoken = [sentence for each in placed for sentence in spoken_sentences(each)]
    matcher = SequenceMatcher(None, written, [sentence.letters for sentence in spoken], autojunk=False)
    times: list[float | None] = []
    for _, start, end, spoken_start, spoken_end in matcher.get_opcodes():
        times += passage_times(written[start:end], spoken[spoken_start:spoken_end])
    return times


def passage_times(written: Sequence[str], spoken: Sequence[SpokenSentence]) -> list[float | None]:
    written_letters = "".join(written)
    spoken_letters = "".join(sentence.letters for sentence in spoken)
    spoken_times: list[float | None] = [time for sentence in spoken for time in sentence.times]
    if written_letters == spoken_letters:
        return spoken_times

    matched: list[float | None] = [None] * len(written_letters)
    shortest = min(SHORTEST_MATCH, len(written_letters), len(spoken_letters))
    for block in SequenceMatcher(None, written_letters, spoken_letters, autojunk=False).get_matching_blocks():
        if block.size >= shortest:
            matched[block.a : block.a + block.size] = spoken_times[block.b : block.b + block.size]

    times: list[float | None] = []
    for number, sentence in enumerate(written):
        found = matched[len(times) : len(times) + len(sentence)]
        if len(written) == len(spoken):  # each was only reworded, as a heading "IV" is
            found = [spoken[number].times[0], *found[1:]][: len(sentence)]
        elif 2 * found.count(None) > len(found):
            found = [None] * len(sentence)
        times += found
    return times
