"""Spanish abbreviations, Roman numerals, ordinals and codes."""

import re

from ttsaccel.text.normalize import numbers
from ttsaccel.text.normalize.es import words
from ttsaccel.text.normalize.es.words import INNER_DOT
from ttsaccel.text.normalize.notation import roman_value
from ttsaccel.text.normalize.rules import Match, Rule, after, any_of, before, followed_by, preceded_by

TITLES = {
    "Sr": "señor",
    "Sra": "señora",
    "Srta": "señorita",
    "Sres": "señores",
    "Dr": "doctor",
    "Dra": "doctora",
    "Dña": "doña",
    "Prof": "profesor",
    "Lic": "licenciado",
    "Ing": "ingeniero",
    "Sta": "santa",
    "Av": "avenida",
    "Avda": "avenida",
}
BEFORE_NUMBERS = {"pág": "página", "págs": "páginas", "núm": "número", "art": "artículo", "cap": "capítulo"}
ABBREVIATIONS = {"Ud": "usted", "Uds": "ustedes", "etc": "etcétera", "aprox": "aproximadamente"}
LABELS = any_of(
    "siglo siglos capítulo capítulos tomo volumen libro parte acto escena título artículo fase canto sección anexo tipo"
)
QUEENS = any_of("Isabel Juana María Catalina Ana Margarita Victoria Cleopatra Urraca")
KINGS = any_of(
    """Alejandro Alfonso Benedicto Carlos Clemente Eduardo Enrique Federico Felipe Fernando Francisco Gregorio
    Guillermo Inocencio Jaime Jorge José Juan León Luis Napoleón Nicolás Pablo Pedro Pío Ramsés Ricardo Sancho"""
)
# Before these, a Roman numeral is an ordinal: "II Guerra Mundial".
EVENTS = any_of(
    "guerra república congreso edición feria festival jornadas premio aniversario centenario cumbre encuentro milenio"
)
CODE_CUE = (
    r"(?i:\b(?:código(?: postal| de \w+)?|pin|clave|contraseña|teléfono|tel\.|móvil|celular|llam\w+ al|marc\w+ el|dni)"
    r"(?: es| era)?(?: el)?:? )"
)


def read_roman(match: Match) -> str:
    """Centuries and chapters take cardinals. Rulers take ordinals up to the tenth, and cardinals after."""
    numeral = match[0]
    value = roman_value(numeral)
    if value is None or numeral in ("C", "L"):
        return numeral
    follows_label = preceded_by(rf"\b(?i:{LABELS}) (?:[\w ]{{3,20}}(?:,| y| al?| o)(?: el)? |\w{{3,12}}[-–])?", match)
    if numeral.islower():
        follows_label = preceded_by(r"\b[Ss]iglos? (?:[ivx]+ (?:y|al) )?", match)
    if follows_label:
        return words.cardinal(str(value))
    if numeral.islower():
        return numeral
    is_queen = preceded_by(rf"\b(?i:{QUEENS}) ", match)
    is_king = preceded_by(rf"\b(?i:{KINGS}) |\b(?i:rey|papa|emperador) [A-Z]\w+ ", match)
    is_initial = len(numeral) == 1 and followed_by(r"\. [A-Z]\w+(?:ez|[,.])", match)
    if (is_queen or is_king) and not is_initial:
        return words.ordinal(value, feminine=is_queen) if value <= 10 else words.cardinal(str(value))
    if followed_by(rf" (?i:{EVENTS})\b", match):
        noun = re.split(r"\W", after(match))[1]
        return words.ordinal(value, feminine=words.is_feminine(noun), before_noun=True)
    is_plain_numeral = len(numeral) > 1 and set(numeral) <= set("IVX") and numeral not in ("VI", "XXX")
    if is_plain_numeral and (numeral != "XX" or before(match).endswith(("el ", "al "))):
        return words.cardinal(str(value))
    return numeral


