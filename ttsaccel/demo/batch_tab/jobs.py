"""Keeps each browser's jobs apart from the others'."""

import hashlib
from pathlib import Path

from ttsaccel.batch.output.writer import disk_errors_named
from ttsaccel.demo.batch_tab.request import BatchRequest
from ttsaccel.demo.batch_tab.runner import JobRunner
from ttsaccel.demo.language import phrase, say
from ttsaccel.errors import InputError
from ttsaccel.tts.indextts import IndexTTS


class BrowserJobs:
    """The runner of each browser, by its cookie.

    Args:
        tts: The loaded model.
        folder: Where jobs are stored. Each browser's lie in a folder of their own.
        uploads: Gradio's folder, from which alone the form takes files.
    """

    def __init__(self, tts: IndexTTS, folder: Path, uploads: Path) -> None:
        self.tts = tts
        self.uploads = uploads
        self._folder = folder.expanduser().resolve()
        self._runners: dict[Path, JobRunner] = {}

    def find(self, browser: str | None) -> JobRunner:
        """Return a browser's runner. That of a browser without jobs is empty, and is not kept."""
        folder = self._folder_of(browser or "")
        if folder in self._runners:
            return self._runners[folder]
        runner = JobRunner(self.tts, folder)
        return self._runners.setdefault(folder, runner) if folder.exists() else runner

    def start(self, browser: str | None, request: BatchRequest) -> None:
        """Start a browser's job. Raises InputError if it has no cookie, or a job of its is running."""
        if not browser:
            message = phrase("The Batch tab finds your jobs by a cookie. Allow cookies for this page, and reload it.")
            raise InputError(say(message))
        with disk_errors_named():
            self._folder_of(browser).mkdir(0o700, parents=True, exist_ok=True)
        self.find(browser).start(request)

    def close(self) -> None:
        """Stop every job, and give each time to be stored."""
        runners = list(self._runners.values())
        for runner in runners:
            runner.stop()
        for runner in runners:
            runner.wait(30)

    def _folder_of(self, browser: str) -> Path:
        """A hash, since the cookie is the key to the jobs and may hold anything."""
        return self._folder / hashlib.sha256(ascii(browser).encode()).hexdigest()[:32]
