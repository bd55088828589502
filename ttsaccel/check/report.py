"""Shows each result as it comes, and keeps the report's two files up to date."""

import itertools
import json
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from ttsaccel.bench.stages import describe_timings
from ttsaccel.check import page
from ttsaccel.check.privacy import Redactor
from ttsaccel.check.results import Finding, Results, SpokenExample
from ttsaccel.errors import Error, InputError
from ttsaccel.tts.speech import Speech
from ttsaccel.util.files import atomic, writable

FORMAT = 2
FOLDER_NAME = "ttsaccel-check"
JSON_NAME = "check.json"
PAGE_NAME = "check.html"


def claim(folder: Path) -> bool:
    """Reserve a folder by creating its JSON file, which only one of two checks at once can do."""
    target = writable(folder / JSON_NAME)
    if (folder / PAGE_NAME).exists():
        return False
    try:
        target.touch(exist_ok=False)
    except FileExistsError:
        return False
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error}") from error
    return True


def new_folder(output: Path | None) -> Path:
    """Choose and reserve the folder of a report.

    Args:
        output: The folder that the user named, or None for a new one in the current folder.

    Returns:
        A folder that holds no other report.

    Raises:
        InputError: `output` holds a report already, or cannot be written.
    """
    if output is not None:
        folder = Path(os.path.expanduser(output))
        if not claim(folder):
            raise InputError(f"{folder} holds a report already. Name another folder.")
        return folder
    numbered = (Path(f"{FOLDER_NAME}-{number}") for number in itertools.count(2))
    candidates = itertools.chain([Path(FOLDER_NAME)], numbered)
    return next(folder for folder in candidates if not folder.exists() and claim(folder))


class CheckReport:
    """The terminal gets messages whole, and the files get them without paths.

    Args:
        folder: From `new_folder`.
        results: Where to collect them.
        show: Prints a line.
        redact: Cleans a message for the files.
    """

    def __init__(self, folder: Path, results: Results, show: Callable[[str], object], redact: Redactor) -> None:
        self.folder = folder
        self.results = results
        self.show = show
        self.redact = redact
        self._saving = threading.Lock()  # a warning may be noted from the thread that renders

    def add(self, finding: Finding) -> None:
        self.show(f"{'ok  ' if finding.passed else 'FAIL'}  {finding}")
        self.results.findings.append(replace(finding, detail=self.redact(finding.detail)))
        self.save()

    def fail(self, stage: str, subject: str, detail: str, workaround: str) -> None:
        self.add(Finding(stage=stage, subject=subject, passed=False, detail=detail, workaround=workaround))

    def judge(
        self, stage: str, subject: str, value: float, bound: float, workaround: str, *, form: str, least: bool = False
    ) -> None:
        """Add a verdict on a measurement. NaN never passes.

        Args:
            stage: What was measured.
            subject: The measure, with the precisions of what it compares.
            value: The measurement.
            bound: The most that it may be, or with `least` the least.
            workaround: What to do if it does not hold.
            form: The format of both numbers.
            least: Whether a higher value is better.
        """
        passed = value >= bound if least else value <= bound
        finding = Finding(
            stage=stage,
            subject=subject,
            passed=passed,
            detail=f"{value:{form}} ({'at least' if least else 'at most'} {bound:{form}})",
            value=value if math.isfinite(value) else None,
            bound=bound,
            workaround=None if passed else workaround,
        )
        self.add(finding)

    @contextmanager
    def attempt(self, stage: str, subject: str, workaround: str) -> Iterator[None]:
        """Turn an error into a failed finding, so that the other stages are still checked."""
        try:
            yield
        except Exception as error:  # compilers and drivers raise anything
            cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            self.fail(stage, subject, cause, workaround)

    def figure(self, name: str, value: float) -> None:
        self.show(f"      {name}: {value:.3g}")
        self.results.figures[name] = value
        self.save()

    def note(self, message: str, for_files: str | None = None) -> None:
        """Add a remark, once. `for_files` is another wording, without what only the terminal may show."""
        redacted = self.redact(for_files or message)
        if redacted not in self.results.notes:
            self.show(f"note  {message}")
            self.results.notes.append(redacted)
            self.save()

    def add_example(self, example: SpokenExample, speech: Speech) -> None:
        self.show(
            f"      {example.lang}, {example.mode}: "
            f"{example.seconds_of_speech:.1f} s of speech in {example.total_seconds:.2f} s, "
            f"first audio {example.first_audio_seconds:.2f} s ({describe_timings(example.stage_seconds)})"
            + (", cut off" if example.cut_off else "")
        )
        self.results.speeches.append(speech)
        self.results.examples.append(example)
        self.save()

    def save(self) -> None:
        results = self.results
        with self._saving:
            content = {
                "format": FORMAT,
                "status": results.status,
                "about": results.about,
                "findings": [asdict(finding) for finding in results.findings],
                "figures": results.figures,
                "notes": results.notes,
                "examples": [asdict(example) for example in results.examples],
            }
            with atomic(self.folder / JSON_NAME) as file:
                file.write(json.dumps(content, indent=1, ensure_ascii=False).encode(errors="replace"))
            with atomic(self.folder / PAGE_NAME) as file:
                file.write(page.render(results).encode(errors="replace"))

    def discard(self) -> None:
        """Remove the files of a check that could not start, so that its folder can be named again."""
        for name in (JSON_NAME, PAGE_NAME):
            (self.folder / name).unlink(missing_ok=True)
        if not any(self.folder.iterdir()) and self.folder.name.startswith(FOLDER_NAME):
            self.folder.rmdir()
