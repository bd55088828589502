"""What became of each row."""

import csv
import io
import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from ttsaccel.batch.rows import Output, Place, Row
from ttsaccel.tts.speech import Word

FORMULA_STARTS = tuple("=+-@＝＋－＠")


@dataclass(frozen=True, slots=True)
class Result:
    """The outcome of a manifest's row, a paragraph or a cue. Where the voice changes inside one, each turn has its own.

    Attributes:
        line: The row's line in the input, from 1.
        document: The document inside an EPUB, and otherwise empty.
        status: "done", "mismatch" (with `verify`), "failed", or "checked" (in a dry run).
        text: The text as it was written.
        voice: The voice as it was named.
        output: The file that the row goes into.
        start: Where it starts in that file, in seconds.
        duration: Its length in seconds.
        overflow: The seconds by which it runs past its `duration` or cue.
        seed: The seed with which `infer` gives the same speech.
        retries: Segments that were decoded again, and takes that `verify` turned down.
        warnings: Remarks on the row.
        error: Why it failed.
        spoken: The text of each segment, as it was spoken.
        heard: Whisper's transcript, with `verify`.
        label: The value of `retake` that names just this row. No two rows of a job have the same.
        take: The number of the take in use, from 1.
        takes: How many takes the row has.
        words: Each written word, timed as `start` is, with captions, a JSON report or `word_timestamps`.
        identity: Names the row from run to run, whatever happens to other rows, to its voice or to the input's path.
        take_path: The stored take, a FLAC file with no change of loudness. It is None for a row that has no take.
    """

    line: int
    document: str
    status: str
    text: str
    voice: str
    output: Path
    start: float = 0
    duration: float = 0
    overflow: float = 0
    seed: int | None = None
    retries: int = 0
    warnings: tuple[str, ...] = ()
    error: str = ""
    spoken: tuple[str, ...] = ()
    heard: str = ""
    label: str = ""
    take: int = 1
    takes: int = 1
    words: tuple[Word, ...] = field(default=(), repr=False)
    identity: str = ""
    take_path: Path | None = field(default=None, compare=False)

    @classmethod
    def of(cls, output: Output, row: Row, status: str, **rest: Any) -> "Result":
        """Describe a row. `rest` gives the attributes from `start` on."""
        return cls(
            line=row.place.line,
            document=row.place.part,
            status=status,
            text=row.text,
            voice=row.voice.name,
            output=output.path,
            label=row.label,
            take=row.take,
            takes=row.takes,
            identity=row.identity,
            **rest,
        )

    @property
    def where(self) -> str:
        """The row's place as messages give it, such as "line 3", or "line 3#2" for one of several rows there."""
        place = str(Place(self.line, self.document))
        _, mark, position = self.label.removeprefix(self.document).partition("#")
        return f"{place}{mark}{position}"


@dataclass(frozen=True)
class ChapterInfo:
    """A chapter of a book, or of a manifest with a `chapter` column."""

    number: int  # from 1, as the `chapters` setting takes it
    title: str
    rows: int
    characters: int


@dataclass(frozen=True)
class Report:
    """The outcome of a job.

    Attributes:
        model: The model's name.
        rows: A `Result` for each row, in order.
        files: The audio, the captions, the report and the export, those of earlier runs included.
        notes: Remarks on the file as a whole.
        rendered: The number of takes that this run made.
        freed: The bytes that `prune` freed.
        chapters: The chapters that the job covers.
    """

    model: str
    rows: list[Result] = field(repr=False)
    files: list[Path] = field(repr=False)
    notes: list[str]
    rendered: int = 0
    freed: int = 0
    chapters: list[ChapterInfo] = field(default_factory=list, repr=False)

    @property
    def failures(self) -> list[Result]:
        """The rows that failed."""
        return [row for row in self.rows if row.status == "failed"]


COLUMNS = [column.name for column in fields(Result) if column.name not in ("words", "identity", "take_path")]


def record_of(row: Result) -> dict[str, Any]:
    record = {name: getattr(row, name) for name in COLUMNS}
    record["output"] = str(row.output)
    return record


def encode(model: str, rows: list[Result], suffix: str) -> bytes:
    """Encode the file that `--report` asks for.

    Args:
        model: The model's name.
        rows: The results.
        suffix: ".json" or ".csv".

    Returns:
        The file's content.
    """
    if suffix.lower() == ".json":
        records = [record_of(row) | {"words": [asdict(word) for word in row.words]} for row in rows]
        text = json.dumps({"model": model, "rows": records}, ensure_ascii=False, indent=1)
        return text.encode("utf-8", "backslashreplace")
    table = io.StringIO()
    writer = csv.writer(table, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    for row in rows:
        writer.writerow(spreadsheet_cell(value) for value in record_of(row).values())
    return table.getvalue().encode("utf-8-sig", "backslashreplace")  # without the mark, Excel misreads UTF-8


def spreadsheet_cell(value: Any) -> Any:
    """Escape text that starts like a formula, which a spreadsheet would run."""
    if isinstance(value, tuple):
        value = " ".join(value)
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return f"'{value}"
    return value
