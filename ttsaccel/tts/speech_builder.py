"""Joins one utterance's rendered segments and its silences into a `Speech`."""

import numpy as np

from ttsaccel.audio.reader import Clip
from ttsaccel.errors import Error
from ttsaccel.models.family import SegmentState
from ttsaccel.tts.speech import Speech, Word
from ttsaccel.tts.timeline import Timeline
from ttsaccel.tts.utterance import Utterance
from ttsaccel.tts.word_times import shifted, time_words
from ttsaccel.util import request_warnings

MIN_SPEED = 0.75  # to fill a `duration`. Slower sounds drunk, so silence fills the rest


class SpeechBuilder:
    """Collects one utterance's rendered segments, and joins them.

    Attributes:
        error: What ended this utterance. It ends no other.
    """

    def __init__(self, utterance: Utterance) -> None:
        self.utterance = utterance
        self.error: Error | None = None
        self._segments = utterance.script.segments
        self._timeline = Timeline(utterance)
        self._silences = [self._timeline.silence_before(index, segment) for index, segment in enumerate(self._segments)]
        self._final_silence = self._timeline.pause_length(utterance.script.final_pause)
        self._awaiting_speed: list[SegmentState] = []
        self._rendered: list[tuple[SegmentState, np.ndarray, list[Word]]] = []

    @property
    def done(self) -> bool:
        return self.error is not None or len(self._rendered) == len(self._segments)

    def add_decoded(self, state: SegmentState) -> list[SegmentState]:
        """Return the segments that can be rendered, now that this one is decoded.

        The segments of a `duration` share one speed, so they all wait for the last.
        """
        family = self.utterance.family
        options = self.utterance.options
        if options.duration is None:
            return [state]
        self._awaiting_speed.append(state)
        if len(self._awaiting_speed) < len(self._segments):
            return []

        silence = sum(self._silences) + self._final_silence
        available = round(options.duration * family.sample_rate) - silence
        natural_length = sum(family.length(decoded) for decoded in self._awaiting_speed)
        if natural_length > available:
            available = min(natural_length, available + round(options.slack * family.sample_rate))
        exact_speed = natural_length / max(available, 1)
        for decoded in self._awaiting_speed:
            decoded.speed = min(max(exact_speed, MIN_SPEED), options.max_speed)
        return self._awaiting_speed

    def add_rendered(self, state: SegmentState, samples: np.ndarray) -> None:
        """Keep the next segment's sound, and time its words if they are wanted."""
        utterance = self.utterance
        words = []
        if utterance.aligner is not None:
            segment = self._segments[len(self._rendered)]
            with request_warnings.collect(utterance.warnings), utterance.timings.of("words"):
                words = time_words(utterance.aligner, Clip(samples, utterance.family.sample_rate), [segment])
        self._rendered.append((state, samples, words))

    def outcome(self) -> Speech | Error:
        """Join the segments and their silences. Call it once, when `done`."""
        if self.error is not None:
            return self.error
        timeline = self._timeline
        audio = []
        segments = []
        words = []
        for silence, (state, samples, segment_words) in zip(self._silences, self._rendered, strict=True):
            audio.append(timeline.add_silence(silence))
            audio.append(samples)
            timeline.add_sound(samples)
            segments.append(timeline.end_segment(state))
            words += shifted(segment_words, segments[-1].start)
        audio.append(timeline.add_silence(self._final_silence))

        options = self.utterance.options
        overflow = 0.0
        if options.duration is not None:
            spare = round(options.duration * timeline.sample_rate) - timeline.position
            excess = -spare - round(options.slack * timeline.sample_rate)
            if spare >= 0:
                audio.append(timeline.add_silence(spare))
            elif excess > 0:
                overflow = excess / timeline.sample_rate
                limit = options.duration + options.slack
                self.utterance.warnings.append(
                    f"The speech runs {overflow:.2f} s past {limit:g} s at max_speed={options.max_speed:g}."
                )
        return timeline.speech(np.concatenate(audio), segments, words, overflow)
