"""Runs each browser's batch job in the background, where it outlives the page that started it."""

import secrets
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from ttsaccel.batch import Report, Result
from ttsaccel.batch.job import Job
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.readers import tags
from ttsaccel.batch.rows import Row
from ttsaccel.demo import controls, markup
from ttsaccel.demo.batch_tab import rows, wording
from ttsaccel.demo.batch_tab.folder import JobFolder
from ttsaccel.demo.batch_tab.form import BatchRequest, OriginalText
from ttsaccel.demo.batch_tab.rows import TableRow
from ttsaccel.demo.tasks import UserCancelled
from ttsaccel.errors import Error, InputError
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.util import request_warnings
from ttsaccel.util.cancellation import interruptible

MOST_LISTED = 20  # files, and notes on the whole job


class BrowserJob:
    """One browser's job. A change in the table interrupts the run and starts another, which reuses the stored takes.

    Any thread may call the public methods. Those that change the job raise InputError if they cannot.

    Args:
        tts: The loaded model.
        folder: The demo's folder, in which the job makes its own.
    """

    def __init__(self, tts: IndexTTS, folder: Path) -> None:
        self._tts = tts
        self._demo_folder = folder
        self._takes = folder / secrets.token_hex(16)  # shared by all this browser's files, whatever their names
        self._folders: dict[str, JobFolder] = {}

        self._lock = threading.RLock()
        self._thread: threading.Thread | None = None
        self._interrupted = False
        self._latest: BatchRequest | None = None  # what the next change builds on
        self._checked: BatchRequest | None = None  # what the table shows
        self._is_queued = False  # whether `_latest` has yet to start

        self._rows: dict[str, TableRow] = {}  # by label
        self._status = ""  # HTML
        self._files = ""  # HTML
        self._download: str | None = None
        self._manifest: str | None = None
        self._is_finished = False

    def start(self, request: BatchRequest) -> None:
        """Render an upload. Another version of the same file keeps the edits that were made in the table."""
        with self._lock:
            if self._thread is not None and not self._interrupted:
                raise InputError("A job is running. Wait for it, or stop it first.")
            if self._checked is not None and self._checked.name == request.name:
                request = replace(request, edits=self._checked.edits)
            self._submit(request)

    def resume(self) -> None:
        """Go on with the job in the table, with the files and settings that it had."""
        with self._lock:
            self._submit(self._editable())

    def retake(self, row_id: str, take: int | None = None) -> None:
        """Render a row anew, or go back to its take of that number."""
        with self._lock:
            request = self._editable()
            label = self._find(row_id).result.label
            self._submit(replace(request, retakes=request.retakes | {label: take}))

    def edit(self, row_id: str, text: str) -> None:
        """Change a row's text, and render it."""
        text = text.strip()
        if len(text) > controls.LONGEST:
            raise InputError(f"The text has {len(text):,} characters, and a row may have {controls.LONGEST:,}.")
        if tags.VOICE.search(text):
            raise InputError("A row has one voice. To change it, edit the file and upload it again.")
        row = self._find(row_id)
        with request_warnings.collect([]):  # the run gives them again
            self._tts.preview(text, **row.options)  # refuses what cannot be spoken, before the run is interrupted
        with self._lock:
            request = self._editable()
            self._submit(replace(request, edits=request.edits | {row.original: text}))

    def stop(self) -> None:
        """End the run within a flow step. The finished rows stay."""
        with self._lock:
            self._is_queued = False
            self._interrupted = True

    def wait(self, timeout: float | None = None) -> None:
        """Wait for the run to end."""
        thread = self._thread
        if thread is not None:
            thread.join(timeout)

    def state(self, page: int = 1, flagged: bool = False) -> dict[str, Any]:
        """Describe the job and one page of its rows for table.js."""
        with self._lock:
            running = self._thread is not None
            is_stopping = running and self._interrupted and not self._is_queued
            status = markup.note("Stopping…") if is_stopping else self._status
            return {
                "running": running,
                "resumable": bool(self._rows) and not running and not self._is_finished,
                "status": markup.hide_folder(status, self._demo_folder),
                "files": self._files,
                "download": self._download,
                "manifest": self._manifest,
                **rows.page_of(list(self._rows.values()), page, flagged),
            }

    def _editable(self) -> BatchRequest:
        if self._latest is None or self._checked is None:
            raise InputError("There is no job. Upload a file, and press Render.")
        if self._latest.uploads != self._checked.uploads:
            raise InputError("Wait until the new file has been checked.")
        return self._latest

    def _find(self, row_id: str) -> TableRow:
        label, _, _ = row_id.rpartition("/")
        row = self._rows.get(label)
        if row is None or row.id != row_id:
            raise InputError("That row is no longer in the job.")
        return row

    def _submit(self, request: BatchRequest) -> None:
        self._latest = request
        self._is_queued = True
        self._interrupted = self._thread is not None
        self._status = markup.note("Checking the file…")
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="ttsaccel-demo-batch", daemon=True)
            self._thread.start()

    def _work(self) -> None:
        while True:
            with self._lock:
                if self._latest is None or not self._is_queued:
                    self._thread = None
                    if self._interrupted and not self._is_finished:
                        self._status = markup.note(f"Stopped. {self._count_rendered()}.")
                    return
                request = self._latest
                self._latest = replace(request, retakes={})  # the renderer stores the choices
                self._is_queued = False
                self._interrupted = False
            try:
                self._run(request)
            except UserCancelled:
                pass
            except Exception as error:
                self._fail(error)

    def _fail(self, error: Exception) -> None:
        """A request that fails its check is dropped, and the table goes on showing the one before."""
        with self._lock:
            if isinstance(error, Error):
                self._status = markup.note(wording.for_page(str(error)), "error")
            else:
                self._status = markup.failure(error)
            if not self._is_queued:
                self._latest = self._checked

    def _run(self, request: BatchRequest) -> None:
        folder = self._folder_for(request.name)
        folder.gather(request.uploads)
        destination = folder.destination(request)
        settings = request.settings | destination
        settings["speakers"] = folder.speakers()
        settings["takes"] = self._takes
        settings["retake"] = [label if take is None else f"{label}={take}" for label, take in request.retakes.items()]
        originals: dict[Row, OriginalText] = {}

        def edit(plan: Plan) -> None:
            originals.update(rows.apply_edits(plan, request.edits))

        glossary = settings.pop("glossary", None)  # the renderer takes one only when it loads a model
        tts = self._tts._with_glossary(glossary) if glossary else self._tts
        job = Job(folder.file, settings, tts, folder.root, edit=edit)
        self._show_rows(request, job.plan, originals)
        with interruptible(self._check):
            report = job.run(self._show_progress, self._show_result)

        download = folder.bundle(report.files) if report.files else None
        manifest = folder.export(job.plan)
        with self._lock:
            for result in report.rows:
                self._show_result(result)
            self._status = self._summary(request, report, own_names=not destination)
            self._files = markup.files(report.files[:MOST_LISTED])
            self._download = markup.file_url(download) if download else None
            self._manifest = markup.file_url(manifest)
            self._is_finished = True

    def _folder_for(self, name: str) -> JobFolder:
        if name not in self._folders:
            self._folders[name] = JobFolder(self._demo_folder / secrets.token_hex(16), name)
        return self._folders[name]

    def _check(self) -> None:
        if self._interrupted:
            raise UserCancelled

    def _show_rows(self, request: BatchRequest, plan: Plan, originals: dict[Row, OriginalText]) -> None:
        """Fill the table. Rows that this run will not change keep their results, so their players go on playing."""
        before = self._checked
        is_same_job = before is not None and (before.uploads, before.settings) == (request.uploads, request.settings)
        table = {}
        for output, row in plan.rows():
            result = Result.of(output, row, rows.WAITING)
            old = self._rows.get(row.label) if is_same_job else None
            if old is not None and (old.result.text, old.result.take) == (row.text, row.take):
                result = old.result
            table[row.label] = TableRow(originals[row], result, row.options)
        with self._lock:
            self._checked = replace(request, retakes={})
            self._rows = table
            self._files = ""
            self._download = None
            self._manifest = None
            self._is_finished = False

    def _show_progress(self, done: int, total: int) -> None:
        self._check()
        if done < total:
            self._status = markup.progress(done, total)
        else:
            self._status = markup.note("Writing the files…")

    def _show_result(self, result: Result) -> None:
        self._rows[result.label].result = result

    def _count_rendered(self) -> str:
        rendered = sum(row.result.status not in (rows.WAITING, "failed") for row in self._rows.values())
        return f"Rendered {rendered:,} of {markup.count(len(self._rows), 'row')}"

    def _summary(self, request: BatchRequest, report: Report, own_names: bool) -> str:
        text = f"{self._count_rendered()} into {markup.count(len(report.files), 'file')}"
        text += f", with {markup.count(report.rendered, 'new take')}."
        if own_names:
            text += " The manifest chose the names and formats."
        if len(report.files) > MOST_LISTED:
            text += f" The first {MOST_LISTED} files are listed."
        summary = markup.note(text)
        if report.failures:
            summary += markup.note(f"{markup.count(len(report.failures), 'row')} failed. The table says why.", "error")

        notes = [*request.notes, *map(wording.for_page, report.notes)]
        if len(notes) > MOST_LISTED:
            notes = [*notes[:MOST_LISTED], f"And {len(notes) - MOST_LISTED:,} more."]
        if notes:
            summary += markup.note("\n".join(notes), "caution")
        return summary


class BrowserJobs:
    """The job of each browser, by its cookie. The arguments are those of `BrowserJob`."""

    def __init__(self, tts: IndexTTS, folder: Path) -> None:
        self._tts = tts
        self._folder = folder
        self._jobs: dict[str, BrowserJob] = {}

    def find(self, browser: str | None) -> BrowserJob:
        """Return a browser's job, or else an empty one that is not kept."""
        return self._jobs.get(browser or "") or BrowserJob(self._tts, self._folder)

    def start(self, browser: str | None, request: BatchRequest) -> None:
        """Start a browser's job. Raises InputError if it has no cookie, or its job is running."""
        if not browser:
            raise InputError("The Batch tab finds your job by a cookie. Allow cookies for this page, and reload it.")
        self._jobs.setdefault(browser, self.find(browser)).start(request)

    def close(self) -> None:
        """Stop every job, and give each a moment to leave the folder."""
        jobs = list(self._jobs.values())
        for job in jobs:
            job.stop()
        for job in jobs:
            job.wait(5)
