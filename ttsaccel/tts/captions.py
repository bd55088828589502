"""Captions that can be published: timed words laid out in cues, as SRT or WebVTT."""

import bisect
import functools
import html
import itertools
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from ttsaccel.text.language import CJK, HAN, KANA
from ttsaccel.text.sentences import CLOSERS, block_edges, sentence_ends
from ttsaccel.tts.speech import Word

if TYPE_CHECKING:
    import budoux

LINE = 42  # characters
WIDE_LINE = 16  # in Chinese and Japanese
LONGEST = 7.0  # seconds that a cue is shown
SHORTEST = 1.0  # seconds, if the next cue leaves the time
LONG_PAUSE = 1.5  # seconds of silence that no cue spans

# What it costs to break a cue or a line at each kind of place. One more cue costs 1 besides.
AT_SENTENCE = 0.0
AT_CLAUSE = 0.1
AT_PHRASE = 1.5
ANYWHERE = 3.0
INSIDE_PHRASE = 6.0
INSIDE_WORD = 40.0  # worse than one more cue, even between the lines of a cue
INSIDE_SYLLABLE = 1000.0
# English and Spanish words that lead a phrase, and so belong with the words after them.
LINKS = frozenset(
    """and but or nor because although while when where which who that if until unless than of to in on at for with
    from by into about without after before since during through between against as whether y pero o porque aunque
    cuando donde que si de del al en con por para sin desde hasta entre sobre mientras como""".split()
)
DETERMINERS = frozenset("a an the my your his our their mr. mrs. ms. dr. el la los las un una mi su sr. sra.".split())
PARTICLES = frozenset("的了着著过過吗嗎呢吧啊们們")  # Chinese ones, which belong with the word before them
# Small kana, and the marks that lengthen, voice or repeat a character. No Japanese line may start with one.
NON_STARTERS = frozenset("ぁぃぅぇぉっゃゅょゎァィゥェォッャュョヮヵヶｧｨｩｪｫｯｬｭｮーｰﾞﾟ\u3099\u309a々ゝゞヽヾ")

_WIDE = re.compile(f"[{CJK}]")
_CLAUSE_END = re.compile(rf"[,;:،，、；：—–…][{CLOSERS}]*$")
_SRT_MARKUP = str.maketrans("<>{}\\", "‹›()/")  # SRT has no escapes, and a player would take these for markup


@dataclass(frozen=True)
class Caption:
    """One cue.

    Attributes:
        start: When it appears, in seconds.
        end: When it goes.
        text: One line, or two with a line break between them.
    """

    start: float
    end: float
    text: str


class _Unit(NamedTuple):
    """A word, or a part of one that is longer than a line."""

    space: str  # before it, unless it begins a line
    text: str
    start: float
    end: float


def cues(words: Sequence[Word], text: str) -> list[Caption]:
    """Lay words out in cues of at most two lines and 7 s, broken at sentences, and then at clauses.

    Args:
        words: The words of one speech, in order.
        text: The text that their spans point into, which shows their spacing and paragraphs.

    Returns:
        The cues. They never overlap, and lie within the words' time.
    """
    captions = []
    for paragraph in _paragraphs(words, text):
        for sentence in _joined_if_brief(_sentences(paragraph)):
            captions += _Layout(sentence).captions()
    return readable(captions)


def readable(captions: Sequence[Caption]) -> list[Caption]:
    """Keep each brief cue up for a second, or until the next one starts. The cues must be in order of time."""
    lengthened = list(captions)
    for index, (caption, following) in enumerate(itertools.pairwise(captions)):
        readable_end = min(caption.start + SHORTEST, following.start)
        lengthened[index] = replace(caption, end=max(caption.end, readable_end))
    return lengthened


def srt(captions: Iterable[Caption]) -> str:
    """Return the text of an SRT file."""
    return "".join(
        f"{number}\n{_times(caption, ',')}\n{caption.text.translate(_SRT_MARKUP)}\n\n"
        for number, caption in enumerate(captions, 1)
    )


