"""Web and mail addresses and users' handles, whose signs are named."""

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
    "zh": {
        ".": "点",
        "/": "斜杠",
        ":": "冒号",
        "-": "杠",
        "_": "下划线",
        "@": "at",
        "?": "问号",
        "#": "井号",
        "~": "波浪号",
    },
}
INITIALS = {"http", "https", "www", "uk"}  # in capitals, which the models spell
PART = re.compile(r"\d+|[^\W\d_]+|.")
MAIL_ADDRESS = r"(?<![\w.+-])[\w.+-]{1,64}@\w[\w-]{0,62}(?:\.[\w-]{1,63}){1,9}"
WEB_ADDRESS = r"(?:https?://|\bwww\.)(?:[\w./:?#~=&%+-]|,(?=\d)){0,2000}\w/?"
HANDLE = r"(?:(?<!\S)\.)?(?<![\w@])@[A-Za-z_]\w{0,29}"  # a post may open with a dot, which is not said


def read_part(part: str, lang: str) -> str:
    """A short number or a year is left to the language's rules, as are signs that have a reading everywhere."""
    if part in INITIALS:
        return part.upper()
    if part.isdecimal() and not re.fullmatch(r"\d\d?|(?:19|20)\d\d", part):
        return numbers.digit_by_digit(part, lang)
    return SIGN_NAMES[lang].get(part, part)


def rules(lang: str) -> list[Rule]:
    """The rules for "en", "es" or "zh"."""

    def read_address(match: Match) -> str:
        return " ".join(read_part(part, lang) for part in PART.findall(match[0].removeprefix(".").removesuffix("/")))

    flags = "(?a)" if lang == "zh" else ""  # no space parts an address from the Chinese around it
    return [
        Rule(flags + WEB_ADDRESS, read_address, needs="/w"),
        Rule(flags + MAIL_ADDRESS, read_address, needs="@"),
        Rule(flags + HANDLE, read_address, needs="@"),
    ]
