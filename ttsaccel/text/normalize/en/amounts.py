"""English money, measures, fractions, ordinals and plain numbers."""

import re

from ttsaccel.text.normalize.en import words
from ttsaccel.text.normalize.en.units import CURRENCIES, POUND, UNITS, Currency, inflect
from ttsaccel.text.normalize.en.words import FRACTION, INNER_DOT, NUMBER
from ttsaccel.text.normalize.notation import SLASHED_LIST
from ttsaccel.text.normalize.rules import Match, Rule, after, any_of, followed_by, lookup, preceded_by

SCALES = {
    "k": "thousand",
    "m": "million",
    "mn": "million",
    "mm": "million",
    "b": "billion",
    "bn": "billion",
    "t": "trillion",
    "tn": "trillion",
}
SCALE = rf"(?i:[ -]?(?:thousand|million|billion|trillion|[mbt]n)|{any_of(SCALES)}| (?-i:[KMBm])(?![-'’]))\b"
CURRENCY = any_of(CURRENCIES)
UNIT = any_of(UNITS)
# What follows the slash of a rate: $20/hr, 5 mg/kg, $9/month.
PER = rf"(?: ?/ ?(?P<per>{UNIT}(?![\w²])|[a-z]{{3,20}}\b))?"
PERIODS = any_of("second minute hour day night week month year person")
IN_INCHES = any_of("screen display monitor TV laptop tablet wheel rim pizza pan pipe tall wide long thick deep by")
IDIOMS = {
    "24/7": "twenty four seven",
    "9/11": "nine eleven",
    "50/50": "fifty fifty",
    "20/20": "twenty twenty",
}
USUAL_DENOMINATORS = {*range(2, 11), 12, 16, 32, 64, 100, 1000}


def scale_name(written: str) -> str:
    key = written.strip(" -").lower()
    return SCALES.get(key, key)


def rate(match: Match) -> str:
    if not match["per"]:
        return ""
    return f" per {UNITS.get(match['per'], match['per'])}"


def is_attribute(match: Match) -> bool:
    """Whether the amount describes the next noun, and so stays singular: "a $5 bill", "a 5 km run"."""
    next_word = re.match(" ([a-z]+)", after(match))
    if next_word is None or next_word[1] in words.PHRASE_OPENERS:
        return False
    return preceded_by(r"\b[Aa]n? ", match)


def has_cents(amount: str) -> bool:
    return len(amount.partition(".")[2]) == 2


def with_coins(amount: str, currency: Currency) -> str:
    whole, cents = amount.split(".")
    parts = []
    if whole.strip("0"):
        parts.append(f"{words.cardinal(whole)} {inflect(currency.name, whole == '1')}")
    if int(cents):
        parts.append(f"{words.cardinal(str(int(cents)))} {inflect(currency.coin, int(cents) == 1)}")
    return " ".join(parts) or f"zero {inflect(currency.name, False)}"


def money(amount: str, scale: str | None, currency: Currency, singular: bool) -> str:
    if scale:
        return f"{words.number(amount)} {scale_name(scale)} {inflect(currency.name, singular)}"
    if currency.coin and has_cents(amount):
        return with_coins(amount, currency)
    return f"{words.number(amount)} {inflect(currency.name, singular or amount == '1')}"


def read_money(match: Match) -> str:
    currency = CURRENCIES[match["currency"]]
    return money(match["amount"], match["scale"], currency, is_attribute(match)) + rate(match)


def read_money_range(match: Match) -> str:
    """Name the currency once, at the end, unless the first amount has cents."""
    currency = CURRENCIES[match["currency"]]
    low = words.number(match["low"])
    if match["low_scale"]:
        low += f" {scale_name(match['low_scale'])}"
    elif not match["scale"] and has_cents(match["low"]):
        low = money(match["low"], None, currency, False)
    return f"{low} to {read_money(match)}"


def read_scaled(match: Match) -> str:
    """Read 3.4M and 50k. Seat 12B, a 4K screen and 3m of rope are left to later rules."""
    amount = match["amount"]
    suffix = match["scale"].strip()
    has_decimals = "." in amount
    counts = words.counts_something(match)
    if suffix in "kK" and followed_by(r" (?:run|race|walk|resolution|screen|TV|gold)", match):
        is_scale = False
    elif suffix == "m":
        is_scale = counts and not followed_by(r" (?:long|wide|high|tall|deep|away|\w+ (?:races|finals))\b", match)
    elif suffix == "K":
        is_scale = has_decimals or len(amount) > 1 or followed_by(r" (?:views|likes|followers|users|people)", match)
    elif suffix == "M":
        is_scale = amount != "3" or counts
    elif suffix in ("B", "b", "T"):
        is_scale = has_decimals or (counts and not followed_by(" [A-Z]", match))
    else:
        is_scale = True
    if not is_scale or preceded_by(r"(?i:seat|row|gate|room|flat|apartment|class|figure|section) |[A-Za-z]", match):
        return match[0]
    return f"{words.number(amount)} {scale_name(suffix)}"


