"""`render`: check the file, load the model, run the job."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ttsaccel.batch import plan as planning
from ttsaccel.batch import settings as setting
from ttsaccel.batch.delivery import disk_errors_named
from ttsaccel.batch.journal import Journal
from ttsaccel.batch.report import Report
from ttsaccel.batch.rows import listed
from ttsaccel.batch.run import Run
from ttsaccel.batch.speakers import Local, Speaker
from ttsaccel.batch.verify import Listener
from ttsaccel.errors import InputError
from ttsaccel.tts.files import PathLike
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.planner import Planner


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
    if not isinstance(file, str | os.PathLike) or "\0" in str(file):
        raise InputError(f"The file must be a path, not {file!r:.80}.")
    if progress is not None and not callable(progress):
        raise InputError("progress must be a function of (done, total).")
    path = Path(os.path.expanduser(file))
    chosen = setting.resolve(settings, setting.kind_of(path))
    if tts is not None and (unusable := [*chosen.loading, *["workers"] * bool(chosen.workers)]):
        raise InputError(f"{unusable[0]} cannot be used with a model that is already loaded.")
    plan = planning.read(path, chosen, root)
    journal = Journal(plan.folder, path)
    with disk_errors_named():
        journal.load()
        planning.check_outputs(plan, journal)
    planner = tts or Planner(chosen.loading.get("model"))
    previews = planning.check_rows(plan, planner)
    plan.findings.stop_at_problems(path)
    if chosen.dry_run:
        return Report(planner.model, previews, [], listed(plan.findings.notes))
    with ExitStack() as stack:
        with disk_errors_named():
            stack.enter_context(journal.locked())
        # Whisper first: a GPU's engine sizes its cache by the memory that is left.
        device = tts.device if tts else chosen.loading.get("device")
        listener = Listener(chosen.listener, device, planner) if chosen.listener else None
        # If the default model could not be had, the planner has already said so and tried the hub.
        loading: dict[str, Any] = chosen.loading | ({"model": "nano"} if planner.model == "nano" else {})
        speaker: Speaker
        if chosen.workers:
            from ttsaccel.batch.workers import hire

            speaker = stack.enter_context(hire(chosen.workers, chosen.ray_address, loading))
        else:
            speaker = Local(tts or stack.enter_context(IndexTTS(**loading)))
        return Run(plan, journal, speaker, listener, progress or (lambda done, total: None)).finish(planner.model)
