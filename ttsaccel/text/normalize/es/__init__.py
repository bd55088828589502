"""Spanish numbers, signs and abbreviations as words."""

import re

from ttsaccel.text.normalize import notation
from ttsaccel.text.normalize.es import amounts, dates, names, signs
from ttsaccel.text.normalize.rules import apply

__all__ = ["normalize"]

DIGIT_RULES = [
    *names.CODES,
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
    text = apply(names.RULES, text)
    if re.search(r"\d", text):
        text = apply(DIGIT_RULES, text)
    return apply(signs.RULES, text)
