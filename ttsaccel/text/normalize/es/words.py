"""How Spanish numbers are written and said, and how they agree with their nouns."""

import re

from ttsaccel.text.normalize import numbers

# Thousands are grouped by dots or spaces, or by commas where that cannot be a decimal comma.
GROUPED = (
    r"[1-9]\d{0,2}(?:(?:\.\d{3}){1,5}|(?: \d{3}){1,5}|(?:['’]\d{3}){1,5}|(?:,\d{3}){2,5}|,\d{3}(?=\.\d)|,\d00)(?!\d)"
)
NUMBER = rf"(?<!\d)(?:{GROUPED}|\d+)(?:[.,]\d+)?(?!\d)"
PARTS = re.compile(rf"(?P<whole>{GROUPED}|\d+)(?:(?P<mark>[.,])(?P<decimals>\d+))?")
FRACTION = r"(?<![\d/.,])(?:\d{1,3} )?[1-9]\d?/(?:1000|[1-9]\d{0,2})(?![\d/]|[.,]\d)"
# An abbreviation's full stop, unless it also ends the sentence.
INNER_DOT = r"(?:\.(?= [a-zà-ÿ\d(]|[,;:?!)]))?"

FEMININE_ENDING = re.compile(r"(?:as?|[cs]ión|[cs]iones|[dt]ad|[dt]ades|tud|tudes|umbres?)$")
MASCULINE_EXCEPTIONS = re.compile(r"(?:día|mapa|planeta|sofá|idioma|clima|tranvía|\w*(?:ble|gra|te|poe|dra)ma)s?")
FEMININE_EXCEPTIONS = re.compile(
    r"(?:vez|veces|mujer|noche|tarde|calle|clase|parte|llave|flor|foto|mano|moto|red|ley|imagen|imágenes|frase|"
    r"fuente|muerte|nave|nube|serie|especie|base|fase|sede|torre|pared|luz|luces|voz|voces|región|reunión|opinión|"
    r"razón|razones|regiones|reuniones|opiniones|madre)(?:s|es)?"
)


def is_feminine(noun: str) -> bool:
    """Guess a noun's gender from its ending."""
    noun = noun.lower()
    if FEMININE_EXCEPTIONS.fullmatch(noun):
        return True
    return FEMININE_ENDING.search(noun) is not None and not MASCULINE_EXCEPTIONS.fullmatch(noun)


def cardinal(written: str, noun: str = "") -> str:
    """Say a whole number, in agreement with its noun if it has one: "veintiún años", "doscientas casas"."""
    digits = re.sub(r"\D", "", written)
    if not noun:
        return numbers.cardinal(digits, "es")
    if not is_feminine(noun):
        return numbers.cardinal(digits, "es", "cardinal-masculine")
    spoken = numbers.cardinal(digits, "es", "cardinal-feminine")
    return re.sub(r"ientos(?!.*(?:mill|bill))", "ientas", spoken)  # CLDR leaves the thousands masculine


def ordinal(value: int, feminine: bool = False, before_noun: bool = False) -> str:
    if feminine:
        return numbers.spell_out(value, "es", "ordinal-feminine")
    return numbers.spell_out(value, "es", "ordinal-masculine-adjective" if before_noun else "ordinal-masculine")


def split_number(written: str) -> tuple[str, str, str]:
    """Return the digits of the whole part, the decimal mark and the decimals. The last two may be empty."""
    parts = PARTS.fullmatch(written)
    if parts is None:
        return re.sub(r"\D", "", written), "", ""
    return re.sub(r"\D", "", parts["whole"]), parts["mark"] or "", parts["decimals"] or ""


def number(written: str, noun: str = "") -> str:
    """Say what `NUMBER` matched."""
    whole, mark, decimals = split_number(written)
    if not decimals:
        spoken = cardinal(whole, noun)
        return f"{spoken} de" if noun and spoken.endswith(("llón", "llones")) else spoken
    spoken_decimals = cardinal(decimals) if len(decimals) <= 3 else numbers.digit_by_digit(decimals, "es")
    return f"{cardinal(whole)} {'coma' if mark == ',' else 'punto'} {spoken_decimals}"


def fraction(numerator: int, denominator: int) -> str:
    if denominator in (2, 3):
        part = "medio" if denominator == 2 else "tercio"
    elif denominator <= 10 or denominator in (100, 1000):
        part = ordinal(denominator)
    else:
        stem = cardinal(str(denominator)).replace(" y ", "i").replace(" ", "")
        part = stem.translate(str.maketrans("éó", "eo")).removesuffix("a") + "avo"
    if numerator == 1:
        return f"un {part}"
    return f"{cardinal(str(numerator), part)} {part}s"
