"""English dates, clock times, decades and years."""

import re

from ttsaccel.text.normalize.en import words
from ttsaccel.text.normalize.en.units import UNITS
from ttsaccel.text.normalize.notation import is_date
from ttsaccel.text.normalize.rules import Match, Rule, any_of, followed_by, preceded_by

MONTHS = "January February March April May June July August September October November December".split()
MONTH_NUMBERS = {name[:3].lower(): index + 1 for index, name in enumerate(MONTHS)}
SHORT_MONTHS = "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec"
ALSO_WORDS = {"may", "march", "mar", "august", "jan", "dec"}  # in lower case
WEEKDAYS = {name[:3]: name for name in "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()}

ANY_MONTH = rf"(?i:{any_of(MONTHS)}|{any_of(SHORT_MONTHS)})\b"
MONTH = rf"(?P<month>(?i:{any_of(MONTHS)}\b|{any_of(SHORT_MONTHS)}\b{words.INNER_DOT}))"
DAY = r"(?:3[01]|[12]\d|0?[1-9])(?i:st|nd|rd|th)?"
DAYS = rf"(?P<day>{DAY})(?:(?P<link> ?[-–] ?| (?:to|and|or|through) )(?P<last_day>{DAY}))?"
YEAR = r"(?:1\d|20)\d\d"
START = r"(?<![\d$£€¥/])(?<!\d[.,:-])"
END = r"(?![\w%°/]|[.,:]\d)"
MERIDIEM = r"(?: ?(?P<half>[AaPp])(?:[Mm]\b|\. ?[Mm]\b(?:\.(?= [a-z\d(]|[,;:?!)–-]| [A-Z]{2}| \w+day\b))?))"
ERA = r"(?:A\.?D|B\.?C(?:\.?E)?|C\.?E)\b"

DATE_PREPOSITION = r"(?i:\b(?:on|by|until|till|since|from|due|before|after|dated|of) )"
DETERMINER = r"(?i:\b(?:the|a|an|this|that|his|her|its|our|your|their|my)|'s) "
# A number after these is a year, whatever follows it.
ALWAYS_YEAR = (
    rf"\b(?:{ANY_MONTH},?|{ERA}\.?|In|(?i:since|during|year(?: was| is)?|circa|c\.|early|late|mid|pre|post|copyright|"
    r"(?:spring|summer|autumn|fall|winter|class)(?: of)?))[ -]|© ?"
)
# After these, a recent year is likelier than a count: "the 1984 elections", "by 2030 prices will fall".
RECENT_YEAR = rf"{DETERMINER}|(?i:\b(?:in|by|until|till|before|after|from|between) )"
# An early year needs one of these before it, if any word is there: "in 1340", but "they took 1340".
YEAR_PREPOSITIONS = any_of("in by of to from until till before after between and or around about the was is born died")
QUANTITY_BEFORE = (
    r"(?i:\b(?:nearly|almost|over|than|least|most|approximately|roughly|exactly|only|costs?|paid|scored|weighs|"
    r"counted|sold|have|has|had|needs?|there (?:are|were)|plus|minus|negative|times|equals|"
    r"divided by|out of|(?:survey|sample|high|low|herd|army|force|fleet|"
    r"crew|staff|audience|town|village|fee|fine|rate|limit) of|"
    r"(?:total|sum|population|score|count|answer|price|balance|average|crowd|capacity|number|rent|result)"
    r"(?: (?:of|is|was|now|to|at|came|comes|rose|fell|reached)){0,3}:?) )|[=+×÷] ?"
)
QUANTITY_AFTER = r" ?[=+×÷%]| (?:of (?:them|us|these|those|the)|plus|minus|times|per|each|apiece|square|cubic)\b"
# Around numbers that slashes part as a list: "5/10/30 minutes", "sizes 8/10/12".
MEASURES = any_of(
    """second minute hour day week month year inch foot feet yard mile meter metre pound ounce gram kilo liter litre
    degree percent dollar euro cent watt volt amp piece pack point"""
)
MEASURE_FOLLOWS = rf"[ -]?(?:{MEASURES}(?:e?s)?|{any_of(UNITS.keys() - {'in'})})(?![\w'’])"
LIST_CUE = (
    r"(?i:\b(?:sizes?|ages?|pages|chapters|grades|levels|steps|sets|reps|speeds|options|channels|routes|lines|buses|"
    r"(?:packs|sets|groups|lengths|intervals|multiples|increments|ratio|split|scores) of|ratio|split|choose|select)"
    r"(?: are| is|:)? )"
)


def month_name(written: str) -> str:
    return MONTHS[MONTH_NUMBERS[written[:3].lower()] - 1]


def day_name(written: str) -> str:
    return words.ordinal(int(re.sub(r"\D", "", written)))


def days(match: Match, article: str) -> str:
    """Say a day or a span of days, with `article` before the second."""
    first = day_name(match["day"])
    if not match["last_day"]:
        return first
    link = match["link"].strip(" -–") or "to"
    return f"{first} {link} {article}{day_name(match['last_day'])}"


def leading_article(match: Match) -> str:
    return "" if preceded_by(DETERMINER, match) else "the "


def year_name(written: str) -> str:
    if written == "00":
        return "two thousand"
    return words.two_digits(written) if len(written) == 2 else words.year(int(written))


def year_suffix(match: Match) -> str:
    if not match["year"]:
        return ""
    return f"{match['comma']} {year_name(match['year'])}"


def names_a_month(match: Match) -> bool:
    """Tell "on may 6" from "6 may go", and "May 6" from "in May 6 people left"."""
    if match["year"] or not match["day"].isdecimal():
        return True
    if match["month"].rstrip(".") in ALSO_WORDS:
        return preceded_by(DATE_PREPOSITION, match) and not followed_by(r" (?:be|have|not)\b", match)
    return not (preceded_by(r"\b[Ii]n ", match) and words.counts_something(match))


def read_month_first(match: Match) -> str:
    if not names_a_month(match):
        return match[0]
    month = month_name(match["month"])
    if match["year"] and leading_article(match):  # upstream's order, which the models were trained on
        return f"the {days(match, 'the ')} of {month}{year_suffix(match)}"
    return f"{month} {days(match, '')}{year_suffix(match)}"


def read_day_first(match: Match) -> str:
    if not names_a_month(match) or preceded_by(r"(?i:chapter|page|number|room) ", match):
        return match[0]
    return f"{leading_article(match)}{days(match, 'the ')} of {month_name(match['month'])}{year_suffix(match)}"


def is_list(match: Match) -> bool:
    """Tell "5/10/30 minutes" from "on 5/10/30 workers left"."""
    if match["mark"] != "/" or re.search(r"\b0", match[0]):
        return False
    if preceded_by(LIST_CUE, match):
        return True
    if len(match["year"]) > 2:
        return False
    if followed_by(MEASURE_FOLLOWS, match):
        return not preceded_by(r"(?i:\b(?:the|dated)) ", match)
    is_dated = preceded_by(rf"{DATE_PREPOSITION}|{DETERMINER}|^|(?i:born|died|effective|updated|\w+day,?) ", match)
    return words.counts_something(match) and not is_dated


def read_numeric_date(match: Match) -> str:
    """The month comes first, unless it cannot or the date is written with dots."""
    month = int(match["month"])
    day = int(match["day"])
    year_first = match.start("year") < match.start("month")
    if not year_first and (month > 12 or (match["mark"] == "." and day <= 12)):
        month, day = day, month
    if not is_date(month, day) or is_list(match):
        return match[0]
    date = f"{leading_article(match)}{words.ordinal(day)} of {MONTHS[month - 1]} {year_name(match['year'])}"
    return f"{date} at" if followed_by(r" ?\d\d?:\d\d", match) else date


def read_short_date(match: Match) -> str:
    """Read "on 12/25". Without such a word before it, the same form is a fraction."""
    month = int(match["month"])
    day = int(match["day"])
    is_dated = preceded_by(r"(?i:\b(?:on|due|until|dated|expires|\w{3,6}day,?) )", match)
    is_fraction = month < day <= 4 and followed_by(" (?!at|and|or|in|to|with)[a-z]", match)
    if (
        is_fraction
        or not is_dated
        or not is_date(month, day)
        or match[0] in ("9/11", "24/7")
        or followed_by(" of| [a-z]+s", match)
    ):
        return match[0]
    return f"{MONTHS[month - 1]} {words.ordinal(day)}"


def read_month(match: Match) -> str:
    return f"{MONTHS[int(match['month']) - 1]} {words.year(int(match['year']))}"


def is_year(match: Match, value: int) -> bool:
    if preceded_by(ALWAYS_YEAR, match) or followed_by(rf" ?{ERA}", match):
        return True
    if followed_by(QUANTITY_AFTER, match) or preceded_by(QUANTITY_BEFORE, match):
        return False
    if value < 1800 and preceded_by(rf"\b(?!{YEAR_PREPOSITIONS} )[a-z]+ ", match):
        return False
    if not words.counts_something(match):
        return True
    if value % 100 and preceded_by(r"\bin ", match):
        return True
    follows_name = value > 1990 and preceded_by(r"\b(?:Euro|Windows|Expo|Cup|Olympics) ", match)
    return follows_name or (value > 1800 and preceded_by(RECENT_YEAR, match))


def read_year(match: Match) -> str:
    value = int(match[0])
    return words.year(value) if is_year(match, value) else match[0]


def read_years(match: Match) -> str:
    """Read 1939-1945, and 1846-49 or 2023/24."""
    first = int(match["first"])
    last = match["last"]
    if len(last) == 2:
        if re.search("[— ]", match[0]) and words.counts_something(match):  # "in 1990—10 years on"
            return match[0]
        if int(last) <= first % 100 and first % 100 < 90:
            return match[0]
        return f"{words.year(first)} to {words.two_digits(last)}"
    is_measured = followed_by(r" ?(?:[kcm]?[mgl]|rpm|ft|lbs?|kcal|Hz|W|[€$£])(?!\w)", match)
    if is_measured or not is_year(match, first):
        return match[0]
    return f"{words.year(first)} to {words.year(int(last))}"


def read_decade(match: Match) -> str:
    value = match["value"]
    if value in ("100", "1000"):
        return words.plural(words.cardinal(value).removeprefix("one "))
    if len(value) == 4:
        return words.plural(words.year(int(value)))
    if len(value) == 3 or preceded_by(r"(?i:\b(?:for|every|after|within|in|wait|took|takes|lasts?|of)) ", match):
        return match[0]  # seconds
    return words.plural(words.cardinal(value))


def read_time(match: Match) -> str:
    hour = int(match["hour"])
    minutes = match["minutes"] or "00"
    parts = [words.cardinal(str(hour))]
    if minutes != "00":
        parts.append(words.two_digits(minutes))
    elif not match["half"]:
        parts.append("o'clock" if 1 <= hour <= 12 else "hundred")
    if match["half"]:
        parts.append(f"{match['half'].upper()}M")
    return " ".join(parts)


def read_time_with_seconds(match: Match) -> str:
    seconds = int(match["seconds"])
    spoken_seconds = f"{words.cardinal(str(seconds))} second{'' if seconds == 1 else 's'}"
    if match["half"] or preceded_by(r"(?i:\bat) ", match):
        return f"{read_time(match)} and {spoken_seconds}" if seconds else read_time(match)
    return f"{int(match['hour'])} hr {int(match['minutes'])} min and {spoken_seconds}"  # the units are read later


def read_military_time(match: Match) -> str:
    minutes = "hundred" if match["minutes"] == "00" else words.two_digits(match["minutes"])
    return f"{words.two_digits(match['hour'])} {minutes}"


RULES = [
    Rule(r"(?:(?<=\b[Aa]t )|\b(?=0))(?P<hour>0[1-9]|1\d|2[0-3])(?P<minutes>[0-5]\d)(?= hours\b)", read_military_time),
    Rule(
        rf"\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:s|rs?)?\b\.?(?=,? (?:{ANY_MONTH}\.? \d|{DAY} {ANY_MONTH}|\d\d?/\d))",
        lambda match: WEEKDAYS[match[1]],
    ),
    Rule(
        rf"{START}(?P<year>{YEAR})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\d)(?:(?=T\d)T)?",
        read_numeric_date,
    ),
    Rule(rf"{START}(?P<month>\d\d?)(?P<mark>[-/.])(?P<day>\d\d?)(?P=mark)(?P<year>{YEAR}){END}", read_numeric_date),
    Rule(rf"{START}(?P<month>\d\d?)(?P<mark>/)(?P<day>\d\d?)/(?P<year>\d\d){END}", read_numeric_date, needs="/"),
    Rule(rf"{START}(?P<month>\d\d?)/(?P<day>\d\d?){END}", read_short_date, needs="/"),
    Rule(
        rf"{START}\b{DAYS}(?: of |[ -]){MONTH}(?! {DAY}\b)(?:(?P<comma>,?)[ -](?P<year>{YEAR}|(?<=-)\d\d){END})?",
        read_day_first,
    ),
    Rule(
        rf"\b(?=[JFMASONDjfmasond]){MONTH} {DAYS}(?:{END}|(?=,{YEAR}{END}))(?! ?[AaPp]\.?[Mm]\b)"
        rf"(?:(?P<comma>,?) ?(?P<year>{YEAR}){END})?",
        read_month_first,
    ),
    Rule(rf"\b{any_of(SHORT_MONTHS)}\.?(?= {YEAR}{END})", lambda match: month_name(match[0])),
    Rule(rf"{START}(?P<first>{YEAR})(?: ?[-–—] ?|/)(?P<last>{YEAR})(?![\d%/]|[.,:]\d)", read_years, needs="-–—/"),
    Rule(rf"{START}(?P<first>{YEAR})(?:[-–—/]| – )(?P<last>\d\d){END}", read_years, needs="-–—/"),
    Rule(rf"{START}(?P<year>{YEAR})-(?P<month>0[1-9]|1[0-2]){END}", read_month, needs="-"),
    Rule(r"(?<=\d) ?[-–—] ?(?=present\b)|(?<=0s)[-–](?='?\d)", " to ", needs="-–—"),
    Rule(rf"(?:(?<!\w)['’‘])?{START}(?P<value>[1-9]\d{{0,2}}0)['’]?s\b", read_decade),
    Rule(r"\b[Qq]tr\.?(?= ?[1-4]\b)", "quarter"),
    Rule(r"(?<=\bin )0[1-9](?![\w/-]|[.,:]\d)", lambda match: words.two_digits(match[0])),
    Rule(r"(?<![\w'’‘])['’‘](\d\d)(?![\w'’]|[.,:]\d)", lambda match: words.two_digits(match[1]), needs="'’‘"),
]

HOUR = r"(?<![\d$£€¥])(?<!\d[.,:])(?P<hour>[01]?\d|2[0-4])"
TIMES = [
    Rule(rf"{HOUR}:(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d)(?![\d]|:\d){MERIDIEM}?", read_time_with_seconds, ":"),
    Rule(rf"{HOUR}(?:[:.](?P<minutes>[0-5]\d))?{MERIDIEM}", read_time),
    Rule(rf"{HOUR}\.(?P<minutes>[0-5]\d)(?= (?:noon|midnight|GMT|UTC|BST|CET|o['’]clock)\b)", r"\g<hour>:\g<minutes>"),
    Rule(rf"{HOUR}:(?P<minutes>[0-5]\d)(?!\d|:\d){MERIDIEM}?(?:(?<=:00) o['’]clock)?", read_time, needs=":"),
]

YEARS = [Rule(rf"(?<![\d$£€¥])(?<!\d[.,]){YEAR}(?![\d%]|[.,]\d|st|nd|rd|th)", read_year)]
