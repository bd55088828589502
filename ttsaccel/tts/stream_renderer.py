"""Renders a stream's chunks while decoding goes on."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import nullcontext

import numpy as np
from torch import Tensor

from ttsaccel.accel.deadlines import Clock, Deadline
from ttsaccel.errors import NothingToSpeakError
from ttsaccel.models.family import SegmentState
from ttsaccel.text.frontend import TextSegment
from ttsaccel.tts.decoding import SegmentDecoder, SegmentQueue, spoken_length
from ttsaccel.tts.playback import Pace, Playback
from ttsaccel.tts.speech import Segment, Speech
from ttsaccel.tts.stream_input import POLL_SECONDS, ArrivingText, SegmentSource
from ttsaccel.tts.timeline import Timeline
from ttsaccel.tts.trailing_words import TrailingWords
from ttsaccel.tts.utterance import Utterance, post_processor
from ttsaccel.util import cancellation

MAX_CHUNK_SECONDS = 8.0  # chunks grow up to this, since each one renders its context again
MAX_SEGMENTS = 3  # in the engine at once: the one that is being heard, and those that decode ahead
CROWD = 3  # urgent listeners at once, from which on a CPU's decode steps are much slower
SLOW_LETTERS_PER_SECOND = 12  # of slow speech, so that a forecast of chunks is long rather than short
SAFETY = 1.15  # times the forecast cost of a chunk
FORECAST_CHUNKS = 8  # by then they have their full size, and gain on the listener


class StreamRenderer:
    """Makes a stream's chunks, for one thread at a time. Any thread may call `cancel`.

    Args:
        utterance: What to speak.
        exact: Whether each segment is one chunk.
        arriving: The text, if it is not in the utterance's script.
        clock: Gives the time in seconds. Tests pass their own.

    Attributes:
        closed: Set by `cancel`.
        opened_passage: Whether the last chunk was the first sound of the text, or of a sentence that arrived.
    """

    def __init__(
        self,
        utterance: Utterance,
        exact: bool = False,
        arriving: ArrivingText | None = None,
        clock: Clock = time.monotonic,
    ) -> None:
        self.utterance = utterance
        self.family = utterance.family
        self.clock = clock
        self.closed = threading.Event()
        self.opened_passage = False
        self._exact = exact
        self._source = SegmentSource(utterance, arriving, self.closed)
        self._queue = SegmentQueue()
        self._timeline = Timeline(utterance)
        self._playback = Playback(clock)
        self._words = TrailingWords(utterance, self.closed)
        self._chunk_seconds = self.family.first_chunk
        self._pace = Pace(self.family.overlaps, clock)
        self._passage_has_sound = False
        self._is_crowded = False
        self._seconds_to_come: deque[float] = deque()  # estimates, for the passage's unfinished segments

    def cancel(self) -> None:
        """Stop reading the text, and take the segments out of the engine."""
        self.closed.set()
        self._queue.close()

    def chunks(self) -> Generator[Speech, None, None]:
        """Yield the chunks. Each is rendered when it is asked for."""
        try:
            while True:
                yield from self._wait_for_segment()
                if not self._queue or self.closed.is_set():
                    break
                decoder = self._queue.first
                yield from self._silence_chunks(self._timeline.silence_before(decoder.index, decoder.segment))
                yield from self._segment_chunks(decoder)
                self._queue.pop()

            if self._source.error is None:
                if self._source.count == 0:
                    raise NothingToSpeakError()
                yield from self._silence_chunks(self._timeline.pause_length(self._source.pause))
            while self._words.pending:
                yield from self._word_chunks()
            if self._source.error is not None:
                raise self._source.error
        finally:
            self.cancel()

    def delay_needed(self, held_seconds: float) -> float:
        """Forecast how long a listener must wait from now, to play `held_seconds` and the rest of the passage."""
        if not self._seconds_to_come or self._is_crowded or self.family.gpt.overloaded():
            return 0.0  # in a crowd it is the deadlines that set the pace
        state = self._queue.first.state
        if self._cost(state, MAX_CHUNK_SECONDS) >= MAX_CHUNK_SECONDS:
            return 0.0  # slower than real time, so gaps will come anyway
        delay = 0.0
        ready = 0.0
        playable = held_seconds
        for seconds in self._coming_chunks():
            ready += self._cost(state, seconds) * SAFETY
            delay = max(delay, ready - playable)
            playable += seconds
        return delay

    def _cost(self, state: SegmentState, seconds: float) -> float:
        return self._pace.cost(self._codes_in(seconds), self.family.part_work(state, seconds, opening=False))

    def _coming_chunks(self) -> list[float]:
        """Estimate the lengths of the passage's next chunks, in seconds."""
        lengths: list[float] = []
        size = self._chunk_seconds
        for left in self._seconds_to_come:
            while left > 0:
                lengths.append(left if self._exact else min(size, left))
                if len(lengths) == FORECAST_CHUNKS:
                    return lengths
                left -= lengths[-1]
                size = self._grown(size)
        return lengths

    def _wait_for_segment(self) -> Iterator[Speech]:
        """Have a segment in the queue, unless the text has ended. Words that are timed meanwhile are not kept back."""
        self._fill_queue(1)
        while not self._queue and self._words.pending and self._source.expects_text:
            yield from self._word_chunks()
            self._fill_queue(1)
        self._fill_queue(1, may_block=True)

    def _fill_queue(self, segments: int, may_block: bool = False) -> None:
        while len(self._queue) < segments and not self.closed.is_set():
            decoder = self._source.next_segment(may_block)
            if decoder is None:
                return
            self._queue.submit(decoder)

    def _open_passage(self, segments: list[TextSegment]) -> None:
        """Start again with small chunks, since the listener may have been waiting in silence."""
        options = self.utterance.options
        letters_per_second = SLOW_LETTERS_PER_SECOND * options.speed / options.duration_factor
        self._seconds_to_come = deque(spoken_length(segment.text) / letters_per_second for segment in segments)
        self._chunk_seconds = self.family.first_chunk
        self._pace = Pace(self.family.overlaps, self.clock)
        self._passage_has_sound = False

    def _segment_chunks(self, decoder: SegmentDecoder) -> Iterator[Speech]:
        family = self.family
        state = decoder.state
        if decoder.index in self._source.passages:
            self._open_passage(self._source.passages.pop(decoder.index))
            state.opens_stream = True
        parts = family.parts(state)
        post_process = post_processor(family, state)
        code_count = family.lookahead
        while not state.finish_reason and not self.closed.is_set():
            if self._exact or self._timeline.position > 0:  # the first sound waits for no other segment
                self._fill_queue(MAX_SEGMENTS)
            is_first_part = not state.codes
            # If this chunk would be most of the segment anyway, waiting for the rest lets a runaway be retried.
            is_mostly_covered = self._chunk_seconds >= min(decoder.seconds_left, MAX_CHUNK_SECONDS)
            decode_whole = self._exact or (is_mostly_covered and is_first_part)
            deadline = self._set_deadlines(decoder.seconds_left if decode_whole else self._chunk_seconds, live=True)
            code_count += self._codes_in(self._chunk_seconds)
            self._chunk_seconds = self._grown(self._chunk_seconds)
            with family.renders.listening(deadline):
                decoded_before = decoder.decoded
                if decode_whole:
                    decoder.wait()
                decoder.advance(None if self._exact else code_count, may_retry=is_first_part)
                self._pace.add_codes(decoder.decoded - decoded_before)
                if not state.codes:
                    continue
                self._is_crowded = not family.overlaps and family.renders.urgent_listeners() >= CROWD
                if self._needs_head_start():
                    decoder.wait(code_count + self._codes_in(self._chunk_seconds), may_retry=False)
                with self.utterance.stage("audio"):
                    part = self._render(state, parts, deadline, is_first_part)
                    samples = post_process(part, last=bool(state.finish_reason))
            if len(samples) or state.finish_reason:
                yield self._sound_chunk(decoder, samples)

    def _set_deadlines(self, seconds: float, live: bool) -> Deadline:
        """Tell the engine when the next `seconds` of sound are due. `live` says that the reader has asked for them."""
        deadline = self._playback.deadline(seconds, live)
        self._queue.set_deadlines(deadline)
        return deadline

    def _grown(self, seconds: float) -> float:
        """Return the next chunk's size. It never depends on timing, so a seed keeps its sound."""
        return min(self.family.chunk_growth * seconds, MAX_CHUNK_SECONDS)

    def _codes_in(self, seconds: float) -> int:
        return round(seconds * self.family.codes_per_second * self.utterance.options.speed)

    def _needs_head_start(self) -> bool:
        """Whether the first sound should wait for the second chunk's codes, which a busy CPU would bring too late."""
        # In an overload gaps will come anyway, so it starts at once.
        return self._timeline.position == 0 and self._is_crowded and not self.family.gpt.overloaded()

    def _render(self, state: SegmentState, parts: Iterator[Tensor], deadline: Deadline, is_first: bool) -> np.ndarray:
        family = self.family
        resting = family.gpt.resting() if self._timeline.position == 0 else nullcontext()
        with family.renders.turn(deadline), resting:
            started = self.clock()
            samples = family.side.run(lambda: next(parts).cpu().numpy())
            elapsed = self.clock() - started
        work = family.part_work(state, len(samples) / family.sample_rate, opening=is_first and state.opens_stream)
        self._pace.add_render(work, elapsed)
        return samples

    def _sound_chunk(self, decoder: SegmentDecoder, samples: np.ndarray) -> Speech:
        self._timeline.add_sound(samples)
        self._words.add_sound(samples)
        ended = []
        if decoder.state.finish_reason:
            ended.append(self._timeline.end_segment(decoder.state))
            self._words.end_segment(decoder.segment, ended[0].start)
            self._seconds_to_come.popleft()
        else:  # a segment that has outlasted its estimate still has a chunk to come
            left = self._seconds_to_come[0] - len(samples) / self.family.sample_rate
            self._seconds_to_come[0] = max(left, self.family.first_chunk)
        chunk = self._chunk(samples, ended)
        self.opened_passage = not self._passage_has_sound
        self._passage_has_sound = True
        return chunk

    def _silence_chunks(self, length: int) -> Iterator[Speech]:
        max_length = self._timeline.pause_length(MAX_CHUNK_SECONDS)
        for start in range(0, length, max_length):
            silence = self._timeline.add_silence(min(max_length, length - start))
            yield self._chunk(silence, [])

    def _word_chunks(self) -> Iterator[Speech]:
        """Wait a moment for a segment's words, and if they come, yield them in a chunk with no sound."""
        cancellation.checkpoint()
        if self._words.wait(POLL_SECONDS):
            yield self._chunk(np.zeros(0, np.float32), [])

    def _chunk(self, samples: np.ndarray, ended_segments: list[Segment]) -> Speech:
        chunk = self._timeline.speech(samples, ended_segments, self._words.take())
        self._playback.add(chunk.duration)
        self._set_deadlines(self._chunk_seconds, live=False)
        self.opened_passage = False
        return chunk