def is_temperature(match: Match) -> bool:
    """Spanish keyboards have º and no °, so "hace 35º" is written for degrees."""
    return preceded_by(r"(?i:\b(?:a|hace|hacía|hasta|unos|(?:temperatura|ángulo|máxima|mínima)s? de)) |-", match)


def read_ordinal(match: Match) -> str:
    suffix = match["suffix"].lower()
    if suffix == "º" and "." not in match[0] and is_temperature(match):
        return f"{match['value']}°"
    feminine = suffix.rstrip("s").endswith(("a", "ª"))
    before_noun = suffix in ("er", "ᵉʳ") or followed_by(r" (?:piso|lugar|puesto|grado|año|día|premio|curso)\b", match)
    spoken = words.ordinal(int(match["value"]), feminine, before_noun)
    return spoken + "s" if suffix.endswith("s") else spoken


def read_degree_as_ordinal(match: Match) -> str:
    """Keyboards without º give "el 3° piso"."""
    if not followed_by(
        r" (?:piso|lugar|puesto|grado|año|premio|curso|aniversario|de (?:primaria|secundaria|mayo|enero))", match
    ):
        return match[0]
    return words.ordinal(int(match[1]), before_noun=not followed_by(" de ", match))


def read_code(match: Match) -> str:
    is_phone = match[0].startswith("+") or re.fullmatch(r"\d{3}(?:[ -]\d\d){3}|\d{2,3}-\d{3,4}-\d{3,4}", match[0])
    if not (is_phone and len(match[0]) > 9) and not preceded_by(CODE_CUE, match):
        return match[0]
    groups = [numbers.digit_by_digit(group, "es") for group in re.findall(r"\d+", match[0])]
    prefix = "más " if match[0].startswith("+") else ""
    return prefix + ", ".join(groups)


RULES = [
    Rule(rf"\b({any_of(TITLES)})\b\.?(?= [A-ZÁ-Ú]|(?<=\.) [a-z])", lambda match: TITLES[match[1]]),
    Rule(rf"\b((?i:{any_of(BEFORE_NUMBERS)}))\.(?= ?\d)", lambda match: BEFORE_NUMBERS[match[1].lower()]),
    Rule(rf"\b({any_of(ABBREVIATIONS)})\b{INNER_DOT}", lambda match: ABBREVIATIONS[match[1]]),
    Rule(r"(?:\b[Nn]\.?[º°]\.?|\bNo\.|№|#)(?= ?\d)", "número"),
    Rule(rf"\bEE\. ?UU\b{INNER_DOT}", "Estados Unidos"),
    Rule(rf"\b(?:a|(?<=[\dIVX] )A)\. ?(?:de )?C\b{INNER_DOT}", "antes de Cristo"),
    Rule(rf"\b(?:d|(?<=[\dIVX] )D)\. ?(?:de )?C\b{INNER_DOT}", "después de Cristo"),
    Rule(r"\b[Ss]\.(?= ?[IVX]{2,6}\b)", "siglo"),
    Rule(r"(?<=[IVX])[-–](?=[IVX]{1,6}\b)", " al ", needs="-–"),
    Rule(r"\b(?:[IVXLC]{1,9}|[ivx]{1,6})\b", read_roman),
]

CODES = [Rule(r"(?<![\d.,])\+?\d{2,15}(?:[ -]\d{2,8}){0,5}(?<=\d{2})(?![\d%]|[.,]\d)", read_code)]

ORDINALS = [
    Rule(
        r"(?<![\d.,])(?P<value>[1-9]\d{0,2})\.?(?P<suffix>[ºª]s?|ᵉʳ|(?i:er|(?:e?r|d|t|m|v|n)[oa]s?|[oa])\b)"
        r"(?:\.(?= [a-z]))?",
        read_ordinal,
    ),
    Rule(r"(?<![\d.,])([1-9]\d?)\.?°", read_degree_as_ordinal, needs="°"),
]
