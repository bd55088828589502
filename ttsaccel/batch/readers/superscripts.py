"""Tells note marks from powers and other raised text."""

import re
from collections.abc import Iterable

from ttsaccel.text.language import HAN

NOTE = "Note marks are not spoken."
PLAIN = "0123456789-−"
RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻"
RAISE = str.maketrans(PLAIN, RAISED)
NUMBERS = r"\d{1,4}(?: ?[,–-] ?\d{1,4}){0,9}"
SYMBOLS = r"[*†‡§¶※＊]{1,3}\d{0,3}|[①-⒇㊟]|[注註]\d{0,3}"
BRACKETED_MARK = re.compile(
    rf"[\[(（〔【{{](?:{NUMBERS}|{SYMBOLS}|[A-Za-z]|[ivx]{{1,5}}|[Nn]ote \d+)[\])）〕】}}]|{SYMBOLS}"
)
BARE_MARK = re.compile(rf"{NUMBERS}|[a-z]|[ivx]{{1,5}}")
NOTE_LINK = re.compile(r"note|(?<![a-z])(?:fn|ftn|edn|en|n)[_-]?\d|fnanchor|fnref", re.IGNORECASE)
CLAUSE_END = re.compile(r"""[.,;:!?…"'”’»。，；：！？、」』）\]] ?$|[^\W\d]{3}\)$|\d{4}\)$""")
NEVER_A_BASE = re.compile(r"(?<![\d.,])(?:1\d|20)\d\ds?$|[$£€¥][\d.,]+$|\bI$")  # a year, a price, or "I"
# What a power is raised on: a number, a variable, a unit or a bracket.
BASE = re.compile(
    r"(?:\d|\)|(?<![A-Za-zÀ-ÿ])(?:[A-Za-zα-ω]|[kcdmµn]m|mc|ft|yd|mi|ms|sec|mol|sin|cos|tan|[ab]x|πr)|\d ?in)$"
)
EXPONENT = re.compile(r"[-−]?\d+")
OTHER_EXPONENT = re.compile(r"-?(?:[ijkmnpxyz]|\d+(?=[-+]))(?:[-+][\da-z]+)?")
ORDINAL_ENDING = re.compile(r"st|nd|rd|th|d|[oa]s?|er|re|e|ème", re.IGNORECASE)
RAISED_DIGITS = re.compile(r"[⁰¹²³⁴-⁹]{1,4}(?:[,˒][⁰¹²³⁴-⁹]{1,4}){0,9}")
# Marks that are typed on the line, touching the text before them. A circled number before words counts a list's items.
TYPED_MARKS = re.compile(r"(?<=\S)(?:(?:[\[［〔][1-9]\d{0,2}[\]］〕]){1,9}|[①-⑳](?!\w))")
NOTE_OPENING = re.compile(r"[\[［〔](?:Footnote )?([1-9]\d{0,2})[\]］〕:]|([①-⑳])")
ENDS_PROSE = re.compile(rf"""[.,;:!?…"”’»。，；！？」』{HAN}]""")


def is_linked_mark(text: str, before: str, link: str) -> bool:
    """Whether a link that is not raised is a note mark, and not a word as in "see chapter 4".

    `link` is its target, id and class.
    """
    if not before.strip():
        return False
    if BRACKETED_MARK.fullmatch(text) or (before.endswith("[") and BARE_MARK.fullmatch(text)):
        return True
    if not BARE_MARK.fullmatch(text) or before[-1].isspace():
        return False
    return bool(CLAUSE_END.search(before) or NOTE_LINK.search(link) or re.search(r"(?:[a-z]{2}|\d)$", before))


def is_raised_mark(text: str, before: str, is_linked: bool) -> bool:
    """Whether raised text is a note mark. `before` is the end of the paragraph so far."""
    if BRACKETED_MARK.fullmatch(text):
        return True
    if not BARE_MARK.fullmatch(text):
        return False
    if is_linked or not before.strip():
        return True
    if not text[0].isdigit():  # as in "Mr" or "1.o", unless a clause ends before it
        return bool(CLAUSE_END.search(before)) and not re.search(r"(?:\d|\b[A-Za-z])\.$", before)
    if CLAUSE_END.search(before) or NEVER_A_BASE.search(before):
        return True
    return before[-1].isalpha() and not BASE.search(before)


def as_spoken(text: str, before: str) -> str:
    """Raised text that is no note mark, written so that it does not run into what it stands beside."""
    follows_digit = before[-1:].isdigit()
    if follows_digit and ORDINAL_ENDING.fullmatch(text):
        return text
    if BASE.search(before) and EXPONENT.fullmatch(text):
        return text.translate(RAISE)
    if re.search(r"(?:\d|\b[a-z])$", before) and OTHER_EXPONENT.fullmatch(text):
        return f"^{text}"
    if text.isupper() and before[-1:].islower():  # as in TM
        return f" {text}"
    if follows_digit or text[:1].isdigit():
        return f" {text} "
    return text


def without_raised_marks(text: str) -> str:
    """Remove the note marks that are typed in Unicode's raised digits, and keep the powers."""

    def replace(digits: re.Match[str]) -> str:
        before = text[max(0, digits.start() - 12) : digits.start()]
        is_mark = before[-1:].strip() and is_raised_mark("1", before, is_linked=False)
        return "" if is_mark else digits[0]

    return RAISED_DIGITS.sub(replace, text)


def note_numbers(paragraphs: Iterable[str]) -> set[str]:
    """The numbers with which paragraphs open as notes do: `[1]`, `[Footnote 1:` or `①`."""
    openings = map(NOTE_OPENING.match, paragraphs)
    return {opening[1] or opening[2] for opening in openings if opening}


def without_typed_marks(text: str, notes: set[str]) -> str:
    """Remove note marks such as `[1]` and `①`. One that may be an index or a label must be among the book's `notes`."""

    def replace(marks: re.Match[str]) -> str:
        number = re.findall(r"\d+|[①-⑳]", marks[0])[0]
        follows_prose = number.isdecimal() and ENDS_PROSE.match(text, marks.start() - 1)
        return "" if follows_prose or number in notes else marks[0]

    return TYPED_MARKS.sub(replace, text)
