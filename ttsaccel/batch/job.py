"""`render`: check the file, load the model, run the job."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from ttsaccel.batch import chapters, plan, publishing, retakes, targets
from ttsaccel.batch.executor import Executor, LocalExecutor
from ttsaccel.batch.output import export
from ttsaccel.batch.output.writer import disk_errors_named
from ttsaccel.batch.report import Report, Result
from ttsaccel.batch.rows import listed
from ttsaccel.batch.run import OnOutput, Run
from ttsaccel.batch.settings import kind_of, resolve
from ttsaccel.batch.store.takes import seed_of
from ttsaccel.batch.verify import Transcriber
from ttsaccel.batch.word_times import WordTimer
from ttsaccel.batch.workers import start_workers
from ttsaccel.errors import InputError
from ttsaccel.models import loader
from ttsaccel.models.aligner import Aligner
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.planner import Planner
from ttsaccel.util.files import PathLike


def render(
    file: PathLike,
    *,
    tts: IndexTTS | None = None,
    root: PathLike | None = None,
    progress: Callable[[int, int], object] | None = None,
    on_result: Callable[[Result], object] | None = None,
    **settings: Any,
) -> Report:
    """Render a manifest, a book or subtitles, or go on from where an earlier call stopped.

    Args:
        file: The input. Its extension must be one of `SUFFIXES`.
        tts: A model that is already loaded. It is left open.
        root: Every path that the file names must lie inside this folder.
        progress: Called with (done, total) rows. What it raises stops the job, and loses nothing that is done.
        on_result: Called with each row's `Result` as soon as its take is stored or it has failed, in any order.
            Rows of earlier runs are included. It may raise, as `progress` may.
        **settings: The flags of `ttsaccel batch`, with underscores.

    Returns:
        What became of each row. Rows that failed while rendering are in `Report.failures`.

    Raises:
        InputError: The settings or the file have faults. One error lists all those of the file.
        MissingError: The only faults are files or voices that do not exist.
        UnavailableError: The disk is full, or the device or the workers cannot be used.
    """
    if progress is not None and not callable(progress):
        raise InputError("progress must be a function of (done, total).")
    if on_result is not None and not callable(on_result):
        raise InputError("on_result must be a function of one Result.")
    job = Job(file, settings, tts, root)
    return job.run(progress or (lambda done, total: None), on_result)


class Job:
    """A job that has been checked, without the model's weights, and has not yet started.

    The arguments and errors are those of `render`; `given` holds its settings. `edit` may change the rows'
    texts once they have been read and have their `identity`, before they are checked.

    Attributes:
        notes: Remarks from the check, which do not stop the job.
        retaken: The rows that the `retake` setting names.
        chapters: The chapters that the job covers.
    """

    def __init__(
        self,
        file: PathLike,
        given: dict[str, Any],
        tts: IndexTTS | None = None,
        root: PathLike | None = None,
        *,
        edit: Callable[[plan.Plan], object] | None = None,
    ) -> None:
        if not isinstance(file, str | os.PathLike) or "\0" in str(file):
            raise InputError(f"The file must be a path, not {file!r:.80}.")
        path = Path(os.path.expanduser(file))
        self.tts = tts
        self.settings = resolve(given, kind_of(path))
        conflicts = list(self.settings.loading)
        if self.settings.workers:
            conflicts.append("workers")
        if tts is not None and conflicts:
            raise InputError(f"{conflicts[0]} cannot be used with a model that is already loaded.")

        with disk_errors_named():
            self.plan = plan.read(path, self.settings, root)
        if edit is not None:
            edit(self.plan)
        self.journal = self.plan.journal
        self.retaken = retakes.apply(self.plan)
        publishing.add_tags(self.plan)
        with disk_errors_named():
            self.chapters = chapters.select(self.plan)
        self._check_retakes_are_covered()
        publishing.pad_ends(self.plan)
        publishing.check_encoding(self.plan)
        if tts is not None:
            self.plan.inputs.add(tts.glossary_file)
        with disk_errors_named():
            targets.check_outputs(self.plan)
        self.aligner = self._choose_aligner()
        self.model = None if tts else loader.resolve(self.settings.loading.get("model"))
        self.planner = tts or Planner(self.model, glossary=self.settings.loading.get("glossary"))
        self.previews = plan.check_rows(self.plan, self.planner)
        self.plan.diagnostics.stop_at_problems(path)
        self.notes = listed(self.plan.diagnostics.notes)

    def run(
        self,
        progress: Callable[[int, int], object],
        on_result: Callable[[Result], object] | None = None,
        on_output: OnOutput | None = None,
    ) -> Report:
        """Load the model, render the takes that are missing and write the files. See `render` and `Run`."""
        model = self.planner.model
        if not self.settings.renders:
            files = self._export_without_rendering()
            return Report(model, self.previews, files, self.notes, chapters=self.chapters)
        with ExitStack() as stack:
            with disk_errors_named():
                stack.enter_context(self.journal.locked())
                if self.plan.history.shapes_takes:  # so that a run that is killed goes on with the same takes
                    self.plan.history.save()
            # Whisper first: a GPU's engine sizes its KV cache by the memory that is left.
            transcriber = self._load_transcriber()
            executor = self._start_executor(stack)
            timer = WordTimer(self.plan, self.planner, self.aligner, executor.fingerprint) if self.aligner else None
            run = Run(self.plan, executor, transcriber, timer, progress, on_result, on_output)
            return replace(run.finish(model), chapters=self.chapters)

    def _check_retakes_are_covered(self) -> None:
        covered = {row for _, row in self.plan.rows()}
        for row in self.retaken:
            if row not in covered:
                self.plan.diagnostics.problem(row.place, "--retake names a row that --chapters leaves out.")

    def _export_without_rendering(self) -> list[Path]:
        """Write the export, if one is asked for, and return the files that were written."""
        path = self.settings.export
        if path is None:
            return []
        seeds = {row: seed_of(row, self.settings.seed) for _, row in self.plan.rows()}
        with disk_errors_named(), self.journal.locked(), self.journal.writing(path, self.settings.force) as file:
            file.write(export.encode(self.plan, path, seeds))
        return [path]

    def _choose_aligner(self) -> Aligner | None:
        """It loads its model only when a take has no words yet."""
        if not self.settings.needs_words:
            return None
        if self.tts is not None and self.settings.aligner is None:
            return self.tts.aligner
        return Aligner(self.settings.aligner)

    def _load_transcriber(self) -> Transcriber | None:
        if self.settings.whisper is None:
            return None
        device = self.tts.device if self.tts else self.settings.loading.get("device")
        return Transcriber(self.settings.whisper, device, self.planner)

    def _start_executor(self, stack: ExitStack) -> Executor:
        if self.tts is not None:
            return LocalExecutor(self.tts)
        loading: dict[str, Any] = self.settings.loading | {"model": self.model}
        if self.settings.workers:
            workers = start_workers(self.settings.workers, self.settings.ray_address, loading)
            return stack.enter_context(workers)
        tts = stack.enter_context(IndexTTS(**loading))
        return LocalExecutor(tts)
