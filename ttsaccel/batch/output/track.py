"""Lays takes out on a track and mixes it, holding only the takes that sound at that moment."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from ttsaccel.audio import limiter
from ttsaccel.audio.writer import BLOCK, Chapter
from ttsaccel.batch.rows import Row
from ttsaccel.batch.store.takes import Take
from ttsaccel.errors import InputError
from ttsaccel.tts.captions import Caption, cues, readable
from ttsaccel.tts.word_times import shifted

CEILING = -1.0  # dBFS, of a take whose loudness is set


class Placed(NamedTuple):
    """A take at its place on a track."""

    row: Row
    take: Take
    start: int  # samples


class Track:
    """The timeline of one output.

    Args:
        rows: The output's rows, in order.
        takes: The take of each row. A row that failed has None, and is left out. At least one must have a take.

    Attributes:
        rate: The takes' sample rate.
        length: The track's length in samples.
        placed: Each take with its start, in the order of the rows.
        chapters: The chapter marks.
    """

    def __init__(self, rows: Sequence[Row], takes: Sequence[Take | None]) -> None:
        self.rate = next(take.rate for take in takes if take)
        self.length = 0
        self.placed: list[Placed] = []
        chapter_titles = []
        chapter_starts = []
        position = 0
        for row, take in zip(rows, takes, strict=True):
            if row.start is not None:
                position = self._samples(row.start)
            if row.chapter is not None:
                chapter_titles.append(row.chapter)
                chapter_starts.append(position / self.rate)
            position += self._samples(row.before)
            if take:
                self.placed.append(Placed(row, take, position))
                position += take.samples
            position += self._samples(row.after)
            self.length = max(self.length, position)
        chapter_ends = [*chapter_starts[1:], self.length / self.rate]
        self.chapters: list[Chapter] = list(zip(chapter_titles, chapter_starts, chapter_ends, strict=False))

    def _samples(self, seconds: float) -> int:
        # Without the float's noise, so that 3 * 0.35 s and an exported 1050 ms are the same length.
        return round(round(seconds, 9) * self.rate)

    def blocks(
        self, audio_of: Callable[[str], Path], loudness: float | None, limited: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield the track's samples, a block at a time. Takes that overlap are mixed, and do not clip.

        Args:
            audio_of: Gives the path of a take's audio from its key.
            loudness: The LUFS to bring each take to, or None to leave it as it is.
            limited: Whether a limiter follows. If so, gain is not held back for peaks, and samples may pass 1.

        Raises:
            InputError: A stored take is damaged.
        """
        in_order = sorted(self.placed, key=lambda placed: placed.start)
        mixed = self._mixed(deque(in_order), audio_of, loudness, limited)
        overlaps = any(later.start < earlier.start + earlier.take.samples for earlier, later in pairwise(in_order))
        return limiter.limited(mixed, CEILING, self.rate) if overlaps and not limited else mixed

    def _mixed(
        self, waiting: deque[Placed], audio_of: Callable[[str], Path], loudness: float | None, limited: bool
    ) -> Iterator[np.ndarray]:
        sounding: list[tuple[int, np.ndarray]] = []  # each take's start and samples
        for block_start in range(0, self.length, BLOCK):
            block_end = min(block_start + BLOCK, self.length)
            while waiting and waiting[0].start < block_end:
                _, take, start = waiting.popleft()
                samples = samples_of(take, audio_of(take.key))
                decibels = gain(take, loudness, limited).applied
                sounding.append((start, samples * 10 ** (decibels / 20)))
            block = np.zeros(block_end - block_start, np.float32)
            for start, samples in sounding:
                part = samples[max(0, block_start - start) : block_end - start]
                offset = max(0, start - block_start)
                block[offset : offset + len(part)] += part
            sounding = [(start, samples) for start, samples in sounding if start + len(samples) > block_end]
            yield block

    def captions(self) -> list[Caption]:
        """Return the cues of the takes that have their words, in order of time."""
        captions = []
        for row, take, start in self.placed:
            captions += cues(shifted(take.words or [], start / self.rate), row.text)
        return readable(sorted(captions, key=lambda caption: caption.start))


def samples_of(take: Take, path: Path) -> np.ndarray:
    """Read a stored take.

    Raises:
        InputError: The file is damaged. It is deleted, so that the next run renders the take again.
    """
    try:
        samples, _ = soundfile.read(path, dtype="float32")
    except soundfile.SoundFileError:
        samples = np.zeros(0, np.float32)
    if len(samples) != take.samples:
        path.unlink(missing_ok=True)
        raise InputError(f"The stored take {path.name} was damaged. Run the job again to render it anew.")
    return samples


class Gain(NamedTuple):
    """A take's change of level, in decibels."""

    applied: float
    shortfall: float  # by which its peak keeps it below the target


def gain(take: Take, target: float | None, limited: bool = False) -> Gain:
    """Return the gain that brings a take to `target` LUFS. With no limiter to follow, its peak may cap the gain."""
    if target is None or take.loudness is None:
        return Gain(0, 0)
    wanted = target - take.loudness
    if limited:
        return Gain(wanted, 0)
    headroom = CEILING - 20 * math.log10(take.peak)
    return Gain(applied=min(wanted, headroom), shortfall=max(0, wanted - headroom))
