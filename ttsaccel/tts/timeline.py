"""Where an utterance's silences and segments fall in its audio. `infer` and `stream` both ask here, so they agree."""

import numpy as np

from ttsaccel.models.family import SegmentState
from ttsaccel.text.frontend import TextSegment
from ttsaccel.tts.speech import Segment, Speech, Word
from ttsaccel.tts.utterance import Utterance


class Timeline:
    """Counts the samples of one utterance as they are laid end to end.

    Attributes:
        position: The number of samples so far.
    """

    def __init__(self, utterance: Utterance) -> None:
        self.utterance = utterance
        self.sample_rate = utterance.family.sample_rate
        self.position = 0
        self._segment_start = 0

    def pause_length(self, seconds: float) -> int:
        """Return the number of samples in a pause."""
        return int(self.sample_rate * seconds)

    def silence_before(self, index: int, segment: TextSegment) -> int:
        """Return the samples of silence ahead of a segment: its pause tag, or else `interval_silence`."""
        if segment.pause is not None:
            return self.pause_length(segment.pause)
        if index == 0:
            return 0
        return self.pause_length(self.utterance.options.interval_silence / 1000)

    def add_silence(self, length: int) -> np.ndarray:
        """Count `length` samples of silence between segments, and return them."""
        self.position += length
        self._segment_start = self.position
        return np.zeros(length, np.float32)

    def add_sound(self, samples: np.ndarray) -> None:
        """Count some or all of the current segment's sound."""
        self.position += len(samples)

    def end_segment(self, state: SegmentState) -> Segment:
        """Describe the segment whose last sound was just added."""
        segment = Segment(
            text=state.text,
            start=self._segment_start / self.sample_rate,
            end=self.position / self.sample_rate,
            codes=state.codes,
            finish_reason=state.finish_reason,
            retries=state.retries,
        )
        self._segment_start = self.position
        return segment

    def speech(self, audio: np.ndarray, segments: list[Segment], words: list[Word], overflow: float = 0.0) -> Speech:
        """Wrap audio for the caller, with the warnings that it has not yet been given."""
        utterance = self.utterance
        warnings = utterance.warnings
        utterance.warnings = []
        return Speech(
            audio=audio,
            sample_rate=self.sample_rate,
            seed=utterance.seed,
            model=utterance.family.name,
            timings=dict(utterance.timings),
            segments=segments,
            warnings=warnings,
            overflow=overflow,
            words=words,
            input_files=utterance.input_files,
        )
