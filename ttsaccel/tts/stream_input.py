"""A stream's text, which may still be arriving: from an iterator or an async iterator to segments."""

import asyncio
import queue
import threading
import time
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ttsaccel.accel.deadlines import Clock
from ttsaccel.errors import Error
from ttsaccel.text.frontend import Script, TextSegment
from ttsaccel.text.sentences import FLUSH, Flush, SentenceCutter
from ttsaccel.tts.decoding import SegmentDecoder
from ttsaccel.tts.utterance import Utterance
from ttsaccel.util import cancellation

POLL_SECONDS = 0.05  # between looks at whether the stream has closed, or its text is idle
IDLE_SECONDS = 0.3  # without more text, after which a stop ends its sentence
IDLE_AFTER_DIGIT_SECONDS = 1.0  # longer, since "$1." may yet become "$1.87"
READ_AHEAD = 64  # sentences, or parts of an async iterator

Part = str | Flush


class ArrivingText(NamedTuple):
    """Text that is not all there yet."""

    parts: Iterable[Part]
    plan: Callable[[str], Script]  # turns each sentence into segments


class SegmentSource:
    """Supplies a stream's segments, from its whole text or from each sentence as it arrives.

    Args:
        utterance: The stream's utterance.
        arriving: Its text, if that is not in the utterance's script.
        closed: Set when the stream closes.

    Attributes:
        count: How many segments it has supplied.
        pause: The seconds of pause tags that follow the last segment so far.
        error: What the text's iterator raised, or why a sentence was refused. The stream raises it after the
            speech that came before.
        passages: The segments that came together, as a whole text or as one sentence, by the index of the first.
    """

    def __init__(self, utterance: Utterance, arriving: ArrivingText | None, closed: threading.Event) -> None:
        self.count = 0
        self.pause = utterance.script.final_pause
        self.error: BaseException | None = None
        self.passages = {0: utterance.script.segments}
        self._utterance = utterance
        self._arriving = arriving
        self._closed = closed
        self._segments: deque[TextSegment] = deque(utterance.script.segments)
        self._reader: SentenceReader | None = None

    @property
    def expects_text(self) -> bool:
        """Whether more sentences may yet arrive."""
        if self._arriving is None or self.error is not None:
            return False
        return self._reader is None or not self._reader.is_exhausted

    def next_segment(self, may_block: bool) -> SegmentDecoder | None:
        """Return the next segment. None means that the text has ended, or, without `may_block`, that none is here."""
        while not self._segments:
            if self._arriving is None or self.error is not None:
                return None
            if self._reader is None:
                self._reader = SentenceReader(self._arriving.parts, self._closed)
            sentence = self._reader.get(may_block)
            if sentence is None:
                if self._reader.is_exhausted:
                    self.error = self._reader.error
                return None
            try:
                self._add_sentence(sentence, self._arriving.plan)
            except Error as error:
                self.error = error
        decoder = SegmentDecoder(self._utterance, self.count, self._segments.popleft())
        self.count += 1
        return decoder

    def _add_sentence(self, sentence: str, plan: Callable[[str], Script]) -> None:
        utterance = self._utterance
        with utterance.stage("text"):
            script = plan(sentence)
        if script.segments:
            emotion_follows_text = utterance.options.use_emo_text and utterance.options.emo_text is None
            if self.count == 0 or emotion_follows_text:
                utterance.condition(sentence)
            if self.pause:  # left over from the sentences before
                first = script.segments[0]
                first.pause = self.pause + (first.pause or 0)
                self.pause = 0
            self.passages[self.count] = script.segments
            self._segments.extend(script.segments)
        self.pause += script.final_pause


class SentenceReader:
    """Reads an iterator of text on a thread of its own, so that waiting for words never holds up sound.

    Args:
        parts: The text, in parts of any size.
        closed: Reading stops once this is set.
        clock: Gives the time in seconds. Tests pass their own.

    Attributes:
        error: What the iterator raised, if anything.
    """

    def __init__(self, parts: Iterable[Part], closed: threading.Event, clock: Clock = time.monotonic) -> None:
        self._closed = closed
        self._clock = clock
        self._changed = threading.Condition()  # guards all below
        self._cutter = SentenceCutter(opens_at_clause=True)
        self._sentences: deque[str] = deque()
        self._waiting_since: float | None = None  # for the iterator's next part
        self._ended = False
        self.error: BaseException | None = None
        # A daemon, since nothing can interrupt the caller's iterator while it blocks.
        thread = threading.Thread(target=self._read, args=[parts], name="ttsaccel-text", daemon=True)
        thread.start()

    @property
    def is_exhausted(self) -> bool:
        """Whether the iterator has ended, and all its sentences have been taken."""
        with self._changed:
            return self._ended and not self._sentences

    def get(self, may_block: bool) -> str | None:
        """Return the next sentence, or None if there is none now."""
        with self._changed:
            while not self._closed.is_set():
                if self._is_idle_after_sentence():
                    self._sentences.extend(self._cutter.add(FLUSH))
                if self._sentences:
                    self._changed.notify_all()
                    return self._sentences.popleft()
                if self._ended or not may_block:
                    break
                self._changed.wait(POLL_SECONDS)
                cancellation.checkpoint()
        return None

    def _is_idle_after_sentence(self) -> bool:
        if self._waiting_since is None:
            return False
        after_digit = self._cutter.held[-2:-1].isdigit() and self._cutter.held.endswith(".")
        patience = IDLE_AFTER_DIGIT_SECONDS if after_digit else IDLE_SECONDS
        return self._clock() - self._waiting_since >= patience and self._cutter.holds_sentence

    def _read(self, parts: Iterable[Part]) -> None:
        error = None
        try:
            for part in parts:
                self._add(part)
                if self._closed.is_set():
                    break
            self._add(FLUSH)
        except BaseException as raised:
            error = raised
        with self._changed:
            self.error = error
            self._ended = True
            self._changed.notify_all()

    def _add(self, part: Part) -> None:
        with self._changed:
            self._waiting_since = None
            for sentence in self._cutter.add(part):
                self._sentences.append(sentence)
                self._changed.notify_all()
                while len(self._sentences) >= READ_AHEAD:
                    if self._closed.is_set():
                        return
                    self._changed.wait(POLL_SECONDS)
            self._waiting_since = self._clock()


class AsyncTextReader:
    """Lets a thread iterate over an async iterable of text. Make it on the event loop.

    One task reads the whole iterable, as timeouts and context variables inside it expect.
    """

    def __init__(self, parts: AsyncIterable[Part]) -> None:
        self._loop = asyncio.get_running_loop()
        self._free_places = asyncio.Semaphore(READ_AHEAD)
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()  # the parts, and then the finished task
        self._task = asyncio.create_task(self._read(parts))
        self._task.add_done_callback(self._queue.put)

    def cancel(self) -> None:
        """Stop reading. Call it on the event loop."""
        self._task.cancel()

    async def _read(self, parts: AsyncIterable[Part]) -> None:
        async for part in parts:
            self._queue.put(part)
            await self._free_places.acquire()

    def __iter__(self) -> Iterator[Part]:
        while True:
            part = self._queue.get()
            if part is self._task:
                break
            self._loop.call_soon_threadsafe(self._free_places.release)
            yield part
        if self._task.cancelled():  # by a timeout of its own, unless the stream has closed and nobody listens
            raise TimeoutError("The text's iterator was cancelled.")
        self._task.result()  # raises the iterable's error, if it had one
