"""The two libraries that read numbers aloud, behind calls that cannot fail."""

import functools
import re
from typing import Any

LONGEST = 200  # characters; wetext's time grows faster than its input


@functools.cache
def rules(lang: str) -> Any:
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language(lang)


def cardinal(digits: str, lang: str) -> str:
    """Digit by digit if it is too long to be a quantity, or starts with a zero."""
    if len(digits) > 15 or (len(digits) > 1 and int(digits[0]) == 0):
        return ("" if lang == "zh" else " ").join(cardinal(digit, lang) for digit in digits)
    return rules(lang).format_number(int(digits)).text.replace("-", " ").replace("\xad", "")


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
    said = by_wetext(core, lang) if len(core) <= LONGEST else core
    if lang == "zh":
        return text.replace(core, re.sub(r"\d+", lambda m: cardinal(m[0], lang), said or core))
    said = re.sub(r"(?<=\d)\.(?=\d)", " point ", said or core)
    said = re.sub(r"\d+", lambda m: f" {cardinal(m[0], lang)} ", said)
    return text.replace(core, " ".join(said.split()))
