"""Removes what is not for reading aloud: markup, pictures and control characters."""

import re
import unicodedata

from ttsaccel.text import citations, html_tags, hyphens, japanese, markdown, spans, tags
from ttsaccel.text.markdown import LineKind
from ttsaccel.text.reasoning import ReasoningFilter
from ttsaccel.text.sentences import CLOSERS, STOPS, WIDE_STOPS
from ttsaccel.text.split import MARK

LINE_BREAK = re.compile(r"\r\n|[\r\n]")
CODE_FENCE = re.compile(r"\s*```[^`]*")
TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]{0,40}m")
# Emoji with their joiners and skin tones, and the blocks of other pictures.
PICTURES = re.compile("[\U0001f000-\U0001faff\u2300-\u23ff\u2500-\u27bf\u2b00-\u2bff\ufffc\ufffd]")
INVISIBLE = re.compile("[\ufe00-\ufe0f\u20e3]")
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF10, 0xFF5B) if chr(code).isalnum()}
FULL_WIDTH |= str.maketrans("％＄．−", "%$.-")
MARK_OR_BAR = re.compile(rf"{MARK}|(?P<bar>\|)")
ABSOLUTE_VALUE = re.compile(r"\|[^| ]+\| [^|]+")  # "|x| is small" is no table's row
CLOSING_MARKS = STOPS + WIDE_STOPS + ",;:，、；：،—–"

# The only marks that the models were trained on.
MARKS = {",": "：:；;，、", ".": "。", "!": "！", "?": "？", "-": "·—–～~", "'": '“”"‘’()（）《》【】[]「」『』'}
PUNCTUATION = {ord(variant): mark for mark, variants in MARKS.items() for variant in variants}
ACCENTED = re.compile("[À-ÖØ-öø-ɏḀ-ỿﬀ-ﬆ]")
UNDECOMPOSED = dict(zip("ßæÆœŒøØłŁđĐ", "ss ae Ae oe Oe o O l L d D".split(), strict=True))


class Cleaner:
    """Cleans one text, which may come in fragments: the stretches between its pauses, or a stream's sentences.

    It remembers the line that a fragment ended in, so that the rest of a heading is still a heading, and a dash in
    the middle of a line is no bullet.
    """

    def __init__(self) -> None:
        self._unfinished: LineKind | None = None  # None at the start of a line
        self._in_list = False
        self._in_quotation = False
        self._in_code = False
        self._after_bold = False

    def clean(self, fragment: str) -> str:
        """Clean the next fragment.

        Args:
            fragment: The text that follows the last fragment.

        Returns:
            Its words and punctuation, with single spaces. A heading or a table's row ends in a stop. So does a
            paragraph or a list item, if a blank line or another block follows it.
        """
        text = spans.translate(_composed(fragment), FULL_WIDTH)
        text = spans.sub(TERMINAL_COLOUR, "", text)
        text = html_tags.strip_tags(tags.without_tags(text))
        text = japanese.without_annotations(text)
        text = spans.sub(hyphens.LINE_END_HYPHEN, hyphens.joint, text)
        *whole_lines, last_line = spans.split(LINE_BREAK, text)
        spoken: list[str] = []
        for line in whole_lines:
            self._add_line(line, spoken)
            self._unfinished = None
        if last_line.strip():
            self._add_line(last_line, spoken)
        return spans.join(spoken, " ")

    def _add_line(self, line: str, spoken: list[str]) -> None:
        starts_line = self._unfinished is None
        if starts_line and CODE_FENCE.fullmatch(line):
            self._in_code = not self._in_code
        if not self._in_code:
            line = citations.without_citations(line, starts_line)
        if self._unfinished is None:
            kind, text = markdown.read_line(line, self._in_quotation)
            self._in_quotation = line.lstrip().startswith(">") and not text.startswith(">")
            if self._opens_block(kind, text):
                _end_sentence(spoken)
        else:
            kind = self._unfinished
            text = markdown.read_inline(line)
        if kind is LineKind.TABLE_ROW or _is_table_row(text):
            kind = LineKind.TABLE_ROW
            _end_sentence(spoken)
            text = _join_cells(text)
        text = _drop_unspoken_characters(html_tags.unwrap_words(text))
        if text:
            spoken.append(text)
        if kind in (LineKind.HEADING, LineKind.TABLE_ROW):
            _end_sentence(spoken)
        if kind is not LineKind.TEXT:
            self._in_list = kind in (LineKind.BULLET, LineKind.NUMBERED)
        self._after_bold = line.rstrip().endswith("**")
        self._unfinished = kind

    def _opens_block(self, kind: LineKind, text: str) -> bool:
        if self._after_bold and not text[:1].islower():  # a line in bold stands for a heading
            return True
        if kind is LineKind.NUMBERED:  # a wrapped sentence may end in a number at the start of a line
            return self._in_list or text.startswith("1. ")
        return kind is not LineKind.TEXT


def clean(text: str) -> str:
    """The words and punctuation of a whole text, without its markup, tags and reasoning."""
    return Cleaner().clean(ReasoningFilter().blank(text).rstrip())


def unify_punctuation(text: str) -> str:
    """Replace each punctuation mark with the nearest that the models were trained on."""
    text = spans.sub(r"\.{3}|,{3}|……", "…", text)
    return spans.translate(text, PUNCTUATION)


def strip_accents(text: str) -> str:
    """Write Latin letters in ASCII, for vocabularies that have no others."""

    def plain(letter: re.Match[str]) -> str:
        base = unicodedata.normalize("NFKD", letter[0]).encode("ascii", "ignore").decode()
        return UNDECOMPOSED.get(letter[0]) or base or letter[0]

    return spans.sub(ACCENTED, plain, text)


def _composed(text: str) -> str:
    """The text in Unicode's composed form."""
    if unicodedata.is_normalized("NFC", text):
        return text

    def compose(run: re.Match[str]) -> str:
        return unicodedata.normalize("NFC", run[0])

    return spans.sub(r"(?s).?[^\x00-\x7f]+", compose, text)


def has_closing_mark(text: str) -> bool:
    """Whether the text ends in punctuation that makes a pause."""
    return text.rstrip(CLOSERS + "]").endswith(tuple(CLOSING_MARKS))


def _end_sentence(spoken: list[str]) -> None:
    if spoken and not has_closing_mark(spoken[-1]):
        spoken[-1] = spans.join([spoken[-1], "."])


def _is_table_row(text: str) -> bool:
    if "|" not in text:
        return False
    text = re.sub(MARK, "word", text)
    return " | " in text or (text.startswith("|") and not ABSOLUTE_VALUE.fullmatch(text))


def _join_cells(row: str) -> str:
    """A table's row with commas for its bars. Empty cells go."""
    parted = spans.sub(MARK_OR_BAR, lambda match: "\n" if match["bar"] else match[0], spans.sub("\n", " ", row))
    cells = [_drop_unspoken_characters(cell) for cell in spans.split("\n", parted)]
    cells = [cell for cell in cells if cell.strip("-–—")]
    leading = [cell if has_closing_mark(cell) else spans.join([cell, ","]) for cell in cells[:-1]]
    return spans.join(leading + cells[-1:], " ")


def _drop_unspoken_characters(text: str) -> str:
    if not text.isascii():
        text = spans.sub(PICTURES, " ", spans.sub(INVISIBLE, "", text))
    text = spans.single_spaced(text)
    if text.isprintable():
        return text
    controls = "".join(character for character in set(text) if unicodedata.category(character)[0] == "C")
    return spans.single_spaced(spans.sub(f"[{controls}]+", "", text))
