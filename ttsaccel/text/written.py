"""The words of a text as they were written, and what each became in speech."""

import html
import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ttsaccel.text import spans
from ttsaccel.text.language import CJK
from ttsaccel.text.spans import NOWHERE, Traced
from ttsaccel.text.split import MARK

# These part two tokens even with no space beside them.
_PARTING = f"{CJK}\uff01-\uff64—…“”"
_TOKEN = re.compile(rf"[{CJK}][.,;:!?)]*|(?:[^\s{_PARTING}]+|(?<=\d)[：，](?=\d))+|\S")


@dataclass(frozen=True, slots=True)
class WrittenWord:
    """One written token, or several that were read as one, such as `25 kg` or a glossary's phrase.

    Attributes:
        text: As it was written, with its punctuation. It is all that `span` holds, less any markup.
        span: Its start and end in the text that was given, in characters.
        spoken: The part of the segment's text that it became.
        spaced: Whether a space stood between it and the word before.
    """

    text: str
    span: tuple[int, int]
    spoken: str
    spaced: bool = True


class _Reading(NamedTuple):
    """Where a word is among the tokens, and in the spoken text. Ends are exclusive."""

    first_token: int
    end_token: int
    start: int
    end: int


class WrittenText:
    """A stretch of clean text, cut into the tokens that its writer saw.

    Args:
        given: The text as it was given.
        cleaned: A stretch of it after cleaning, traced to `given`.
        offset: Where `given` starts in the stream that it is part of.

    Attributes:
        numbered: The clean text, traced to its tokens' numbers. What is made of it goes to `SpokenText`.
    """

    def __init__(self, given: str, cleaned: str, offset: int) -> None:
        self._given = given
        self._offset = offset
        self._cleaned = _as_traced(spans.sub(MARK, lambda mark: _standing_for_its_word(cleaned, mark), cleaned))
        bounds = np.array([token.span() for token in _TOKEN.finditer(cleaned)], np.int32).reshape(-1, 2)
        is_space = _where(cleaned, " ")
        origins = np.where(is_space[:, None], NOWHERE, self._cleaned.origins)
        starts = np.minimum.reduceat(origins[:, 0], bounds[:, 0])
        ends = np.maximum.reduceat(origins[:, 1], bounds[:, 0])
        firsts, lasts, extents = _runs(starts, ends)  # tokens that came from the same characters are one
        self._spans: list[list[int]] = extents.tolist()
        self._starts: list[int] = bounds[firsts, 0].tolist()  # in the clean text
        self._ends: list[int] = bounds[lasts, 1].tolist()
        numbers = np.searchsorted(bounds[firsts, 0], np.arange(len(cleaned)), side="right")
        numbered = np.where(is_space[:, None], NOWHERE, np.stack([numbers - 1, numbers], axis=1))
        self.numbered = Traced(cleaned, numbered.astype(np.int32))

    def __len__(self) -> int:
        return len(self._spans)

    def opens(self, token: int) -> bool:
        """Whether a token that is not spoken belongs to the word after it, as an opening quote does."""
        first = self._cleaned[self._starts[token]]
        if unicodedata.category(first) in ("Ps", "Pi") or first in "¿¡":
            return True
        return self._is_spaced(token) and not self._is_spaced(token + 1)

    def word(self, first_token: int, end_token: int, spoken: str) -> WrittenWord:
        """The word that some tokens make."""
        start = self._spans[first_token][0]
        end = self._spans[end_token - 1][1]
        text = self._given[start:end]
        cleaned = slice(self._starts[first_token], self._ends[end_token - 1])
        if text != self._cleaned[cleaned]:
            text = self._without_markup(cleaned)
        return WrittenWord(text, (self._offset + start, self._offset + end), spoken, self._is_spaced(first_token))

    def _is_spaced(self, token: int) -> bool:
        if 0 < token < len(self._spans):
            return self._starts[token] > self._ends[token - 1]
        start = self._spans[0][0]
        around = self._given[max(start - 1, 0) : start + 1]
        return token > 0 or not re.search(f"[{_PARTING}]", around) or around[0].isspace()

    def _without_markup(self, cleaned: slice) -> str:
        """The given characters that some clean ones came from."""
        pieces = []
        position = 0
        after_space = False
        for character, (start, end) in zip(
            self._cleaned[cleaned], self._cleaned.origins[cleaned].tolist(), strict=True
        ):
            if character == " ":
                after_space = True
                continue
            if end > position:
                pieces.append(" " if after_space and start > position else "")
                pieces.append(html.unescape(self._given[max(start, position) : end]))
                position = end
            after_space = False
        return " ".join("".join(pieces).split())


