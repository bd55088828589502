"""Spanish money, measures, fractions and plain numbers."""

import re

from ttsaccel.text.normalize.es import words
from ttsaccel.text.normalize.es.units import CURRENCIES, PESO, UNITS, plural
from ttsaccel.text.normalize.es.words import FRACTION, INNER_DOT, NUMBER
from ttsaccel.text.normalize.notation import SLASHED_LIST
from ttsaccel.text.normalize.rules import Match, Rule, after, any_of, before, followed_by, preceded_by

UNIT = rf"{any_of(UNITS)}(?![\w²³])"
CURRENCY = any_of(CURRENCIES)
PER = rf"(?:(?:\.? ?/ ?(?={UNIT}|H\b)|/)(?P<per>{UNIT}|H\b|[a-zà-ÿ]{{3,20}}\b))?"
# Without a number, these can still be nothing but units.
BARE_UNIT = r"(?:[Kkchm]?m[²³]|[Kkc]?m[23]|[Kk]ms?|[Kk]gs?|cm|ml|mg|kWh|kW|kcal|[°º][CF])(?![\w²³])"
SCALE = r"(?: (?P<scale>mil millones|mill(?:ón|ones)|bill(?:ón|ones)|mil)\b| ?(?P<millions>M)(?![A-Za-z]))?"
IN_INCHES = any_of("pantalla monitor televisor tele TV portátil tablet tableta disco llanta rueda altavoz")

NOT_NOUNS = set(
    """de del y e o u a al en por para con que es son más menos tras las los nos les sus contra hasta ya era fue
    se no la el lo un una como pero si sin sobre entre desde está tiene hay igual antes después mientras
    gracias apenas además jamás quizás atrás detrás entonces pues unos unas todas todos muchas muchos varias varios
    algunas algunos estas estos esas esos aquellas ellas ellos nosotros nuestras mis tus cuyas cuyos ambas ante bajo
    hacia según durante cuando donde porque aunque ni ó su mi le me te ha había será puede lunes martes miércoles
    jueves viernes""".split()
)
# After these, a number is a name or a year, and agrees with nothing.
LABEL = r"(?i:\b(?:capítulo|número|página|año|parte|sala|línea|habitación|el|la|del|al)) |[^\W\d]-?"
YEAR_CUE = r"(?i:\b(?:en|desde|hasta|durante|hacia|para|(?:antes|después|partir|finales|principios) de)) "
# A number after "de" is likelier a year, as in "la liga de 1984", unless one of these stands before.
QUANTITY_CUE = any_of(
    """más menos cerca alrededor total población capacidad superficie extensión área máximo mínimo media promedio grupo
    aforo plantilla multa precio cifra cantidad suma lote flota colección muestra producción es era fue son consta
    dispone libro novela edificio pueblo ciudad finca"""
)


def counted(written: str, name: str) -> str:
    noun = name.split()[0]
    return f"{words.number(written, noun)} {name if written == '1' else plural(name)}"


def rate(match: Match) -> str:
    if not match["per"]:
        return ""
    per = match["per"].replace("H", "h") if len(match["per"]) == 1 else match["per"]
    return f" por {UNITS.get(per, per)}"


def scaled(amount: str, scale: str, name: str) -> str:
    """Say "dos millones de euros" or "dos mil euros"."""
    link = " " if scale == "mil" else " de "
    return f"{words.number(amount, 'millón')} {scale}{link}{plural(name)}"


def read_money(match: Match) -> str:
    currency = PESO if match["named"] in (" pesos", " MXN") else CURRENCIES[match["currency"]]
    amount = match["amount"]
    if match["scale"] or match["millions"]:
        millions = "millón" if amount == "1" else "millones"
        return scaled(amount, match["scale"] or millions, currency.name) + rate(match)
    if match["currency"] != "€" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", amount):  # prices have no thousandths
        amount = amount.replace(",", "")
    whole, _, decimals = words.split_number(amount)
    if len(decimals) > 2:
        return counted(amount, currency.name) + rate(match)
    cents = int(decimals.ljust(2, "0"))
    parts = []
    if whole.strip("0") or not cents:
        parts.append(counted(whole, currency.name))
    if cents:
        parts.append(counted(str(cents), currency.coin))
    return " con ".join(parts) + rate(match)


