"""Spanish money, measures, fractions and plain numbers."""

import re
from typing import NamedTuple

from ttsaccel.text.normalize.es import words
from ttsaccel.text.normalize.es.words import FRACTION, INNER_DOT, NUMBER
from ttsaccel.text.normalize.rules import Match, Rule, after, any_of, followed_by, preceded_by


class Coinage(NamedTuple):
    name: str
    coin: str  # its hundredth part


EURO = Coinage("euro", "céntimo")
DOLLAR = Coinage("dólar", "centavo")
PESO = Coinage("peso", "centavo")
CURRENCIES = {
    "€": EURO,
    "EUR": EURO,
    "$": DOLLAR,
    "US$": DOLLAR,
    "USD": DOLLAR,
    "£": Coinage("libra", "penique"),
    "¥": Coinage("yen", "sen"),
    **dict.fromkeys(["MXN", "ARS", "COP", "CLP"], PESO),
}
# Each unit's name, and the ways that it is written after a number.
SPELLINGS = {
    "kilómetro": "km Km KM kms",
    "metro": "m mts",
    "centímetro": "cm",
    "milímetro": "mm",
    "kilómetro cuadrado": "km² km2",
    "metro cuadrado": "m² m2",
    "centímetro cuadrado": "cm² cm2",
    "metro cúbico": "m³ m3",
    "centímetro cúbico": "cm³ cm3 cc",
    "hectárea": "ha",
    "tonelada": "t",
    "kilogramo": "kg Kg KG kgs",
    "gramo": "g gr grs",
    "miligramo": "mg",
    "libra": "lb lbs",
    "onza": "oz",
    "litro": "l L lt lts",
    "centilitro": "cl",
    "mililitro": "ml mL",
    "cucharada": "cda cdas",
    "cucharadita": "cdta cdtas cdita",
    "hora": "h hr hrs hs",
    "minuto": "min mins",
    "segundo": "s seg",
    "milisegundo": "ms",
    "grado": "°",
    "grado Celsius": "°C °c",
    "grado Fahrenheit": "°F",
    "kilobyte": "kB KB",
    "megabyte": "MB",
    "gigabyte": "GB",
    "terabyte": "TB",
    "megabit por segundo": "Mbps",
    "hercio": "Hz",
    "kilohercio": "kHz",
    "megahercio": "MHz",
    "gigahercio": "GHz",
    "vatio": "W",
    "kilovatio": "kW",
    "megavatio": "MW",
    "kilovatio hora": "kWh",
    "voltio": "V",
    "miliamperio hora": "mAh",
    "kilocaloría": "kcal",
    "decibelio": "dB",
    "milla por hora": "mph",
}
UNITS = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings.split()}
UNIT = rf"{any_of(UNITS)}(?![\w²³])"
CURRENCY = any_of(CURRENCIES)
PER = rf"(?:/(?P<per>{UNIT}|[a-zà-ÿ]{{3,20}}\b))?"
SCALE = r"(?: (?P<scale>mil millones|mill(?:ón|ones)|bill(?:ón|ones)|mil)\b| ?(?P<millions>M)(?![A-Za-z]))?"

NOT_NOUNS = set(
    """de del y e o u a al en por para con que es son más menos tras las los nos les sus contra hasta ya era fue
    se no la el lo un una como pero si sin sobre entre desde está tiene hay igual antes después mientras""".split()
)
# After these, a number is a name or a year, and agrees with nothing.
LABEL = r"(?i:\b(?:capítulo|número|página|año|parte|sala|línea|habitación|el|la|del|al)) "


def plural(name: str) -> str:
    """Inflect a unit's noun and its adjective: "metros cuadrados", "grados Celsius"."""
    noun, *rest = name.split()
    noun += "es" if noun.endswith(("r", "n")) else "s"
    if rest in (["cuadrado"], ["cúbico"]):
        rest[0] += "s"
    return " ".join([noun, *rest])


def counted(written: str, name: str) -> str:
    noun = name.split()[0]
    return f"{words.number(written, noun)} {name if written == '1' else plural(name)}"


def rate(match: Match) -> str:
    if not match["per"]:
        return ""
    return f" por {UNITS.get(match['per'], match['per'])}"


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
    if preceded_by(r"[^\W\d]", match):
        return match[0]
    name = UNITS[match["unit"]]
    amount = match["amount"]
    if "/" in amount:  # the fraction is read later, with this noun
        return f"{amount} {plural(name) if ' ' in amount else name}{rate(match)}"
    if match["scale"] or match["millions"]:
        return scaled(amount, match["scale"] or "millones", name) + rate(match)
    return counted(amount, name) + rate(match)


def next_noun(match: Match) -> str:
    following = re.match(r"(?: (?:a|o|y) \d+(?<!\b1))? ([a-zà-ÿ]+)", after(match))
    if following is None or following[1] in NOT_NOUNS:
        return ""
    return following[1]


def read_fraction(match: Match) -> str:
    """Say "media taza", "tres cuartos de litro" and "dos y medio"."""
    *whole, top, bottom = re.split("[ /]", match[0])
    if int(top) >= int(bottom):
        return match[0].replace("/", " " if match[0] == "24/7" else " sobre ")
    noun = next_noun(match)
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
    if noun in ("mil", "millón", "millones", "billones"):
        return words.number(written, "millón").removesuffix(" de")
    if written == "1" and preceded_by(r"\b[Ll]a ", match):  # one o'clock
        return "una"
    is_year = re.fullmatch(r"(?:1\d|20)\d\d", written) and preceded_by(r"(?i:\b(?:en|desde|hasta)) ", match)
    agrees = (written == "1") != noun.endswith("s") and not is_year and not preceded_by(LABEL, match)
    return words.number(written, noun if agrees else "")


NAMED = r"(?P<named> (?:pesos|MXN|USD)\b|(?: de)? (?:dólares|euros)\b)?"
RULES = [
    Rule(rf"(?<![\dA-Za-z])(?<!\d )(?P<currency>{CURRENCY}) ?(?P<amount>{NUMBER}){SCALE}{NAMED}{PER}", read_money),
    Rule(rf"(?P<amount>{NUMBER}){SCALE}(?: de)? ?(?P<currency>{CURRENCY})(?![\w]){NAMED}{PER}", read_money),
    Rule(rf"(?P<currency>[$€£]) ?(?P<amount>{NUMBER}){SCALE}{NAMED}{PER}", read_money, needs="$€£"),
    Rule(rf"(?P<amount>{FRACTION}|{NUMBER}){SCALE}(?:(?<=nes) de)? ?(?P<unit>{UNIT}){INNER_DOT}{PER}", read_measure),
    Rule(FRACTION, read_fraction, needs="/"),
    Rule(r"(?<=\d):(?=\d)", " a ", needs=":"),
    Rule(r"(?<=\d)/(?=\d)", " barra ", needs="/"),
    Rule(NUMBER, read_number),
]
