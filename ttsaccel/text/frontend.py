"""The steps that every model's text goes through."""

import re
import unicodedata
from dataclasses import dataclass
from typing import ClassVar

from ttsaccel.errors import InputError, NothingToSpeakError
from ttsaccel.text import clean
from ttsaccel.text.split import MARK, split
from ttsaccel.util.request_warnings import warn

LONGEST_TEXT = 2_000_000  # characters: some 35 hours of speech
MOST_SILENCE = 3600  # seconds of pauses in one text


@dataclass
class TextSegment:
    """A segment that is yet to be spoken."""

    text: str
    ids: list[int]
    lang: str
    pause: float | None = None  # seconds before it, if the text asked


@dataclass
class Script:
    pieces: list[TextSegment]
    final_pause: float


class Frontend:
    languages: ClassVar[tuple[str, ...]]
    segment_limits: ClassVar[dict[str, int]] = {}  # default tokens in a segment, if that depends on the language
    longest: int  # tokens in a segment
    overhead = 0  # tokens that `encode` adds to any text

    def language(self, text: str) -> str:
        return self.languages[0]

    def prepare(self, text: str, lang: str, normalize: bool) -> str:
        """Clean text to the words that will be spoken."""
        raise NotImplementedError

    def encode(self, text: str, lang: str) -> list[int]:
        raise NotImplementedError

    def glossed(self, text: str) -> dict[str, dict[str, str]]:
        """The glossary's entries that bear on this text."""
        return {}

    def can_say(self, character: str) -> bool:
        return True

    def script(
        self, text: str, lang: str | None, normalize: bool, limit: int | None, may_be_silent: bool = False
    ) -> Script:
        """With no `limit`, that of the text's language in `segment_limits` applies."""
        if len(text) > LONGEST_TEXT:
            raise InputError(f"The text has {len(text):,} characters; the limit is {LONGEST_TEXT:,}. Give it in parts.")
        stretches = [(clean.clean(part), pause) for part, pause in clean.split_at_pauses(text)]
        if sum(pause or 0 for _, pause in stretches) > MOST_SILENCE:
            raise InputError(f"The text's pauses add up to more than {MOST_SILENCE} s.")
        spoken = lang or self.language(" ".join(part for part, _ in stretches))
        if limit is None:
            limit = min(self.segment_limits[spoken], self.longest)
        pieces: list[TextSegment] = []
        pending: float | None = None
        lost: set[str] = set()

        def count(part: str) -> int:
            return len(self.encode(part, spoken)) - self.overhead

        for part, pause in stretches:
            words = self.prepare(part, spoken, normalize)
            unknown = {character for character in set(words) if not self.can_say(character)}
            lost |= {c for c in unknown if c.isalnum() or unicodedata.category(c) in ("Sc", "Sm")}
            words = " ".join(words.translate(dict.fromkeys(map(ord, unknown), " ")).split())
            for segment in split(words, count, limit - self.overhead):
                if any(map(str.isalnum, segment)):
                    pieces.append(TextSegment(segment, self.encode(segment, spoken), spoken, pending))
                    pending = None
            if pause is not None:
                pending = (pending or 0) + pause
        note = f"This model ({', '.join(self.languages)}) cannot say {''.join(sorted(lost)[:20])!r}."
        if not pieces and not may_be_silent:
            cause = note if lost else "It is empty, or only symbols."
            raise NothingToSpeakError(f"The text has nothing to speak. {cause}")
        if lost:
            warn(f"{note} Those characters are left out.")
        return Script(pieces, pending or 0)


def drop_marks(text: str) -> str:
    """For models that have no pronunciation marks."""
    if match := re.search(MARK, text):
        warn(f"Only IndexTTS 2.5 follows marks like {match[0]}; the word is read as usual.")
    return re.sub(MARK, r"\1", text)