def read_measure(match: Match) -> str:
    if match["unit"] == "ha" and followed_by(r" \w+(?:do|to|ho)\b", match):  # the verb
        return match[0]
    if preceded_by(r"[^\W\d]|\b[A-Z]{1,2}-", match):  # part of a name
        return match[0]
    name = UNITS[match["unit"]]
    if match["unit"] == "hab" and re.fullmatch(r"[2-9]", match["amount"]) and not match["per"]:  # a flat's rooms
        name = "habitación"
    amount = match["amount"]
    if "/" in amount:  # the fraction is read later, with this noun
        return f"{amount} {plural(name) if ' ' in amount else name}{rate(match)}"
    if match["scale"] or match["millions"]:
        return scaled(amount, match["scale"] or "millones", name) + rate(match)
    return counted(amount, name) + rate(match)


def read_inches(match: Match) -> str:
    """A quotation mark after a number is inches where a screen or the like has that size."""
    return " pulgadas" if preceded_by(rf"\b(?i:{IN_INCHES})(?:e?s)?(?: [^\W\d]+){{0,2}} [\d.,]+", match) else match[0]


def read_bare_unit(match: Match) -> str:
    """Read a unit that has no number: "por m²", "euros/kg", "los km"."""
    name = UNITS[match["unit"].replace("º", "°")]
    if match["slash"]:
        return f" por {name}"
    is_singular = preceded_by(r"(?i:\b(?:por|el|al|del|un|cada|medio|primer|último|este|ese)) ", match)
    return (name if is_singular or followed_by(r"\.? \d", match) else plural(name)) + rate(match)


def next_noun(match: Match) -> str:
    """The noun after a number. The first number of a range agrees with it only in gender."""
    following = re.match(r"(?P<range> (?:a|o|y) \d+(?<!\b1))? (?P<noun>[a-zà-ÿ]+)", after(match))
    if following is None or following["noun"] in NOT_NOUNS:
        return ""
    noun = following["noun"]
    if following["range"] and not (noun.endswith("s") and words.is_feminine(noun)):
        return ""
    return noun


def is_year(match: Match) -> bool:
    if not re.fullmatch(r"(?:1\d|20)\d\d", match[0]):
        return False
    if preceded_by(YEAR_CUE, match):
        return True
    if preceded_by(r"(?i:entre) (?:1\d{3} y )?", match) and not match[0].endswith("0"):
        return True
    is_likely = int(match[0]) > 1800 and not match[0].endswith("00")
    return is_likely and preceded_by(r"\bde ", match) and not preceded_by(rf"\b(?i:{QUANTITY_CUE}) de ", match)


def read_slashed_pair(match: Match) -> str:
    """Read two values of one thing, as in "10/100 Mbps", "110/220 V" and a blood pressure of 120/80."""
    if preceded_by(r"(?i:tensión|presión)\D{0,24}", match):
        return match[0].replace("/", " sobre ")
    is_network = match[0] == "10/100" and preceded_by(r"(?i:\b(?:ethernet|red|lan|puertos?|switch|rj-?45)) ", match)
    if is_network or followed_by(rf" ?(?!ha ){UNIT}| (?i:ethernet|base)", match):
        return match[0].replace("/", ", ")
    return match[0]


def read_fraction(match: Match) -> str:
    """Say "media taza", "tres cuartos de litro" and "dos y medio"."""
    *whole, top, bottom = re.split("[ /]", match[0])
    if int(top) >= int(bottom):
        return match[0].replace("/", " " if match[0] == "24/7" else " sobre ")
    noun = next_noun(match)
    if bottom in ("10", "100") and top.isdecimal() and not whole and not noun and not followed_by(" de", match):
        return f"{top} sobre {bottom}"  # a mark
    if match[0] == "1/2" and not noun and preceded_by(r"\d [a-zà-ÿ]+ y ", match):  # "2 horas y 1/2"
        return "media" if words.is_feminine(before(match).split()[-2]) else "medio"
    part = words.fraction(int(top), int(bottom))
    if part == "un medio" and (noun or whole):
        part = "media" if noun and words.is_feminine(noun) else "medio"
    elif noun and not whole and noun != "partes":
        part += " de"
    elif noun == "partes":
        part = re.sub("o(s?)$", r"a\1", part).replace("tercia", "tercera")
    return f"{words.cardinal(whole[0], noun if words.is_feminine(noun) else '')} y {part}" if whole else part


