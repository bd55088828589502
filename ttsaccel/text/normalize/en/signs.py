"""English signs and dashes, whose reading depends on what stands beside them."""

import re

from ttsaccel.text.normalize.en import words
from ttsaccel.text.normalize.en.dates import ANY_MONTH, WEEKDAYS
from ttsaccel.text.normalize.en.units import UNITS, inflect
from ttsaccel.text.normalize.notation import ARC, FROM_SUPERSCRIPT, SUPERSCRIPTS
from ttsaccel.text.normalize.rules import Match, Rule, after, any_of, followed_by, lookup, preceded_by

SIGNS = {
    "%": "percent",
    "‰": "per thousand",
    "&": "and",
    "+": "plus",
    "=": "equals",
    "@": "at",
    "×": "times",
    "÷": "divided by",
    "±": "plus or minus",
    "≤": "less than or equal to",
    "≥": "greater than or equal to",
    "≠": "not equal to",
    "≈": "approximately",
    "√": "the square root of",
    "∞": "infinity",
    "∈": "in",
    "π": "pi",
    "°C": "degrees Celsius",
    "°F": "degrees Fahrenheit",
    "°": "degrees",
    "¢": "cents",
    "€": "euros",
    "£": "pounds",
    "§§": "sections",
    "§": "section",
    "¶": "paragraph",
    "№": "number",
    "©": "copyright",
}
COMPASS_POINTS = {"N": "north", "S": "south", "E": "east", "W": "west"}
CALENDAR_NAME = rf"\b(?:{ANY_MONTH}|{any_of([*WEEKDAYS, *WEEKDAYS.values()])}\b)"
WEEKDAY = rf"\b({any_of(WEEKDAYS)})(?:s|rs?)?\b"
AMOUNT_START = r"(?:[$£€¥₹] ?)?\.?\d"
# What may stand between the first number of a range and its dash: 5%-8%, 9am-5pm, $5k-$8k, 2 kg-5 kg.
RANGE_SUFFIX = rf"(?: ?(?:[%€$£]|[AaPp]\.?[Mm]\.?|million|billion|{any_of(UNITS.keys() - {'in'})})|[kKMB]|st|nd|rd|th)"

# Only lengths are multiplied with "by". Before these units, an x counts doses or packs: 2 x 500mg.
PACK_UNIT = any_of(
    spelling for spelling, name in UNITS.items() if name.endswith(("gram", "liter", "ounce", "pound", "byte", "spoon"))
)


def read_power(match: Match) -> str:
    """Read an exponent. After a word it is a note's mark, and after a unit it belongs to that unit."""
    is_base = preceded_by(r"\d|\b[A-Za-z]|\d[a-z]|[\da-z] ?[-+] ?[\da-z]\)|\bmc", match)
    if not is_base or preceded_by(r"\d ?m|/[sm]", match):
        return match[0]
    exponent = match[0].translate(FROM_SUPERSCRIPT).strip("^ ")
    if exponent == "2":
        return " squared"
    if exponent == "3":
        return " cubed"
    return f" to the power of {exponent}"


def read_angle_bracket(match: Match) -> str:
    """Read < and > beside a number or between letters. Elsewhere they are brackets or arrows."""
    is_bracketed = followed_by(r"[^<> ]{1,20}>(?! ?\d)", match) or preceded_by(r"<[^<> ]{1,20}", match)
    if (is_bracketed and " " not in match[0]) or preceded_by("[-=<>]", match) or followed_by("[<>]", match):
        return match[0]
    beside_number = followed_by(rf"-?{AMOUNT_START}", match) or preceded_by(r"\d%?", match)
    between_letters = preceded_by(r"\b[A-Za-z]", match) and followed_by(r"[A-Za-z]\b", match)
    is_spaced_less = match[0] == " < "
    if not (beside_number or between_letters or is_spaced_less):
        return match[0]
    name = "less than " if "<" in match[0] else "greater than "
    return f" {name}" if match[0].startswith(" ") else name


def read_dash_between_numbers(match: Match) -> str:
    """Read a dash as "to" in a range or a score, and as "minus" in a sum."""
    low = match["low"]
    written = low + match["suffix"]
    dash = match["dash"]
    if followed_by(r"[\d.,]+(?: ?[-+×÷] ?[\d.,]+)* ?=", match) or preceded_by("= ?", match):
        return f"{written} minus "
    if dash == " -" or preceded_by(r"[A-Za-z]-?", match):  # a negative number, or part of a name
        return match[0]
    if dash == "-" and followed_by(r"[1-7]/[2348]\b", match) and "/" not in low:  # 1-1/2 cups
        return match[0]
    high = re.match(r"\D{0,2}(\d{1,15})", after(match).replace(",", ""))
    if dash == "-" and high and f"{written}-{high[1]}" in ("50-50", "24-7", "20-20", "7-11"):
        return f"{written} "
    if f"{written}{dash}{high[1] if high else ''}" == "9-11" and preceded_by(
        r"(?i:after|since|before|post)[ -]", match
    ):
        return f"{written} "
    if dash.strip() == "—" or dash != dash.strip():  # it may be a break in the sentence
        is_rising = high is not None and int(re.split(r"[.:/]", low.replace(",", ""))[0]) < int(high[1])
        is_time = ":" in low or "m" in match["suffix"].lower()
        is_difference = dash == " - " and not is_rising and not is_time and not match["suffix"]
        if is_difference and followed_by(r"[\d.,]+(?:[?)]| is\b| equals\b)", match):
            return f"{written} minus "
        if not (is_rising or is_time) or preceded_by(r"(?i:chapter|part|step|day|number) ", match):
            return match[0]
    return f"{written} to "


