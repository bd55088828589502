"""Holds a stream's first sound back until the rest can follow it with no gap."""

import threading
from collections import deque
from collections.abc import Generator, Iterator

from ttsaccel.errors import SynthesisError
from ttsaccel.tts.speech import Speech
from ttsaccel.tts.stream_input import POLL_SECONDS
from ttsaccel.tts.stream_renderer import StreamRenderer
from ttsaccel.util import cancellation


def without_gaps(renderer: StreamRenderer) -> Generator[Speech, None, None]:
    """Yield a renderer's chunks, the first of each passage as late as the device's pace needs."""
    chunks = renderer.chunks()
    try:
        for chunk in chunks:
            if renderer.opened_passage and renderer.delay_needed(chunk.duration) > 0:
                yield from Hold(renderer, chunks, chunk).release()
            else:
                yield chunk
    finally:
        renderer.cancel()


class Hold:
    """Renders on a thread of its own while the first chunk waits, so that it may go in the middle of a render.

    Each chunk that is made gives a better forecast, and so moves the time of release.

    Args:
        renderer: The stream's renderer.
        chunks: Its chunks after `first`. Nobody else may read them until `release` has ended.
        first: The chunk to hold back.
    """

    def __init__(self, renderer: StreamRenderer, chunks: Iterator[Speech], first: Speech) -> None:
        self._renderer = renderer
        self._clock = renderer.clock
        self._changed = threading.Condition()  # guards all below
        self._held = deque([first])
        self._release_at = self._clock() + renderer.delay_needed(first.duration)
        self._is_rendering = True
        self._error: BaseException | None = None
        threading.Thread(target=self._render_ahead, args=[chunks], name="ttsaccel-hold").start()

    def release(self) -> Iterator[Speech]:
        """Wait until it is time, and yield the chunks that the thread makes."""
        with self._changed:
            while self._is_rendering and self._clock() < self._release_at:
                self._wait(self._release_at - self._clock())
        while True:
            with self._changed:
                while self._is_rendering and not self._held:
                    self._wait(POLL_SECONDS)
                if not self._held:
                    break
                chunk = self._held.popleft()
            yield chunk
        if self._error is not None:
            raise self._error

    def _wait(self, seconds: float) -> None:
        self._changed.wait(min(seconds, POLL_SECONDS))
        cancellation.checkpoint()

    def _render_ahead(self, chunks: Iterator[Speech]) -> None:
        try:
            with cancellation.interruptible(self._check_open):
                for chunk in chunks:
                    if not self._keep(chunk):
                        break
        except BaseException as error:
            self._error = error
        with self._changed:
            self._is_rendering = False
            self._changed.notify_all()

    def _keep(self, chunk: Speech) -> bool:
        """Add a chunk to those that are held, and return whether the hold goes on."""
        with self._changed:
            self._held.append(chunk)
            self._changed.notify_all()
            now = self._clock()
            if now < self._release_at:
                held_seconds = sum(held.duration for held in self._held)
                self._release_at = now + self._renderer.delay_needed(held_seconds)
            return now < self._release_at

    def _check_open(self) -> None:
        if self._renderer.closed.is_set():
            raise SynthesisError("The stream was closed.")