def vtt(captions: Iterable[Caption]) -> str:
    """Return the text of a WebVTT file."""
    blocks = [f"{_times(caption, '.')}\n{html.escape(caption.text, quote=False)}\n\n" for caption in captions]
    return "WEBVTT\n\n" + "".join(blocks)


FORMATS: dict[str, Callable[[Iterable[Caption]], str]] = {".srt": srt, ".vtt": vtt}


def _times(caption: Caption, point: str) -> str:
    def clock(time: float) -> str:
        seconds, milliseconds = divmod(round(time * 1000), 1000)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{milliseconds:03}"

    return f"{clock(caption.start)} --> {clock(caption.end)}"


def _paragraphs(words: Sequence[Word], text: str) -> Iterator[list[_Unit]]:
    """Group the words of each paragraph, heading, list item or table row, and part them at long pauses too."""
    edges = block_edges(text)
    units: list[_Unit] = []
    previous_end = 0
    previous_block = 0
    for word in words:
        written = " ".join(word.text.split())
        if not written:
            continue
        between = text[previous_end : word.span[0]]
        previous_end = word.span[1]
        block = bisect.bisect_right(edges, word.span[0])
        if units and (block != previous_block or word.start - units[-1].end > LONG_PAUSE):
            yield units
            units = []
        previous_block = block
        is_spaced = re.search(r"\s", between) if _WIDE.search(written) else between
        units.append(_Unit(" " if is_spaced else "", written, word.start, word.end))
    if units:
        yield units


def _sentences(units: list[_Unit]) -> Iterator[list[_Unit]]:
    ends = set(sentence_ends("".join(unit.space + unit.text for unit in units)))
    first = 0
    for index, offset in enumerate(_offsets(units)[1:], 1):
        if offset in ends or index == len(units):
            yield units[first:index]
            first = index


def _joined_if_brief(sentences: Iterable[list[_Unit]]) -> list[list[_Unit]]:
    """Join a sentence that would go too soon to be read with the next, else with the last, if one cue holds both."""
    joined: list[list[_Unit]] = []
    for sentence in sentences:
        is_brief = joined and sentence[0].start - joined[-1][0].start < SHORTEST
        if is_brief and _Layout(joined[-1] + sentence).is_one_cue():
            joined[-1] += sentence
        else:
            joined.append(sentence)
    for index in reversed(range(1, len(joined))):
        sentence = joined[index]
        shown_until = joined[index + 1][0].start if index + 1 < len(joined) else sentence[-1].end
        if shown_until - sentence[0].start < SHORTEST and _Layout(joined[index - 1] + sentence).is_one_cue():
            joined[index - 1] += joined.pop(index)
    return joined


def _offsets(units: list[_Unit]) -> list[int]:
    return [0, *itertools.accumulate(len(unit.space + unit.text) for unit in units)]


def _wrapped(unit: _Unit, width: int) -> Iterator[_Unit]:
    """Cut a word that is longer than a line, such as an address, into like parts that share its time."""
    lines = math.ceil(len(unit.text) / width)
    parts = [unit.text] if lines == 1 else textwrap.wrap(unit.text, math.ceil(len(unit.text) / lines))
    seconds_per_character = (unit.end - unit.start) / sum(map(len, parts))
    start = unit.start
    for index, part in enumerate(parts):
        end = unit.end if index + 1 == len(parts) else start + len(part) * seconds_per_character
        space = unit.space if index == 0 else " " * (f"{parts[index - 1]} {part}" in unit.text)
        yield _Unit(space, part, start, end)
        start = end


@functools.cache
def _phrase_parser(script: str) -> "budoux.Parser":
    import budoux

    if script == "japanese":
        return budoux.load_default_japanese_parser()
    if script == "traditional":
        return budoux.load_default_traditional_chinese_parser()
    return budoux.load_default_simplified_chinese_parser()


def _phrase_ends(text: str) -> set[int]:
    """Return the offsets between the words of Chinese or the phrases of Japanese, which no space shows."""
    han = "".join(re.findall(f"[{HAN}]", text))
    if re.search(f"[{KANA}]", text):
        script = "japanese"
    elif len(han.encode("big5", "ignore")) > len(han.encode("gb2312", "ignore")):  # each holds only its own script
        script = "traditional"
    else:
        script = "simplified"
    return set(itertools.accumulate(map(len, _phrase_parser(script).parse(text))))


