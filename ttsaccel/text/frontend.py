"""The steps that every model's text goes through."""

import copy
import functools
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, Self

from ttsaccel.errors import InputError, NothingToSpeakError
from ttsaccel.text import formulas, html_tags, japanese, spans, tags
from ttsaccel.text.clean import Cleaner, clean
from ttsaccel.text.glossary import Glossary, GlossaryEntries
from ttsaccel.text.language import LANGUAGE_NAMES
from ttsaccel.text.reasoning import without_reasoning
from ttsaccel.text.split import MARK, split
from ttsaccel.text.written import SpokenText, WrittenText, WrittenWord
from ttsaccel.util.request_warnings import warn

LONGEST_TEXT = 2_000_000  # characters: some 35 hours of speech
MOST_SILENCE = 3600  # seconds of pauses in one text
MOST_NAMED = 40  # unsayable characters in one message


@dataclass
class TextSegment:
    """A segment that is yet to be spoken."""

    text: str
    ids: list[int]
    lang: str
    pause: float | None = None  # seconds before it, if the text asked
    words: list[WrittenWord] = field(default_factory=list)  # what was written for it

    @property
    def written(self) -> str:
        """Its words as they were written and spaced."""
        return "".join(f" {word.text}" if word.spaced else word.text for word in self.words).strip()


@dataclass
class Script:
    """A text's segments, and the seconds of silence asked for after the last."""

    segments: list[TextSegment]
    final_pause: float


