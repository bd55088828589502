"""Finds whole terms in a text, in a time that does not depend on how many terms there are."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from ttsaccel.text.clean import FULL_WIDTH

# Each script that parts its words with spaces. Chinese and Japanese terms match anywhere.
_LETTER = "[a-zß-öø-ɏḀ-ỿ\u0300-\u036f\u0386-\u052f]"
_ARABIC_LETTER = "[\u0621-\u065f\u0670-\u06d3]"
# A term can start only where one of these does.
_UNIT = re.compile(rf"{_LETTER}+|{_ARABIC_LETTER}+|\d+|\S")
# These match at an offset that is inside a word, a number or a contraction.
_WITHIN_WORD = rf"(?<={_LETTER})(?:{_LETTER}|\d)|(?<=\d)\d|(?<={_ARABIC_LETTER}){_ARABIC_LETTER}"
_BAD_START = re.compile(
    rf"{_WITHIN_WORD}|(?<=\d[.,:/-])\d|(?<=[$£€¥])\d|(?<={_LETTER})\.{_LETTER}|(?<={_LETTER}'){_LETTER}"
)
_BAD_END = re.compile(
    rf"{_WITHIN_WORD}|(?<=\d)(?:{_LETTER}|[.,:/-]\d|[%¼-¾⅐-⅞])|(?<={_LETTER})(?:'(?!s(?!{_LETTER})){_LETTER}|\+\+|#)"
)
_APOSTROPHES = str.maketrans("’‘ʼ´`′＇", "'''''''")  # as people type them
# Before these, 's is no possessive.
_CONTRACTED = {"it", "he", "she", "that", "there", "here", "what", "where", "who", "how", "let"}
_NUMBER_ALONE = re.compile(rf"(?<!{_LETTER})(?<!\d)\d+\Z")
_ORDINAL_ENDINGS = ("st", "nd", "rd", "th")
_LONGEST_NUMBER = 20  # digits


class TermFinder:
    """Finds terms in any case, and never inside a word, a number or a contraction.

    Args:
        terms: The terms, as their owner spells them.
    """

    def __init__(self, terms: Iterable[str]) -> None:
        self._terms = {_as_cleaned(term): term for term in terms}
        lengths: dict[str, set[int]] = {}
        for term in self._terms:
            first_unit = _UNIT.findall(term)[0]
            lengths.setdefault(first_unit, set()).add(len(term))
        # The lengths of the terms that begin with each unit, longest first.
        self._lengths = {unit: sorted(found, reverse=True) for unit, found in lengths.items()}

    def find(self, text: str) -> Iterator[tuple[str, int, int]]:
        """Each term in the text, with its start and end. Of those that start together, the longest wins."""
        folded = _folded(text)
        position = 0
        for unit in _UNIT.finditer(folded):
            start = unit.start()
            if unit[0] not in self._lengths or start < position:
                continue
            for length in self._lengths[unit[0]]:
                candidate = folded[start : start + length]
                if candidate in self._terms and _stands_alone(folded, start, start + len(candidate)):
                    position = start + len(candidate)
                    yield self._terms[candidate], start, position
                    break


def _folded(text: str) -> str:
    """The text in lower case, with the same length."""
    return text.replace("İ", "i").lower().translate(_APOSTROPHES).replace("ς", "σ")


def _as_cleaned(term: str) -> str:
    term = unicodedata.normalize("NFC", term.replace("i\u0307", "i")).translate(FULL_WIDTH)
    return " ".join(_folded(term).split())


def _stands_alone(text: str, start: int, end: int) -> bool:
    term = text[start:end]
    if _BAD_START.match(text, start) or _BAD_END.match(text, end):
        return False
    if term in _CONTRACTED and text.startswith("'s", end):
        return False
    if text[start - 1 : start].isdecimal() and re.match(_LETTER, term):
        # The unit in "5000mAh" is a word of its own. The letters in "3D", "21st" and "H2O" are not.
        follows_number = _NUMBER_ALONE.search(text, max(start - _LONGEST_NUMBER, 0), start) is not None
        return follows_number and len(term) > 1 and term not in _ORDINAL_ENDINGS
    return True
