"""Finds chapter headings in plain text, and puts a part's title into those of its chapters."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from ttsaccel.batch.readers.paragraphs import Paragraph

LONGEST_HEADING = 80  # characters
LONGEST_RUN_ON_TITLE = 24  # characters, of a Chinese title with no space after its number
NUMBER = (
    r"(?:\d+|[ivxlc]+|(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty[- ]?)?(?:one|two|three|four|five|six|seven|eight"
    r"|nine)|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)"
)
WESTERN_HEADING = re.compile(
    rf"(?i:(?:chapter|part|book|cap[ií]tulo|parte|libro) +{NUMBER}|prologue|epilogue|pr[oó]logo|ep[ií]logo)"
    r"(?: *[.:–—-].*| +[A-Z].*)?"
)
HAN_NUMBER = r"[\d〇○零一二两兩三四五六七八九十廿百千万壹贰貳叁參肆伍陆陸柒捌玖拾佰仟]{1,9}"
HAN_DIGITS = {"○": 0, "两": 2, "兩": 2}  # those to which Unicode gives no value
SEPARATOR = r"[\s:：、.．·—–\-_】\]）)《「【（(]"
NUMBERED_HEADING = re.compile(
    rf"[【\[☆★◆\s、]*(?:正文\s*)?第\s?(?P<number>{HAN_NUMBER})\s?(?P<unit>部分|[章回卷巻话話节節部篇集幕])(?P<title>.*)"
)
NAMED_HEADING = re.compile(
    rf"[【\[]?(?:序\s*[章言幕]?|自序|楔\s*子|引\s*[子言]|前\s*言|尾\s*[声聲]|[终終]\s*章|[后後]\s*[记記]|大[结結]局|番外篇?(?:{HAN_NUMBER})?"
    rf"|卷{HAN_NUMBER}|[上中下][卷篇部]|プロローグ|エピローグ)(?:{SEPARATOR}[^。]{{0,30}})?"
)
# After the number and its unit, these make a word such as 回合 (a round), or a sentence about the chapter.
NOT_A_TITLE = re.compile(
    r"合|事儿|程(?![咬序])|题|題|[，,]|的|[里裡中内]面?[，,的有说讲写提我他她]|[讲講说說写寫][的了得到述过]|主要|介绍|描写|已经|还没|就是"
    r"|[是和与到至]第|[是了](?![非谁誰结])"
)
PART = re.compile(
    rf"(?i:(?:part|book|volume|parte|libro) +(?:the +\w+|{NUMBER}|uno|dos|tres)\b|(?:primera|segunda|tercera) parte)"
    rf"|[【\[]?(?:正文\s*)?(?:第\s?{HAN_NUMBER}\s?[卷巻部篇]|卷{HAN_NUMBER}|[上中下][卷篇部](?!\w))"
)
OUTSIDE_PARTS = re.compile(
    r"(?i:ep[ií]log|afterword|appendix|acknowledg|about the|also by|(?:end)?notes$|index$|glossary|bibliography"
    r"|copyright|colophon)|尾\s*[声聲]|[后後]\s*[记記]|番外|附[录錄]"
)
# Each numeral that is also a letter, with its value and a numeral that would stand next to it in a count.
LETTER_NUMERALS = {"I": ("1", "II"), "V": ("5", "IV"), "X": ("10", "IX"), "L": ("50", "XLIX")}


class ContentsEntry(NamedTuple):
    title: str
    depth: int


class HeadingFinder:
    """Tells a plain text's headings from sentences that start like one. It is given the lines in order."""

    def __init__(self) -> None:
        self.last_numbers: dict[str, int] = {}  # of the Chinese headings so far, by unit

    def is_heading(self, line: str, follows_sentence: bool) -> bool:
        """`follows_sentence` is false in what may be the middle of a wrapped sentence."""
        if len(line) > LONGEST_HEADING:
            return False
        numbered = NUMBERED_HEADING.fullmatch(line)
        if not numbered:
            return follows_sentence and bool(WESTERN_HEADING.fullmatch(line) or NAMED_HEADING.fullmatch(line))
        number = han_number(numbered["number"])
        if not self._is_numbered_heading(number, numbered["unit"], numbered["title"], follows_sentence):
            return False
        self.last_numbers[numbered["unit"]] = number
        return True

    def _is_numbered_heading(self, number: int, unit: str, title: str, follows_sentence: bool) -> bool:
        is_next = number == self.last_numbers.get(unit, 0) + 1
        if not title or re.match(SEPARATOR, title):
            is_sentence = "。" in title.removesuffix("。") or (title.endswith("。") and "，" in title)
            return not is_sentence and (is_next or (follows_sentence and "。" not in title))
        if unit not in "章回卷话話" or len(title) > LONGEST_RUN_ON_TITLE or NOT_A_TITLE.match(title):
            return False
        if "。" in title or title.endswith(("，", "：", "”", "；")):
            return False
        if unit == "回" and "章" in self.last_numbers:  # there it means "the first time"
            return False
        is_plain = not re.search("[，！？…]", title)
        if is_plain and follows_sentence and (unit != "回" or unit not in self.last_numbers):
            return True
        return is_next or (unit == "章" and not self.last_numbers and follows_sentence)


