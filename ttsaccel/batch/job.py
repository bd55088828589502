"""`render`: check the file, load the model, run the job."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ttsaccel import cluster
from ttsaccel.batch import plan
from ttsaccel.batch.executor import Executor, LocalExecutor
from ttsaccel.batch.output.writer import disk_errors_named
from ttsaccel.batch.report import Report
from ttsaccel.batch.rows import listed
from ttsaccel.batch.run import Run
from ttsaccel.batch.settings import kind_of, resolve
from ttsaccel.batch.store.journal import Journal
from ttsaccel.batch.verify import Transcriber
from ttsaccel.batch.workers import hire
from ttsaccel.errors import InputError
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.planner import Planner
from ttsaccel.util.files import PathLike


def render(
    file: PathLike,
    *,
    tts: IndexTTS | None = None,
    root: PathLike | None = None,
    progress: Callable[[int, int], object] | None = None,
    **settings: Any,
) -> Report:
    """Renders a manifest, a book or subtitles, or goes on from where an earlier call stopped.

    tts: a model that is already loaded. It is left open.
    root: every path that the file names must lie inside this folder.
    progress: called with (done, total) rows. What it raises stops the job, and loses nothing that is done.
    settings: the flags of `ttsaccel batch`, with underscores.

    Faults in the file raise one InputError that lists them all. Rows that fail later are in `Report.failures`.
    """
    if progress is not None and not callable(progress):
        raise InputError("progress must be a function of (done, total).")
    return Job(file, settings, tts, root).run(progress or (lambda done, total: None))


class Job:
    """Checked, and not yet started."""

    def __init__(
        self, file: PathLike, given: dict[str, Any], tts: IndexTTS | None = None, root: PathLike | None = None
    ) -> None:
        if not isinstance(file, str | os.PathLike) or "\0" in str(file):
            raise InputError(f"The file must be a path, not {file!r:.80}.")
        path = Path(os.path.expanduser(file))
        self.tts, self.settings = tts, (settings := resolve(given, kind_of(path)))
        if tts is not None and (unusable := [*settings.loading, *["workers"] * bool(settings.workers)]):
            raise InputError(f"{unusable[0]} cannot be used with a model that is already loaded.")
        self.plan = plan.read(path, settings, root)
        self.journal = Journal(self.plan.folder, path)
        with disk_errors_named():
            self.journal.load()
            plan.check_outputs(self.plan, self.journal)
        self.planner = tts or Planner(settings.loading.get("model"))
        self.previews = plan.check_rows(self.plan, self.planner)
        self.plan.findings.stop_at_problems(path)
        self.notes = listed(self.plan.findings.notes)

    def run(self, progress: Callable[[int, int], object]) -> Report:
        settings, model = self.settings, self.planner.model
        if settings.dry_run:
            return Report(model, self.previews, [], self.notes)
        with ExitStack() as stack:
            with disk_errors_named():
                stack.enter_context(self.journal.locked())
            # Whisper first: a GPU's engine sizes its cache by the memory that is left.
            device = self.tts.device if self.tts else settings.loading.get("device")
            listener = Transcriber(settings.listener, device, self.planner) if settings.listener else None
            return Run(self.plan, self.journal, self._speaker(stack), listener, progress).finish(model)

    def _speaker(self, stack: ExitStack) -> Executor:
        loading = dict(self.settings.loading)
        if self.planner.model == "nano":  # perhaps because the hub is out of reach, which has been said once
            loading["model"] = "nano"
        elif "model" not in loading:  # named, it cannot fall back to nano for the whole night
            loading["model"] = cluster.portable(None) or self.planner.model
        if self.settings.workers:
            return stack.enter_context(hire(self.settings.workers, self.settings.ray_address, loading))
        return LocalExecutor(self.tts or stack.enter_context(IndexTTS(**loading)))
