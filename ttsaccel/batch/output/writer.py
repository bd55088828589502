"""Writes a job's files from its takes, unless they are already as they should be."""

import errno
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ttsaccel.audio.metadata import TAGGED_SUFFIXES
from ttsaccel.audio.writer import EncoderSettings, Writer
from ttsaccel.batch import report, verify
from ttsaccel.batch.flags import flag
from ttsaccel.batch.output import export
from ttsaccel.batch.output.track import Track, gain
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.report import Result
from ttsaccel.batch.rows import Output, Place, Row
from ttsaccel.batch.store.journal import Journal, Written
from ttsaccel.batch.store.takes import Outcome, Take, key_of, seed_of
from ttsaccel.errors import Error, InputError, UnavailableError
from ttsaccel.tts import captions
from ttsaccel.tts.word_times import shifted
from ttsaccel.util.advice import Advice, Advised

DISK_FULL = {errno.ENOSPC, getattr(errno, "EDQUOT", errno.ENOSPC)}
LOWEST_RMS = -23  # dB: the range that shops usually take
HIGHEST_RMS = -18
BLOCKS_BETWEEN_PROGRESS = 20  # a book takes minutes to encode, and must still be stoppable


@contextmanager
def disk_errors_named() -> Iterator[None]:
    """Turn an OSError into UnavailableError if the disk is full, and otherwise into InputError."""
    try:
        yield
    except Error:
        raise
    except OSError as error:
        if error.errno in DISK_FULL:
            raise UnavailableError(Advised("The disk is full.", Advice.MAKE_ROOM)) from error
        raise InputError(f"Cannot use {error.filename or 'the folder'}: {error.strerror or error}.") from error


class ProgressAborted(Exception):
    """Carries what `progress` raised past the handlers for our own errors."""