class Frontend:
    """Turns text into segments of token ids. Each model's subclass gives `prepare` and `encode`."""

    languages: ClassVar[tuple[str, ...]]
    segment_limits: ClassVar[dict[str, int]] = {}  # default tokens in a segment, if that depends on the language
    longest: int  # tokens in a segment
    overhead = 0  # tokens that `encode` adds to any text
    glossary = Glossary({})  # the entries in the model's folder, and the user's
    user_glossary = Glossary({})  # the user's alone, which apply even without normalization

    def language(self, text: str) -> str:
        """The language of clean text, among those that the model speaks."""
        return self.languages[0]

    def language_of_prose(self, text: str) -> str:
        """The language of text as it was given. Its markup and formulas do not count."""
        return self.language(clean(formulas.without_formulas(text)))

    def prepare(self, text: str, lang: str, normalize: bool) -> str:
        """Turn clean text into the words that will be spoken.

        Edits that are made through `spans` keep each word's origin. After others it is found by comparing the texts.
        """
        raise NotImplementedError

    def encode(self, text: str, lang: str) -> list[int]:
        """The token ids of prepared text."""
        raise NotImplementedError

    def can_say(self, character: str) -> bool:
        """Whether the model has a token for a character of prepared text."""
        return True

    def apply_glossary(self, glossary: Glossary, text: str, lang: str) -> str:
        """Replace the glossary's terms in clean text."""
        return glossary.apply(text, lang)

    def with_glossary(self, entries: GlossaryEntries) -> Self:
        """A copy that also follows the user's glossary, whose readings win over those in the model's folder."""
        merged = dict(self.glossary.entries)
        for term, readings in entries.items():
            merged[term] = merged.get(term, {}) | readings
        frontend = copy.copy(self)
        frontend.glossary = Glossary(merged)
        frontend.user_glossary = Glossary(entries)
        return frontend

    def glossed(self, text: str) -> GlossaryEntries:
        """The glossary's entries that bear on a text. They are part of a stored take's key."""
        if not self.glossary.entries:
            return {}
        return self.glossary.entries_in(f"{clean(text)}\n{text}")

    def unused_terms(self, texts: Iterable[str]) -> list[str]:
        """The terms of the user's glossary that match in none of the texts."""
        unused = dict(self.user_glossary.entries)
        for text in texts:
            if not unused:
                break
            for term in self.glossary.entries_in(clean(text)):
                unused.pop(term, None)
        return list(unused)

    def script(
        self,
        text: str,
        lang: str | None,
        normalize: bool,
        limit: int | None,
        may_be_silent: bool = False,
        cleaner: Cleaner | None = None,
        offset: int = 0,
    ) -> Script:
        """Plan the speech of a text.

        Args:
            text: The text as it was given.
            lang: Its language. None detects it.
            normalize: Whether to spell out numbers and signs.
            limit: The most tokens in a segment. None takes that of the text's language in `segment_limits`.
            may_be_silent: Whether a text with nothing to speak is allowed.
            cleaner: For a sentence of a stream, the one that cleaned the sentences before it. The stream has
                blanked its reasoning already.
            offset: For a sentence of a stream, the characters that came before it.

        Returns:
            The segments, with their pauses.

        Raises:
            InputError: The text or its pauses are past their limit, or a pause tag cannot be read.
            NothingToSpeakError: Nothing is left to speak.
        """
        if len(text) > LONGEST_TEXT:
            raise InputError(f"The text has {len(text):,} characters; the limit is {LONGEST_TEXT:,}. Give it in parts.")
        answer = text if cleaner else without_reasoning(text).rstrip()
        traced: str = spans.trace(answer)
        has_formulas = normalize and bool(formulas.find_formulas(answer))
        if has_formulas:
            lang = lang or self.language_of_prose(answer)
            traced = formulas.read_formulas(traced, lang)
        stretches = clean_stretches(traced, cleaner or Cleaner())
        if lang is None:
            lang = self.language(" ".join(stretch for stretch, _ in stretches))
        if limit is None:
            limit = min(self.segment_limits[lang], self.longest)
        glossary = self.glossary if normalize else self.user_glossary
        count = functools.partial(self._count_tokens, lang=lang)
        segments: list[TextSegment] = []
        pending_pause: float | None = None
        lost: list[str] = []
        for stretch, pause in stretches:
            written = WrittenText(text, stretch, offset)
            glossed = self.apply_glossary(glossary, written.numbered, lang)
            prepared = spans.retraced(glossed, self.prepare(glossed, lang, normalize))
            sayable, unsayable = self._drop_unsayable(prepared)
            lost += unsayable
            spoken = SpokenText(written, sayable)
            for segment in split(str(sayable), count, limit - self.overhead, spoken.inside_word):
                if any(map(str.isalnum, segment)):
                    ids = self.encode(segment, lang)
                    segments.append(TextSegment(segment, ids, lang, pending_pause, spoken.words_of(segment)))
                    pending_pause = None
            if pause is not None:
                pending_pause = (pending_pause or 0) + pause
        note = self._cannot_say(lost)
        if not segments and not may_be_silent:
            cause = "It is empty, or only symbols."
            if lost:
                cause = note
            elif has_formulas:
                cause = "Its formula is too complex to read aloud."
            elif answer != text.rstrip():
                cause = "It is only a language model's reasoning."
            raise NothingToSpeakError(f"The text has nothing to speak. {cause}")
        if lost:
            warn(f"{note} Those characters are left out.")
        return Script(segments, pending_pause or 0)

    def _count_tokens(self, text: str, lang: str) -> int:
        return len(self.encode(text, lang)) - self.overhead

    def _drop_unsayable(self, text: str) -> tuple[str, list[str]]:
        """The text without what the model cannot say, and the words and signs among that, in order."""
        unsayable = {character for character in set(text) if not self.can_say(character)}
        meaningful = re.escape("".join(sorted(filter(carries_meaning, unsayable))))
        lost = re.findall(f"[{meaningful}]+", text) if meaningful else []
        if unsayable:
            text = spans.translate(text, dict.fromkeys(map(ord, unsayable), " "))
        return spans.single_spaced(text), lost

    def _cannot_say(self, lost: list[str]) -> str:
        named = " ".join(dict.fromkeys(lost))
        if len(named) > MOST_NAMED:
            named = f"{named[:MOST_NAMED].rstrip()}…"
        *others, last = (LANGUAGE_NAMES.get(lang, lang) for lang in self.languages)
        languages = f"{', '.join(others)} and {last}" if others else f"only {last}"
        return f"This model speaks {languages}, and cannot say {named!r}."


def clean_stretches(text: str, cleaner: Cleaner) -> list[tuple[str, float | None]]:
    """Each clean stretch of a text, and the seconds of silence asked for after it."""
    stretches = tags.split_at_pauses(text)
    if sum(pause or 0 for _, pause in stretches) > MOST_SILENCE:
        raise InputError(f"The text's pauses add up to more than {MOST_SILENCE} s.")
    tags.warn_of_tags(text)
    html_tags.warn_of_ssml(text)
    japanese.warn_of_rare_characters(text)
    return [(cleaner.clean(stretch), pause) for stretch, pause in stretches]


def carries_meaning(character: str) -> bool:
    """Whether it is a letter, a digit, or a currency or mathematical sign."""
    return character.isalnum() or unicodedata.category(character) in ("Sc", "Sm")


def drop_marks(text: str) -> str:
    """Replace each pronunciation mark with its word, and warn. For models that have no such marks."""
    mark = re.search(MARK, text)
    if mark:
        warn(f"Only IndexTTS 2.5 follows marks like {mark[0]}; the word is read as usual.")
    return spans.sub(MARK, r"\1", text)
