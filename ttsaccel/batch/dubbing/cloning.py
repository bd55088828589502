"""Cuts reference clips from a film: a voice for each speaker, and an emotion for each line."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ttsaccel.audio.writer import Writer
from ttsaccel.batch.cues import TimedRow
from ttsaccel.batch.dubbing.film import Media, clock
from ttsaccel.batch.dubbing.sound import SoundReader
from ttsaccel.batch.rows import Diagnostics, Reference
from ttsaccel.batch.voices import folded

RATE = 24000  # the highest that any model listens at
SHORTEST = 1.0  # seconds of a cue that can stand alone
SHORTEST_PART = 0.05  # seconds of a cue that can be joined to others
SHORTEST_CLIP = 0.5  # seconds that a model needs
BORROWED = 2.0  # seconds that a cue gathers from its neighbours
VOICE = 8.0  # seconds that are gathered for a speaker. The flow model's time grows with them
LONGEST = 14.0  # seconds: the models hear no more than 15
SILENCE = 10 ** (-55 / 20)  # RMS
FADE = round(0.01 * RATE)  # samples at each cut, against clicks


class CueSound(NamedTuple):
    timed: TimedRow
    path: Path  # its samples, in numpy's format. A film has too many to hold
    seconds: float  # 0 if it is silent

    @property
    def speaker(self) -> str | None:
        return folded(self.timed.row.speaker) if self.timed.row.speaker else None


def faded(samples: np.ndarray) -> np.ndarray:
    distance_to_edge = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1])
    return samples * np.minimum(1, distance_to_edge / FADE, dtype=np.float32)


def cut_cues(film: Media, rows: Sequence[TimedRow], folder: Path) -> list[CueSound]:
    """The film's sound during each row, in order of time."""
    cues = []
    with SoundReader(film.path, RATE, channels=1) as reader:
        for index, timed in enumerate(sorted(rows, key=lambda timed: timed.start)):
            end = min(timed.end, timed.start + LONGEST)
            [samples] = reader.read(round(timed.start * RATE), round(end * RATE))
            path = folder / f"cue-{index}.npy"
            seconds = len(samples) / RATE
            if seconds < SHORTEST_PART or samples.std() < SILENCE:
                seconds = 0
            else:
                np.save(path, faded(samples).astype(np.float16))
            cues.append(CueSound(timed, path, seconds))
    return cues


def gather(cues: Sequence[CueSound], seconds: float) -> list[CueSound]:
    """The first of these that are audible, until they last so long."""
    chosen = []
    total = 0.0
    for cue in cues:
        if total >= seconds:
            break
        if cue.seconds:
            chosen.append(cue)
            total += cue.seconds
    return chosen


class ClipCutter:
    """Makes reference clips for a film's rows.

    Args:
        film: The film.
        rows: All the rows of its subtitles.
        folder: An empty folder for the clips, which must last as long as the job.
        diagnostics: Takes a note for each cue that had to borrow.
    """

    def __init__(self, film: Media, rows: Sequence[TimedRow], folder: Path, diagnostics: Diagnostics) -> None:
        self.film = film
        self.folder = folder
        self.diagnostics = diagnostics
        self.cues = cut_cues(film, rows, folder)
        self._voices: dict[str, Reference] = {}
        self._own_clips: dict[Path, Reference] = {}

    @property
    def audible(self) -> bool:
        """Whether the cues together have enough sound for a clip. If not, none can be asked for."""
        return sum(cue.seconds for cue in self.cues) >= SHORTEST_CLIP

    def voice(self, cue: CueSound) -> Reference:
        """From the longest cues of this one's speaker. If no speaker is named, only its own sound is surely theirs."""
        if cue.speaker is None:
            return self.own_clip(cue)
        if cue.speaker not in self._voices:
            theirs = [other for other in self.cues if other.speaker == cue.speaker]
            chosen = gather(sorted(theirs, key=lambda other: -other.seconds), VOICE)
            if sum(other.seconds for other in chosen) < SHORTEST:
                self._voices[cue.speaker] = self.own_clip(cue)
            else:
                self._voices[cue.speaker] = self._join(chosen, f"{cue.timed.row.speaker} in {self.film.path.name}")
        return self._voices[cue.speaker]

    def own_clip(self, cue: CueSound) -> Reference:
        """The cue's sound. One that is too short or silent borrows from the nearest, its own speaker's first."""
        if cue.path not in self._own_clips:
            chosen = [cue]
            if cue.seconds < SHORTEST:
                fault = "too short" if cue.seconds else "silent in the film"
                self.diagnostics.note(cue.timed.row.place, f"The cue is {fault}, so it borrows its neighbours' sound.")
                chosen = gather(self._nearest_first(cue), BORROWED)
            self._own_clips[cue.path] = self._join(chosen, f"{self.film.path.name} at {clock(cue.timed.start)}")
        return self._own_clips[cue.path]

    def _nearest_first(self, cue: CueSound) -> list[CueSound]:
        def distance(other: CueSound) -> tuple[bool, float]:
            return other.speaker != cue.speaker, abs(other.timed.start - cue.timed.start)

        return sorted(self.cues, key=distance)

    def _join(self, cues: list[CueSound], name: str) -> Reference:
        in_order = sorted(cues, key=lambda cue: cue.timed.start)
        samples = np.concatenate([np.load(cue.path) for cue in in_order]).astype(np.float32)
        samples = samples[: round(LONGEST * RATE)]
        file = io.BytesIO()
        with Writer(file, ".flac", RATE) as writer:
            writer.write(samples)
        digest = hashlib.sha256(file.getvalue()).hexdigest()
        path = self.folder / f"{digest}.flac"
        path.write_bytes(file.getvalue())
        return Reference(name, path, digest)
