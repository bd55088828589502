"""Runs a browser's jobs in the background, where they outlive the page that started them."""

import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ttsaccel.batch import Result, flags
from ttsaccel.batch.output.writer import disk_errors_named
from ttsaccel.batch.readers import tags
from ttsaccel.demo import controls, language, markup
from ttsaccel.demo.batch_tab import changes, view, wording
from ttsaccel.demo.batch_tab.changes import Change, CheckedChange
from ttsaccel.demo.batch_tab.folder import JobFolder
from ttsaccel.demo.batch_tab.request import BatchRequest
from ttsaccel.demo.batch_tab.saved import SavedJob
from ttsaccel.demo.batch_tab.store import JobStore
from ttsaccel.demo.batch_tab.table import WAITING, Filter, TableRow
from ttsaccel.demo.language import phrase, say
from ttsaccel.demo.tasks import UserCancelled
from ttsaccel.errors import Error, InputError
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.util import request_warnings
from ttsaccel.util.cancellation import interruptible

SAVE_INTERVAL = 10  # seconds, so that after a kill the table shows nearly all that was rendered


class JobRunner:
    """Runs one browser's jobs, one at a time. A change interrupts the run and starts another, which reuses its takes.

    Any thread may call the public methods. They name a job by its file, and raise InputError if they cannot act.

    Args:
        tts: The loaded model.
        folder: Where this browser's jobs are stored.
    """

    def __init__(self, tts: IndexTTS, folder: Path) -> None:
        self.folder = folder
        self._tts = tts
        self._store = JobStore(folder)
        self._lock = threading.RLock()
        self._thread: threading.Thread | None = None
        self._queued: Change | None = None
        self._checking: Change | None = None
        self._is_stopped = False
        self._progress = (0, 0)  # rows done, and in all
        self._saved_at = 0.0
        self._failure = ""  # HTML: why the last change was refused, or its run ended

    def start(self, request: BatchRequest) -> None:
        """Render an upload. Another version of a file keeps the edits and takes of its job."""
        with self._lock:
            if not self._is_stopped or self._queued:
                self._check_idle()
            self._load()
            unreadable = self._store.unreadable.get(self._store.folder(request.name).record)
            if unreadable:
                raise unreadable
            self._submit(Change(request.name, request))

    def resume(self, name: str) -> None:
        """Go on with a job, with its own files and settings."""
        with self._lock:
            self._editable(name)
            self._submit(self._queued or Change(name))

    def retake(self, name: str, identity: str, take: int | None = None, text: str | None = None) -> None:
        """Render a row anew, or go back to its take of that number. Other words in `text` are saved and rendered."""
        with self._lock:
            row = self._row(name, identity)
            if text is not None and text.strip() != row.text.strip():
                self.edit(name, identity, text)
                return
            if take is None and not row.can_retake:
                raise InputError(say("This row is decoded without sampling, so it has one reading."))
            if take is not None and not 1 <= take <= row.takes:
                raise InputError(say("This row has no take {take}.", take=take))
            change = self._queued or Change(name)
            if take is not None or row.status != WAITING:
                change.retakes[identity] = take or row.takes + 1
            elif self._thread and not self._is_stopped:
                return  # a second click: the take that was asked for is on its way
            self._submit(change)

    def edit(self, name: str, identity: str, text: str) -> None:
        """Change a row's text, and render it."""
        text = text.strip()
        if len(text) > controls.LONGEST:
            message = phrase("The text has {length:,} characters, and a row may have {most:,}.")
            raise InputError(say(message, length=len(text), most=controls.LONGEST))
        if tags.VOICE.search(text):
            raise InputError(say("A row has one voice. To change it, edit the file and upload it again."))
        with self._lock:
            row = self._row(name, identity)
            with request_warnings.collect([]):  # the run gives them again
                self._tts.preview(text, lang=row.lang)  # refuses what cannot be spoken, before the run is interrupted
            change = self._queued or Change(name)
            change.edits[identity] = text
            change.retakes.pop(identity, None)
            self._submit(change)

    def stop(self) -> None:
        """End the run within a flow step. Its finished rows and files stay, as do changes that were waiting."""
        with self._lock:
            self._is_stopped = True

    def dismiss_failure(self) -> None:
        """Take down the last refusal, once the user has uploaded another file or left the page."""
        with self._lock:
            self._failure = ""

    def wait(self, timeout: float | None = None) -> None:
        """Wait for the run to end."""
        thread = self._thread
        if thread is not None:
            thread.join(timeout)

    def open(self, name: str) -> None:
        """Make a job the one that the table shows."""
        with self._lock:
            self._check_idle()
            saved, _ = self.find(name)
            saved.opened = self._next_opening()
            self._store.save(saved)
            self._failure = ""

    def delete(self, name: str) -> None:
        """Delete a job with its uploads, edits, takes and outputs."""
        with self._lock:
            self._check_idle()
            self.find(name)
            self._store.delete(name)
            self._failure = ""

    def find(self, name: str | None = None) -> tuple[SavedJob, JobFolder]:
        """Return a job, by default the one that the table shows, and its folder."""
        with self._lock:
            self._load()
            saved = self._store.latest() if name is None else self._store.jobs.get(name)
            if saved is None:
                raise InputError(say("There is no such job. Upload a file, and press Render."))
            return saved, self._store.folder(saved.request.name)

    def state(self, page: int = 1, chosen: Filter | None = None) -> dict[str, Any]:
        """Describe the latest job and one page of its rows for table.js."""
        with self._lock:
            self._load()
            unreadable = "".join(map(markup.failure, self._store.unreadable.values()))
            state: dict[str, Any] = {
                "running": self._thread is not None,
                "failure": self._failure + unreadable,
                "activity": self._activity(),
                "jobs": sorted(self._store.jobs),
                "job": None,
            }
            saved = self._store.latest()
            if saved:
                folder = self._store.folder(saved.request.name)
                is_running = self._thread is not None and not self._is_checking_upload()
                state["job"] = view.job(saved, folder, self._tts, is_running)
                state["job"] |= view.page(saved, folder, page, chosen or Filter(), self._waiting_changes())
            return state

    def _activity(self) -> str:
        done, total = self._progress
        if self._thread is None:
            return ""
        if self._is_stopped:
            return markup.note(say("Stopping…"))
        waiting = self._waiting_changes()
        if waiting:
            return markup.note(say("Checking {name}…", name=waiting[-1].name))
        return view.progress(done, total) if done < total else markup.note(say("Writing the files…"))

    def _load(self) -> None:
        if self._thread is None:
            self._store.load()

    def _check_idle(self) -> None:
        if self._thread is not None:
            raise InputError(say("A job is running. Wait for it, or stop it first."))

    def _waiting_changes(self) -> list[Change]:
        return [change for change in (self._checking, self._queued) if change]

    def _is_checking_upload(self) -> bool:
        return any(change.upload for change in self._waiting_changes())

    def _editable(self, name: str) -> SavedJob:
        saved, _ = self.find(name)
        if self._is_checking_upload():
            raise InputError(say("Wait until the new file has been checked."))
        if saved is not self._store.latest():
            raise InputError(say("Another job has been opened since."))
        if saved.fingerprint != self._tts.fingerprint:
            raise InputError(view.other_model(saved))
        return saved

    def _row(self, name: str, identity: str) -> TableRow:
        row = self._editable(name).table.rows.get(identity)
        if row is None:
            raise InputError(say("That row is no longer in the job."))
        return view.after_changes(row, self._waiting_changes())

    def _next_opening(self) -> float:
        """The time now, or if the clock was put back, one that still makes a job the latest."""
        latest = self._store.latest()
        return max(time.time(), latest.opened + 0.001 if latest else 0)

    def _submit(self, change: Change) -> None:
        change.interrupts |= self._thread is not None and not self._is_stopped
        self._queued = change
        self._is_stopped = False
        self._failure = ""
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="ttsaccel-demo-batch", daemon=True)
            self._thread.start()

    def _work(self) -> None:
        flags.naming.set(wording.control_for)
        while True:
            with self._lock:
                change = self._queued
                self._checking = change
                self._queued = None
                if change is None:
                    self._thread = None
                    return
            language.current.set(change.language)
            folder = self._store.folder(change.name)
            try:
                checked = changes.check(self._tts, folder, change, self._store.jobs)
                self._accept(checked, folder)
                self._render(checked, folder)
            except UserCancelled:
                pass
            except Exception as error:
                self._fail(error, folder)

    def _accept(self, checked: CheckedChange, folder: JobFolder) -> None:
        """Store the change before any speech is made, so that no stop or kill loses it."""
        plan = checked.job.plan
        with disk_errors_named():
            with plan.journal.locked():
                plan.history.save()  # the identities that the edits are kept by, and the retakes
            folder.export(plan)
            with self._lock:
                checked.saved.opened = self._next_opening()
                self._store.save(checked.saved)
                self._checking = None
                self._progress = (0, len(checked.saved.table.rows))
            folder.drop_other_uploads(checked.saved.request)

    def _render(self, checked: CheckedChange, folder: JobFolder) -> None:
        saved = checked.saved

        def add_result(result: Result) -> None:
            with self._lock:
                saved.table.add_result(result, folder.path)

        def add_output(results: list[Result], paths: list[Path]) -> None:
            with self._lock:
                saved.table.add_output(results, paths, folder.path)

        self._saved_at = time.monotonic()
        try:
            with interruptible(self._checkpoint):
                report = checked.job.run(partial(self._show_progress, saved), add_result, add_output)
            saved.new_takes = report.rendered
        finally:
            with self._lock:
                checked.update_notes()
                self._store.save(saved)

    def _checkpoint(self) -> None:
        if self._is_stopped or self._queued:
            raise UserCancelled

    def _show_progress(self, saved: SavedJob, done: int, total: int) -> None:
        self._checkpoint()
        self._progress = (done, total)
        if time.monotonic() - self._saved_at > SAVE_INTERVAL:
            with self._lock:
                self._store.save(saved)
            self._saved_at = time.monotonic()

    def _fail(self, error: Exception, folder: JobFolder) -> None:
        """A change that fails its check is dropped, and the job stays as it was."""
        with self._lock:
            if isinstance(error, Error):
                self._failure = markup.note(folder.hide(wording.for_page(error)), "error")
            else:
                self._failure = markup.failure(error)
            refused = self._checking
            self._checking = None
            if refused is None:
                return
            if refused.interrupts and not self._queued and not self._is_stopped:
                self._queued = Change(refused.name, language=refused.language)
            with suppress(OSError, Error):  # only tidying
                if refused.name in self._store.jobs:
                    folder.drop_other_uploads(self._store.jobs[refused.name].request)
                else:
                    folder.delete()
