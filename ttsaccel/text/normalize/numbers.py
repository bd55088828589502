"""The two libraries that read numbers aloud: unicode-rbnf, which holds CLDR's rules, and wetext."""

import functools
import importlib
import importlib.util
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

LONGEST_QUANTITY = 15  # digits
LONGEST_FOR_WETEXT = 200  # characters; wetext's time grows faster than its input


@functools.cache
def cldr_rules(lang: str) -> "RbnfEngine":
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language(lang)


@functools.lru_cache(4096)
def spell_out(value: int, lang: str, ruleset: str = "numbering") -> str:
    """Spell a whole number by CLDR's rules.

    Args:
        value: A number of at most `LONGEST_QUANTITY` digits.
        lang: "en", "es" or "zh".
        ruleset: The name of one of the language's rule sets, without its "spellout-".

    Returns:
        The words, with no punctuation between them.
    """
    words = cldr_rules(lang).format_number(value, ruleset_names=[f"spellout-{ruleset}"]).text
    words = words.replace("-", " ").replace(",", "").replace("\N{SOFT HYPHEN}", "")
    return words.replace("〇", "零").replace("兆", "万亿")  # the forms that are usual in speech


def digit_by_digit(text: str, lang: str) -> str:
    """Name each digit of the text, and skip its other characters."""
    separator = "" if lang == "zh" else " "
    return separator.join(spell_out(int(character), lang) for character in text if character.isdecimal())


def cardinal(digits: str, lang: str, ruleset: str = "numbering") -> str:
    """Spell a run of digits: one by one if it starts with a zero or is too long to be a quantity."""
    has_leading_zero = len(digits) > 1 and int(digits[0]) == 0
    if has_leading_zero or len(digits) > LONGEST_QUANTITY:
        return digit_by_digit(digits, lang)
    return spell_out(int(digits), lang, ruleset)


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
        warnings.warn(f"Traditional Chinese is not simplified: {obstacle}.", stacklevel=2)
    return obstacle is None


@functools.lru_cache(4096)
def by_wetext(text: str) -> str:
    """Spell out a short stretch of Chinese with wetext, which must be usable.

    Returns:
        wetext's reading, which may still hold digits, or the text itself if wetext fails on it.
    """
    from wetext import Normalizer

    core = text.strip()
    if len(core) > LONGEST_FOR_WETEXT:
        return text
    try:
        spoken = Normalizer(lang="zh", operator="tn").normalize(core)
    except Exception:  # assertions, mostly
        return text
    return text.replace(core, spoken or core)