def is_unit(match: Match) -> bool:
    """Tell a unit from a word or an initial that looks like one: "1 in 5", "12 W Main Street"."""
    unit = match["unit"]
    if preceded_by("[A-Za-z]|[A-Z]-", match):  # part of a name: B-52s
        return False
    if unit == "s" and preceded_by(r"\b(?:iPhone|[a-z]+ [A-Z][a-z]+) ", match) and match["amount"].isdecimal():
        return False  # a model's name
    if unit == "in" and "/" in match["amount"]:
        return not followed_by(r" (?:the\b|an?\b|[\dA-Z]|(?:[\w-]+ ){0,2}trading)", match)
    if unit == "in" and match["gap"]:
        return match[0].endswith(".") or followed_by(r" (?:long|wide|tall|high|thick|deep|by)\b", match)
    if len(unit) == 1 and unit.isalpha() and match["gap"]:
        return not followed_by(r"\.? [A-Z]|[-'’]\w|\.\w", match) or (unit.islower() and followed_by(r"\. ", match))
    return True


def read_measure(match: Match) -> str:
    amount = match["amount"]
    if not is_unit(match) or ("/" in amount and not is_fraction(amount)):
        return match[0]
    is_part_of_one = "/" in amount and amount.replace("/", "").isdecimal()
    singular = amount == "1" or is_part_of_one or match["gap"] == "-" or is_attribute(match)
    spoken = words.number(amount) + (match["scale"] or "")
    return f"{spoken} {inflect(UNITS[match['unit']], singular and not match['scale'])}{rate(match)}"


def read_bare_unit(match: Match) -> str:
    """Read a unit that has no number: "per m²", "in kg"."""
    return inflect(UNITS[match[0]], singular=preceded_by(r"(?i:\b(?:per|an?|each|every|one)) ", match))


def read_height(match: Match) -> str:
    feet = inflect("foot", match["feet"] == "1")
    inches = inflect("inch", match["inches"] == "1")
    return f"{words.cardinal(match['feet'])} {feet} {words.number(match['inches'])} {inches}"


def is_fraction(written: str) -> bool:
    top, bottom = written.replace("-", " ").split(" ")[-1].split("/")
    if not 0 < int(top) < int(bottom) or top.startswith("0"):
        return False
    return int(bottom) in USUAL_DENOMINATORS or top == "1" or int(bottom) <= 20


def read_fraction(match: Match) -> str:
    """Read 3/4 as a fraction, 8/10 as a mark and 120/80 as one number over another."""
    if preceded_by(r"\b[Oo]dds\b[^.]{0,30}", match) or followed_by(" (?:odds|favou?rite|outsider|shot)", match):
        return match[0].replace("/", " to ")
    is_mark = preceded_by(r"(?i:\b(?:rat(?:ed|ing)|scored?|g[ai]ve it|page|step|part)(?: it| of| is| a)*:? )", match)
    is_mark = is_mark or followed_by(" (?:stars|points)", match)
    if match[0].endswith(("/10", "/100")) and not match[0].startswith("1/") and not followed_by(" of", match):
        is_mark = True
    if is_fraction(match[0]) and not is_mark:
        return words.number(match[0])
    top, bottom = match[0].split("/")
    if preceded_by(r"(?i:directive|regulation|resolution|decree) ", match):
        return f"{top} slash {bottom}"
    if top.startswith("0") or not top.isdecimal():
        return f"{top} {bottom}"
    return f"{top} out of {bottom}" if int(top) <= int(bottom) else f"{top} over {bottom}"


def read_shillings(match: Match) -> str:
    """Read the 10s. 6d. of old British money. Without pounds or pence beside it, "10s." is a decade or seconds."""
    if not match["pence"] and not preceded_by(r"£[\d,]+ ", match):
        return match[0]
    spoken = f"{words.cardinal(match['shillings'])} {inflect('shilling', match['shillings'] == '1')}"
    if match["pence"]:
        spoken += f" and {words.cardinal(match['pence'])} {inflect(POUND.coin, match['pence'] == '1')}"
    return spoken


def read_ordinal(match: Match) -> str:
    return words.ordinal(int(match[1].replace(",", ""))) + match[2]


