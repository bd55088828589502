"""Finds a printed table of contents among a document's paragraphs, so that it is not read aloud."""

import re
from collections.abc import Collection
from itertools import groupby, takewhile

from ttsaccel.batch.readers.paragraphs import Paragraph, ends_sentence
from ttsaccel.batch.rows import Diagnostics

HEADING = re.compile(
    r"(?:table of |brief )?contents?\W?|[íi]ndice(?: general)?|contenidos?|tabla de contenidos?|sumario"
    r"|目\s*[录錄次]|もくじ|المحتويات|الفهرس",
    re.IGNORECASE,
)
LONGEST_LEAD = 2  # paragraphs
LONGEST_ENTRY = 150  # characters


def without_contents(
    paragraphs: list[Paragraph], titles: Collection[str], is_declared: bool, diagnostics: Diagnostics
) -> list[Paragraph]:
    """Drop a document's table of contents, and keep its prose.

    Args:
        paragraphs: The document's paragraphs.
        titles: The book's chapter titles, in lower case.
        is_declared: Whether the EPUB names this document as its contents page.
        diagnostics: Gets a note with the line where each table starts.

    Returns:
        The paragraphs to speak.
    """
    texts = [paragraph for paragraph in paragraphs if paragraph.text]
    entry_count = sum(is_entry(paragraph, titles) for paragraph in texts)
    has_heading = any(HEADING.fullmatch(paragraph.text) for paragraph in texts)
    linked_count = sum(paragraph.linked_characters > 4 and is_entry(paragraph, titles) for paragraph in texts)
    is_mostly_links = linked_count >= 3 and linked_count >= 0.7 * len(texts)
    has_prose = any(is_prose(paragraph) and not is_entry(paragraph, titles) for paragraph in texts)
    if not has_prose and (is_declared or is_mostly_links or (has_heading and 2 * entry_count >= len(texts))):
        dropped = texts
    else:
        dropped = tables_among_prose(texts, titles, is_declared)
    if not dropped:
        return paragraphs
    diagnostics.note(dropped[0].place, "The table of contents is not spoken.")
    if len(dropped) == len(texts):
        return []
    dropped_ids = set(map(id, dropped))
    return [paragraph for paragraph in paragraphs if id(paragraph) not in dropped_ids]


def tables_among_prose(paragraphs: list[Paragraph], titles: Collection[str], is_declared: bool) -> list[Paragraph]:
    """Each run of entries that is marked as navigation or stands under "Contents", with that heading."""
    dropped: list[Paragraph] = []
    lead: list[Paragraph] = []  # what stands between the last prose or entry and this run, such as a part's title
    in_table = False
    for are_entries, group in groupby(paragraphs, key=lambda paragraph: is_entry(paragraph, titles)):
        run = list(group)
        if not are_entries:
            lead = list(takewhile(lambda paragraph: not is_prose(paragraph), reversed(run[-LONGEST_LEAD:])))[::-1]
            in_table &= len(lead) == len(run)
            continue
        headings = [index for index, paragraph in enumerate(lead) if HEADING.fullmatch(paragraph.text)]
        if in_table or headings:
            dropped += lead[min(headings, default=0) :] + run
            in_table = True
        elif is_declared and sum(paragraph.linked_characters > 0 for paragraph in run) > 1:
            dropped += run
            in_table = True
        else:
            dropped += [paragraph for paragraph in run if paragraph.in_navigation]
    return dropped


def is_entry(paragraph: Paragraph, titles: Collection[str]) -> bool:
    if paragraph.in_navigation and not is_prose(paragraph):
        return True
    if paragraph.level:  # a chapter's own heading may link back to the contents
        return False
    if paragraph.linked_characters:
        return not is_prose(paragraph)
    return paragraph.text.casefold() in titles


def is_prose(paragraph: Paragraph) -> bool:
    """A sentence that is not mostly a link."""
    text = paragraph.text
    if paragraph.linked_characters >= 0.6 * sum(map(str.isalnum, text)) or HEADING.fullmatch(text):
        return False
    return len(text) > LONGEST_ENTRY or (ends_sentence(text) and not paragraph.level)