class OutputWriter:
    """Writes the audio, the captions, the report and the export of one run, and gathers each row's `Result`.

    Args:
        plan: The checked job.
        journal: The output folder's journal, which must be locked.
        take_key: Gives the key of a row's first take.
        report_progress: Called now and then while a file is encoded. What it raises stops the job.
    """

    def __init__(
        self, plan: Plan, journal: Journal, take_key: Callable[[Row], str], report_progress: Callable[[], object]
    ) -> None:
        self.plan = plan
        self.settings = plan.settings
        self.journal = journal
        self.take_key = take_key
        self.report_progress = report_progress
        self.limited = self.settings.peak is not None
        self.series = ""  # the pattern of the numbered files
        if self.settings.output_dir:
            self.series = f"{self.settings.output_prefix or ''}*{self.settings.suffix}"
        self.results: dict[Output, list[Result]] = {}
        self.files: set[Path] = set()
        self.unwritten: set[Row] = set()  # the rows whose file could not be written

    def recipe(self, output: Output, source: str, with_tags: bool = True) -> str:
        """Hash all that goes into a file. Journals hold this key, so a new setting may join it only when it is set."""
        rows = [
            (self.take_key(row), row.start, float(row.before), float(row.after), row.chapter) for row in output.rows
        ]
        loudness = None if self.settings.loudness is None else float(self.settings.loudness)
        ingredients: list[object] = [source, rows, loudness, self.settings.whisper]
        if self.settings.encoder != EncoderSettings():
            ingredients.append(asdict(self.settings.encoder))
        if output.tags and with_tags:
            cover_digest = output.tags.cover.digest if output.tags.cover else None
            ingredients.append([output.tags.texts, cover_digest])
        if self.plan.dub:
            ingredients.append(self.plan.dub.digests)
        if self.plan.read_along:
            ingredients.append(self.plan.read_along.digests)
        return key_of(*ingredients)

    def finished_takes(self, output: Output) -> list[Take]:
        """Return the takes of a file that is up to date, or else none. Their audio is then not needed."""
        with disk_errors_named():
            entry = self.journal.written(output.path)
        if not entry or not self.journal.may_replace(entry):
            return []
        if not all(key in self.journal.takes for key in entry.takes):
            return []
        if entry.recipe != self.recipe(output, entry.source):
            if not self._tags_would_cost_takes(output, entry):
                return []
            message = "Files whose takes were deleted are kept without the book's tags. Delete them to render again."
            self.plan.diagnostics.note(Place(), message)
        elif entry.source != self.journal.source:  # the input was renamed, moved or exported
            source = self.journal.source
            with disk_errors_named():
                self.journal.add(replace(entry, source=source, recipe=self.recipe(output, source)))
        return [self.journal.takes[key] for key in entry.takes]

    def _tags_would_cost_takes(self, output: Output, entry: Written) -> bool:
        """A finished book from a release that wrote no tags must not be rendered again for tags nobody asked for."""
        if self.settings.gives_tags or entry.recipe != self.recipe(output, entry.source, with_tags=False):
            return False
        return not all(self.journal.audio_of(key).exists() for key in entry.takes)

    def write(self, output: Output, outcomes: Sequence[Outcome], audio: bool = True) -> None:
        """Write a file and its captions. If they cannot be written, their rows fail and the job goes on.

        Args:
            output: The file.
            outcomes: The take of each of its rows, or why the row has none.
            audio: False if only the captions may be out of date.

        Raises:
            UnavailableError: The disk is full.
        """
        takes = [outcome if isinstance(outcome, Take) else None for outcome in outcomes]
        starts = {}
        if any(takes):
            track = Track(output.rows, takes)
            starts = {placed.row: placed.start / track.rate for placed in track.placed}
            try:
                with disk_errors_named():
                    if audio:
                        self._write_audio(output, track)
                    self.files.add(output.path)
                    self._write_captions(output, track)
            except InputError as error:
                outcomes = [str(error)] * len(outcomes)
                self.unwritten.update(output.rows)
            except ProgressAborted as aborted:
                raise aborted.args[0] from None
        elif os.path.exists(output.path):
            outcomes = [f"{cause} {output.path.name} is left from an earlier run." for cause in outcomes]
        self.results[output] = [
            self.result(output, row, outcome, starts.get(row, 0))
            for row, outcome in zip(output.rows, outcomes, strict=True)
        ]

    def _write_audio(self, output: Output, track: Track) -> None:
        keys = [placed.take.key for placed in track.placed]
        is_complete = len(keys) == len(output.rows)
        recipe = self.recipe(output, self.journal.source) if is_complete else ""
        suffix = output.path.suffix.lower()
        chapters = track.chapters if suffix in TAGGED_SUFFIXES else []

        def blocks(part: Track = track) -> Iterator[np.ndarray]:
            return self._with_progress(part.blocks(self.journal.audio_of, self.settings.loudness, self.limited))

        with self.journal.writing(output.path, self.settings.force, recipe, keys, self.series) as file:
            if self.plan.dub:
                self.plan.dub.write(file, track, blocks, self._report_or_abort)
                return
            if self.plan.read_along:
                self.plan.read_along.write(file, track, blocks)
                return
            with Writer(file, suffix, track.rate, chapters, self.settings.encoder, output.tags) as writer:
                for block in blocks():
                    writer.write(block)
        self._note_level(output, writer.rms)

    def _write_captions(self, output: Output, track: Track) -> None:
        cues = track.captions() if output.captions else []
        for path in output.captions:
            text = captions.FORMATS[path.suffix](cues)
            self._write_text(path, text.encode("utf-8", "replace"), self.series)

    def _note_level(self, output: Output, rms: float) -> None:
        """Shops measure a file's RMS level, which counts its pauses. Loudness does not."""
        loudness = self.settings.loudness
        is_timed = any(row.start is not None for row in output.rows)
        if not self.limited or loudness is None or is_timed or LOWEST_RMS <= rms <= HIGHEST_RMS:
            return
        level = f"{output.path.name} has an RMS level of {rms:.1f} dB, and shops ask for {LOWEST_RMS} to {HIGHEST_RMS}."
        advice = f"For a shop, shorten its pauses or raise {flag('loudness')}."
        if rms > HIGHEST_RMS:
            advice = f"For a shop, lower {flag('loudness')}."
        self.plan.diagnostics.note(Place(), f"{level} {advice}")

    def _with_progress(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        for count, block in enumerate(blocks, 1):
            yield block
            if count % BLOCKS_BETWEEN_PROGRESS == 0:
                self._report_or_abort()

    def _report_or_abort(self) -> None:
        try:
            self.report_progress()
        except Exception as error:
            raise ProgressAborted(error) from None

    def _write_text(self, path: Path, data: bytes, series: str = "") -> None:
        entry = self.journal.written(path)
        digest = hashlib.sha256(data).hexdigest()
        is_current = entry and entry.digest == digest and entry.source == self.journal.source
        if not is_current:
            with self.journal.writing(path, self.settings.force, series=series) as file:
                file.write(data)
        self.files.add(path)

    def result(self, output: Output, row: Row, outcome: Outcome, start: float) -> Result:
        """Describe a row that starts `start` seconds into its file."""
        if isinstance(outcome, str):
            return Result.of(output, row, "failed", error=outcome)
        take = outcome
        warnings = list(take.warnings)
        shortfall = gain(take, self.settings.loudness, self.limited).shortfall
        if shortfall >= 0.5:
            warnings.append(f"Its peaks keep it {shortfall:.1f} dB below the loudness asked for.")
        cut_off = self.plan.dub.cut_off(start + take.samples / take.rate) if self.plan.dub else 0
        if cut_off:
            warnings.append("The film ends before this line does.")
        status = "done"
        rejected_takes = take.attempt
        if self.settings.verify and take.mismatch > verify.MOST_MISMATCH:
            status = "mismatch"
            rejected_takes = verify.retries_allowed(row)
            warnings.append(f"Whisper heard {take.heard[:200]!r}.")
        return Result.of(
            output,
            row,
            status,
            start=round(start, 3),
            duration=round(take.samples / take.rate, 3),
            overflow=max(take.overflow, cut_off),
            seed=take.seed,
            retries=take.retries + rejected_takes,
            warnings=tuple(warnings),
            spoken=tuple(text for _, _, text in take.segments),
            heard=take.heard if self.settings.verify else "",
            words=tuple(shifted(take.words or [], start)) if self.settings.needs_words else (),
            take_path=self.journal.audio_of(take.key),
        )

    def close(self, model: str) -> tuple[list[Result], list[Path]]:
        """Tidy the folder and write the report and the export, once every output has been kept or written.

        Args:
            model: The model's name, for the report.

        Returns:
            Each row's result and the job's files, both in order.
        """
        results = [result for output in self.plan.outputs for result in self.results[output]]
        if not any(result.error for result in results):
            with disk_errors_named():
                self._remove_leftovers()
                self.journal.compact()
        if self.settings.report:
            data = report.encode(model, results, self.settings.report.suffix)
            self._write_table(self.settings.report, data, "report")
        if self.settings.export:
            self._write_export(self.settings.export, results)
        audio_and_captions = [path for output in self.plan.outputs for path in (output.path, *output.captions)]
        paths = [*audio_and_captions, self.settings.report, self.settings.export]
        return results, [path for path in paths if path and path in self.files]

    def _write_export(self, path: Path, results: list[Result]) -> None:
        """The results know which takes `--verify` chose."""
        seeds = {}
        for (_, row), result in zip(self.plan.rows(), results, strict=True):
            seeds[row] = seed_of(row, self.settings.seed) if result.seed is None else result.seed
        self._write_table(path, export.encode(self.plan, path, seeds), "export")

    def _write_table(self, path: Path, data: bytes, noun: str) -> None:
        """A table is often open in a spreadsheet, which must not fail a job that is done."""
        try:
            with disk_errors_named():
                self._write_text(path, data)
        except InputError as error:
            self.plan.diagnostics.note(Place(), f"The {noun} was not written. {error}")

    def _remove_leftovers(self) -> None:
        """With a line or chapter deleted, the last number would go on holding a copy of the one before."""
        if not self.series or self.settings.chapters is not None:
            return
        current = {self.journal.name(path) for path in self.files}
        for name in self.journal.files.keys() - current:
            path = self.journal.folder / name
            entry = self.journal.written(path)
            is_ours = entry and entry.source in self.journal.own_sources and entry.series == self.series
            if not is_ours or "/" in name or path in self.plan.inputs:
                continue
            audio_is_current = path.stem + self.settings.suffix in current
            is_not_asked_for = path.suffix in captions.FORMATS and path.suffix not in self.settings.caption_suffixes
            if is_not_asked_for and audio_is_current:
                continue  # leaving out --srt does not delete captions
            path.unlink()
            self.plan.diagnostics.note(Place(), f"Removed {name}, which the job no longer makes.")
