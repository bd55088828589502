"""Lists a job's chapters, and keeps those that `--chapters` picks."""

import re
from collections import Counter
from typing import Any

from ttsaccel.batch.flags import flag
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.report import ChapterInfo
from ttsaccel.batch.rows import Place, Row
from ttsaccel.errors import InputError
from ttsaccel.util.advice import Advice, Advised

SPAN = re.compile(r"(\d{1,9})(?:\s*([-–])\s*(\d{1,9})?)?")


def select(plan: Plan) -> list[ChapterInfo]:
    """Drop the rows and files of the chapters that the job does not ask for. The others keep their numbers.

    Args:
        plan: The whole job, which is changed.

    Returns:
        The chapters that are left.

    Raises:
        InputError: The `chapters` setting is malformed, or names a chapter that is not there.
    """
    chapters = rows_by_chapter(plan)
    numbers = list(range(1, len(chapters) + 1))
    if plan.settings.chapters is not None and not plan.diagnostics.problems:  # a faulty row may have opened a chapter
        if not chapters:
            raise InputError(f"{flag('chapters')} cannot be used, as {plan.file.name} has no chapters.")
        numbers = parse(plan.settings.chapters, len(chapters))
        kept = {row for number in numbers for row in chapters[number - 1]}
        check_no_chapter_is_lost(plan, chapters, numbers)
        for output in plan.outputs:
            output.rows = [row for row in output.rows if row in kept]
        plan.outputs = [output for output in plan.outputs if output.rows]
    return [describe(number, chapters[number - 1]) for number in numbers]


def check_no_chapter_is_lost(plan: Plan, chapters: list[list[Row]], numbers: list[int]) -> None:
    """A few chapters must not take the place of a finished book, although the same job wrote it."""
    path = plan.settings.output
    entry = plan.journal.written(path) if path and not plan.settings.force else None
    if entry is None:
        return
    in_file = {plan.journal.texts.get(key) for key in entry.takes}
    texts_by_chapter = [{row.text for row in rows} for rows in chapters]
    chapter_counts = Counter(text for texts in texts_by_chapter for text in texts)
    telling = {text for text in in_file if text and chapter_counts[text] == 1}  # "Yes." may be in every chapter
    held = sum(not texts.isdisjoint(telling) for texts in texts_by_chapter)
    if held > len(numbers):
        loss = f"{path} holds {held} chapters, and {flag('chapters')} would leave it with {len(numbers)}."
        plan.diagnostics.problem(Place(), Advised(loss, Advice.KEEP_WHOLE_BOOK))


def rows_by_chapter(plan: Plan) -> list[list[Row]]:
    """Rows ahead of a manifest's first chapter count as part of it."""
    chapters: list[list[Row]] = []
    current: list[Row] = []
    for _, row in plan.rows():
        if row.chapter is not None:
            if chapters:
                current = []
            chapters.append(current)
        current.append(row)
    return chapters


def describe(number: int, rows: list[Row]) -> ChapterInfo:
    title = next(row.chapter for row in rows if row.chapter is not None)
    return ChapterInfo(number, title, len(rows), sum(len(row.text) for row in rows))


def parse(given: Any, count: int) -> list[int]:
    """Read "3-7,9", "12-" or a list of numbers, for a book of `count` chapters. Return the numbers in order."""
    values = given if isinstance(given, list | tuple | set | range) else [given]
    spans = [span.strip() for value in values for span in str(value).split(",")]
    numbers: set[int] = set()
    for span in spans or [""]:
        match = SPAN.fullmatch(span)
        if not match:
            raise InputError(f"Write {flag('chapters')} like 3-7,9, not {given!r:.80}.")
        first_digits, dash, last_digits = match.groups()
        first = int(first_digits)
        last = int(last_digits or count) if dash else first
        if not 1 <= first <= last <= count:
            fact = f"{flag('chapters')} {span}: the chapters run from 1 to {count}."
            raise InputError(Advised(fact, Advice.LIST_CHAPTERS))
        numbers.update(range(first, last + 1))
    return sorted(numbers)
