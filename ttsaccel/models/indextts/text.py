"""The official models' front ends: SentencePiece for 1.5 and 2, and tiktoken for 2.5."""

import base64
import functools
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from ttsaccel.errors import MissingError
from ttsaccel.models.checkpoint import REMEDY
from ttsaccel.models.gpt import Sizes
from ttsaccel.text import clean, japanese, language, spans
from ttsaccel.text.frontend import Frontend, drop_marks
from ttsaccel.text.glossary import Glossary, GlossaryEntries, read_glossary
from ttsaccel.text.language import CJK, HAN, PINYIN
from ttsaccel.text.normalize import en, es, zh
from ttsaccel.text.split import MARK
from ttsaccel.util import extras

LANGUAGE_IDS = {"en": 0, "zh": 1, "es": 3, "ja": 7, "ar": 13, "yue": 99}
# 2.5's ids: the file's tokens, two unused, 99 languages, 21 unused, then the two kinds of mark.
RANKS = 58836
FIRST_LANGUAGE = RANKS + 2
LATIN_MARK = RANKS + 122
HAN_MARK = RANKS + 123
GPT2_WORDS = r"""'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""
LETTER_CASE: dict[str, Callable[[str], str]] = {"en": str.lower, "zh": str.lower, "ja": str.lower, "es": str.upper}
TAGGER_LOCK = threading.Lock()
# A number stays with the words before it, which may say that it is a code.
CHINESE_SENTENCE_BREAK = re.compile(r"[。！？”]|(?:“|(?<!\d)：)(?![ “(（+]{0,2}[A-Z]{0,4}\d[\d-]{2})")
# In English text, a toned syllable in lower case is still pinyin. A4 and CO2 are not.
PINYIN_IN_ENGLISH = re.compile(rf"(?=[a-z]{{2}})(?:{PINYIN.pattern})(?!\w)")
STRAIGHT_APOSTROPHE = str.maketrans("’", "'")
FULL_WIDTH_TONES = str.maketrans("12345", "１２３４５")


def folder_glossary(folder: Path) -> GlossaryEntries:
    """The entries of the `glossary.yaml` in a model's folder, if it has one."""
    path = folder / "glossary.yaml"
    return read_glossary(path) if path.exists() else {}


def sentence_language(sentence: str, lang: str) -> str:
    """The text's language, but English for an English sentence within Chinese text."""
    if lang != "zh" or re.search(f"[{HAN}]", sentence):
        return lang
    first_word = re.search("[A-Za-z]{2}", sentence)
    has_two_words = first_word is not None and re.search(" [A-Za-z]", sentence[first_word.end() :]) is not None
    return "en" if has_two_words and not language.is_pinyin(sentence) else "zh"


def pinyin_for_mark(mark: re.Match[str]) -> str:
    """1.5 and 2 take pinyin in place of a character, which is all that a Chinese mark asks."""
    reading = mark[2]
    is_pinyin = all(PINYIN.fullmatch(syllable) for syllable in reading.split())
    return f" {reading} " if is_pinyin else mark[0]


def kana_for_mark(mark: re.Match[str]) -> str:
    """2.5 takes a Japanese reading in place of its word."""
    reading = mark[2]
    return f" {reading} " if re.fullmatch("[\u3040-\u30ff]+", reading) else mark[0]


class Official(Frontend):
    """What the official models share: the choice of language, and the reading of numbers."""

    def __init__(self, sizes: Sizes, glossary: GlossaryEntries) -> None:
        self.longest = sizes.text_positions - 2  # less start and stop
        self.glossary = Glossary(glossary)

    def language(self, text: str) -> str:
        found = language.detect(re.sub(MARK, r"\1", text))
        return found if found in self.languages else "en"

    def apply_glossary(self, glossary: Glossary, text: str, lang: str) -> str:
        if lang != "zh" or not glossary.entries:
            return glossary.apply(text, lang)
        return spans.between(
            CHINESE_SENTENCE_BREAK, text, lambda part: glossary.apply(part, sentence_language(part, lang))
        )

    def normalize(self, text: str, lang: str) -> str:
        """Spells out numbers and signs. Pronunciation marks stay as they are."""

        def normalize_sentence(sentence: str) -> str:
            own_lang = sentence_language(sentence, lang)
            return spans.between(MARK, sentence, lambda words: self.spell(words, own_lang))

        if lang != "zh":
            return normalize_sentence(text)
        return spans.between(CHINESE_SENTENCE_BREAK, text, normalize_sentence)

    def spell(self, text: str, lang: str) -> str:
        if lang == "en":
            return spans.between(PINYIN_IN_ENGLISH, en.expand_is(text), en.normalize)
        if lang == "zh":
            return zh.normalize(en.expand_is(text))
        if lang == "ja":
            return japanese.spell_times(text)
        return es.normalize(text) if lang == "es" else text


