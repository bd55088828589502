"""Times the words of takes from their stored audio, so that captions never need speech to be rendered again."""

from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import numpy as np

from ttsaccel.audio.reader import Clip
from ttsaccel.batch.dubbing.sound import SoundReader
from ttsaccel.batch.output.track import Placed, Track, samples_of
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.rows import Output, Row
from ttsaccel.batch.store.takes import Take, TakeRequest
from ttsaccel.models.aligner import Aligner
from ttsaccel.tts.planner import Planner
from ttsaccel.tts.word_times import align
from ttsaccel.util import request_warnings


class WordTimer:
    """Gives takes their `words`. Those that were aligned are stored, and those that were only spread evenly are not.

    Args:
        plan: The checked job, whose journal must be locked. It gets a note where alignment fails.
        planner: Finds each row's written words.
        aligner: Finds when they are said.
        model: The fingerprint of the model that made the takes.
    """

    def __init__(self, plan: Plan, planner: Planner, aligner: Aligner, model: str) -> None:
        self.plan = plan
        self.journal = plan.journal
        self.planner = planner
        self.aligner = aligner
        self.model = model
        self._tried: set[str] = set()  # identical rows share a take

    def time_take(self, row: Row, take: Take) -> None:
        """Time a take whose audio is stored.

        Raises:
            InputError: The audio is damaged.
        """
        if self._needs_aligning(row, take):
            self._align(row, take, samples_of(take, self.journal.audio_of(take.key)))

    def time_finished_file(self, output: Output, takes: Sequence[Take]) -> Generator[Row, None, None]:
        """Time the takes of a file that is up to date, and yield each row as it is done.

        Raises:
            InputError: The audio is damaged.
        """
        deleted = []
        for placed in Track(output.rows, takes).placed:
            if self.journal.audio_of(placed.take.key).exists():
                self.time_take(placed.row, placed.take)
                yield placed.row
            elif self._needs_aligning(placed.row, placed.take):
                deleted.append(placed)
        if deleted:
            yield from self._time_from_file(output.path, deleted)

    def _time_from_file(self, path: Path, deleted: list[Placed]) -> Iterator[Row]:
        """A user may delete the takes of a finished file, which still holds their sound."""
        with SoundReader(path, deleted[0].take.rate, channels=1) as reader:
            for row, take, start in sorted(deleted, key=lambda placed: placed.start):
                if self._needs_aligning(row, take):
                    [samples] = reader.read(start, start + take.samples)
                    self._align(row, take, samples)
                yield row

    def _needs_aligning(self, row: Row, take: Take) -> bool:
        """It does not if this aligner has timed it, here or for another job that shares the store."""
        if take.aligner == self.aligner.name or take.key in self._tried:
            return False
        shared = self.journal.shared.get(take.key) if self.journal.shared else None
        if shared is None or shared.aligner != self.aligner.name or shared.size != take.size:
            return True
        take.words = shared.words
        take.aligner = shared.aligner
        self.journal.add(take, TakeRequest(row, take.seed, self.model))
        return False

    def _align(self, row: Row, take: Take, samples: np.ndarray) -> None:
        self._tried.add(take.key)
        with request_warnings.collect([]):  # they were given when the file was checked
            script = self.planner.script(row.text, self.planner.resolve_options(row.options))
        failures: list[str] = []
        with request_warnings.collect(failures):
            words = align(self.aligner, Clip(samples, take.rate), script.segments, take.segments)
        if any(word.estimated for word in words):
            if take.aligner is None:  # another aligner's times are better than none
                take.words = words
                for message in failures:
                    self.plan.diagnostics.note(row.place, message)
            return
        take.words = words
        take.aligner = self.aligner.name
        self.journal.add(take, TakeRequest(row, take.seed, self.model))
        if self.journal.shared:
            self.journal.shared.update(take)
