"""Cuts long text into segments of like length, at the strongest punctuation in reach."""

import functools
import re
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ttsaccel.errors import InputError

CJK = "\u1100-\u11ff\u2e80-\ua4cf\ua840-\ud7af\uf900-\ufaff\ufe30-\ufe4f\uff65-\uffdc\U00020000-\U0002ffff"
MARK = r"<([^|<>\n]{1,100})\|([^<>\n]{1,300})>"  # a pronunciation: <word|READING>
STOPS, BREAKS = ".!?…؟", ",-،"
# An atom is never cut: a mark, a CJK character or a word, with the punctuation that follows it.
ATOM = re.compile(
    rf" ?[^\w< ]*(?:{MARK}|[{CJK}]|(?:(?!{MARK})[^ {CJK}{STOPS},،]|[.,](?=\d))+|.)"
    rf"(?: ?[{STOPS},،]+'*| -(?= )|-)*"
)
# What a cut costs, beside 2 for each segment and up to 2 more for its squared length.
AT_STOP, AT_BREAK, AT_SPACE, ELSEWHERE = 0.0, 0.5, 3.0, 3.5
LONGEST_WORD, WIDEST_TOKEN = 100, 50  # characters. They keep the work linear, whatever the text
ABBREVIATION = re.compile(r"\b(?:[A-Z]|[SsM]t|[JS]r|vs|Mrs?|Ms|Dr)\.$")


def atoms_of(text: str, count: Callable[[str], int], limit: int) -> list[str]:
    def fitted(atom: str) -> list[str]:
        marked = re.search(MARK, atom)
        if len(atom) <= (WIDEST_TOKEN * limit if marked else LONGEST_WORD) and count(atom.strip()) <= limit:
            return [atom]
        if len(atom) == 1 or marked:
            raise InputError(f"max_text_tokens_per_segment is too small for {atom!r}.")
        return fitted(atom[: len(atom) // 2]) + fitted(atom[len(atom) // 2 :])

    return [part for match in ATOM.finditer(text) for part in fitted(match[0])]


def cut_cost(before: str, after: str) -> float:
    last = before.rstrip("'")[-1:] or "'"
    if last in STOPS and not ABBREVIATION.search(before):
        return AT_STOP
    return AT_BREAK if last in BREAKS else AT_SPACE if after.startswith(" ") else ELSEWHERE


def split(text: str, count: Callable[[str], int], limit: int, slack: int = 0) -> list[str]:
    """Segments of at most `limit` tokens by `count`. Only spaces at the cuts are lost."""
    text = text.strip()
    if len(text) <= WIDEST_TOKEN * limit and count(text) <= limit:
        return [text]
    count = functools.lru_cache(4096)(count)
    atoms = atoms_of(text, count, limit)
    # An atom's size is what it adds to the one before: alone, it would pay for a text's opening.
    sizes = [count(atoms[0]), *(count(a + b) - count(a) for a, b in pairwise(atoms))]
    ends = np.cumsum([0, *(max(size, len(atom) / WIDEST_TOKEN) for size, atom in zip(sizes, atoms, strict=True))])
    earliest = np.searchsorted(ends, ends - (limit - slack)).clip(np.arange(len(ends)) - 2 * limit)
    best, previous = np.zeros(len(ends)), [0] * len(ends)
    for end in range(1, len(ends)):
        first = min(earliest[end], end - 1)
        costs = best[first:end] + 2 + 2 * ((ends[end] - ends[first:end]) / limit) ** 2
        previous[end] = first + int(costs.argmin())
        best[end] = costs.min() + (cut_cost(*atoms[end - 1 : end + 1]) if end < len(atoms) else 0)
    parts, end = [], len(atoms)
    while end:
        parts.append("".join(atoms[previous[end] : end]))
        end = previous[end]
    # Token counts add up only nearly, so a part may still be over.
    return [piece for part in reversed(parts) if part.strip() for piece in split(part, count, limit, slack + 1)]
