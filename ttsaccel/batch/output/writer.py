"""Writes a job's files from its takes, unless they are already as they should be."""

import errno
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ttsaccel.audio.writer import Writer
from ttsaccel.batch import report
from ttsaccel.batch.output import track
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.report import Result
from ttsaccel.batch.rows import Output, Place, Row
from ttsaccel.batch.store.journal import Journal
from ttsaccel.batch.store.takes import Take, key_of
from ttsaccel.batch.verify import MOST_MISMATCH, retakes
from ttsaccel.errors import Error, InputError, UnavailableError

FULL = {errno.ENOSPC, getattr(errno, "EDQUOT", errno.ENOSPC)}


@contextmanager
def disk_errors_named() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except OSError as error:
        if error.errno in FULL:
            raise UnavailableError("The disk is full. Make room, and the same command goes on from here.") from error
        raise InputError(f"Cannot use {error.filename or 'the folder'}: {error.strerror or error}.") from error


class ProgressAborted(Exception):
    """Carries what `progress` raised past the handlers for our own errors."""


class OutputWriter:
    def __init__(self, plan: Plan, journal: Journal, key: Callable[[Row], str], tick: Callable[[], object]) -> None:
        self.plan, self.settings, self.journal, self.key, self.tick = plan, plan.settings, journal, key, tick
        settings = plan.settings
        self.series = f"{settings.output_prefix or ''}*{settings.suffix}" if settings.output_dir else ""
        self.results: dict[Output, list[Result]] = {}
        self.files: set[Path] = set()

    def recipe(self, output: Output) -> str:
        rows = [(self.key(row), row.start, float(row.before), float(row.after), row.chapter) for row in output.rows]
        loudness = self.settings.loudness and float(self.settings.loudness)
        return key_of(self.journal.source, rows, loudness, self.settings.listener)

    def keep(self, output: Output) -> bool:
        """Whether the file is up to date. If so, its takes' audio is not needed."""
        with disk_errors_named():
            entry = self.journal.written(output.path)
        if not entry or entry.recipe != self.recipe(output) or not all(k in self.journal.takes for k in entry.takes):
            return False
        self.write(output, [self.journal.takes[key] for key in entry.takes], audio=False)
        return True

    def write(self, output: Output, outcomes: Sequence[Take | str], audio: bool = True) -> None:
        """A file that cannot be written fails alone, but a full disk stops the job."""
        takes, starts = [take if isinstance(take, Take) else None for take in outcomes], {}
        if any(takes):
            laid = track.Track(output.rows, takes)
            starts = {placed.row: placed.start / laid.rate for placed in laid.placed}
            try:
                with disk_errors_named():
                    if audio:
                        self._audio(output, laid, self.recipe(output) if all(takes) else "")
                    self.files.add(output.path)
                    if output.subtitles:
                        self._text(output.subtitles, laid.subtitles().encode("utf-8", "replace"), self.series)
            except InputError as error:
                outcomes = [str(error)] * len(outcomes)
            except ProgressAborted as stop:
                raise stop.args[0] from None
        elif os.path.exists(output.path):
            outcomes = [f"{cause} {output.path.name} is left from an earlier run." for cause in outcomes]
        pairs = zip(output.rows, outcomes, strict=True)
        self.results[output] = [self._result(output, row, take, starts.get(row, 0)) for row, take in pairs]

    def _audio(self, output: Output, laid: track.Track, recipe: str) -> None:
        keys, suffix = [placed.take.key for placed in laid.placed], output.path.suffix.lower()
        with (
            self.journal.writing(output.path, self.settings.force, recipe, keys, self.series) as file,
            Writer(file, suffix, laid.rate, laid.chapters if suffix in (".m4a", ".m4b", ".mp3") else ()) as writer,
        ):
            for count, block in enumerate(laid.blocks(self.journal.audio_of, self.settings.loudness), 1):
                writer.write(block)
                try:
                    if count % 20 == 0:  # a book takes minutes to encode, and must still be stoppable
                        self.tick()
                except Exception as error:
                    raise ProgressAborted(error) from None

    def _text(self, path: Path, data: bytes, series: str = "") -> None:
        entry = self.journal.written(path)
        if not entry or (entry.digest, entry.source) != (hashlib.sha256(data).hexdigest(), self.journal.source):
            with self.journal.writing(path, self.settings.force, series=series) as file:
                file.write(data)
        self.files.add(path)

    def _result(self, output: Output, row: Row, take: Take | str, start: float) -> Result:
        if isinstance(take, str):
            return Result.of(output, row, "failed", error=take)
        warnings, checked = list(take.warnings), self.settings.verify
        if (short := track.gain(take, self.settings.loudness)[1]) >= 0.5:
            warnings.append(f"Its peaks keep it {short:.1f} dB below the loudness asked for.")
        if doubted := checked and take.mismatch > MOST_MISMATCH:
            warnings.append(f"Whisper heard {take.heard[:200]!r}.")
        return Result.of(
            output, row, "mismatch" if doubted else "done",
            start=round(start, 3), duration=round(take.samples / take.rate, 3), overflow=take.overflow,
            seed=take.seed, retries=take.retries + (retakes(row) if doubted else take.attempt),
            warnings=tuple(warnings),
            spoken=tuple(text for *_, text in take.segments), heard=take.heard if checked else "",
        )  # fmt: skip

    def close(self, model: str, used: set[str]) -> tuple[list[Result], list[Path]]:
        results = [result for output in self.plan.outputs for result in self.results[output]]
        with disk_errors_named():
            if not any(result.error for result in results):
                self._remove_leftovers()
                self.journal.tidy(used)
        try:
            with disk_errors_named():
                if path := self.settings.report:
                    self._text(path, report.encode(model, results, path.suffix))
        except InputError as error:  # often it is open in a spreadsheet
            self.plan.findings.note(Place(), f"The report was not written. {error}")
        paths = [*(path for output in self.plan.outputs for path in (output.path, output.subtitles)), path]
        return results, [path for path in paths if path and path in self.files]

    def _remove_leftovers(self) -> None:
        """With a line or chapter deleted, the last number would go on holding a copy of the one before."""
        current, journal = {self.journal.name(path) for path in self.files}, self.journal
        for name in journal.files.keys() - current if self.series else ():
            entry = journal.written(path := journal.folder / name)
            ours = entry and (entry.source, entry.series) == (journal.source, self.series) and "/" not in name
            stale = path.suffix != ".srt" or self.settings.srt or Path(name).stem + self.settings.suffix not in current
            if ours and stale and path not in self.plan.inputs:
                path.unlink()
                self.plan.findings.note(Place(), f"Removed {name}, which the job no longer makes.")