class SpokenText:
    """The text that a model will say, and the written word that each part of it came from.

    Args:
        written: The stretch as it was written.
        text: What was made of `written.numbered`.

    Attributes:
        inside_word: For each offset in the text, whether a cut there would part the letters of one word. [len + 1]
    """

    def __init__(self, written: WrittenText, text: str) -> None:
        self._written = written
        self._text = _as_traced(text)
        is_letter = np.fromiter(map(str.isalnum, text), bool, len(text))
        letters = np.flatnonzero(is_letter)
        firsts, lasts, tokens = _runs(*self._text.origins[letters].T)
        edges = np.zeros(len(text) + 1, np.int32)
        edges[letters[firsts] + 1] += 1
        edges[letters[lasts] + 1] -= 1
        self.inside_word = edges.cumsum() > 0
        columns = [*tokens.T.tolist(), letters[firsts].tolist(), (letters[lasts] + 1).tolist()]
        self._letters = list(map(_Reading, *columns))  # each word without the punctuation around it
        self._first_tokens = [self._first_token(index) for index in range(len(self._letters) + 1)]
        self._next = 0  # the first word that no segment has taken in full
        self._position = 0  # where the last segment ended

    def words_of(self, segment: str) -> list[WrittenWord]:
        """The words of the next segment that has letters. Call it for each in turn."""
        start = self._text.index(segment, self._position)
        end = start + len(segment)
        self._position = end
        words = []
        position = start
        while self._next < len(self._letters) and self._letters[self._next].start < end:
            index = self._next
            letters = self._letters[index]
            is_last = index + 1 == len(self._letters) or self._letters[index + 1].start >= end
            word_end = end if is_last else self._spoken_start(index + 1)
            spoken = self._text[position:word_end].strip()
            word = self._written.word(self._first_tokens[index], self._first_tokens[index + 1], spoken)
            if letters.start < start or letters.end > end:
                word = _part_of(word, letters, position, word_end)
            words.append(word)
            if letters.end > end:
                break
            position = word_end
            self._next += 1
        return words

    def _first_token(self, index: int) -> int:
        """Where a word starts among the tokens. Each token that has no spoken letter joins a neighbour."""
        if index == 0:
            return 0
        if index == len(self._letters):
            return len(self._written)
        token = self._letters[index].first_token
        while token > self._letters[index - 1].end_token and self._written.opens(token - 1):
            token -= 1
        return token

    def _spoken_start(self, index: int) -> int:
        """Where a word starts, within the punctuation between its letters and those of the word before."""
        gap_start = self._letters[index - 1].end
        start = self._letters[index].start
        space = self._text.rfind(" ", gap_start, start)
        if space >= 0:
            return space
        while start > gap_start and self._text.origins[start - 1, 1] > self._first_tokens[index]:
            start -= 1
        return start


def _part_of(word: WrittenWord, letters: _Reading, start: int, end: int) -> WrittenWord:
    """One segment's share of a word that is too long for a segment. It is in proportion to the spoken letters."""
    spoken_length = letters.end - letters.start
    shares = [min(max(offset - letters.start, 0), spoken_length) / spoken_length for offset in (start, end)]
    text_start, text_end = (round(share * len(word.text)) for share in shares)
    span_start, span_end = (word.span[0] + round(share * (word.span[1] - word.span[0])) for share in shares)
    return WrittenWord(
        word.text[text_start:text_end], (span_start, span_end), word.spoken, word.spaced and not shares[0]
    )


def _as_traced(text: str) -> Traced:
    """Only an empty text may have lost its origins."""
    traced = text or spans.trace("")
    assert isinstance(traced, Traced)
    return traced


def _standing_for_its_word(text: str, mark: re.Match[str]) -> str:
    return spans.standing_for(spans.group(text, mark, 1), mark[0])


def _where(text: str, character: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32) == ord(character)


def _runs(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group neighbours whose origins overlap, or are out of order. One that came from nowhere joins the one before.

    Returns:
        Each group's first member [groups], its last member [groups], and its origin [groups, 2].
    """
    reached = np.maximum.accumulate(ends)
    least_ahead = np.minimum.accumulate(starts[::-1])[::-1]
    is_first = np.ones(len(starts), bool)
    is_first[1:] = (ends[1:] > 0) & (reached[:-1] > 0) & (reached[:-1] <= least_ahead[1:])
    firsts = np.flatnonzero(is_first)
    lasts = np.append(firsts[1:], len(starts))[: len(firsts)] - 1
    least = np.minimum(least_ahead[firsts], reached[lasts])
    return firsts, lasts, np.stack([least, reached[lasts]], axis=1)
