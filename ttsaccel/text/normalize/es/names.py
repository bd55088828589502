"""Spanish abbreviations, Roman numerals and ordinals."""

import re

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
    "Sto": "santo",
    "Gral": "general",
    "Mme": "madame",
    "Mlle": "mademoiselle",
    "Av": "avenida",
    "Avda": "avenida",
}
BEFORE_NUMBERS = {
    "pág": "página",
    "págs": "páginas",
    "núm": "número",
    "art": "artículo",
    "cap": "capítulo",
    "vol": "volumen",
    "ext": "extensión",
    "tel": "teléfono",
    "fig": "figura",
    "pp": "páginas",
}
ABBREVIATIONS = {"Ud": "usted", "Uds": "ustedes", "etc": "etcétera", "aprox": "aproximadamente"}
LABELS = any_of(
    "siglo siglos capítulo capítulos tomo volumen libro parte acto escena título artículo fase canto sección anexo tipo"
)
QUEENS = any_of("Isabel Juana María Catalina Ana Margarita Victoria Cleopatra Urraca")
KINGS = any_of(
    """Alejandro Alfonso Benedicto Carlos Clemente Eduardo Enrique Federico Felipe Fernando Francisco Gregorio
    Guillermo Inocencio Jaime Jorge José Juan León Luis Napoleón Nicolás Pablo Pedro Pío Ramsés Ricardo Sancho
    Abderramán Amenofis Balduino Bonifacio Constantino Darío Gustavo Iván Leopoldo Maximiliano Mohamed Ordoño Otón
    Ptolomeo Ramiro Sixto Tutmosis Urbano"""
)
REALMS = any_of(
    """Alemania Aragón Austria Baviera Bohemia Castilla Dinamarca Escocia España Francia Hungría Inglaterra León
    Macedonia Nápoles Navarra Noruega Persia Polonia Portugal Prusia Rusia Sicilia Suecia"""
)
# Before these, a Roman numeral is an ordinal: "II Guerra Mundial".
EVENTS = any_of(
    "guerra república congreso edición feria festival jornadas premio aniversario centenario cumbre encuentro milenio"
)
# After these, the letter of "12a" belongs to a name.
CODE_LABELS = any_of(
    """asiento fila puerta figura tabla anexo apartado artículo modelo vuelo línea carretera autovía salida grupo sala
    tipo número portal bloque habitación ruta autobús andén ejercicio calle piso"""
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
    is_king = preceded_by(rf"\b(?i:{KINGS}) |\b(?i:rey|papa|emperador|zar|faraón|sultán)(?: \w+)? [A-ZÁ-Ú]\w+ ", match)
    is_initial = len(numeral) == 1 and followed_by(r"\. [A-Z]\w+(?:ez|[,.])", match)
    if (is_queen or is_king) and not is_initial:
        return words.ordinal(value, feminine=is_queen) if value <= 10 else words.cardinal(str(value))
    is_of_realm = preceded_by(r"\b[A-ZÁ-Ú][a-zà-ÿ]+ ", match) and followed_by(rf" de {REALMS}\b", match)
    if is_of_realm and value <= 10:
        return words.ordinal(value)
    if followed_by(rf" (?i:{EVENTS})\b", match):
        noun = re.split(r"\W", after(match))[1]
        return words.ordinal(value, feminine=words.is_feminine(noun), before_noun=True)
    is_plain_numeral = len(numeral) > 1 and set(numeral) <= set("IVX") and numeral not in ("VI", "XXX")
    if is_plain_numeral and (numeral != "XX" or before(match).endswith(("el ", "al "))):
        return words.cardinal(str(value))
    return numeral


def is_temperature(match: Match) -> bool:
    """Spanish keyboards have º and no °, so "hace 35º" is written for degrees."""
    is_high_and_round = int(match["value"]) >= 30 and int(match["value"]) % 5 == 0
    if is_high_and_round and followed_by(r"$|[.,;:)]| (?:de|y|o|en|a)\b", match):
        return not preceded_by(r"(?i:\b(?:el|del|al|su|puesto|lugar|artículo)) ", match)
    return preceded_by(r"(?i:\b(?:a|hace|hacía|hasta|unos|(?:temperatura|ángulo|máxima|mínima)s? de)) |-", match)


def is_code(match: Match) -> bool:
    """Tell "la 2a edición" from the road N-340a, seat 12A and a Pixel 7a."""
    suffix = match["suffix"]
    if suffix[0] in "ºªᵉ":
        return False
    if preceded_by(r"[^\W\d]|\b[A-Z]{1,3}-", match):
        return True
    if len(suffix) > 1:
        return False
    if suffix.isupper():
        return not followed_by(" [A-ZÁ-Ú]{3}", match)
    is_name = preceded_by(r"\w [A-Z]\w+ ", match) and not followed_by(r" [A-Z]", match)
    return len(match["value"]) > 2 or is_name or preceded_by(rf"\b(?i:{CODE_LABELS}) ", match)


def read_ordinal(match: Match) -> str:
    if is_code(match):
        return match[0]
    suffix = match["suffix"].lower()
    if suffix == "º" and "." not in match[0] and is_temperature(match):
        return f"{match['value']}°"
    feminine = suffix.rstrip("s").endswith(("a", "ª"))
    before_noun = suffix in ("er", "ᵉʳ") or followed_by(r" (?:piso|lugar|puesto|grado|año|día|premio|curso)\b", match)
    spoken = words.ordinal(int(match["value"]), feminine, before_noun)
    return spoken + "s" if suffix.endswith("s") else spoken


def read_degree_as_ordinal(match: Match) -> str:
    """Keyboards without º give "el 3° piso"."""
    is_ranked = preceded_by(r"(?i:\b(?:el|del|al|su|mi)) ", match) and followed_by(r" (?!de\b|bajo)[a-z]{3}", match)
    if not is_ranked and not followed_by(
        r" (?:piso|lugar|puesto|grado|año|premio|curso|aniversario|de (?:primaria|secundaria|mayo|enero))", match
    ):
        return match[0]
    return words.ordinal(int(match[1]), before_noun=not followed_by(" de ", match))


RULES = [
    Rule(rf"\b({any_of(TITLES)})\b\.?(?= [A-ZÁ-Ú]|(?<=\.) [a-z])", lambda match: TITLES[match[1]]),
    Rule(rf"\b((?i:{any_of(BEFORE_NUMBERS)}))\.(?= ?\d)", lambda match: BEFORE_NUMBERS[match[1].lower()]),
    Rule(rf"\b({any_of(ABBREVIATIONS)})\b{INNER_DOT}", lambda match: ABBREVIATIONS[match[1]]),
    Rule(r"(?:\b[Nn]\.? ?[º°]\.?|\bNo\.|№)(?= ?\d)|#(?= ?\d+[A-Z]?\b)", "número"),
    Rule(r"(?<![\w/])[Cc]/\.?(?= ?[A-ZÁ-Ú][a-zà-ÿ]{2})", "calle", needs="/"),
    Rule(rf"\bEE\. ?UU\b{INNER_DOT}", "Estados Unidos"),
    Rule(rf"\b(?:a\.|(?<=[\dIVX] )(?:A\.|a(?=C))) ?(?:de )?C\b{INNER_DOT}", "antes de Cristo"),
    Rule(rf"\b(?:d\.|(?<=[\dIVX] )(?:D\.|d(?=C))) ?(?:de )?C\b{INNER_DOT}", "después de Cristo"),
    Rule(r"(?<=[( ])(?:m|min)\.(?=\d\d?\b)", "minuto"),  # of a match
    Rule(r"\b[Ss]\.(?= ?[IVX]{2,6}\b)", "siglo"),
    Rule(r"(?<=[IVX])[-–](?=[IVX]{1,6}\b)", " al ", needs="-–"),
    Rule(r"\b(?:[IVXLC]{1,9}|[ivx]{1,6})\b", read_roman),
]

ORDINALS = [
    Rule(r"(?<=\d[.,]\d) ?º", "°", needs="º"),  # no ordinal has decimals
    Rule(
        r"(?<![\d.,])(?P<value>[1-9]\d{0,2})(?:\.| (?=[ºª]))?"
        r"(?P<suffix>[ºª]s?|ᵉʳ|(?i:er|(?:e?r|d|t|m|v|n)[oa]s?|[oa])\b)"
        r"(?:\.(?= [a-z]))?",
        read_ordinal,
    ),
    Rule(r"(?<![\d.,])([1-9]\d?)\.?°", read_degree_as_ordinal, needs="°"),
]
