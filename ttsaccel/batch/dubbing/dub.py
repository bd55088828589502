"""The part of a batch that is about its film: the checks, the voices and emotions, and the dubbed file."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ttsaccel.batch import cues
from ttsaccel.batch.dubbing import mixing
from ttsaccel.batch.dubbing.cloning import ClipCutter
from ttsaccel.batch.dubbing.film import clock, inspect
from ttsaccel.batch.dubbing.sound import SoundReader
from ttsaccel.batch.output import dub_track, video
from ttsaccel.batch.output.track import Track
from ttsaccel.batch.rows import Diagnostics, Place, Reference, Row
from ttsaccel.batch.settings import Settings
from ttsaccel.batch.voices import digest, folded
from ttsaccel.errors import InputError
from ttsaccel.tts.planner import Planner
from ttsaccel.tts.voice_cache import BUILT_IN

RATE = 48000
BIT_RATE_PER_CHANNEL = 96_000
SHORTEST_CUE = 0.05  # seconds of a cue that must lie inside the film
EMOTION_SOURCES = {"emo_audio_prompt", "emo_vector", "emo_text", "use_emo_text"}


class Dub:
    """A film that has been read to its end, and found fit for these subtitles.

    Args:
        settings: The job's, with a `video` and an `output`.
        rows: Those of the subtitles or the manifest. Their durations, voices and emotions are changed in place.
        diagnostics: Takes the problems and notes about single cues.
        decisions: The input's, from `History`. They keep each speaker's voice through edits to the cues.

    Raises:
        MissingError: The film or the background does not exist.
        InputError: Either is damaged, the background has no sound, or the output cannot hold the film.
    """

    def __init__(
        self, settings: Settings, rows: Sequence[Row], diagnostics: Diagnostics, decisions: dict[str, Any]
    ) -> None:
        assert settings.video and settings.output
        self.settings = settings
        self.rows = rows
        self.diagnostics = diagnostics
        self.decisions = decisions
        self.folder = settings.output.parent
        self.suffix = settings.output.suffix.lower()
        encoder = replace(settings.encoder, sample_rate=settings.sample_rate or RATE)
        encoder.check(".aac", subject="the dub's sound")
        self.film = inspect(settings.video, needs_picture=True)
        self.bed = inspect(settings.background, needs_picture=False) if settings.background else self.film
        self.copy = video.FilmCopy(self.film, self.suffix)
        for message in (*self.film.notes, *self.copy.notes):
            diagnostics.note(Place(), message)
        if self.film.seconds - self.bed.seconds > 1:
            ends = f"{self.bed.path.name} ends at {clock(self.bed.seconds)}"
            diagnostics.note(Place(), f"{ends}, before the film. After that the lines are spoken over silence.")
        self._fit_cues()
        self._clips = tempfile.TemporaryDirectory(prefix="ttsaccel-clips-")  # removed with this object

    def _fit_cues(self) -> None:
        end = self.film.seconds
        for timed in cues.timed_rows(self.rows):
            place = timed.row.place
            if timed.start > end - SHORTEST_CUE:
                late = f"The cue starts after the end of {self.film.path.name}, at {clock(end)}."
                self.diagnostics.problem(place, f"{late} Are these subtitles for another cut of the film?")
            elif timed.end > end + SHORTEST_CUE:
                self.diagnostics.note(place, "The cue lasts past the end of the film, so it is shortened.")
                timed.row.options = timed.row.options | {"duration": round(end - timed.start, 3)}

    def gives_voice(self, row: Row) -> bool:
        """Whether the row's voice is left to the film."""
        return not self.settings.voice and not row.has_own_voice

    def cast(self, planner: Planner) -> None:
        """Gives each row the voice and the emotion that the user has not, as far as the model can take them."""
        voiceless = [row for row in self.rows if self.gives_voice(row)]
        self._weigh_emotions(planner)
        if planner.model == "nano":
            self._cast_built_in(voiceless)
            return
        emotionless = [row for row in self.rows if row.film_emotion]
        if not voiceless and not emotionless:
            return

        folder = Path(self._clips.name)
        cutter = ClipCutter(self.film, cues.timed_rows(self.rows), folder, self.diagnostics, self.decisions)
        if not cutter.audible:
            silent = f"{self.film.path.name} is silent during its cues"
            if voiceless:
                raise InputError(
                    f"{silent}, so no voice can be cloned from it. Give a voice, or check the cues' times."
                )
            self.diagnostics.note(Place(), f"{silent}, so the lines take no emotion from it.")
            return
        for row in voiceless:
            row.voice = cutter.voice(row)
        for row in emotionless:
            row.options = row.options | {"emo_audio_prompt": cutter.own_clip(row)}
            if row.film_emotion != 1:
                row.options["emo_alpha"] = row.film_emotion

    def _weigh_emotions(self, planner: Planner) -> None:
        """Settles each row's `film_emotion`. A manifest may already have given it."""
        takes_emotion = "emo_audio_prompt" in planner.keywords
        for row in self.rows:
            if takes_emotion and row.film_emotion is None and not EMOTION_SOURCES & row.options.keys():
                row.film_emotion = self.settings.defaults.get("emotion_weight", 1)
            elif row.film_emotion and not takes_emotion:
                message = f"emotion_weight has no effect, as model {planner.model} takes no emotion."
                self.diagnostics.note(row.place, message)
                row.film_emotion = None

    def _cast_built_in(self, rows: Sequence[Row]) -> None:
        """Speakers take the built-in voices by turns, in the order in which they were first heard."""
        if rows:
            self.diagnostics.note(Place(), "nano cannot clone voices, so the film's speakers get its built-in ones.")
        voices = [Reference(name, path, digest(path)) for name, path in BUILT_IN.items()]
        speakers = self.decisions.setdefault("speakers", [])
        for row in rows:
            speaker = folded(row.speaker or "")
            if speaker not in speakers:
                speakers.append(speaker)
            row.voice = voices[speakers.index(speaker) % len(voices)]

    @cached_property
    def digests(self) -> list[str]:
        """Of the files that, beside its takes, decide the dubbed film."""
        return [digest(path) for path in dict.fromkeys([self.film.path, self.bed.path])]

    def cut_off(self, end: float) -> float:
        """The seconds that the film's end takes from speech that lasts until this second."""
        lost = end - self.film.seconds
        return round(lost, 3) if lost > SHORTEST_CUE else 0

    def write(
        self,
        file: BinaryIO,
        track: Track,
        speech: Callable[[], Iterable[np.ndarray]],
        report_progress: Callable[[], object],
    ) -> None:
        """Write the dubbed film.

        Args:
            file: The new file.
            track: Our lines.
            speech: Gives the track's blocks, each time that it is called.
            report_progress: Called now and then. What it raises stops the work.
        """
        channels = min(2, self.bed.channels)
        kind = dub_track.DubFormat(
            rate=self.settings.sample_rate or RATE,
            channels=channels,
            bit_rate=1000 * self.settings.bitrate if self.settings.bitrate else channels * BIT_RATE_PER_CHANNEL,
            lang=self.settings.defaults.get("lang", "").lower(),
        )
        lowered = [] if self.settings.background else self._lines(track)

        def mix() -> Iterator[np.ndarray]:
            with SoundReader(self.bed.path, kind.rate, channels) as bed:
                yield from mixing.mixed_blocks(speech(), track.rate, bed, lowered, self.film.seconds)

        # Beside the output, since the system's temporary folder may be in memory.
        with tempfile.TemporaryFile(dir=self.folder) as track_file:
            encoded = dub_track.encode_under(self.settings.peak or 0, track_file, mix, kind)
            self.copy.write(file, encoded, report_progress)

    def _lines(self, track: Track) -> list[mixing.Span]:
        """When either the film's actor or our voice speaks. A row that failed leaves the original as it is."""
        ends = {placed.row: (placed.start + placed.take.samples) / track.rate for placed in track.placed}
        spoken = [timed for timed in cues.timed_rows(self.rows) if timed.row in ends]
        return [(timed.start, max(timed.end, ends[timed.row])) for timed in spoken]
