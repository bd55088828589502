"""Web and mail addresses, whose signs are named."""

import re

from ttsaccel.text.normalize import numbers
from ttsaccel.text.normalize.rules import Match, Rule

SIGN_NAMES = {
    "en": {
        ".": "dot",
        "/": "slash",
        ":": "colon",
        "-": "dash",
        "_": "underscore",
        "@": "at",
        "?": "question mark",
        "#": "hash",
        "~": "tilde",
    },
    "es": {
        ".": "punto",
        "/": "barra",
        ":": "dos puntos",
        "-": "guion",
        "_": "guion bajo",
        "@": "arroba",
        "?": "interrogación",
        "#": "almohadilla",
        "~": "virgulilla",
    },
}
INITIALS = {"http", "https", "www", "uk"}  # in capitals, which the models spell
PART = re.compile(r"\d+|[^\W\d_]+|.")
MAIL_ADDRESS = r"(?<![\w.+-])[\w.+-]{1,64}@\w[\w-]{0,62}(?:\.[\w-]{1,63}){1,9}"
WEB_ADDRESS = r"(?:https?://|\bwww\.)(?:[\w./:?#~=&%+-]|,(?=\d)){0,2000}\w/?"


def read_part(part: str, lang: str) -> str:
    """A short number or a year is left to the language's rules, as are signs that have a reading everywhere."""
    if part in INITIALS:
        return part.upper()
    if part.isdecimal() and not re.fullmatch(r"\d\d?|(?:19|20)\d\d", part):
        return numbers.digit_by_digit(part, lang)
    return SIGN_NAMES[lang].get(part, part)


def rules(lang: str) -> list[Rule]:
    """The rules for "en" or "es"."""

    def read_address(match: Match) -> str:
        return " ".join(read_part(part, lang) for part in PART.findall(match[0].removesuffix("/")))

    return [Rule(WEB_ADDRESS, read_address, needs="/w"), Rule(MAIL_ADDRESS, read_address, needs="@")]
