"""English phone numbers and postal addresses."""

import re

from ttsaccel.text.normalize.en import words
from ttsaccel.text.normalize.en.codes import CODE_CUE, END, START, in_groups
from ttsaccel.text.normalize.rules import Match, Rule, any_of, followed_by, preceded_by

EXTENSION_MARK = r"(?i:x|ext?n?\.?|extension)"
STREET_TYPES = any_of(
    """Street St Avenue Ave Road Rd Boulevard Blvd Drive Dr Lane Ln Way Court Ct Place Pl Terrace Circle Parkway Pkwy
    Highway Hwy Square Plaza Trail Crescent Close Row Alley Loop Pike Turnpike Gardens Broadway"""
)
STREET_NAME = r"(?: (?:[A-Z][\w.'’-]*|\d{1,3}(?:st|nd|rd|th)))"
# A plural after it is what the number counts, as in "250 Wall Street bankers".
STREET_FOLLOWS = rf"[A-D]?(?:{STREET_NAME}{{1,4}} (?i:{STREET_TYPES})| Broadway)\b(?! (?!is|was|has)[a-z]+s\b)"
ADDRESS_CUE = r"(?i:\b(?:(?:liv(?:es?|ed|ing)|located|resides?) at|address(?: is|:))) "
SHORT_ADDRESS = r" [A-Z][a-z]+(?<!s)(?:[.,;!?]|$)"  # after "at", as in "at 2640 Birch."
STATES = any_of(
    """Alabama Alaska Arizona Arkansas California Carolina Colorado Connecticut Dakota Delaware Florida Georgia
    Hampshire Hawaii Idaho Illinois Indiana Iowa Island Jersey Kansas Kentucky Louisiana Maine Maryland Massachusetts
    Mexico Michigan Minnesota Mississippi Missouri Montana Nebraska Nevada Ohio Oklahoma Oregon Pennsylvania Tennessee
    Texas Utah Vermont Virginia Washington Wisconsin Wyoming York D.C."""
)
STATE_CUE = rf"(?:, (?:[A-Z][a-z]+ )?{STATES}|(?:,|[A-Z][a-z]+) [A-Z]{{2}}) "


def read_groups(match: Match) -> str:
    return in_groups(match[0])


def read_unless_round(match: Match) -> str:
    """Read 555-0132 and 312/555/0147, but leave 250-1000, 100/500/1000 and "750-1250 people" to be quantities."""
    is_round = match[0].endswith("00") or re.fullmatch(r"(?:\d\d0\D)+[1-9]\d\d0", match[0])
    if not preceded_by(CODE_CUE, match) and (is_round or words.counts_something(match)):
        return match[0]
    return in_groups(match[0])


def read_extension(match: Match) -> str:
    """An x is an extension after a phone number or a word of calling, and not in 1920x1080."""
    spoken = f"extension {words.digits(match['digits'])}"
    if preceded_by(r"\d{3}\)?[ ./-]\d{4}|\d{10}|\b0\d{2,4} \d{6}", match):
        return f", {spoken}"
    is_bare_x = match["mark"].lower() == "x"
    if is_bare_x and not preceded_by(r"(?i:\b(?:call|dial|ring|(?:me|us|him|her|them) (?:at|on)))", match):
        return match[0]
    if match["mark"].lower() in ("ex", "ex.", "extension") or not match["gap"]:
        return match[0]
    return match["gap"] + spoken


def read_house_number(match: Match) -> str:
    is_address = followed_by(STREET_FOLLOWS, match) or (
        preceded_by(ADDRESS_CUE, match) and followed_by(" [A-Z]", match)
    )
    if preceded_by(r"\bat ", match) and followed_by(SHORT_ADDRESS, match):
        is_address = not followed_by(" (?:Celsius|Fahrenheit|Kelvin|Hertz|Yen|Yuan|Euro)", match)
    if not is_address or preceded_by(r"\b(?:[Ii]n|[Ss]ince|[Bb]y|[Tt]he) ", match):  # a year
        return match[0]
    return words.digits(match[0]) if len(match[0]) > 4 else words.in_pairs(match[0])


def read_zip_code(match: Match) -> str:
    is_zip_code = preceded_by(STATE_CUE, match) and not match[0].endswith("000") and not words.counts_something(match)
    return in_groups(match[0]) if is_zip_code else match[0]


RULES = [
    Rule(rf"(?P<gap>,? ?)(?<![A-Za-z])(?P<mark>{EXTENSION_MARK}) ?(?P<digits>\d{{1,6}})\b", read_extension, "xX"),
    Rule(
        r"(?<![\w+])\+\d{1,3}(?:[ .-]?\(\d{1,4}\) ?\d{2,4}|[ .-]\d{1,5})(?:[ ./-]\d{2,8}){1,4}(?!\d)", read_groups, "+"
    ),
    Rule(r"(?<![\w+])\+\d{10,14}(?!\d)", read_groups, needs="+"),
    # The last group may be followed by another line's, as in 555-0147/0148.
    Rule(rf"{START}(?:1[ -])?\(\d{{3,5}}\)[ /-]?\d{{3,4}}[ .-]\d{{4}}(?:/\d{{1,4}})?{END}", read_groups, needs="("),
    Rule(rf"{START}(?:1[ ./-])?\d{{3}}(?:([ .-])\d{{3}}\1| ?/ ?\d{{3}}[ .-])\d{{4}}(?:/\d{{1,4}})?{END}", read_groups),
    Rule(rf"{START}\d{{3}}(?:[ ./-]\d{{3}}[ /-]\d{{4}}|/\d{{7}}){END}", read_unless_round),
    Rule(rf"{START}0\d{{2,4}}(?:(?: \d{{3,6}}){{1,2}}(?<!000)|/\d{{3,4}}[ -]?\d{{3,4}}){END}", read_groups),
    Rule(rf"{START}1-8\d\d-(?=[A-Z]{{2}})", lambda match: f"{read_groups(match)}, ", needs="-"),  # 1-800-FLOWERS
    Rule(rf"{START}\d{{3}}-\d{{4}}(?:/\d{{4}})?{END}", read_unless_round, needs="-"),
    Rule(rf"(?<![\w#]){START}\d{{3,5}}{END}", read_house_number),
    Rule(rf"{START}\d{{5}}(?:-\d{{4}})?{END}", read_zip_code),
]
