"""Gives a row that is too short to show its language the language of its file."""

import re
from collections import Counter
from collections.abc import Sequence

from ttsaccel.batch.readers import tags
from ttsaccel.batch.rows import Row
from ttsaccel.text import language

SAMPLE = 1000  # rows that decide the file's language
MAJORITY = 0.75  # of the rows that show a language
LONGEST_KANJI_PHRASE = 10  # characters: Japanese seldom goes further without a kana
LATIN_WORD = re.compile(r"[A-Za-zÀ-ÖØ-öø-ÿ]+")
OTHER_SCRIPT = re.compile(f"[{language.HAN}\u3041-\u30fa\u0621-\u064a]")


def has_latin(text: str) -> bool:
    return LATIN_WORD.search(text) is not None


def has_other_script(text: str) -> bool:
    """Whether there is any Chinese, Japanese or Arabic."""
    return OTHER_SCRIPT.search(text) is not None


def shown_language(text: str) -> str | None:
    """The text's language, or None where detection would only fall back on English or Chinese."""
    detected = language.detect(text)
    if detected == "en":
        words = LATIN_WORD.findall(text.lower())
        return None if language.ENGLISH.isdisjoint(words) else "en"
    if detected == "zh" and could_be_japanese(text):
        return None
    return detected


def could_be_japanese(text: str) -> bool:
    characters = "".join(OTHER_SCRIPT.findall(text))
    return 0 < len(characters) <= LONGEST_KANJI_PHRASE and b"?" not in characters.encode("cp932", "replace")


def file_language(texts: Sequence[str]) -> str | None:
    """The language of most of the texts, if there is one."""
    sample = texts[:: len(texts) // SAMPLE + 1]
    votes = Counter(filter(None, map(shown_language, sample)))
    if not votes:
        return language.detect(" ".join(sample))
    lang, count = votes.most_common(1)[0]
    return lang if count >= MAJORITY * votes.total() else None


def takes_language(text: str, lang: str) -> bool:
    """Whether a text in a file of language `lang` would be taken for another language on no evidence."""
    if language.detect(text) == lang or shown_language(text):
        return False
    if has_other_script(text):
        return lang == "ja"
    if lang == "es":
        return True
    # Among other scripts, Latin words are themselves evidence, unless one is a number's unit or name.
    word_count = len(LATIN_WORD.findall(text))
    return word_count == 0 or (word_count == 1 and any(map(str.isdigit, text)))


def inherit_language(rows: Sequence[Row], supported: Sequence[str]) -> None:
    """Set `lang` on the rows that would otherwise be read in the wrong language.

    No other row gets the option, because a take's key hashes the options that were given.

    Args:
        rows: A file's rows. Those that have a `lang` keep it.
        supported: The model's languages.
    """
    if len(supported) == 1:
        return
    undecided = [row for row in rows if "lang" not in row.options]
    texts = [tags.unmarked(tags.untagged(row.text)) for row in undecided]
    lang = file_language(texts)
    if lang is None or lang == "en" or lang not in supported:
        return
    for row, text in zip(undecided, texts, strict=True):
        if takes_language(text, lang):
            row.options = row.options | {"lang": lang}
