"""What every kind of input is turned into: rows to speak, and the files that they make."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ttsaccel.audio.metadata import FileTags
from ttsaccel.errors import InputError, MissingError

MOST_ROWS = 200_000
PLACES_SHOWN = 10  # for one message
NOWHERE = Path()  # the output of a row whose own is at fault


class Place(NamedTuple):
    """Where something stands in the input file."""

    line: int = 0  # from 1; 0 for the job as a whole
    part: str = ""  # the document inside an EPUB

    def __str__(self) -> str:
        if not self.line:
            return self.part
        return f"{self.part} line {self.line}".strip()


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
    speaker: str | None = None  # a cue's label or name, whether or not it names a voice
    has_own_voice: bool = False  # the file chose its voice, by a tag, a field or a speaker's name
    film_emotion: float | None = None  # how strongly it takes its emotion from the film, where it does
    position: int = 0  # from 1, among the rows that share its line; 0 if it has the line to itself
    identity: str = ""  # see `identity.py`
    take: int = 1  # the one that is chosen
    takes: int = 1
    seed_key: str = ""  # the seed of each take after the first derives from it

    @property
    def label(self) -> str:
        """The name by which `--retake` finds just this row."""
        label = str(self.place.line)
        if self.place.part:
            label = f"{self.place.part}:{label}"
        if self.position:
            label += f"#{self.position}"
        return label


@dataclass(slots=True, eq=False)
class Output:
    """An audio file that the job writes, and the rows that go into it."""

    path: Path
    rows: list[Row]
    place: Place = field(default_factory=Place)
    captions: list[Path] = field(default_factory=list)
    tags: FileTags | None = None


class LimitError(InputError):
    """Ends the reading at once, where other problems are collected."""


def count_rows(count: int) -> None:
    """Raise LimitError if a file with `count` rows so far has too many."""
    if count > MOST_ROWS:
        raise LimitError(f"The file has more than {MOST_ROWS:,} rows. Split it.")


@dataclass
class Diagnostics:
    """Problems, which stop the job before it starts, and notes, which do not. Each message has its places."""

    problems: dict[str, list[Place]] = field(default_factory=dict)
    notes: dict[str, list[Place]] = field(default_factory=dict)
    errors: dict[str, InputError] = field(default_factory=dict)  # behind the problems that were raised as errors
    only_missing: bool = True  # whether every problem is a file or voice that does not exist

    def problem(self, place: Place, error: InputError | str) -> None:
        self.problems.setdefault(str(error), []).append(place)
        if isinstance(error, InputError):
            self.errors.setdefault(str(error), error.with_traceback(None))
        if not isinstance(error, MissingError):
            self.only_missing = False

    def note(self, place: Place, message: str) -> None:
        self.notes.setdefault(message, []).append(place)

    @contextmanager
    def at(self, place: Place) -> Iterator[None]:
        """Record the block's InputError as a problem at `place`, and go on after the block."""
        try:
            yield
        except LimitError:
            raise
        except InputError as error:
            self.problem(place, error)

    def stop_at_problems(self, file: Path) -> None:
        """Raise one error that lists every problem, if there are any."""
        if self.problems:
            error_class = MissingFiles if self.only_missing else Problems
            raise error_class(file.name, self)


class Problems(InputError):
    """All that is wrong with a job's file.

    Attributes:
        file_name: The input's.
        diagnostics: Each problem, with its places.
    """

    def __init__(self, file_name: str, diagnostics: Diagnostics) -> None:
        self.file_name = file_name
        self.diagnostics = diagnostics
        super().__init__(self.worded(str))

    def __reduce__(self) -> tuple[type, tuple[str, Diagnostics]]:
        return type(self), (self.file_name, self.diagnostics)

    def worded(self, word: Callable[[str | InputError], str]) -> str:
        """Return the message, with each problem as `word` puts it."""
        errors = self.diagnostics.errors
        lines = listed(self.diagnostics.problems, lambda message: word(errors.get(message, message)))
        return "\n  ".join([f"{self.file_name} cannot be rendered:", *lines])


class MissingFiles(Problems, MissingError):
    """The only problems are files or voices that do not exist."""


def listed(messages: dict[str, list[Place]], word: Callable[[str], str] = str) -> list[str]:
    """Word messages with their places, in the file's order. A message that many rows share takes one line."""

    def first_place(message: str) -> tuple[str, int]:
        place = messages[message][0]
        return place.part, place.line

    lines = []
    for message in sorted(messages, key=first_place):
        places = [str(place) for place in dict.fromkeys(messages[message]) if str(place)]
        where = ", ".join(places[:PLACES_SHOWN])
        if len(places) > PLACES_SHOWN:
            where += f" and {len(places) - PLACES_SHOWN:,} more"
        lines.append(f"{where}: {word(message)}" if where else word(message))
    return lines
