"""A job as it is stored, so that it outlasts the demo. docs/demo.md gives the format."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ttsaccel.batch.store.records import read_record, write_record
from ttsaccel.demo.batch_tab.request import BatchRequest
from ttsaccel.demo.batch_tab.table import Table, TableRow
from ttsaccel.demo.batch_tab.wording import Note
from ttsaccel.demo.language import say
from ttsaccel.errors import InputError

FORMAT = "ttsaccel.job"
VERSION = 1


@dataclass
class SavedJob:
    """All that a job owns, but for its files. The names of the fields are the record's JSON keys.

    Attributes:
        request: Its uploads and settings. Their paths start from the job's folder.
        model: The name of the model that renders it.
        fingerprint: That model's. Another would make every take again.
        edits: The texts that were changed in the table, by each row's identity.
        table: Its rows and its finished files.
        notes: Remarks on the whole job.
        new_takes: How many takes its last run made, or None if that run did not end.
        opened: When it was last rendered or opened, in Unix seconds. The page shows the latest.
    """

    request: BatchRequest
    model: str
    fingerprint: str
    edits: dict[str, str] = field(default_factory=dict)
    table: Table = field(default_factory=Table)
    notes: list[Note] = field(default_factory=list)
    new_takes: int | None = None
    opened: float = 0

    def write(self, path: Path) -> None:
        write_record(path, FORMAT, asdict(self), VERSION)

    @classmethod
    def read(cls, path: Path) -> "SavedJob":
        """Read a job's record. Raises InputError if it is damaged, or a later release wrote it."""
        values: dict[str, Any] = read_record(path, FORMAT, VERSION) or {}
        try:
            rows = {identity: TableRow(**row) for identity, row in values["table"]["rows"].items()}
            return cls(
                request=BatchRequest(**values["request"]),
                model=values["model"],
                fingerprint=values["fingerprint"],
                edits=dict(values["edits"]),
                table=Table(rows, dict(values["table"]["files"])),
                notes=[Note(**note) for note in values["notes"]],
                new_takes=values["new_takes"],
                opened=float(values["opened"]),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            # Passing over it would silently undo the user's edits.
            advice = say("{path} is damaged. Restore it, or delete it to start that job afresh.", path=path)
            raise InputError(advice) from error
