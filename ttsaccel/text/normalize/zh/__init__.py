"""Chinese numbers and signs as characters, around pinyin and hyphenated names.

Our rules read the forms that wetext misreads. wetext then reads the digits that are left.
"""

import re

from ttsaccel.text import spans
from ttsaccel.text.language import PINYIN
from ttsaccel.text.normalize import addresses, notation, numbers
from ttsaccel.text.normalize.rules import Match, apply, followed_by, preceded_by
from ttsaccel.text.normalize.zh import amounts, codes, dates, signs
from ttsaccel.text.traditional import simplified

__all__ = ["normalize", "simplified"]

FIRST_RULES = [*notation.PLAIN_FORMS, *addresses.rules("zh")]
DIGIT_RULES = [
    *dates.DATES,
    *codes.RULES,
    *signs.BETWEEN_NUMBERS,
    *dates.RULES,
    *amounts.RULES,
]
# wetext gets one clause at a time, and never a hyphen beside a letter, which it would read as minus.
CLAUSE = re.compile(r"(?:[^，。！？；、\"“”（）()\\,;!?-]|(?<![A-Za-z])-(?![A-Za-z]))+")


def read_clause(match: Match) -> str:
    clause = match[0]
    if not re.search(r"\d", clause):
        return clause
    if numbers.has_wetext():
        clause = numbers.by_wetext(clause)
    return apply(amounts.PLAIN_NUMBERS, clause, spaces=False)


def spell(text: str) -> str:
    """Spell out a stretch of text that holds no pinyin."""
    text = apply(signs.RULES, text, spaces=False)
    if not re.search(r"\d", text):
        return text
    text = apply(DIGIT_RULES, text, spaces=False)
    return spans.sub(CLAUSE, read_clause, text)


def is_label(syllable: Match) -> bool:
    """Tell "A4纸", "CO2" and "HER2" from syllables. A pronunciation mark leaves spaces around its syllable."""
    if not re.fullmatch(r"[A-Z]\d|[CNS]O2|HER\d", syllable[0]):
        return False
    return not (preceded_by("^| ", syllable) and followed_by("$| ", syllable))


def normalize(text: str) -> str:
    """Spell out the numbers and signs of Chinese text, and simplify its characters.

    Args:
        text: Cleaned text.

    Returns:
        The text with no digits but the tones of its pinyin.
    """
    text = apply(FIRST_RULES, simplified(text), spaces=False)
    text = spans.sub(r"(?<=\d)：(?=\d)", ":", text)
    parts = []
    position = 0
    for syllable in PINYIN.finditer(text):
        if is_label(syllable):
            continue
        parts.append(spell(spans.cut(text, position, syllable.start())))
        parts.append(spans.sub("(?i)(?<=[jqx])u|ü", "v", spans.group(text, syllable)))  # the vocabularies spell ü as v
        position = syllable.end()
    parts.append(spell(spans.cut(text, position)))
    return spans.join(parts)