MONEY_END = rf"(?P<amount>{NUMBER})(?P<scale>{SCALE})?(?: (?:dollars?|USD)\b)?{PER}"
CURRENCY_START = rf"(?P<currency>(?<![A-Za-z]){CURRENCY}|[$£€]) ?"
RULES = [
    Rule(r"(?<![\d,])(\d{1,3}),(?=\d\d? ?(?:€|EUR\b|[Ee]uros\b))", r"\1.", needs=","),  # a decimal comma
    Rule(SLASHED_LIST, lambda match: match[0].replace("/", ", "), needs="/"),
    Rule(
        rf"(?=[$£€¥₹]){CURRENCY_START}(?P<low>{NUMBER})(?P<low_scale>{SCALE})? to (?P=currency)?"
        rf"(?={NUMBER}(?! ?%)){MONEY_END}",
        read_money_range,
        needs="$£€¥₹",
    ),
    Rule(rf"(?=[A-Z$£€¥₹₩₽₿])(?<!\d){CURRENCY_START}{MONEY_END}", read_money),
    Rule(rf"(?P<amount>{NUMBER})(?P<scale>{SCALE})? ?(?P<currency>{CURRENCY})(?![A-Za-z]){PER}", read_money),
    Rule(r"(?<![\d.,])(?P<feet>\d) ?['’′] ?(?P<inches>\d\d?(?:\.\d)?)(?:[\"”″]|''|(?![\w'’]))", read_height, "'’′"),
    Rule(rf"({NUMBER})(?:″|[\"”](?= {IN_INCHES}s?\b))", r"\1in", '″"”'),
    Rule(rf"({FRACTION})[\"”″](?= [a-z])", r"\1in", needs="/"),
    Rule(r"(?<![\w.])(\d\d?) ?h ?(\d\d?) ?m(?:in)?\b", r"\1 hr \2 min"),
    Rule(rf"(?<![\w/.])(?<!\d )(1/[1-9]\d{{0,3}})(?:th | ?)(?:s|secs?)\b{INNER_DOT}", r"\1 of a second", needs="/"),
    Rule(r"(?<![\w.,])([1-9]\d?)p\b(?!\.\w)", r"\1 pence"),
    Rule(r"(?<![\w.])(\d\.\d) ?A\b(?! [a-z])", r"\1 amps", needs="A"),
    Rule(r"(?<=\dV)(?:,? |/)([2-9]|\d\d) ?A\b", r" \1 amps", needs="V"),
    Rule(r"(?<![\w.,])([1-5]\d[05]) ?([CF])\b(?![-.]\w)", r"\1°\2"),  # an oven's heat
    Rule(r"(?<![\w.])(\d\d?)m ?(\d\d?)s\b", r"\1 min \2 sec"),
    Rule(rf"(?P<amount>{NUMBER})(?P<scale>[kKmMBbT]| ?[bmt]n|(?<=\.\d) [MB])(?![\w²³^/])", read_scaled),
    Rule(
        rf"(?P<amount>{FRACTION}|{NUMBER})(?P<scale> (?:thousand|[mb]illion))?(?P<gap>[ -]?)(?P<unit>{UNIT})"
        rf"(?![\w²³]){INNER_DOT}{PER}",
        read_measure,
    ),
    Rule(rf"(?<=[\w%])/(?={PERIODS}\b)", lambda match: " per " if preceded_by(r"\d\S*(?: \w+)?", match) else "/", "/"),
    lookup(IDIOMS, r"(?<![\d/.])", r"(?![\d/])"),
    Rule(r"(?<![\d/.])(\d\.\d)/(?=(?:5|10)\b)", r"\1 out of ", needs="/"),
    Rule(rf"({FRACTION})(?:rd|th)s?\b", r"\1", needs="/"),
    Rule(FRACTION, read_fraction, needs="/"),
    Rule(r"(?<![\d.,])(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?i:st|nd|rd|th)(s?)\b", read_ordinal),
]

OLD_MONEY = [
    Rule(rf"(?<![\w.,£])(?P<shillings>\d\d?)s(?:\.? ?(?P<pence>\d\d?)d)?\b{INNER_DOT}", read_shillings, needs="s"),
]

BARE_UNITS = [
    Rule(r"(?<=[a-z] )(?<!sq )(?<!cu )(?:[kc]m[²³]?|ft²|kg|kWh)(?![\w/^])", read_bare_unit, needs="kc²"),
    Rule(r"(?:(?<=\bper )|(?<=\bin ))m[²³]", read_bare_unit, needs="²³"),
]

PLAIN_NUMBERS = [
    Rule(r"(?<=\d):(?=\d)", lambda match: " " if preceded_by(r"[A-Z]\w+ \d+", match) else " to ", needs=":"),
    Rule(r"(?<=\d) ?/ ?(?=\d)", " over ", needs="/"),
    Rule(NUMBER, lambda match: words.number(match[0])),
]
