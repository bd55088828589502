"""Spanish dates and clock times."""

import re

from ttsaccel.text.normalize.es import words
from ttsaccel.text.normalize.es.amounts import UNIT
from ttsaccel.text.normalize.notation import is_date
from ttsaccel.text.normalize.rules import Match, Rule, any_of, followed_by, preceded_by

MONTHS = "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre".split()
SHORT_MONTHS = {name[:3]: name for name in MONTHS} | {"sept": "septiembre"}
START = r"(?<![\d/])(?<!\d[.,:-])"
YEAR = r"(?:1\d|20)\d\d"
# Around numbers that slashes part as a list: "5/10/30 minutos", "tallas 8/10/12".
MEASURES = any_of("segundos minutos horas días semanas meses años metros gramos kilos litros euros dólares unidades")
LIST_CUE = r"(?i:\b(?:tallas?|tamaños?|edades|páginas|capítulos|niveles|canales|líneas)):? "


def day_name(day: int) -> str:
    return "primero" if day == 1 else words.cardinal(str(day))


def is_list(match: Match) -> bool:
    if not re.fullmatch(r"[1-9]\d?/[1-9]\d?/[1-9]\d", match[0]):
        return False
    return preceded_by(LIST_CUE, match) or followed_by(rf" ?(?:{MEASURES}\b|(?!ha ){UNIT})", match)


def read_date(match: Match) -> str:
    """The day comes first, unless it cannot."""
    day = int(match["day"])
    month = int(match["month"])
    if month > 12:
        day, month = month, day
    if not is_date(month, day) or is_list(match):
        return match[0]
    return f"{day_name(day)} de {MONTHS[month - 1]} de {words.cardinal(match['year'])}"


def read_short_date(match: Match) -> str:
    """Read "el 25/12". Where it could be a fraction, as in "el 3/4 de", it is left to be one."""
    day = int(match["day"])
    month = int(match["month"])
    is_dated = preceded_by(r"(?i:\b(?:el|del|al|día)) ", match) and not followed_by(" de", match)
    if not is_date(month, day) or not (is_dated or match["month"].startswith("0")):
        return match[0]
    return f"{day_name(day)} de {MONTHS[month - 1]}"


def read_named_date(match: Match) -> str:
    month = SHORT_MONTHS[match["month"][:3].lower()]
    link = "del" if " del " in match[0] else "de"
    return f"{day_name(int(match['day']))} de {month} {link} {words.cardinal(match['year'])}"


def read_time(match: Match) -> str:
    hour = int(match["hour"])
    minutes = int(match["minutes"] or 0)
    parts = [words.cardinal(str(hour), "horas")]
    if minutes:
        parts.append(f"y {words.cardinal(str(minutes))}")
    half = (match["half"] or "").lower()
    if half == "a":
        parts.append("de la mañana")
    elif half == "p":
        parts.append("de la noche" if 8 <= hour < 12 or hour >= 20 else "de la tarde")
    elif not minutes:
        parts.append("horas" if match["hours"] else "en punto")
    return " ".join(parts)


DATES = [
    Rule(rf"{START}(?P<year>{YEAR})([-/])(?P<month>\d\d?)\2(?P<day>\d\d?)(?!\d)", read_date),
    Rule(rf"{START}(?P<day>\d\d?)([-/.])(?P<month>\d\d?)\2(?P<year>{YEAR}|(?<!\.)\d\d)(?![\d/])", read_date),
    Rule(rf"{START}(?P<day>\d\d?)/(?P<month>\d\d?)(?![\d/])", read_short_date, needs="/"),
    Rule(
        rf"{START}(?P<day>[0-3]?\d)(?: de |[ /-])(?P<month>(?i:{any_of([*MONTHS, *SHORT_MONTHS])}))\.?"
        rf"(?: del? |,? |[/-])(?P<year>{YEAR})(?!\d)",
        read_named_date,
    ),
    Rule(rf"(?<=\d de )({any_of(SHORT_MONTHS)})\b(?=\.){words.INNER_DOT}", lambda match: SHORT_MONTHS[match[1]]),
    Rule(rf"{START}0?(\d)(?= de (?i:{any_of(MONTHS)})\b)", lambda match: day_name(int(match[1]))),
]

HOUR = r"(?<!\d)(?<!\d[.,:])(?P<hour>[01]?\d|2[0-4])"
MERIDIEM = rf" ?(?P<half>[AaPp])(?:\. ?)?[Mm]\b{words.INNER_DOT}"
HOURS = rf"(?P<hours> ?(?:horas|hrs?|hs?)\b{words.INNER_DOT})"
BIBLE_BOOKS = any_of(
    """Génesis Éxodo Levítico Deuteronomio Salmo Salmos Proverbios Eclesiastés Isaías Jeremías Mateo Marcos Lucas Juan
    Hechos Romanos Corintios Gálatas Efesios Filipenses Colosenses Timoteo Hebreos Apocalipsis"""
)
TIMES = [
    Rule(r"(?<=\d):(?=\d)", lambda match: ", " if preceded_by(rf"\b{BIBLE_BOOKS} \d+", match) else ":", needs=":"),
    Rule(r"\b(24|48|72) ?H\b", r"\1 h", needs="H"),
    Rule(rf"{HOUR}:(?P<minutes>[0-5]\d)(?::00)?(?!\d)(?:{MERIDIEM}|{HOURS})?(?:(?<=:00) en punto)?", read_time, ":"),
    Rule(
        rf"(?<=\b[Aa] las ){HOUR}[,'h](?P<minutes>[0-5]\d)(?!\d| [a-z]+s\b(?<!horas))(?:{MERIDIEM}|{HOURS})?", read_time
    ),
    Rule(rf"(?<=las ){HOUR}\.(?P<minutes>[0-5]\d)(?!\d)(?:{MERIDIEM}|{HOURS})?", read_time),
    Rule(rf"(?=[012]\d){HOUR}\.(?P<minutes>[0-5]\d)(?:{MERIDIEM}|{HOURS}|(?= (?:GMT|UTC|hora local)\b))", read_time),
    Rule(rf"{HOUR}(?:\.(?P<minutes>[0-5]\d))?{MERIDIEM}", read_time),
]
