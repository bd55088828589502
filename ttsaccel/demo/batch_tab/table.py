"""What a job's table holds: its rows, as the last run left them, and its finished files."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ttsaccel.batch import Result
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.rows import Row
from ttsaccel.batch.store.records import relative_name
from ttsaccel.batch.verify import is_greedy
from ttsaccel.demo.language import say

PAGE_SIZE = 20
WAITING = "waiting"


@dataclass
class TableRow:
    """One row of the table. The names of the fields are a stored job's JSON keys, and paths start from its folder."""

    identity: str  # as the renderer gives it, so it outlasts changes to the file
    label: str  # for the renderer's `retake`
    document: str  # inside an EPUB
    line: str  # such as 3, or 3#2 for one of several rows there
    original: str  # its text in the uploaded file
    text: str
    voice: str
    lang: str | None
    can_retake: bool
    chapter: str | None  # the title of the chapter that it is in
    part: int  # the number of that chapter, or else of its file, from 1
    file: str
    pause: float  # the silence after it, in seconds
    take: int
    takes: int
    status: str = WAITING
    audio: str | None = None
    start: float | None = None  # in its file, once that has been written
    duration: float = 0
    overflow: float = 0
    remarks: list[str] = field(default_factory=list)

    @property
    def where(self) -> str:
        line = say("line {number}", number=self.line)
        return f"{self.document} {line}".strip()

    @property
    def is_flagged(self) -> bool:
        return bool(self.remarks or self.overflow)

    @property
    def end(self) -> float:
        return (self.start or 0) + self.duration + self.pause

    def mentions(self, words: str) -> bool:
        texts = (self.text, self.original, self.chapter or "", Path(self.file).name, self.voice, self.where)
        return any(searchable(words) in searchable(text) for text in texts)


@dataclass(frozen=True)
class Filter:
    """Which rows a page lists."""

    words: str = ""
    part: int = 0  # 0 for all
    flagged: bool = False

    def admits(self, row: TableRow) -> bool:
        if self.part not in (0, row.part) or (self.flagged and not row.is_flagged):
            return False
        return not self.words or row.mentions(self.words)


@dataclass
class Table:
    """A job's rows by their identities, in order, and for each finished output its own path and its captions'."""

    rows: dict[str, TableRow] = field(default_factory=dict)
    files: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, plan: Plan, originals: Mapping[Row, str], folder: Path) -> "Table":
        """List a checked plan's rows, all waiting. `folder` is the job's."""
        table = cls()
        has_chapters = any(row.chapter is not None for _, row in plan.rows())
        chapter = None
        chapter_number = 0
        for file_number, output in enumerate(plan.outputs, 1):
            file = relative_name(output.path, folder)
            for row in output.rows:
                if row.chapter is not None:
                    chapter = row.chapter
                    chapter_number += 1
                table.rows[row.identity] = TableRow(
                    identity=row.identity,
                    label=row.label,
                    document=row.place.part,
                    line=row.label.rpartition(":")[2],
                    original=originals[row],
                    text=row.text,
                    voice=Path(row.voice.name).name,
                    lang=row.options.get("lang"),
                    can_retake=not is_greedy(row),
                    chapter=chapter,
                    part=max(1, chapter_number) if has_chapters else file_number,
                    file=file,
                    pause=row.after,
                    take=row.take,
                    takes=row.takes,
                )
        return table

    def keep_unchanged(self, earlier: "Table") -> None:
        """Take over the results of a run with the same files and settings, so that their players go on playing."""
        for identity, row in self.rows.items():
            old = earlier.rows.get(identity)
            if old is None:
                continue
            row.start = old.start  # where it was heard
            if (old.text, old.take) == (row.text, row.take):
                self.rows[identity] = replace(old, takes=row.takes)
        unfinished = {row.file for row in self.rows.values() if row.status == WAITING}
        self.files = {file: paths for file, paths in earlier.files.items() if file not in unfinished}

    def add_result(self, result: Result, folder: Path) -> None:
        row = self.rows[result.identity]
        row.status = result.status
        row.audio = relative_name(result.take_path, folder) if result.take_path else None
        row.duration = result.duration
        row.overflow = result.overflow
        row.remarks = [remark for remark in (result.error, *result.warnings) if remark]

    def add_output(self, results: list[Result], paths: list[Path], folder: Path) -> None:
        """Record a file that has been written, which gives its rows their times."""
        for result in results:
            self.add_result(result, folder)
            self.rows[result.identity].start = None if result.error else result.start
        if paths:
            self.files[relative_name(paths[0], folder)] = [relative_name(path, folder) for path in paths]

    def finished_files(self) -> list[str]:
        """Return the paths of the finished files, in the order of the rows."""
        outputs = dict.fromkeys(row.file for row in self.rows.values())
        return [path for output in outputs for path in self.files.get(output, [])]

    def parts(self) -> dict[int, str]:
        """Return the names of the chapters, or else of the files, by their numbers. Single rows are no parts."""
        parts = {row.part: row.chapter or Path(row.file).name for row in self.rows.values()}
        return parts if 1 < len(parts) < len(self.rows) else {}

    def matching(self, chosen: Filter) -> list[TableRow]:
        return [row for row in self.rows.values() if chosen.admits(row)]

    def row_at(self, seconds: float, part: int) -> tuple[TableRow, int] | None:
        """Find the row that is heard at a time, and its page. Several files count as played one after another.

        Args:
            seconds: The time.
            part: The chapter or file to look in, or 0 for all. A time before a chapter counts from its start.

        Returns:
            The row and its page among that part's rows, or None if the finished files end before the time.
        """
        rows = self.matching(Filter(part=part))
        by_file: dict[str, list[tuple[float, int]]] = {}  # each row's start and position
        for position, row in enumerate(rows):
            if row.start is not None:
                by_file.setdefault(row.file, []).append((row.start, position))
        for starts in by_file.values():
            first_start, _ = min(starts)
            length = max(rows[position].end for _, position in starts)
            if part and seconds < math.floor(first_start):
                seconds += first_start
            if seconds <= length:
                # Players and the table show whole seconds, so a row that starts within the second is meant.
                begun = [(start, position) for start, position in starts if math.floor(start) <= seconds]
                _, position = max(begun, default=min(starts))
                return rows[position], position // PAGE_SIZE + 1
            seconds -= length
        return None

    def edits_suit(self, plan: Plan) -> bool:
        """Whether a plan is for another version of the same work: it has at least half of these rows."""
        shared = sum(row.identity in self.rows for _, row in plan.rows())
        return 2 * shared >= len(self.rows)


def searchable(text: str) -> str:
    """Books have curly quotes, and people type straight ones."""
    return " ".join(text.casefold().translate(str.maketrans("‘’“”", "''\"\"")).split())
