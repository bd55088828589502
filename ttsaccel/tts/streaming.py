"""Speech in chunks, rendered while decoding goes on."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from torch import Tensor

from ttsaccel.accel.deadlines import Deadline
from ttsaccel.errors import Error, NothingToSpeakError, SynthesisError
from ttsaccel.tts.decoding import SegmentDecoder, SegmentQueue
from ttsaccel.tts.playback import Playback
from ttsaccel.tts.speech import Segment, Speech
from ttsaccel.tts.stream_input import ArrivingText, AsyncTextReader, SegmentSource
from ttsaccel.tts.timeline import Timeline
from ttsaccel.tts.utterance import Utterance, post_processor
from ttsaccel.util import cancellation, request_warnings

MAX_CHUNK_SECONDS = 8.0  # chunks grow up to this, since each one renders its context again
MAX_SEGMENTS = 3  # in the engine at once: the one that is being heard, and those that decode ahead
CROWD = 3  # urgent listeners at once, from which on a CPU's decode steps are much slower


class StreamRenderer:
    """Makes a stream's chunks. Only `cancel` may be called from another thread.

    Args:
        utterance: What to speak.
        exact: Whether each segment is one chunk.
        arriving: The text, if it is not in the utterance's script.
    """

    def __init__(self, utterance: Utterance, exact: bool = False, arriving: ArrivingText | None = None) -> None:
        self.utterance = utterance
        self.family = utterance.family
        self._exact = exact
        self._closed = threading.Event()
        self._source = SegmentSource(utterance, arriving, self._closed)
        self._queue = SegmentQueue(self._source.next_segment)
        self._timeline = Timeline(utterance)
        self._playback = Playback()
        self._chunk_seconds = self.family.first_chunk

    def cancel(self) -> None:
        """Stop reading the text, and take the segments out of the engine."""
        self._closed.set()
        self._queue.close()

    def chunks(self) -> Generator[Speech, None, None]:
        """Yield the chunks. Each is rendered when it is asked for."""
        try:
            while True:
                self._fill_queue(1)
                if not self._queue or self._closed.is_set():
                    break
                decoder = self._queue.first
                yield from self._silence_chunks(self._timeline.silence_before(decoder.index, decoder.segment))
                yield from self._segment_chunks(decoder)
                self._queue.pop()

            if self._source.error is not None:
                raise self._source.error
            if self._source.count == 0:
                raise NothingToSpeakError()
            yield from self._silence_chunks(self._timeline.pause_length(self._source.pause))
        finally:
            self.cancel()

    def _fill_queue(self, segments: int) -> None:
        self._queue.fill(segments * self.utterance.options.num_beams)

    def _segment_chunks(self, decoder: SegmentDecoder) -> Iterator[Speech]:
        if decoder.index in self._source.sentence_starts:  # the listener may have been waiting for it in silence
            self._source.sentence_starts.remove(decoder.index)
            self._chunk_seconds = self.family.first_chunk

        family = self.family
        state = decoder.state
        parts = family.parts(state)
        post_process = post_processor(family, state)
        code_count = family.lookahead
        while not state.finish_reason and not self._closed.is_set():
            if self._exact or self._timeline.position > 0:  # the first sound waits for no other segment
                self._fill_queue(MAX_SEGMENTS)
            # If this chunk would be most of the segment anyway, waiting for the rest lets a runaway be retried.
            is_mostly_covered = self._chunk_seconds >= min(decoder.seconds_left, MAX_CHUNK_SECONDS)
            decode_whole = self._exact or (is_mostly_covered and not state.codes)
            deadline = self._set_deadlines(decoder.seconds_left if decode_whole else self._chunk_seconds, live=True)
            code_count += self._chunk_codes()
            self._chunk_seconds = min(family.chunk_growth * self._chunk_seconds, MAX_CHUNK_SECONDS)
            with family.renders.listening(deadline):
                if decode_whole:
                    decoder.wait()
                decoder.advance(None if self._exact else code_count, may_retry=not state.codes)
                if not state.codes:
                    continue
                if self._needs_head_start():
                    decoder.wait(code_count + self._chunk_codes(), may_retry=False)
                with self.utterance.stage("audio"):
                    samples = post_process(self._render(parts, deadline), last=bool(state.finish_reason))
            self._timeline.add_sound(samples)
            if state.finish_reason:
                yield self._chunk(samples, [self._timeline.end_segment(state)])
            elif len(samples):
                yield self._chunk(samples, [])

    def _set_deadlines(self, seconds: float, live: bool) -> Deadline:
        """Tell the engine when the next `seconds` of sound are due. `live` says that the reader has asked for them."""
        deadline = self._playback.deadline(seconds, live)
        self._queue.set_deadlines(deadline)
        return deadline

    def _chunk_codes(self) -> int:
        """Return how many codes the next chunk adds. Sizes never depend on timing, so a seed keeps its sound."""
        return round(self._chunk_seconds * self.family.codes_per_second * self.utterance.options.speed)

    def _needs_head_start(self) -> bool:
        """Whether the first sound should wait for the second chunk's codes, which a busy CPU would bring too late."""
        if self._timeline.position > 0 or self.family.overlaps:
            return False
        if self.family.gpt.overloaded():  # gaps will come anyway, so start at once
            return False
        return self.family.renders.urgent_listeners() >= CROWD

    def _render(self, parts: Iterator[Tensor], deadline: Deadline) -> np.ndarray:
        is_first_sound = self._timeline.position == 0
        resting = self.family.gpt.resting() if is_first_sound else nullcontext()
        with self.family.renders.turn(deadline), resting:
            return self.family.side.run(lambda: next(parts).cpu().numpy())

    def _silence_chunks(self, length: int) -> Iterator[Speech]:
        max_length = self._timeline.pause_length(MAX_CHUNK_SECONDS)
        for start in range(0, length, max_length):
            silence = self._timeline.add_silence(min(max_length, length - start))
            yield self._chunk(silence, [])

    def _chunk(self, samples: np.ndarray, ended_segments: list[Segment]) -> Speech:
        chunk = self._timeline.speech(samples, ended_segments)
        self._playback.add(chunk.duration)
        self._set_deadlines(self._chunk_seconds, live=False)
        for message in chunk.warnings:
            request_warnings.show(message)
        return chunk