class Bilingual(Official):
    """The front end of IndexTTS 1.5 and 2.

    Args:
        path: The SentencePiece model, `bpe.model`.
        sizes: The speech GPT's sizes.
        glossary: The glossary in the model's folder.

    Raises:
        MissingError: The file is damaged, or is another model's.
    """

    languages = ("en", "zh")

    def __init__(self, path: Path, sizes: Sizes, glossary: GlossaryEntries) -> None:
        from sentencepiece import SentencePieceProcessor

        super().__init__(sizes, glossary)
        try:
            self.tokenizer = SentencePieceProcessor(model_proto=path.read_bytes())  # it cannot open every path
        except RuntimeError as error:
            raise MissingError(f"{path} is truncated or damaged. {REMEDY}") from error
        if len(self.tokenizer) > sizes.text_ids:
            raise MissingError(f"{path} has more tokens than this GPT. Is it from another model? {REMEDY}")

    def prepare(self, text: str, lang: str, normalize: bool) -> str:
        text = drop_marks(spans.sub(MARK, pinyin_for_mark, text))
        if normalize:
            text = self.normalize(text, lang)
        # The vocabulary has digits only in toned syllables. Full-width ones are reported as lost.
        text = spans.between(PINYIN, text, lambda words: spans.translate(words, FULL_WIDTH_TONES))
        return clean.strip_accents(clean.unify_punctuation(text))

    def can_say(self, character: str) -> bool:
        return character in " 12345" or self.tokenizer.unk_id() not in self.tokenizer.encode(character.upper())

    def encode(self, text: str, lang: str) -> list[int]:
        spaced = re.sub(f"([{CJK}])", r" \1 ", text)
        return self.tokenizer.encode(" ".join(spaced.upper().split()))


class Multilingual(Official):
    """The front end of IndexTTS 2.5.

    Args:
        path: The tiktoken vocabulary.
        sizes: The speech GPT's sizes.
        glossary: The glossary in the model's folder.

    Raises:
        MissingError: The file is damaged.
    """

    languages = tuple(LANGUAGE_IDS)
    overhead = 1  # the language's token
    # English segments of near 120 tokens end in invented words. Spanish, Arabic and Japanese are not measured.
    segment_limits: ClassVar[dict[str, int]] = {"en": 60, "es": 60, "ar": 80, "ja": 100, "zh": 120, "yue": 120}

    def __init__(self, path: Path, sizes: Sizes, glossary: GlossaryEntries) -> None:
        import tiktoken

        super().__init__(sizes, glossary)
        try:
            pairs = (line.split() for line in path.read_bytes().splitlines() if line)
            ranks = {base64.b64decode(token): int(rank) for token, rank in pairs}
            self.tokenizer = tiktoken.Encoding(
                path.name, pat_str=GPT2_WORDS, mergeable_ranks=ranks, special_tokens={}, explicit_n_vocab=RANKS
            )
        except (ValueError, AssertionError) as error:
            raise MissingError(f"{path} is truncated or damaged. {REMEDY}") from error

    def prepare(self, text: str, lang: str, normalize: bool) -> str:
        if normalize:
            text = self.normalize(spans.translate(text, STRAIGHT_APOSTROPHE), lang)
        change_case = LETTER_CASE.get(lang, str)
        return spans.between(MARK, text, lambda words: spans.by_character(clean.unify_punctuation(words), change_case))

    def encode(self, text: str, lang: str) -> list[int]:
        text = re.sub(MARK, kana_for_mark, text)
        # The text before the first mark, then for each mark its word, its reading and the text after it.
        opening, *marked = re.split(MARK, f" {text}")
        if lang == "yue":  # Cantonese has an embedding but no token of its own, so its tag is spelt out
            ids = self.encode_words(f"<|yue|>{opening}", lang)
        else:
            ids = [FIRST_LANGUAGE + LANGUAGE_IDS[lang], *self.encode_words(opening, lang)]
        for word, reading, after in zip(marked[::3], marked[1::3], marked[2::3], strict=True):
            mark_id = HAN_MARK if re.search(f"[{HAN}]", word) else LATIN_MARK
            ids += [mark_id, *self.tokenizer.encode_ordinary(reading.upper()), mark_id]
            ids += self.encode_words(after, lang)
        return ids

    def encode_words(self, text: str, lang: str) -> list[int]:
        if lang == "ja":
            text = japanese_words(text)
        return self.tokenizer.encode_ordinary(text)


@functools.cache
def tagger() -> Any:
    extras.need("ja", "Japanese")
    import fugashi

    return fugashi.Tagger()


def japanese_words(text: str) -> str:
    """Puts a space between words, as upstream does for 2.5."""

    def spaced(run: re.Match[str]) -> str:
        return " ".join(word.surface for word in tagger()(run[0]))

    with TAGGER_LOCK:
        return re.sub("[^ ]+", spaced, text)
