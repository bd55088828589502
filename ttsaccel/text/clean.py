"""Removes what is not for reading aloud: markup, pictures and control characters."""

import re
import unicodedata

from ttsaccel.text import html_tags, markdown, tags
from ttsaccel.text.language import HAN, KANA
from ttsaccel.text.markdown import LineKind
from ttsaccel.text.sentences import CLOSERS, STOPS, WIDE_STOPS
from ttsaccel.text.split import MARK

LINE_BREAK = re.compile(r"\r\n|[\r\n]")
TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]{0,40}m")
# Emoji with their joiners and skin tones, and the blocks of other pictures.
PICTURES = re.compile("[\U0001f000-\U0001faff\u2300-\u23ff\u2500-\u27bf\u2b00-\u2bff\ufffc\ufffd]")
INVISIBLE = re.compile("[\ufe00-\ufe0f\u20e3]")
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF10, 0xFF5B) if chr(code).isalnum()}
FULL_WIDTH |= str.maketrans("％＄．−", "%$.-")
# A Japanese reading in plain text: 紫陽花《あじさい》, or ｜夏休み《なつやすみ》 where the word is not all kanji.
RUBY = re.compile(rf"(?:[｜|][^｜|《》\s]{{1,20}}|(?<![{HAN}々])[{HAN}々ヶ]{{1,20}})《([{KANA}ー・ゝゞ]{{1,60}})》")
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
        self._after_bold = False

    def clean(self, fragment: str) -> str:
        """Clean the next fragment.

        Args:
            fragment: The text that follows the last fragment.

        Returns:
            Its words and punctuation, with single spaces. A heading or a table's row ends in a stop. So does a
            paragraph or a list item, if a blank line or another block follows it.
        """
        text = unicodedata.normalize("NFC", fragment).translate(FULL_WIDTH)
        text = TERMINAL_COLOUR.sub("", text)
        text = html_tags.strip_tags(tags.without_tags(text))
        if "《" in text:
            text = RUBY.sub(r"\1", text)
        *whole_lines, last_line = LINE_BREAK.split(text)
        spoken: list[str] = []
        for line in whole_lines:
            self._add_line(line, spoken)
            self._unfinished = None
        if last_line.strip():
            self._add_line(last_line, spoken)
        return " ".join(spoken)

    def _add_line(self, line: str, spoken: list[str]) -> None:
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
    """The words and punctuation of a whole text, without its markup and tags."""
    return Cleaner().clean(text.rstrip())


def unify_punctuation(text: str) -> str:
    """Replace each punctuation mark with the nearest that the models were trained on."""
    text = re.sub(r"\.{3}|,{3}|……", "…", text)
    return text.translate(PUNCTUATION)


def strip_accents(text: str) -> str:
    """Write Latin letters in ASCII, for vocabularies that have no others."""

    def plain(letter: re.Match[str]) -> str:
        base = unicodedata.normalize("NFKD", letter[0]).encode("ascii", "ignore").decode()
        return UNDECOMPOSED.get(letter[0]) or base or letter[0]

    return ACCENTED.sub(plain, text)


def _has_closing_mark(text: str) -> bool:
    return text.rstrip(CLOSERS + "]").endswith(tuple(CLOSING_MARKS))


def _end_sentence(spoken: list[str]) -> None:
    if spoken and not _has_closing_mark(spoken[-1]):
        spoken[-1] += "."


def _is_table_row(text: str) -> bool:
    if "|" not in text:
        return False
    text = re.sub(MARK, "word", text)
    return " | " in text or (text.startswith("|") and not ABSOLUTE_VALUE.fullmatch(text))


def _join_cells(row: str) -> str:
    """A table's row with commas for its bars. Empty cells go."""
    parted = MARK_OR_BAR.sub(lambda match: "\n" if match["bar"] else match[0], row.replace("\n", " "))
    cells = [_drop_unspoken_characters(cell) for cell in parted.split("\n")]
    cells = [cell for cell in cells if cell.strip("-–—")]
    leading = [cell if _has_closing_mark(cell) else f"{cell}," for cell in cells[:-1]]
    return " ".join(leading + cells[-1:])


def _drop_unspoken_characters(text: str) -> str:
    text = PICTURES.sub(" ", INVISIBLE.sub("", text))
    text = " ".join(text.split())
    controls = {ord(character): None for character in set(text) if unicodedata.category(character)[0] == "C"}
    return " ".join(text.translate(controls).split())
