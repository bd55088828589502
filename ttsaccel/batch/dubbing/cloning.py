"""Cuts reference clips from a film: a voice for each speaker, and an emotion for each line."""

import hashlib
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ttsaccel.audio.reader import mixed_down
from ttsaccel.audio.writer import Writer
from ttsaccel.batch.cues import TimedRow
from ttsaccel.batch.dubbing.film import Media, clock
from ttsaccel.batch.dubbing.sound import SoundReader
from ttsaccel.batch.rows import Diagnostics, Reference, Row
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


class Span(NamedTuple):
    """When someone speaks in the film, in seconds. The order of the fields is that of the stored decisions."""

    start: float
    end: float
    speaker: str | None


def faded(samples: np.ndarray) -> np.ndarray:
    distance_to_edge = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1])
    return samples * np.minimum(1, distance_to_edge / FADE, dtype=np.float32)


def span_of(timed: TimedRow) -> Span:
    speaker = folded(timed.row.speaker) if timed.row.speaker else None
    return Span(timed.start, timed.end, speaker)


class ClipCutter:
    """Makes reference clips for a film's rows.

    A clip that is joined from several cues stays as it was first made, so that an edit to one cue changes no other.

    Args:
        film: The film.
        rows: All the rows of its subtitles.
        folder: An empty folder for the clips, which must last as long as the job.
        diagnostics: Takes a note for each cue that had to borrow.
        decisions: The input's, from `History`. They get the spans of each joined clip.
    """

    def __init__(
        self, film: Media, rows: Sequence[TimedRow], folder: Path, diagnostics: Diagnostics, decisions: dict[str, Any]
    ) -> None:
        self.film = film
        self.folder = folder
        self.diagnostics = diagnostics
        self._span_of = {timed.row: span_of(timed) for timed in rows}
        self._cues = sorted(self._span_of.values(), key=lambda cue: cue.start)
        self._joined: dict[str, list[Span]] = decisions.setdefault("clips", {})
        for key, spans in self._joined.items():
            self._joined[key] = [Span(*span) for span in spans]
        self._paths: dict[Span, Path] = {}  # the samples, in numpy's format. A film has too many to hold
        self._seconds: dict[Span, float] = {}  # 0 where the film is silent
        self._cut({*self._cues, *(span for spans in self._joined.values() for span in spans)})
        self._voices: dict[str, Reference] = {}
        self._own_clips: dict[Row, Reference] = {}

    def _cut(self, spans: Iterable[Span]) -> None:
        with SoundReader(self.film.path, RATE, channels=1) as mono, SoundReader(self.film.path, RATE, 2) as stereo:
            for index, span in enumerate(sorted(spans, key=lambda span: span.start)):
                end = min(span.end, span.start + LONGEST)
                bounds = (round(span.start * RATE), round(end * RATE))
                [samples] = mono.read(*bounds)
                if self.film.channels == 2 and len(samples) and samples.std() < SILENCE:
                    samples = mixed_down(samples, stereo.read(*bounds)[0], channels=2)  # they may cancel
                seconds = len(samples) / RATE
                if seconds < SHORTEST_PART or samples.std() < SILENCE:
                    seconds = 0
                else:
                    self._paths[span] = self.folder / f"cue-{index}.npy"
                    np.save(self._paths[span], faded(samples).astype(np.float16))
                self._seconds[span] = seconds

    def _length(self, spans: Iterable[Span]) -> float:
        return sum(self._seconds[span] for span in spans)

    @property
    def audible(self) -> bool:
        """Whether the cues together have enough sound for a clip. If not, none can be asked for."""
        return self._length(self._cues) >= SHORTEST_CLIP

    def voice(self, row: Row) -> Reference:
        """From the longest cues of the row's speaker. If no speaker is named, only its own sound is surely theirs."""
        speaker = self._span_of[row].speaker
        if speaker is None:
            return self.own_clip(row)
        if speaker not in self._voices:
            key = f"voice of {speaker}"
            theirs = [cue for cue in self._cues if cue.speaker == speaker]
            longest_first = sorted(theirs, key=lambda cue: -self._seconds[cue])
            chosen = self._earlier(key) or self._gather(longest_first, VOICE)
            if self._length(chosen) < SHORTEST:
                self._voices[speaker] = self.own_clip(row)
            else:
                self._joined[key] = chosen
                self._voices[speaker] = self._join(chosen, f"{row.speaker} in {self.film.path.name}")
        return self._voices[speaker]

    def own_clip(self, row: Row) -> Reference:
        """The cue's sound. One that is too short or silent borrows from the nearest, its own speaker's first."""
        if row not in self._own_clips:
            cue = self._span_of[row]
            chosen = [cue]
            if self._seconds[cue] < SHORTEST:
                fault = "too short" if self._seconds[cue] else "silent in the film"
                self.diagnostics.note(row.place, f"The cue is {fault}, so it borrows its neighbours' sound.")
                key = f"cue from {cue.start:.3f} to {cue.end:.3f} of {cue.speaker}"
                chosen = self._earlier(key) or self._gather(self._nearest_first(cue), BORROWED)
                self._joined[key] = chosen
            self._own_clips[row] = self._join(chosen, f"{self.film.path.name} at {clock(cue.start)}")
        return self._own_clips[row]

    def _earlier(self, key: str) -> list[Span]:
        """The spans that a clip was joined from, unless the film or the cues now show that they were wrong."""
        spans = self._joined.get(key, [])
        is_confirmed = False
        for span in spans:
            middle = (span.start + span.end) / 2
            speakers = {cue.speaker for cue in self._cues if cue.start <= middle <= cue.end}
            is_someone_else = bool(speakers) and span.speaker not in speakers
            if is_someone_else or not self._seconds[span]:
                return []
            is_confirmed |= span.speaker in speakers
        return spans if is_confirmed else []

    def _gather(self, cues: Sequence[Span], seconds: float) -> list[Span]:
        """The first of these that are audible, until they last so long."""
        chosen: list[Span] = []
        for cue in cues:
            if self._length(chosen) >= seconds:
                break
            if self._seconds[cue]:
                chosen.append(cue)
        return chosen

    def _nearest_first(self, cue: Span) -> list[Span]:
        def distance(other: Span) -> tuple[bool, float]:
            return other.speaker != cue.speaker, abs(other.start - cue.start)

        return sorted(self._cues, key=distance)

    def _join(self, spans: list[Span], name: str) -> Reference:
        in_order = sorted(spans, key=lambda span: span.start)
        samples = np.concatenate([np.load(self._paths[span]) for span in in_order]).astype(np.float32)
        samples = samples[: round(LONGEST * RATE)]
        file = io.BytesIO()
        with Writer(file, ".flac", RATE) as writer:
            writer.write(samples)
        digest = hashlib.sha256(file.getvalue()).hexdigest()
        path = self.folder / f"{digest}.flac"
        path.write_bytes(file.getvalue())
        return Reference(name, path, digest)
