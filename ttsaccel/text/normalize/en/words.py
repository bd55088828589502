"""How English numbers are written and said, and whether the words after one are what it counts."""

import re

from ttsaccel.text.normalize import numbers
from ttsaccel.text.normalize.rules import Match, after

# Grouped by commas in threes, or in India's way, as in 1,00,000.
WHOLE = r"(?:[1-9]\d{0,2}(?:,\d{3}){1,6}(?!\d)|[1-9]\d?(?:,\d\d){1,4},\d{3}(?!\d)|\d+)"
NUMBER = rf"(?<!\d){WHOLE}(?:\.\d+)?(?!\d)"
FRACTION = r"(?<![\d/.])(?:\d{1,3}[ -](?=[1-9]\d?/[1-9]))?\d{1,4}/\d{1,4}(?![\d/]|\.\d)"
# An abbreviation's full stop, unless it also ends the sentence.
INNER_DOT = r"(?:\.(?= [a-z\d(]|[,;:?!/]|\)[ ,.]))?"

IRREGULAR_PLURALS = set(
    """people men women children feet teeth mice geese sheep cattle deer fish staff police personnel aircraft
    infantry cavalry head yen yuan percent times more other""".split()
)
NOT_PLURALS = set(
    """is was has does as his its this thus us yes always perhaps sometimes besides towards afterwards whereas hers
    ours yours theirs says sees seems looks marks means remains brings begins ends starts comes goes shows
    makes takes gives becomes appears stands feels promises onwards series news""".split()
)
# They start a new phrase, so a plural after them is not what the number counts.
PHRASE_OPENERS = set(
    """the a an and or but of in on at to for from by with when while that which who where as if so than then
    he she it we they you i his her its their our my your these those some many most all both no not
    is was were are has had have will would could can may did saw brought made after before until since""".split()
)
NEXT_WORDS = re.compile(r"(?: (?:to|and|or) [\d,]{0,8}\d)?\+? ([A-Za-z-]+)(?: ([a-z]+))?")


def cardinal(digits: str) -> str:
    return numbers.cardinal(digits.replace(",", ""), "en", "cardinal-verbose")


def ordinal(value: int) -> str:
    return numbers.spell_out(value, "en", "ordinal-verbose")


def digits(text: str) -> str:
    return numbers.digit_by_digit(text, "en")


def year(value: int) -> str:
    return numbers.spell_out(value, "en", "numbering-year")


def two_digits(pair: str) -> str:
    """Say minutes, or the end of a year: "05" is "oh five"."""
    if int(pair) < 10:
        return f"oh {digits(pair[-1])}"
    return cardinal(pair)


def in_pairs(label: str) -> str:
    """Say three or four digits as a room or a model is named: "one oh one", "seven forty seven"."""
    if label.startswith("0"):
        return digits(label)
    if label.endswith("000"):
        return cardinal(label)
    if label.endswith("00"):
        return f"{cardinal(label[:-2])} hundred"
    return f"{cardinal(label[:-2])} {two_digits(label[-2:])}"


def plural(words: str) -> str:
    """Put a number in the plural: "nineties", "hundreds", "sixes"."""
    return re.sub("y$", "ie", words) + ("es" if words.endswith("x") else "s")


def fraction(numerator: int, denominator: int) -> str:
    if denominator == 2:
        part = "half" if numerator == 1 else "halves"
    else:
        part = "quarter" if denominator == 4 else ordinal(denominator).removeprefix("one ")
        if numerator != 1:
            part += "s"
    return f"{cardinal(str(numerator))} {part}"


def number(written: str) -> str:
    """Say what `NUMBER` or `FRACTION` matched."""
    if "/" in written:
        *whole, top, bottom = re.split("[ /-]", written)
        part = fraction(int(top), int(bottom))
        return f"{cardinal(whole[0])} and {part}" if whole else part
    whole_part, _, decimals = written.partition(".")
    if decimals:
        return f"{cardinal(whole_part)} point {digits(decimals)}"
    return cardinal(whole_part)


def is_plural(word: str) -> bool:
    if word in IRREGULAR_PLURALS or word.endswith(("children", "people", "women", "smen", "emen", "ermen")):
        return True
    return word.endswith("s") and not word.endswith(("ss", "ous", "sis", "sus")) and word not in NOT_PLURALS


def counts_something(match: Match) -> bool:
    """Whether a plural follows the match, at once ("sacks") or after one adjective ("heavy sacks")."""
    following = NEXT_WORDS.match(after(match))
    if following is None:
        return False
    first = following[1]
    second = following[2] or ""
    if first.islower() and is_plural(first):
        return True
    if first.endswith(("ans", "ers")) and not second:  # Americans, Londoners
        return True
    return first.lower() not in PHRASE_OPENERS and first not in NOT_PLURALS and is_plural(second)