def han_number(numeral: str) -> int:
    """Read 一百零三, 一〇三 or 103."""
    total = 0
    digits = 0
    for character in numeral:
        value = HAN_DIGITS.get(character, int(unicodedata.numeric(character, 0)))
        if value < 10:
            digits = digits * 10 + value
        else:
            total += (digits or 1) * value
            digits = 0
    return total + digits


def full_titles(entries: Sequence[ContentsEntry]) -> list[str]:
    """Give each chapter the title of its part, as in "Part One: The Lamp".

    An entry's part is the one that it is nested in, or an earlier one at its own depth that is named like a part.
    An entry that holds all the others is the book's title, and no part.

    Args:
        entries: The table of contents, in order.

    Returns:
        A title for each entry.
    """
    top = min((entry.depth for entry in entries), default=0)
    has_one_root = sum(entry.depth == top for entry in entries) == 1
    parents: list[ContentsEntry] = []
    titles = []
    for entry in entries:
        while parents and not contains(parents[-1], entry):
            parents.pop()
        path = [parent.title for parent in parents if parent.title not in entry.title]
        titles.append(": ".join([*path, entry.title]) if entry.title else "")
        is_book_title = has_one_root and entry.depth == top and not PART.match(entry.title)
        if entry.title and not is_book_title:
            parents.append(entry)
    return titles


def contains(parent: ContentsEntry, entry: ContentsEntry) -> bool:
    if parent.depth != entry.depth:
        return parent.depth < entry.depth
    return bool(PART.match(parent.title)) and not PART.match(entry.title) and not OUTSIDE_PARTS.match(entry.title)


def add_part_titles(paragraphs: Sequence[Paragraph]) -> None:
    """As `full_titles`, for a book whose headings open its chapters."""
    openings = [paragraph for paragraph in paragraphs if paragraph.chapter is not None]
    entries = [ContentsEntry(paragraph.chapter or "", paragraph.level) for paragraph in openings]
    for paragraph, title in zip(openings, full_titles(entries), strict=True):
        paragraph.chapter = title


def number_sections(paragraphs: Sequence[Paragraph]) -> None:
    """Write a paragraph that is only "I" or "V" in digits, if the book counts its sections in Roman numerals."""
    texts = {paragraph.text.removesuffix(".") for paragraph in paragraphs}
    for paragraph in paragraphs:
        letter = paragraph.text.removesuffix(".")
        if letter not in LETTER_NUMERALS:
            continue
        digits, neighbour = LETTER_NUMERALS[letter]
        if neighbour in texts:
            paragraph.text = paragraph.text.replace(letter, digits)
