"""What became of each row."""

import csv
import io
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ttsaccel.batch.rows import Output, Place, Row


@dataclass(frozen=True, slots=True)
class Result:
    """A manifest's row, a paragraph or a cue; where the voice changes inside one, each turn. Times are seconds."""

    line: int
    document: str  # inside an EPUB
    status: str  # "done", "mismatch" (with verify), "failed", or "checked" (in a dry run)
    text: str
    voice: str
    output: Path
    start: float = 0  # in the output
    duration: float = 0
    overflow: float = 0
    seed: int | None = None
    retries: int = 0
    warnings: tuple[str, ...] = ()
    error: str = ""
    spoken: tuple[str, ...] = ()  # the segments
    heard: str = ""  # with verify

    @classmethod
    def of(cls, output: Output, row: Row, status: str, **rest: Any) -> "Result":
        return cls(*row.place, status, row.text, row.voice.name, output.path, **rest)

    @property
    def where(self) -> str:
        return str(Place(self.line, self.document))


@dataclass(frozen=True)
class Report:
    model: str
    rows: list[Result] = field(repr=False)
    files: list[Path] = field(repr=False)  # audio, subtitles and the report, those of earlier runs included
    notes: list[str]  # about the file as a whole
    rendered: int = 0  # takes, in this run

    @property
    def failures(self) -> list[Result]:
        return [row for row in self.rows if row.status == "failed"]


def encode(model: str, rows: list[Result], suffix: str) -> bytes:
    records = (asdict(row) | {"output": str(row.output)} for row in rows)
    if suffix.lower() == ".json":
        text = json.dumps({"model": model, "rows": list(records)}, ensure_ascii=False, indent=1)
        return text.encode("utf-8", "backslashreplace")
    writer = csv.writer(table := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(Result.__dataclass_fields__)
    writer.writerows(map(cell, record.values()) for record in records)
    return table.getvalue().encode("utf-8-sig", "backslashreplace")  # without the mark, Excel misreads UTF-8


def cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    value = " ".join(value) if isinstance(value, tuple) else value
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@＝＋－＠")) else value
