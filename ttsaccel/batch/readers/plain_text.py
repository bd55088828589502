"""The paragraphs and chapter openings of plain text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ttsaccel.batch.readers import chapters, tags, verse
from ttsaccel.batch.readers.paragraphs import Paragraph, ends_sentence, unwrapped
from ttsaccel.batch.rows import Diagnostics, Place, count_rows
from ttsaccel.text.language import HAN

# Ruby as Japanese plain text writes it: ｜漢字《かんじ》. Without kana inside, the brackets hold a Chinese title.
RUBY = re.compile(rf"[｜|]([^｜|《》\n]{{1,30}})《[ぁ-ヿ]{{1,40}}》|(?<=[{HAN}々])《[ぁ-ヿ]{{1,40}}》")
DIVIDED_WORD = re.compile(r"[^\W\d_][-‐\xad]")


class Line(NamedTuple):
    number: int
    text: str


def read(text: str, diagnostics: Diagnostics) -> list[Paragraph]:
    """Split plain text into paragraphs.

    Args:
        text: The book.
        diagnostics: Collects notes on what is left out.

    Returns:
        Its paragraphs. Each heading opens a chapter.

    Raises:
        LimitError: There are too many paragraphs.
    """
    paragraphs: list[Paragraph] = []
    run: list[Line] = []  # lines with no blank line or heading between them
    finder = chapters.HeadingFinder()
    lines = [*RUBY.sub(r"\1", text).split("\n"), ""]
    for number, line in enumerate(verse.without_typed_numbers(lines), 1):
        if line != lines[number - 1]:
            diagnostics.note(Place(number), verse.NOTE)
        line = line.strip()
        follows_sentence = not run or ends_sentence(run[-1].text)
        is_short = 0 < len(line) <= chapters.LONGEST_HEADING
        is_heading = is_short and finder.is_heading(tags.untagged(line), follows_sentence)
        if line and not is_heading:
            run.append(Line(number, line))
            continue
        paragraphs += paragraphs_of(run)
        run = []
        if is_heading:
            paragraphs.append(Paragraph(Place(number), line, level=1, chapter=tags.untagged(line)))
        count_rows(len(paragraphs))
    paragraphs = with_divided_words_joined(paragraphs)
    chapters.add_part_titles(paragraphs)
    return paragraphs


def with_divided_words_joined(paragraphs: list[Paragraph]) -> list[Paragraph]:
    """A paragraph does not end inside a word, though a page of a scanned book may."""
    groups: list[list[Paragraph]] = []
    for paragraph in paragraphs:
        if groups and paragraph.text[:1].islower() and DIVIDED_WORD.fullmatch(groups[-1][-1].text[-2:]):
            groups[-1].append(paragraph)
        else:
            groups.append([paragraph])
    for first, *rest in groups:
        if rest:
            first.text = unwrapped("\n".join(paragraph.text for paragraph in [first, *rest]))
    return [group[0] for group in groups]


def paragraphs_of(lines: list[Line]) -> Iterator[Paragraph]:
    """Lines with no blank one between them are one wrapped paragraph, unless two in three end a sentence."""
    sentence_count = sum(ends_sentence(line.text) for line in lines[:-1])
    if 3 * sentence_count > 2 * (len(lines) - 1):
        count_rows(len(lines))
        for line in lines:
            yield Paragraph(Place(line.number), unwrapped(line.text))
    elif lines:
        yield Paragraph(Place(lines[0].number), unwrapped("\n".join(line.text for line in lines)))
