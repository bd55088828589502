"""One browser's stored jobs."""

from pathlib import Path

from ttsaccel.batch.output.writer import disk_errors_named
from ttsaccel.demo.batch_tab.folder import RECORD, JobFolder
from ttsaccel.demo.batch_tab.saved import SavedJob
from ttsaccel.errors import InputError


class JobStore:
    """The jobs in one browser's folder, which is made when the first is rendered. The caller holds a lock.

    Attributes:
        jobs: By the names of their files.
        unreadable: Why a record cannot be read, by its path.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.jobs: dict[str, SavedJob] = {}
        self.unreadable: dict[Path, InputError] = {}
        self._versions: dict[Path, int] = {}

    def folder(self, name: str) -> JobFolder:
        return JobFolder(self.path, name)

    def latest(self) -> SavedJob | None:
        """Return the job that was last rendered or opened."""
        return max(self.jobs.values(), key=lambda saved: saved.opened, default=None)

    def load(self) -> None:
        """Read the records if they have changed, as they do when a second demo uses the same folder."""
        versions = {record: record.stat().st_mtime_ns for record in self.path.glob(f"*/{RECORD}")}
        if versions == self._versions:
            return
        self._versions = versions
        self.jobs = {}
        self.unreadable = {}
        for record in versions:
            try:
                saved = SavedJob.read(record)
            except InputError as error:
                self.unreadable[record] = error.with_traceback(None)
            else:
                self.jobs[saved.request.name] = saved

    def save(self, saved: SavedJob) -> None:
        record = self.folder(saved.request.name).record
        with disk_errors_named():
            saved.write(record)
            self._versions[record] = record.stat().st_mtime_ns
        self.jobs[saved.request.name] = saved

    def delete(self, name: str) -> None:
        with disk_errors_named():
            self.folder(name).delete()
        self.jobs.pop(name, None)
        self._versions.pop(self.folder(name).record, None)
