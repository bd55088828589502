"""English numbers, signs and abbreviations as words."""

import re

from ttsaccel.text.normalize import addresses, notation
from ttsaccel.text.normalize.en import amounts, codes, dates, names, phones, signs
from ttsaccel.text.normalize.en.contractions import expand_is
from ttsaccel.text.normalize.rules import apply

__all__ = ["expand_is", "normalize"]

FIRST_RULES = [*addresses.rules("en"), *names.RULES, *amounts.BARE_UNITS, *signs.POWERS, *signs.COMPARISONS]
DIGIT_RULES = [
    *phones.RULES,
    *codes.RULES,
    *amounts.OLD_MONEY,
    *dates.RULES,
    *signs.AROUND_NUMBERS,
    *dates.TIMES,
    *amounts.RULES,
    *dates.YEARS,
    *amounts.PLAIN_NUMBERS,
]


def normalize(text: str) -> str:
    """Spell out the numbers, signs and abbreviations of English text.

    Args:
        text: Cleaned text.

    Returns:
        The text with no digits. Ordinary words are unchanged.
    """
    text = apply(notation.PLAIN_FORMS, text, spaces=False)
    text = apply(FIRST_RULES, text)
    if re.search(r"\d", text):
        text = apply(DIGIT_RULES, text)
    return apply(signs.RULES, text)