def read_number(match: Match) -> str:
    written = match[0]
    noun = next_noun(match)
    thousands_of = re.match(r" mil ([a-zà-ÿ]+s)\b", after(match))
    if thousands_of and thousands_of[1] not in NOT_NOUNS and written.endswith("00"):  # "quinientas mil personas"
        return words.number(written, thousands_of[1])
    if noun in ("mil", "millón", "millones", "billones"):
        return words.number(written, "millón").removesuffix(" de")
    if written == "1" and preceded_by(r"\b[Ll]a ", match):  # one o'clock
        return "una"
    if written == "1" and preceded_by(r"\d a |[a-zà-ÿ] [A-Z]\w+ ", match):  # a score, or a name such as "Fórmula 1"
        return "uno"
    if preceded_by(r"\b(?:[Ll]as|[Uu]nas) ", match) and not (noun and words.is_feminine(noun)):
        return words.number(written, "unidades").removesuffix(" de")  # the article shows the gender
    agrees = (written == "1") != noun.endswith("s") and not is_year(match) and not preceded_by(LABEL, match)
    return words.number(written, noun if agrees else "")


NAMED = r"(?P<named> (?:pesos|MXN|USD)\b|(?: de)? (?:dólares|euros)\b)?"
BARE_UNITS = [
    Rule(r"\b[Kk]m\.(?=\d)", "km ", needs="."),
    Rule(r"(?<=\bpor )(?:ha|[lLht]|min|mm|gr|[MGT]B|MW)(?=[ .,;)]|$)", lambda match: UNITS[match[0]]),
    Rule(r"\bhab\.?(?= ?/ ?[Kk]m)", "habitantes", needs="/"),
    Rule(rf"(?:(?P<slash> ?/ ?)|(?<![\w-]))(?P<unit>{BARE_UNIT}){INNER_DOT}{PER}", read_bare_unit),
]
RULES = [
    Rule(SLASHED_LIST, lambda match: match[0].replace("/", ", "), needs="/"),
    Rule(r"(?<![\d/.,])[1-9]\d{1,3}/[1-9]\d{1,3}(?![\d/]|[.,]\d)", read_slashed_pair, needs="/"),
    Rule(r"(?<![\d.])\d{1,3}(?:\.\d\d?){2,4}(?!\d)", lambda match: match[0].replace(".", " punto ")),  # a version
    Rule(r"(?<=\d)(?:″|[\"”]|'')", read_inches, needs="″\"”'"),
    Rule(rf"(?<![\dA-Za-z])(?<!\d )(?P<currency>{CURRENCY}) ?(?P<amount>{NUMBER}){SCALE}{NAMED}{PER}", read_money),
    Rule(rf"(?P<amount>{NUMBER}){SCALE}(?: de)? ?(?P<currency>{CURRENCY})(?![\w]){NAMED}{PER}", read_money),
    Rule(rf"(?P<currency>[$€£]) ?(?P<amount>{NUMBER}){SCALE}{NAMED}{PER}", read_money, needs="$€£"),
    Rule(r"(?<=\d{3})/(?=\d)", " barra ", needs="/"),
    Rule(rf"(?P<amount>{FRACTION}|{NUMBER}){SCALE}(?:(?<=nes) de)? ?(?P<unit>{UNIT}){INNER_DOT}{PER}", read_measure),
    *BARE_UNITS,
    Rule(FRACTION, read_fraction, needs="/"),
    Rule(r"(?<=\d):(?=\d)", " a ", needs=":"),
    Rule(r"(?<=\d)/(?=\d)", " barra ", needs="/"),
    Rule(NUMBER, read_number),
]
