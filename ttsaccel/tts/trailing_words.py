"""Times a stream's words beside its rendering, so that they never hold up its sound."""

import threading
from collections import deque
from concurrent.futures import Future, wait
from typing import NamedTuple

import numpy as np

from ttsaccel.audio.reader import Clip
from ttsaccel.errors import SynthesisError
from ttsaccel.models.aligner import Aligner
from ttsaccel.text.frontend import TextSegment
from ttsaccel.tts.speech import Word
from ttsaccel.tts.utterance import Utterance
from ttsaccel.tts.word_times import shifted, time_words
from ttsaccel.util import cancellation, request_warnings


class TimedSegment(NamedTuple):
    words: list[Word]
    warnings: list[str]


class TrailingWords:
    """Gathers each segment's sound, and aligns it on a thread once it is whole. It does nothing without an aligner.

    Args:
        utterance: The stream's utterance, which gets the warnings.
        closed: Once this is set, alignments that have not begun are dropped.
    """

    def __init__(self, utterance: Utterance, closed: threading.Event) -> None:
        self._utterance = utterance
        self._closed = closed
        self._sound: list[np.ndarray] = []
        self._segments: deque[Future[TimedSegment]] = deque()

    @property
    def pending(self) -> bool:
        """Whether any ended segment's words have yet to be taken."""
        return bool(self._segments) and not self._closed.is_set()

    def add_sound(self, samples: np.ndarray) -> None:
        if self._utterance.aligner is not None:
            self._sound.append(samples.copy())  # the reader may change a chunk in place

    def end_segment(self, segment: TextSegment, start: float) -> None:
        """Begin to time the segment whose sound has been added. It starts `start` seconds into the stream."""
        aligner = self._utterance.aligner
        if aligner is None:
            return
        clip = Clip(np.concatenate(self._sound), self._utterance.family.sample_rate)
        self._sound = []
        timed: Future[TimedSegment] = Future()
        self._segments.append(timed)
        arguments = [timed, aligner, clip, segment, start]
        threading.Thread(target=self._align, args=arguments, name="ttsaccel-words").start()

    def wait(self, seconds: float) -> bool:
        """Wait at most this long for the oldest pending segment, and return whether it is timed."""
        return bool(wait([self._segments[0]], seconds).done)

    def take(self) -> list[Word]:
        """Return the words that are timed and next in order, without waiting."""
        words = []
        while self._segments and self._segments[0].done():
            timed = self._segments.popleft().result()
            words += timed.words
            self._utterance.warnings += timed.warnings
        return words

    def _align(
        self, timed: Future[TimedSegment], aligner: Aligner, clip: Clip, segment: TextSegment, start: float
    ) -> None:
        warnings: list[str] = []
        try:
            with cancellation.interruptible(self._check_open), request_warnings.collect(warnings):
                words = time_words(aligner, clip, [segment])
            timed.set_result(TimedSegment(shifted(words, start), warnings))
        except BaseException as error:
            timed.set_exception(error)

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise SynthesisError("The stream was closed.")
