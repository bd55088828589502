"""Cuts long text into segments of like length, at the strongest punctuation in reach."""

import functools
import re
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ttsaccel.errors import InputError
from ttsaccel.text.language import CJK
from ttsaccel.text.sentences import STOPS, is_abbreviation

CountTokens = Callable[[str], int]

MARK = r"<([^|<>\n]{1,100})\|([^<>\n]{1,300})>"  # a pronunciation: <word|READING>
CLAUSE_MARKS = ",-،"
# A word, a CJK character or a pronunciation mark, with the punctuation around it. Cuts fall only between words.
WORD = re.compile(
    rf" ?[^\w< ]*(?:{MARK}|[{CJK}]|(?:(?!{MARK})[^ {CJK}{STOPS},،]|[.,](?=\d))+|.)"
    rf"(?: ?[{STOPS},،]+'*| -(?= )|-)*"
)

# The cuts are those of least total cost.
SEGMENT_COST = 2.0
LENGTH_COST = 2.0  # of a full segment. It grows with the square of the length, so like lengths cost least
COST_AT_STOP = 0.0
COST_AT_CLAUSE = 0.5
COST_AT_SPACE = 3.0
COST_ELSEWHERE = 3.5
COST_INSIDE_WORD = 1000.0  # on top of those, so that only a word that is longer than a segment is cut

# Both are in characters. They keep the work linear, whatever the text.
LONGEST_WORD = 100
WIDEST_TOKEN = 50


def split(
    text: str, count: CountTokens, limit: int, inside_word: np.ndarray | None = None, slack: int = 0
) -> list[str]:
    """Split a text into segments that fit the model. Only the spaces at the cuts are lost.

    Args:
        text: Prepared text, with single spaces.
        count: Gives the number of tokens in a string.
        limit: The most tokens in a segment.
        inside_word: For each offset, whether it is inside what one written word became. [len(text) + 1]
        slack: How many tokens under the limit to aim for.

    Returns:
        The segments, in order.

    Raises:
        InputError: One character or one pronunciation mark is over the limit.
    """
    if inside_word is None:
        inside_word = np.zeros(len(text) + 1, bool)
    inside_word = inside_word[len(text) - len(text.lstrip()) :]
    text = text.strip()
    if len(text) <= WIDEST_TOKEN * limit and count(text) <= limit:
        return [text]
    count = functools.lru_cache(4096)(count)
    words = [word for match in WORD.finditer(text) for word in fit_word(match[0], count, limit)]
    starts = np.cumsum([0, *map(len, words)])
    cuts = cheapest_cuts(words, token_offsets(words, count), inside_word[starts], limit, slack)
    segments = []
    for start, end in pairwise(cuts):
        segment = "".join(words[start:end])
        if segment.strip():
            # Token counts add up only nearly, so a segment may still be over.
            segments += split(segment, count, limit, inside_word[starts[start] :], slack + 1)
    return segments


def fit_word(word: str, count: CountTokens, limit: int) -> list[str]:
    """The word, halved until each part fits a segment."""
    has_mark = re.search(MARK, word) is not None
    longest = WIDEST_TOKEN * limit if has_mark else LONGEST_WORD
    if len(word) <= longest and count(word.strip()) <= limit:
        return [word]
    if len(word) == 1 or has_mark:
        raise InputError(f"max_text_tokens_per_segment is too small for {word!r}.")
    middle = len(word) // 2
    return fit_word(word[:middle], count, limit) + fit_word(word[middle:], count, limit)


def token_offsets(words: list[str], count: CountTokens) -> np.ndarray:
    """About how many tokens come before each word, and before the end. [len(words) + 1]"""
    # A word's size is what it adds to the one before. Counted alone, it would pay for a text's opening too.
    sizes = [count(words[0])]
    sizes += [count(before + word) - count(before) for before, word in pairwise(words)]
    least_sizes = [len(word) / WIDEST_TOKEN for word in words]
    return np.cumsum([0, *np.maximum(sizes, least_sizes)])


def cheapest_cuts(words: list[str], offsets: np.ndarray, inside_word: np.ndarray, limit: int, slack: int) -> list[int]:
    """The index of each segment's first word, and then `len(words)`. Found by dynamic programming."""
    # For a segment that ends before each word: the first word at which it can start.
    earliest_start = np.searchsorted(offsets, offsets - (limit - slack))
    earliest_start = earliest_start.clip(min=np.arange(len(offsets)) - 2 * limit)
    least_cost = np.zeros(len(offsets))
    best_start = [0] * len(offsets)
    for end in range(1, len(offsets)):
        first = min(earliest_start[end], end - 1)
        fullness = (offsets[end] - offsets[first:end]) / limit
        costs = least_cost[first:end] + SEGMENT_COST + LENGTH_COST * fullness**2
        best = int(costs.argmin())
        best_start[end] = first + best
        least_cost[end] = costs[best]
        if end < len(words):
            least_cost[end] += cut_cost(words[end - 1], words[end])
        if inside_word[end]:
            least_cost[end] += COST_INSIDE_WORD
    cuts = [len(words)]
    while cuts[-1] > 0:
        cuts.append(best_start[cuts[-1]])
    return cuts[::-1]


def cut_cost(before: str, after: str) -> float:
    """The cost of a cut between two words."""
    last = before.rstrip("'")[-1:] or "'"
    # Out of its sentence, a number would pass for a list item's.
    abbreviated = before.endswith(".") and not before[-2:-1].isdigit() and is_abbreviation(before, len(before) - 1)
    if last in STOPS and not abbreviated:
        return COST_AT_STOP
    if last in CLAUSE_MARKS:
        return COST_AT_CLAUSE
    return COST_AT_SPACE if after.startswith(" ") else COST_ELSEWHERE