def read_record(match: Match) -> str:
    """Read wins and losses: "a 12-4 record" is "twelve and four"."""
    is_record = followed_by(r" (?:record\b(?! (?:win|victory|defeat|loss))|with an? [\d.]+ ERA\b)", match)
    return f"{match[1]} and {match[2]}" if is_record else match[0]


def read_raised_dot(match: Match) -> str:
    """Read 2 · 3 as a product. The same dot parts the items of a line, as in "May 2 · 3 min read"."""
    return match[0] if preceded_by(rf"{CALENDAR_NAME}\.? (?:\d+, )?\d+", match) else " times "


def read_arc(match: Match) -> str:
    """Read what follows the degrees of 41°46' N."""
    spoken = ""
    for unit in ("minute", "second"):
        if match[f"{unit}s"]:
            amount = match[f"{unit}s"]
            spoken += f" {amount} {inflect(unit, amount == '1')}"
    return f"{spoken} {COMPASS_POINTS[match['point']]}" if match["point"] else spoken


def read_minus(match: Match) -> str:
    if match[0].startswith("–") and preceded_by(r"[^\s(\[]", match):
        return match[0]
    return f"negative {match['currency'] or ''}"


def read_dash_between_words(match: Match) -> str:
    """A dash that touches a word would reach the model as a hyphen, and join two words into one."""
    if match[0] in (" — ", " – ", " -- "):  # already a pause, in the form that the models were trained on
        return match[0]
    if match[0] == "–" and preceded_by(CALENDAR_NAME, match) and followed_by(CALENDAR_NAME, match):
        return " to "
    if match[0] == "–" and preceded_by(r"\b[A-Z]\w*", match) and followed_by("[A-Z]", match):  # London–Paris
        return " "
    if match[0] == " --" and followed_by("[a-z]", match):  # a command's option
        return match[0]
    return " " if preceded_by(r"[,;:.!?]['\"”’]?", match) else ", "


POWERS = [
    Rule(rf"⁻?[{SUPERSCRIPTS}]{{1,6}}", read_power, needs=SUPERSCRIPTS),
    Rule(r"\^-?(?:\d{1,6}|[a-z]\b)", read_power, needs="^"),
    Rule(r"(?<![\w.])(\d(?:\.\d{1,9})?)[eE]\+?(-?\d\d?)\b", r"\1 times 10 to the power of \2"),
]

COMPARISONS = [
    Rule(r"\b(I|[Ww]e) <3(?= [A-Za-z])", r"\1 love", needs="<"),
    Rule(r"(?:(?<=[a-z]{3})|(?<=[!.] ))<3+(?=$| [A-Z#@])| <3+(?= [#@][A-Za-z])", "", needs="<"),  # a heart
    Rule(r"(?<=\w) ?(?:→|->) ?(?=[\w$£€])", " to ", needs="→>"),
    Rule(r" ?[<>] ?", read_angle_bracket, needs="<>"),
]

AROUND_NUMBERS = [
    Rule(rf"{ARC}(?: ?(?P<point>[NSEW])\b)?", read_arc, needs="°"),
    Rule(r"(?<=\d°) ?([NSEW])\b", lambda match: f" {COMPASS_POINTS[match[1]]}", needs="°"),
    Rule(r"(?<![\w.)\]\"'”’!?])\.(?=\d)", "0."),
    Rule(r"(?<![\w.,:/-])(\d{1,3})[-–](\d{1,3})\b", read_record, needs="-–"),
    Rule(r"(?<=\d) [·⋅] (?=\d{1,9}(?: [·⋅=]| is\b|[,.?)]|$))", read_raised_dot, needs="·⋅"),
    Rule(
        rf"(?<![\d.,/])(?<!\d:)(?P<low>\d[\d.,:/]{{0,20}}(?<=\d))(?P<suffix>{RANGE_SUFFIX}?)(?P<dash> ?[-–—~] ?)"
        rf"(?=-?{AMOUNT_START})(?!-\d(?<=--\d))",
        read_dash_between_numbers,
        needs="-–—~",
    ),
    Rule(rf"(?<![\w%)\]-])(?:[-–](?={AMOUNT_START})|(?P<currency>[$£€¥₹])-(?=\d))", read_minus, needs="-–"),
    Rule(rf"~ ?(?=negative |{AMOUNT_START})", "about ", needs="~"),
    Rule(rf"(?<![\w.,])(?!0x)({words.NUMBER}) ?[xX] ?(?=\d+ ?=)", r"\1 times ", needs="xX"),
    Rule(rf"(?<![\w.,])([1-9]\d?) ?[xX] ?(?={words.NUMBER} ?{PACK_UNIT}\b)", r"\1 times ", needs="xX"),
    Rule(rf"(?<![A-Za-wyz.,])(?!0x)({words.NUMBER}(?: ?(?:[cm]?m|ft|in|[\"”]))?) ?x ?(?=\d)", r"\1 by ", needs="x"),
    Rule(rf"(?<![\w.,])({words.NUMBER})[xX]\b(?! ?[-+=])", r"\1 times", needs="xX"),
]

RULES = [
    Rule(rf"{WEEKDAY} ?[-–] ?{WEEKDAY}", lambda match: f"{WEEKDAYS[match[1]]} to {WEEKDAYS[match[2]]}", needs="-–"),
    Rule(r"(?<![=+&])(?:={3,}|\+{3,})", " ", needs="=+"),  # a rule drawn with signs
    lookup(SIGNS),
    Rule(r"\b([CF])#", r"\1 sharp", needs="#"),
    Rule(r"(?<=[^\s—–―-]) ?(?:[—–―]{1,3}|--{1,2}) ?(?=[\"'“‘(]?\w)", read_dash_between_words, needs="—–―-"),
]
