"""The official models' front ends: SentencePiece for 1.5 and 2, and tiktoken for 2.5."""

import base64
import functools
import re
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from ttsaccel.errors import InputError, MissingError
from ttsaccel.models.checkpoint import REMEDY
from ttsaccel.models.gpt import Sizes
from ttsaccel.models.indextts.config import read_settings
from ttsaccel.text import clean, language
from ttsaccel.text.frontend import Frontend, drop_marks
from ttsaccel.text.language import HAN, PINYIN
from ttsaccel.text.normalize import en, es, zh
from ttsaccel.text.split import CJK, MARK
from ttsaccel.util import extras

Glossary = dict[str, dict[str, str]]  # lower-case term, then language
LANGUAGE_IDS = {"en": 0, "zh": 1, "es": 3, "ja": 7, "ar": 13, "yue": 99}
# 2.5's ids: the file's tokens, two unused, 99 languages, 21 unused, then the two kinds of mark.
RANKS = 58836
FIRST_LANGUAGE, LATIN_MARK, HAN_MARK = RANKS + 2, RANKS + 122, RANKS + 123
GPT2_WORDS = r"""'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""
TAGGER_LOCK = threading.Lock()


def read_glossary(folder: Path) -> Glossary:
    """`term: reading`, or `term: {en: reading, zh: reading}`."""
    path = folder / "glossary.yaml"
    entries = (read_settings(path, "Correct that line.") or {}) if path.exists() else {}
    if not isinstance(entries, Mapping):
        raise InputError(f"{path} must be lines of `term: reading`.")
    glossary = {}
    for term, value in entries.items():
        readings = value if isinstance(value, Mapping) else dict.fromkeys(LANGUAGE_IDS, value)
        if not all(isinstance(text, str) and text for text in (term, *readings.values())):
            raise InputError(f"The entry {term!r} in {path} must be text with a text reading. Put both in quotes.")
        glossary[term.lower()] = {str(lang).lower(): str(reading) for lang, reading in readings.items()}
    return glossary


def between(pattern: str | re.Pattern[str], text: str, change: Callable[[str], str]) -> str:
    """Changes what lies between the pattern's matches."""
    parts, at = [], 0
    for match in re.finditer(pattern, text):
        parts += [change(text[at : match.start()]), match[0]]
        at = match.end()
    return "".join([*parts, change(text[at:])])


class Official(Frontend):
    def __init__(self, sizes: Sizes, glossary: Glossary) -> None:
        self.longest, self.glossary = sizes.text_positions - 2, glossary
        # Longest first, and never inside a longer Latin word.
        terms = "|".join(map(re.escape, sorted(glossary, key=len, reverse=True)))
        self.terms = re.compile(
            rf"(?:(?<![A-Za-z])|(?![A-Za-z]))(?:{terms or '(?!)'})(?:(?![A-Za-z])|(?<![A-Za-z]))", re.IGNORECASE
        )

    def glossed(self, text: str) -> Glossary:
        found = {term.lower() for term in self.terms.findall(clean.clean(text).replace("’", "'") + "\n" + text)}
        return {term: self.glossary[term] for term in found & self.glossary.keys()}

    def language(self, text: str) -> str:
        found = language.detect(re.sub(MARK, r"\1", text))
        return found if found in self.languages else "en"

    def normalize(self, text: str, lang: str) -> str:
        """In Chinese text, an English sentence's numbers are read in English."""

        def sentence(part: str) -> str:
            own = lang
            if lang == "zh" and not re.search(f"[{HAN}]", part) and re.search("[A-Za-z]{2}.* [A-Za-z]", part):
                own = "zh" if language.is_pinyin(part) else "en"
            return between(MARK, part, lambda words: self.spell(words, own))

        return between("[。！？“”]|(?<!\\d)：", text, sentence)

    def spell(self, text: str, lang: str) -> str:
        text = self.terms.sub(lambda m: self.glossary.get(m[0].lower(), {}).get(lang, m[0]), text)
        if lang == "en":  # lower-case syllables are pinyin even here; A4 and CO2 are not
            return between(rf"(?=[a-z]{{2}})(?:{PINYIN.pattern})(?!\w)", en.expand_is(text), en.normalize)
        if lang == "zh":
            return zh.normalize(en.expand_is(text))
        return es.normalize(text) if lang == "es" else text