class Stream:
    """An iterator of `Speech` chunks, made by `IndexTTS.stream`. Nothing is rendered until it is asked for.

    Use it in a `with` block, or call `close`, to stop early.

    Attributes:
        seed: The seed that repeats this speech.
    """

    def __init__(self, renderer: StreamRenderer) -> None:
        self.seed = renderer.utterance.seed
        # Both are dropped at the end, so that an ended stream does not keep its model alive.
        self._renderer: StreamRenderer | None = renderer
        self._chunks: Iterator[Speech] | None = renderer.chunks()
        self._reading = threading.Lock()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Speech:
        """Wait for the next chunk.

        Returns:
            The chunk, as a `Speech` whose `segments` are those that it ends.

        Raises:
            StopIteration: The speech has ended, or the stream was closed.
            InputError: Arriving text had nothing to speak, or one of its sentences was refused.
            SynthesisError: Decoding or rendering failed.
        """
        with self._reading:
            chunks = self._chunks
            if chunks is None:
                raise StopIteration
            try:
                with cancellation.interruptible(self._check_open):
                    return next(chunks)
            except BaseException as error:
                was_closed = self._chunks is None
                self.close()
                if was_closed and isinstance(error, Error):  # what it was waiting for was cancelled
                    raise StopIteration from None
                raise

    def _check_open(self) -> None:
        if self._chunks is None:
            raise SynthesisError("The stream was closed.")

    def close(self) -> None:
        """End the stream, and free its place in the batch. A render that is under way stops within one step.

        Any thread may call it, even while another waits for a chunk.
        """
        renderer = self._renderer
        self._chunks = None
        self._renderer = None
        if renderer is not None:
            renderer.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


async def async_chunks(open_stream: Callable[[Any], Stream], text: Any) -> AsyncGenerator[Speech, None]:
    """Read a stream from asyncio. It gets a thread of its own, so that waiting streams never exhaust a pool.

    Args:
        open_stream: Makes the stream from its text.
        text: A string, an iterable of strings or an async iterable of them.

    Yields:
        The stream's chunks.
    """
    loop = asyncio.get_running_loop()
    thread = ThreadPoolExecutor(1, "ttsaccel-stream")
    reader = AsyncTextReader(text) if isinstance(text, AsyncIterable) else None
    try:
        stream = await loop.run_in_executor(thread, open_stream, reader or text)
        with stream:
            while True:
                chunk = await loop.run_in_executor(thread, next, stream, None)
                if chunk is None:
                    return
                yield chunk
    finally:
        if reader is not None:
            reader.cancel()
        thread.shutdown(wait=False)