def _break_cost(before: _Unit, after: _Unit, ends_phrase: bool) -> float:
    if len(before.text) in sentence_ends(before.text):
        return AT_SENTENCE
    if _CLAUSE_END.search(before.text):
        return AT_CLAUSE
    if before.text.lower() in LINKS or before.text.lower() in DETERMINERS:
        return INSIDE_PHRASE
    if after.text.lower() in LINKS:
        return AT_PHRASE
    if after.space:
        return ANYWHERE
    if after.text[0] in NON_STARTERS:
        return INSIDE_SYLLABLE
    if not ends_phrase:
        return INSIDE_WORD
    return INSIDE_PHRASE if after.text[0] in PARTICLES else ANYWHERE


class _Layout:
    """Breaks one sentence into cues and lines. A range of its units is given as `first` and an exclusive `end`."""

    def __init__(self, units: list[_Unit]) -> None:
        text = "".join(unit.text for unit in units)
        is_wide = 5 * len(_WIDE.findall(text)) >= len(text)  # not for one Chinese name in English
        self._width = WIDE_LINE if is_wide else LINE
        self._units = [part for unit in units for part in _wrapped(unit, self._width)]
        self._offsets = _offsets(self._units)
        phrase_ends = _phrase_ends("".join(unit.space + unit.text for unit in self._units)) if is_wide else set()
        self._costs = [0.0]  # before each unit
        for index, (before, after) in enumerate(itertools.pairwise(self._units), 1):
            self._costs.append(_break_cost(before, after, self._offsets[index] in phrase_ends))

    def is_one_cue(self) -> bool:
        return len(self._units) in self._cue_ends(0)

    def captions(self) -> list[Caption]:
        """Choose the cues whose breaks cost least in all."""
        count = len(self._units)
        best = {count: (0.0, count)}  # for a first unit, the cost from there on and the end of its cue
        for first in reversed(range(count)):
            best[first] = min((self._cue_cost(first, end) + best[end][0], end) for end in self._cue_ends(first))
        captions = []
        first = 0
        while first < count:
            end = best[first][1]
            _, middle = self._line_break(first, end)
            lines = [self._line(first, middle), self._line(middle, end)]
            start = self._units[first].start
            captions.append(Caption(start, min(self._units[end - 1].end, start + LONGEST), "\n".join(lines).strip()))
            first = end
        return captions

    def _cue_ends(self, first: int) -> list[int]:
        furthest = self._line_end(self._line_end(first))
        latest = self._units[first].start + LONGEST
        return [first + 1, *(end for end in range(first + 2, furthest + 1) if self._units[end - 1].end <= latest)]

    def _cue_cost(self, first: int, end: int) -> float:
        emptiness = 1 - self._length(first, end) / (2 * self._width + 1)
        is_scrap = self._units[end - 1].end - self._units[first].start < SHORTEST
        line_cost, _ = self._line_break(first, end)
        return 1 + self._costs[first] + emptiness**2 + 2 * is_scrap + line_cost / 4

    def _line_break(self, first: int, end: int) -> tuple[float, int]:
        """Return the cost of the best place to begin a second line, and that place. One line ends at `end`."""
        if self._length(first, end) <= self._width:
            return 0.0, end
        choices = []
        for middle in range(first + 1, end):
            upper = self._length(first, middle)
            lower = self._length(middle, end)
            if max(upper, lower) <= self._width:
                choices.append((self._costs[middle] + 3 * abs(upper - lower) / self._width, middle))
        return min(choices)

    def _line_end(self, first: int) -> int:
        end = first
        while end < len(self._units) and self._length(first, end + 1) <= self._width:
            end += 1
        return end

    def _length(self, first: int, end: int) -> int:
        return self._offsets[end] - self._offsets[first] - len(self._units[first].space)

    def _line(self, first: int, end: int) -> str:
        return "".join(unit.space + unit.text for unit in self._units[first:end]).lstrip()
