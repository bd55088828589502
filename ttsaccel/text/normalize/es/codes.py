"""Spanish digits that are said one by one: phone numbers and codes."""

import re

from ttsaccel.text.normalize import numbers
from ttsaccel.text.normalize.es.amounts import CURRENCY, UNIT, next_noun
from ttsaccel.text.normalize.rules import Match, Rule, followed_by, preceded_by

LINK = r"(?: es| era)?(?: el)?[.:]{0,2} "
# After these, any digits are a code.
CODE_CUE = (
    r"(?i:\b(?:código(?: postal| de \w+)?|pin|clave|contraseña|tel[eé]fonos?|tel|tfno|tlf|tfn|fax|móvil|celular"
    rf"|whatsapp|ll[aá]m\w+ al|m[aá]r[cq]\w+ (?:el|al)|dni){LINK}|\bextensión )"
)
# Within a few words after these, seven digits or more are a phone number.
PHONE_CUE = (
    r"(?i:\b(?:ll[aá]m|tel[eé]f|tel\b|cont[aá]ct|escr[ií]b|whatsapp|móvil|celular|reserv|informa|número\b(?! de))\w*)"
    r"\D{0,30}"
)
# After this, so is a short number: "llame a la policía al 112".
CALL_CUE = r"(?i:\bll[aá]m\w+)(?: [^\W\d]+){1,6} al "
# Spain's nine digits, and the ten or so of the Americas.
PHONE_NUMBER = re.compile(
    r"\+.{9,}|\(\d{2,4}\).{7,}|[6-9]\d\d ?\d{3} ?\d{3}|\d{3}(?:[ .-]\d\d){3}|\d\d[ .-]\d{3}(?:[ .-]\d\d){2}"
    r"|\d{2,4}(?:-\d{3,4}){2,}|\d{2,3} \d{3,4} \d{4}|\d{10,}"
)


def is_quantity(match: Match) -> bool:
    if match[0].endswith("000") or preceded_by(rf"{CURRENCY} ?", match):
        return True
    return next_noun(match).endswith("s") or followed_by(rf" ?(?:de )?(?:{CURRENCY}|{UNIT}|euros|pesos|dólares)", match)


def is_code(match: Match) -> bool:
    written = match[0]
    is_long = len(re.sub(r"\D", "", written)) >= 7
    if re.fullmatch(r"\d\d?[.-]\d\d?[.-]\d{4}|\d{4}-\d\d(?:-?\d\d)?", written):  # a date, or two years
        return False
    if preceded_by(CODE_CUE, match) and (is_long or "." not in written):
        return True
    if written.startswith(("+", "(")) and PHONE_NUMBER.fullmatch(written) and not written.endswith("000"):
        return True
    if re.fullmatch(r"[89]0\d ?\d{3} ?\d{3}", written) and preceded_by(r"\bal ", match):  # a free number may be round
        return True
    if re.fullmatch(r"[\d ]{3,}", written) and preceded_by(CALL_CUE, match) and not written.endswith("00"):
        return not is_quantity(match)
    if not is_long or is_quantity(match):
        return False
    if preceded_by(PHONE_CUE, match):
        return not preceded_by(r"\b(?:de|a|unos|unas) ", match)
    return PHONE_NUMBER.fullmatch(written) is not None and not preceded_by(r"\b(?:de|a|unos|unas|son|los|las) ", match)


def read_code(match: Match) -> str:
    if not is_code(match):
        return match[0]
    groups = [numbers.digit_by_digit(group, "es") for group in re.findall(r"\d+", match[0])]
    prefix = "más " if match[0].startswith("+") else ""
    return prefix + ", ".join(groups)


RULES = [
    Rule(
        r"(?<!\d)(?<!\d[.,])(?:\+\d{1,3} ?)?(?:\(\d{2,4}\) ?|(?<=\d )\d )?"
        r"\d{2,15}(?:[ .-]\d{2,8}){0,5}(?![\d%]|[.,]\d)",
        read_code,
    )
]
