"""Speech in chunks, rendered while decoding goes on."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from typing import NamedTuple, Self

import numpy as np

from ttsaccel.audio.postprocess import PostProcessor
from ttsaccel.errors import Error, InputError
from ttsaccel.text.frontend import Script, TextSegment
from ttsaccel.tts.decoding import SegmentDecoder
from ttsaccel.tts.feed import SentenceReader
from ttsaccel.tts.speech import Segment, Speech
from ttsaccel.tts.utterance import Utterance
from ttsaccel.util import request_warnings

LONGEST_CHUNK = 8.0  # seconds. Chunks grow up to this, as context is rendered again for each
AHEAD = 2  # segments that decode while an earlier one is heard


class Arriving(NamedTuple):
    """Text that is not all there yet."""

    parts: Iterable[str]
    plan: Callable[[str], Script]


class Started(NamedTuple):
    decoding: SegmentDecoder
    gap: int  # samples of silence ahead of it
    opens: bool  # whether a listener may be waiting for it in silence


class StreamRenderer:
    """A stream's work. Only `cancel` may be called from another thread."""

    def __init__(self, utterance: Utterance, exact: bool = False, arriving: Arriving | None = None) -> None:
        self.utterance, self.family, self.exact, self.arriving = utterance, utterance.family, exact, arriving
        self.closed = threading.Event()
        self.feed: SentenceReader | None = None
        self.pieces, self.pause = deque(utterance.script.pieces), utterance.script.final_pause
        self.failure: Error | None = None  # in text that was read ahead; it waits its turn
        self.opening: TextSegment | None = None
        self.started: deque[Started] = deque()
        self.count = self.at = 0  # segments started, and samples sent
        self.seconds = self.family.first_chunk

    def cancel(self) -> None:
        self.closed.set()
        for started in self.started.copy():
            started.decoding.cancel()

    def chunks(self) -> Generator[Speech, None, None]:
        try:
            self.feed = SentenceReader(self.arriving.parts, self.closed) if self.arriving else None
            while self._start(1):
                yield from self._silence(self.started[0].gap)
                yield from self._segment(self.started[0])
                self.started.popleft()
            if self.failure:
                raise self.failure
            if not self.count:
                raise InputError("The text has nothing to speak.")
            yield from self._silence(int(self.family.sample_rate * self.pause))
        finally:
            self.cancel()

    def _start(self, wanted: int) -> bool:
        """Brings the number of segments in the engine up to `wanted`. It waits for text only if there is none."""
        while len(self.started) < wanted and not self.closed.is_set():
            if self.pieces:
                piece = self.pieces.popleft()
                with self.utterance.stage("gpt"):
                    decoding = SegmentDecoder(self.family, self.utterance.take(self.count, piece))
                self.started.append(Started(decoding, self.utterance.gap(self.count, piece), piece is self.opening))
                self.count += 1
            elif self.arriving and self.feed and (sentence := self.feed.get(wait=not self.started)):
                try:
                    self._add(sentence, self.arriving.plan)
                except Error as error:
                    self.failure, self.feed = error, None
            else:
                break
        return bool(self.started) and not self.closed.is_set()

    def _add(self, sentence: str, plan: Callable[[str], Script]) -> None:
        options = self.utterance.options
        with self.utterance.stage("text"):
            script = plan(sentence)
        if script.pieces:
            if not self.count or (options.use_emo_text and options.emo_text is None):
                self.utterance.condition(sentence)
            self.opening = script.pieces[0]
            if self.pause:
                self.opening.pause, self.pause = self.pause + (self.opening.pause or 0), 0
            self.pieces.extend(script.pieces)
        self.pause += script.final_pause

    def _segment(self, started: Started) -> Iterator[Speech]:
        family, take, start, count = self.family, started.decoding.take, self.at, self.family.lookahead
        parts, finish = family.parts(take), PostProcessor(family.sample_rate, 1 if family.sets_speed else take.speed)
        self.seconds = family.first_chunk if started.opens else self.seconds
        while not take.finish_reason and not self.closed.is_set():
            if self.at or self.exact:  # the first sound waits for no other segment
                self._start(1 + AHEAD)
            count += round(self.seconds * family.codes_per_second * take.speed)
            self.seconds = min(family.chunk_growth * self.seconds, LONGEST_CHUNK)
            with self.utterance.stage("gpt"):
                started.decoding.advance(None if self.exact else count, may_retry=not take.codes)
            if not take.codes:
                continue
            with self.utterance.stage("audio"):
                with nullcontext() if self.at else family.gpt.resting():
                    samples = family.side.run(lambda: next(parts).cpu().numpy())
                samples = finish(samples, last=bool(take.finish_reason))
            if take.finish_reason:
                span = start / family.sample_rate, (self.at + len(samples)) / family.sample_rate
                yield self._chunk(samples, Segment(take.text, *span, take.codes, take.finish_reason, take.retries))
            elif len(samples):
                yield self._chunk(samples)

    def _silence(self, length: int) -> Iterator[Speech]:
        most = int(LONGEST_CHUNK * self.family.sample_rate)
        for start in range(0, length, most):
            yield self._chunk(np.zeros(min(most, length - start), np.float32))

    def _chunk(self, samples: np.ndarray, *ended: Segment) -> Speech:
        utterance, self.at = self.utterance, self.at + len(samples)
        said, utterance.warnings = utterance.warnings, []
        for message in said:
            request_warnings.show(message)
        about = (self.family.sample_rate, utterance.seed, self.family.name, dict(utterance.timings))
        return Speech(samples, *about, list(ended), said)


class Stream:
    """An iterator of `Speech` chunks. Nothing is rendered until it is asked for."""

    def __init__(self, chunker: StreamRenderer) -> None:
        self.seed = chunker.utterance.seed
        self._open: tuple[StreamRenderer, Iterator[Speech]] | None = chunker, chunker.chunks()
        self._reading = threading.Lock()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Speech:
        with self._reading:
            if (work := self._open) is None:
                raise StopIteration
            try:
                return next(work[1])
            except BaseException as error:
                closed, self._open = self._open is None, None  # an ended stream must not keep its model alive
                if closed and isinstance(error, Error):  # what it was waiting for was cancelled
                    raise StopIteration from None
                raise

    def close(self) -> None:
        """Frees its place in the batch. Any thread may call it, even while another waits for a chunk."""
        work, self._open = self._open, None
        if work:
            work[0].cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
