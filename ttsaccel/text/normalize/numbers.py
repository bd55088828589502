"""The two libraries that read numbers aloud, behind calls that cannot fail."""

import functools
import importlib
import importlib.util
import re
import warnings
from pathlib import Path
from typing import Any

LONGEST = 200  # characters; wetext's time grows faster than its input
CURRENCIES = {
    "en": {"$": "dollar", "£": "pound", "€": "euro", "¥": "yuan"},
    "zh": {"$": "美元", "£": "英镑", "€": "欧元", "¥": "元"},
}
NUMBER = r"\d+(?:\.\d+)?"


@functools.cache
def rules(lang: str) -> Any:
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language(lang)


def cardinal(digits: str, lang: str) -> str:
    """Digit by digit if it is too long to be a quantity, or starts with a zero."""
    if len(digits) > 15 or (len(digits) > 1 and int(digits[0]) == 0):
        return ("" if lang == "zh" else " ").join(cardinal(digit, lang) for digit in digits)
    words = rules(lang).format_number(int(digits)).text
    return words.replace("-", " ").replace("\xad", "").replace("〇", "零")  # wetext's zero, and the usual one


@functools.cache
def wetext_obstacle() -> str | None:
    """Try to import wetext, which opens its rule files and a native library as it loads.

    Returns:
        Why wetext cannot be used, naming the folder it is installed in, or None if it works.
    """
    try:
        importlib.import_module("wetext")
    except Exception as error:  # the native library raises its own kinds
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        spec = importlib.util.find_spec("wetext")
        if spec is None or spec.origin is None:
            return f"wetext is not installed ({cause})"
        folder = str(Path(spec.origin).parent)
        obstacle = f"wetext in {folder} failed to load ({cause})"
        if not folder.isascii():
            obstacle += ". On Windows it must be installed under a path of ASCII characters"
        return obstacle
    return None


@functools.cache
def has_wetext() -> bool:
    """Whether wetext works. The first call warns if it does not."""
    obstacle = wetext_obstacle()
    if obstacle is not None:
        warnings.warn(
            "ttsaccel cannot use wetext, so dates, times and units are read as plain numbers, "
            f"and traditional Chinese is not simplified. {obstacle}.",
            stacklevel=2,
        )
    return obstacle is None


def without_wetext(text: str, lang: str) -> str:
    """Rewrites the forms whose value would change if each run of digits were read as a cardinal."""

    def amount(match: re.Match[str]) -> str:
        currency = CURRENCIES[lang][match[1]]
        if lang == "zh":
            return match[2] + currency
        plural = "" if match[2] == "1" or currency == "yuan" else "s"
        return f"{match[2]} {currency}{plural}"

    def ordinal(match: re.Match[str]) -> str:
        words = rules("en").format_number(int(match[1]), ruleset_names=["spellout-ordinal"])
        return words.text.replace("-", " ")

    def digit_by_digit(digits: str) -> str:
        separator = "" if lang == "zh" else " "
        return separator.join(cardinal(digit, lang) for digit in digits)

    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    text = re.sub(rf"([$£€¥])({NUMBER}[万亿]*)", amount, text)
    if lang == "zh":
        text = re.sub(r"(?<![\dA-Za-z%年月日])-(?=\d)", "负", text)
        text = re.sub(rf"({NUMBER})%", r"百分之\1", text)
        text = re.sub(r"(?<![\d.])(?:19|20)\d\d(?=年)", lambda year: digit_by_digit(year[0]), text)
        point = "点"
    else:
        text = re.sub(r"^-(?=\d)", "negative ", text)
        text = re.sub(r"\b(\d{1,15})(?:st|nd|rd|th)\b", ordinal, text)
        point = " point "
    return re.sub(r"(?<=\d)\.(\d+)", lambda decimals: point + digit_by_digit(decimals[1]), text)


@functools.lru_cache(4096)
def by_wetext(text: str, lang: str) -> str:
    from wetext import Normalizer

    try:
        return Normalizer(lang=lang, operator="tn").normalize(text)
    except Exception:  # assertions, mostly
        return text


def spell(text: str, lang: str) -> str:
    """By wetext. It raises on some input and skips other digits: those are read plainly."""
    core = text.strip()
    if len(core) > LONGEST:
        said = core
    elif has_wetext():
        said = by_wetext(core, lang)
    else:
        said = without_wetext(core, lang)
    if lang == "zh":
        return text.replace(core, re.sub(r"\d+", lambda m: cardinal(m[0], lang), said or core))
    said = re.sub(r"(?<=\d)\.(?=\d)", " point ", said or core)
    said = re.sub(r"\d+", lambda m: f" {cardinal(m[0], lang)} ", said)
    return text.replace(core, " ".join(said.split()))
