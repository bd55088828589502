"""Spanish numbers, signs and abbreviations as words."""

import re

from ttsaccel.text.normalize import addresses, notation
from ttsaccel.text.normalize.es import amounts, codes, dates, names, signs
from ttsaccel.text.normalize.rules import apply

__all__ = ["normalize"]

FIRST_RULES = [*addresses.rules("es"), *names.RULES]
DIGIT_RULES = [
    *codes.RULES,
    *dates.DATES,
    *names.ORDINALS,
    *signs.AROUND_NUMBERS,
    *dates.TIMES,
    *amounts.RULES,
]


def normalize(text: str) -> str:
    """Spell out the numbers, signs and abbreviations of Spanish text.

    Args:
        text: Cleaned text.

    Returns:
        The text with no digits. Ordinary words are unchanged.
    """
    text = apply(notation.PLAIN_FORMS, text, spaces=False)
    text = apply(FIRST_RULES, text)
    if re.search(r"\d", text):
        text = apply(DIGIT_RULES, text)
    return apply([*amounts.BARE_UNITS, *signs.RULES], text)
