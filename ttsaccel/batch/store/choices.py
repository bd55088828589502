"""Which take each retaken row of one input uses. docs/batch.md gives the format.

The choices are kept in the journal's folder and also in a shared store, so that they hold with or without `--takes`,
and in every output folder that shares the store.
"""

import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ttsaccel.batch.store.journal import Journal
from ttsaccel.batch.store.records import read_record, relative_name, write_record
from ttsaccel.batch.store.takes import key_of
from ttsaccel.errors import InputError

FORMAT = "ttsaccel.choices"


@dataclass(frozen=True)
class Choice:
    """The names of the fields are the file's JSON keys."""

    take: int = 1  # the one in use, from 1
    takes: int = 1  # how many have been asked for
    time: float = 0  # of the choice, in Unix seconds


class Choices:
    """The choices for one input, by each row's identity.

    Args:
        journal: The job's journal, with its shared store if it has one.
        source: The job's input file.

    Raises:
        InputError: A file of choices is damaged, or a later release wrote it.
    """

    def __init__(self, journal: Journal, source: Path) -> None:
        self._journal = journal
        self._source = source
        self._choices: dict[str, Choice] = {}
        self._merge(self._read(journal.path.parent))
        if journal.shared:
            self._merge(self._read(journal.shared.folder))

    def get(self, identity: str) -> Choice:
        return self._choices.get(identity, Choice())

    def choose(self, identity: str, take: int) -> None:
        """Use this take from now on. It is not on disk before `save`."""
        old = self.get(identity)
        chosen_at = max(time.time(), old.time + 0.001)  # later than the old one, whatever the clock says
        self._choices[identity] = Choice(take, max(take, old.takes), chosen_at)

    def save(self) -> None:
        """Write the choices. The journal must be locked."""
        if not self._choices:
            return
        self._write(self._journal.path.parent)
        if self._journal.shared:
            with self._journal.shared.locked():
                self._write(self._journal.shared.folder)

    def _merge(self, others: dict[str, Choice]) -> None:
        """Of two choices for a row, the later wins."""
        for identity, other in others.items():
            own = self.get(identity)
            later = other if other.time > own.time else own
            self._choices[identity] = replace(later, takes=max(own.takes, other.takes))

    def _path(self, store: Path) -> Path:
        return store / "choices" / f"{key_of(relative_name(self._source, store))}.json"

    def _read(self, store: Path) -> dict[str, Choice]:
        path = self._path(store)
        if not path.is_file():
            return {}
        record = read_record(path, FORMAT) or {}
        try:
            return {
                identity: Choice(int(values["take"]), int(values["takes"]), float(values["time"]))
                for identity, values in record["rows"].items()
            }
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            # Passing over it would silently undo the user's edits.
            raise InputError(f"{path} is damaged. Restore it, or delete it to go back to the first takes.") from error

    def _write(self, store: Path) -> None:
        on_disk = self._read(store)
        self._merge(on_disk)
        if self._choices != on_disk:
            rows = {identity: asdict(choice) for identity, choice in self._choices.items()}
            write_record(self._path(store), FORMAT, {"source": relative_name(self._source, store), "rows": rows})
