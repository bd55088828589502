"""The file that a store keeps for each input: its rows, and their chosen takes. docs/batch.md gives the format."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ttsaccel.batch.identity import RowSummary
from ttsaccel.batch.store.records import read_record, write_record
from ttsaccel.errors import InputError

FOLDER = "choices"
FORMAT = "ttsaccel.choices"
VERSION = 2


@dataclass(frozen=True)
class Choice:
    """Which take a row uses. The names of the fields are the file's JSON keys."""

    take: int  # from 1
    takes: int  # how many have been asked for
    seed_key: str  # the seed of each take after the first derives from it
    time: float = 0  # of the choice, in Unix seconds
    unfinished: bool = False  # the take is new, and the run that asked for it did not end

    def merged(self, other: "Choice") -> "Choice":
        """Of two choices for a row, the later wins."""
        later = other if other.time > self.time else self
        return replace(later, takes=max(self.takes, other.takes))


@dataclass
class InputRecord:
    """What a store knows of one input. The names of the fields are the file's JSON keys."""

    source: str  # the input's path from the store, when it was last rendered
    digest: str = ""  # of the input's content
    time: float = 0
    rows: list[RowSummary] = field(default_factory=list)  # none in version 1
    gone: list[RowSummary] = field(default_factory=list)
    choices: dict[str, Choice] = field(default_factory=dict)
    unclaimed: dict[str, Choice] = field(default_factory=dict)  # of version 1, until their rows are next seen
    decisions: dict[str, Any] = field(default_factory=dict)  # see `History.decisions`

    def merge(self, choices: dict[str, Choice]) -> None:
        for key, choice in choices.items():
            self.choices[key] = choice.merged(self.choices.get(key, choice))


def read_all(store: Path) -> dict[Path, InputRecord]:
    """Read the record of every input in a store, by its path. See `read`."""
    return {path: read(path) for path in sorted((store / FOLDER).glob("[0-9a-f]" * 32 + ".json"))}


def read(path: Path) -> InputRecord:
    """Read one input's record.

    Raises:
        InputError: It is damaged, or a later release wrote it.
    """
    values = read_record(path, FORMAT, VERSION) or {}
    try:
        if values["version"] == 1:
            unclaimed = {key: choice_of(choice | {"seed_key": key}) for key, choice in values["rows"].items()}
            return InputRecord(str(values["source"]), unclaimed=unclaimed)
        return InputRecord(
            source=str(values["source"]),
            digest=values["digest"],
            time=float(values["time"]),
            rows=[RowSummary(*row) for row in values["rows"]],
            gone=[RowSummary(*row) for row in values["gone"]],
            choices={key: choice_of(choice) for key, choice in values["choices"].items()},
            unclaimed={key: choice_of(choice) for key, choice in values["unclaimed"].items()},
            decisions=dict(values["decisions"]),
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        # Passing over it would silently undo the user's choices.
        raise InputError(f"{path} is damaged. Restore it, or delete it to go back to the first takes.") from error


def choice_of(values: dict[str, Any]) -> Choice:
    return Choice(
        take=int(values["take"]),
        takes=int(values["takes"]),
        seed_key=values["seed_key"],
        time=float(values["time"]),
        unfinished=values.get("unfinished", False),
    )


def write(path: Path, record: InputRecord) -> None:
    """Write a record, under its store's lock. Choices that another job has stored in the meantime are kept."""
    if path.exists():
        record.merge(read(path).choices)
    write_record(path, FORMAT, asdict(record), VERSION)
