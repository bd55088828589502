"""The paragraphs that every kind of book is read into."""

import re
from dataclasses import dataclass

from ttsaccel.batch.rows import Place
from ttsaccel.text import hyphens
from ttsaccel.text.language import CJK
from ttsaccel.text.sentences import CLOSERS, STOPS, WIDE_STOPS

WRAPPED_CJK = re.compile(rf"(?<=[{CJK}，！？])\n(?=[{CJK}])")


@dataclass(slots=True)
class Paragraph:
    place: Place
    text: str
    level: int = 0  # of a heading
    chapter: str | None = None  # the title of the chapter that it opens
    linked_characters: int = 0  # letters and digits inside links to other places in the book
    in_navigation: bool = False  # it stands in a <nav>


def unwrapped(text: str) -> str:
    """Join wrapped lines, and words divided between them. Chinese and Japanese get no space at the joint."""
    text = hyphens.LINE_END_HYPHEN.sub(hyphens.joint, text)
    lines = (" ".join(line.split()) for line in text.strip().split("\n"))
    return " ".join(WRAPPED_CJK.sub("", "\n".join(lines)).split())


def ends_sentence(line: str) -> bool:
    """Whether a line ends in a stop, a colon or a tag, before any closing quotes."""
    last = line.rstrip(CLOSERS)[-1:]
    return last != "" and last in f"{STOPS}{WIDE_STOPS}:：]"