class Bilingual(Official):
    languages = ("en", "zh")

    def __init__(self, path: Path, sizes: Sizes, glossary: Glossary) -> None:
        from sentencepiece import SentencePieceProcessor

        super().__init__(sizes, glossary)
        try:
            self.tokenizer = SentencePieceProcessor(model_proto=path.read_bytes())  # it cannot open every path
        except RuntimeError as error:
            raise MissingError(f"{path} is truncated or damaged. {REMEDY}") from error
        if len(self.tokenizer) > sizes.text_ids:
            raise MissingError(f"{path} has more tokens than this GPT. Is it from another model? {REMEDY}")

    def prepare(self, text: str, lang: str, normalize: bool) -> str:
        # These versions take pinyin in place of a character, which is all that a Chinese mark asks.
        text = re.sub(MARK, lambda m: f" {m[2]} " if all(map(PINYIN.fullmatch, m[2].split())) else m[0], text)
        text = self.normalize(drop_marks(text), lang) if normalize else drop_marks(text)
        # The vocabulary has digits only in toned syllables. Full-width ones are reported as lost.
        text = between(PINYIN, text, lambda words: words.translate(str.maketrans("12345", "１２３４５")))
        return clean.strip_accents(clean.unify_punctuation(text))

    def can_say(self, character: str) -> bool:
        return character in " 12345" or self.tokenizer.unk_id() not in self.tokenizer.encode(character.upper())

    def encode(self, text: str, lang: str) -> list[int]:
        return self.tokenizer.encode(" ".join(re.sub(f"([{CJK}])", r" \1 ", text).upper().split()))


class Multilingual(Official):
    languages = tuple(LANGUAGE_IDS)
    overhead = 1  # the language's token
    # English segments of near 120 tokens end in invented words. Spanish, Arabic and Japanese are not measured.
    segment_limits: ClassVar[dict[str, int]] = {"en": 60, "es": 60, "ar": 80, "ja": 100, "zh": 120, "yue": 120}

    def __init__(self, path: Path, sizes: Sizes, glossary: Glossary) -> None:
        import tiktoken

        super().__init__(sizes, glossary)
        try:
            pairs = map(bytes.split, filter(None, path.read_bytes().splitlines()))
            ranks = {base64.b64decode(token): int(rank) for token, rank in pairs}
            self.tokenizer = tiktoken.Encoding(
                path.name, pat_str=GPT2_WORDS, mergeable_ranks=ranks, special_tokens={}, explicit_n_vocab=RANKS
            )
        except (ValueError, AssertionError) as error:
            raise MissingError(f"{path} is truncated or damaged. {REMEDY}") from error

    def prepare(self, text: str, lang: str, normalize: bool) -> str:
        text = self.normalize(text.replace("’", "'"), lang) if normalize else text
        case = str.upper if lang == "es" else str.lower if lang in ("en", "zh", "ja") else str
        return between(MARK, text, lambda words: case(clean.unify_punctuation(words)))

    def encode(self, text: str, lang: str) -> list[int]:
        text = re.sub(MARK, lambda m: f" {m[2]} " if re.fullmatch("[\u3040-\u30ff]+", m[2]) else m[0], text)
        plain, *rest = re.split(MARK, f" {text}")

        def words(part: str) -> list[int]:
            return self.tokenizer.encode_ordinary(japanese_words(part) if lang == "ja" else part)

        # Cantonese has an embedding but no token of its own, so its tag is spelt out.
        ids = words(f"<|yue|>{plain}") if lang == "yue" else [FIRST_LANGUAGE + LANGUAGE_IDS[lang], *words(plain)]
        for word, reading, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            mark = HAN_MARK if re.search(f"[{HAN}]", word) else LATIN_MARK
            ids += [mark, *self.tokenizer.encode_ordinary(reading.upper()), mark, *words(after)]
        return ids


@functools.cache
def tagger() -> Any:
    extras.need("ja", "Japanese")
    import fugashi

    return fugashi.Tagger()


def japanese_words(text: str) -> str:
    with TAGGER_LOCK:
        return re.sub("[^ ]+", lambda run: " ".join(word.surface for word in tagger()(run[0])), text)
