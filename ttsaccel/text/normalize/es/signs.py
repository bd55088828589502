"""Spanish signs, whose reading depends on what stands beside them."""

from ttsaccel.text.normalize.es.amounts import UNIT
from ttsaccel.text.normalize.notation import ARC
from ttsaccel.text.normalize.rules import Match, Rule, followed_by, lookup, preceded_by

SIGNS = {
    "%": "por ciento",
    "‰": "por mil",
    "&": "y",
    "+": "más",
    "=": "igual a",
    "×": "por",
    "÷": "entre",
    "±": "más o menos",
    "≤": "menor o igual que",
    "≥": "mayor o igual que",
    "≠": "distinto de",
    "≈": "aproximadamente",
    "€": "euros",
    "§": "sección",
}


def read_dash(match: Match) -> str:
    """Read a dash between numbers as "a" in a range or a score, and as "menos" in a sum."""
    suffix = match["suffix"]
    if followed_by(r"[\d.,]+ ?=", match):
        return f"{suffix} menos "
    if match["dash"] == " -":
        return match[0]
    return f"{suffix} y " if preceded_by(r"(?i:entre) [\d.,]+", match) else f"{suffix} a "


def read_decade(match: Match) -> str:
    """The s of "los 90s" is silent, and is no unit."""
    return "" if preceded_by(r"(?i:los|años) ['’]?\d+", match) else match[0]


def read_arc(match: Match) -> str:
    """Write the minutes and seconds of 40°25'08" as units, which are read later."""
    return f" {match['minutes']} min" + (f" {match['seconds']} seg" if match["seconds"] else "")


AROUND_NUMBERS = [
    Rule(ARC, read_arc, needs="°"),
    Rule(r"(?<=\d)['’´](?=\d\d?(?![\d'’\"”]))", ",", needs="'’´"),  # a decimal mark, as in 8'5
    Rule(r"(?<=[^\W\d])['’´](?=\d\d\b)", " ", needs="'’´"),  # Sevilla'92
    Rule(r"(?<=\d{3})\.-(?!\w)", "", needs="-"),  # closes an amount
    Rule(rf"(?<=\d)(?P<suffix>(?: ?(?:[%€$]|{UNIT}))?)(?P<dash> ?(?:--|[-–]) ?|—)(?=[$€]?\d)", read_dash, needs="-–—"),
    Rule(r"(?<![\w-])[-–](?=[$€£]?\d)", "menos ", needs="-–"),
    Rule(r"< ?(?=[$€]?\d|menos )", "menor que ", needs="<"),
    Rule(r"(?<![-=])> ?(?=[$€]?\d|menos )", "mayor que ", needs=">"),
    Rule(r"~ ?(?=\d)", "aproximadamente ", needs="~"),
    Rule(r"(?<=[2-9]0)['’]?s\b", read_decade),
    Rule(r"(?<=\d) ?x ?(?=\d)|(?<=\d [cm]m) x (?=\d)", " por ", needs="x"),
    Rule(r"(?<=\d)²", " al cuadrado", needs="²"),
    Rule(r"(?<=\d)³", " al cubo", needs="³"),
]

RULES = [lookup(SIGNS)]
