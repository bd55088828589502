"""What every kind of input is turned into: rows to speak, and the files that they make."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ttsaccel.errors import InputError, MissingError

MOST_ROWS = 200_000
NOWHERE = Path()  # the output of a row whose own is at fault


class Place(NamedTuple):
    line: int = 0  # from 1; 0 for the job as a whole
    part: str = ""  # the document inside an EPUB

    def __str__(self) -> str:
        return f"{self.part} line {self.line}".strip() if self.line else self.part


class Reference(NamedTuple):
    """A clip or saved voice."""

    name: str  # as the user gave it
    path: Path
    digest: str  # of its content


@dataclass(slots=True, eq=False)
class Row:
    """One call of `infer`. Times are in seconds."""

    place: Place
    text: str
    voice: Reference
    options: dict[str, Any]  # emo_audio_prompt is a Reference
    start: float | None = None  # on the track; by default it follows the row before
    before: float = 0  # silence
    after: float = 0
    chapter: str | None = None  # the title of the chapter that it opens
    glossary: dict[str, Any] | None = None  # the entries that it uses, so that mending one renders it again


@dataclass(slots=True, eq=False)
class Output:
    path: Path
    rows: list[Row]
    place: Place = field(default_factory=Place)
    subtitles: Path | None = None


class LimitError(InputError):
    """Ends the reading at once, where other problems are collected."""


def count_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise LimitError(f"The file has more than {MOST_ROWS:,} rows. Split it.")


@dataclass
class Diagnostics:
    """Problems, which stop the job before it starts, and notes, which do not. Each message has its places."""

    problems: dict[str, list[Place]] = field(default_factory=dict)
    notes: dict[str, list[Place]] = field(default_factory=dict)
    only_missing: bool = True

    def problem(self, place: Place, error: InputError | str) -> None:
        self.problems.setdefault(str(error), []).append(place)
        self.only_missing &= isinstance(error, MissingError)

    def note(self, place: Place, message: str) -> None:
        self.notes.setdefault(message, []).append(place)

    @contextmanager
    def at(self, place: Place) -> Iterator[None]:
        try:
            yield
        except LimitError:
            raise
        except InputError as error:
            self.problem(place, error)

    def stop_at_problems(self, file: Path) -> None:
        if self.problems:
            kind = MissingError if self.only_missing else InputError
            raise kind("\n  ".join([f"{file.name} cannot be rendered:", *listed(self.problems)]))


def listed(messages: dict[str, list[Place]]) -> list[str]:
    """In the file's order. A fault that many rows share takes one line."""
    lines = []
    for message, found in sorted(messages.items(), key=lambda item: (item[1][0].part, item[1][0].line)):
        places = [str(place) for place in dict.fromkeys(found) if str(place)]
        where = ", ".join(places[:10]) + (f" and {len(places) - 10:,} more" if places[10:] else "")
        lines.append(f"{where}: {message}" if where else message)
    return lines
