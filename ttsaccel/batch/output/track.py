"""Lays takes out on a track and writes it, holding only the takes that sound at that moment."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysubs2
import soundfile

from ttsaccel.audio.writer import BLOCK, Chapter
from ttsaccel.batch.readers import tags
from ttsaccel.batch.rows import Row
from ttsaccel.batch.store.takes import Take
from ttsaccel.errors import InputError

CEILING = -1.0  # dBFS, of a take whose loudness is set


class Placed(NamedTuple):
    row: Row
    take: Take
    start: int  # samples


class Track:
    """A row that failed has no take, and is left out."""

    def __init__(self, rows: Sequence[Row], takes: Sequence[Take | None]) -> None:
        self.rate = rate = next(take.rate for take in takes if take)
        self.placed, self.length = list[Placed](), 0
        at, openings = 0, list[tuple[str, float]]()
        for row, take in zip(rows, takes, strict=True):
            at = at if row.start is None else round(row.start * rate)
            if row.chapter is not None:
                openings.append((row.chapter, at / rate))
            at += round(row.before * rate)
            if take:
                self.placed.append(Placed(row, take, at))
                at += take.samples
            at += round(row.after * rate)
            self.length = max(self.length, at)
        ends = [*(start for _, start in openings[1:]), self.length / rate]
        self.chapters: list[Chapter] = [(*opening, end) for opening, end in zip(openings, ends, strict=False)]

    def blocks(self, audio_of: Callable[[str], Path], loudness: float | None) -> Iterator[np.ndarray]:
        """Cues that overlap are mixed."""
        waiting, sounding = sorted(self.placed, key=lambda placed: -placed.start), list[tuple[int, np.ndarray]]()
        for first in range(0, self.length, BLOCK):
            block = np.zeros(min(BLOCK, self.length - first), np.float32)
            last = first + len(block)
            while waiting and waiting[-1].start < last:
                _, take, start = waiting.pop()
                sounding.append((start, samples_of(take, audio_of(take.key)) * 10 ** (gain(take, loudness)[0] / 20)))
            for start, samples in sounding:
                part = samples[max(0, first - start) : last - start]
                block[max(0, start - first) :][: len(part)] += part
            sounding = [(start, samples) for start, samples in sounding if start + len(samples) > last]
            yield block.clip(-1, 1)

    def subtitles(self) -> str:
        """A row of one segment keeps its written words. Longer ones have a cue a segment, as it was spoken."""
        cues = pysubs2.SSAFile()
        for row, take, start in self.placed:
            for begin, end, spoken in take.segments:
                text = tags.unmarked(spoken if take.segments[1:] else tags.untagged(row.text))
                first, last = (round(1000 * (start / self.rate + time)) for time in (begin, end))
                # A player would take these for markup.
                cues.append(pysubs2.SSAEvent(first, last, text.translate(str.maketrans("<>{}\\", "‹›()/"))))
        cues.sort()
        return cues.to_string("srt")


def samples_of(take: Take, path: Path) -> np.ndarray:
    try:
        samples = soundfile.read(path, dtype="float32")[0]
    except soundfile.SoundFileError:
        samples = np.zeros(0, np.float32)
    if len(samples) != take.samples:
        path.unlink(missing_ok=True)
        raise InputError(f"The stored take {path.name} was damaged. Run the job again to render it anew.")
    return samples


def gain(take: Take, target: float | None) -> tuple[float, float]:
    """The decibels to add, and those by which the take's peak keeps it short of the target."""
    if target is None or take.loudness is None:
        return 0, 0
    wanted, room = target - take.loudness, CEILING - 20 * float(np.log10(take.peak))
    return min(wanted, room), max(0, wanted - room)
