"""Reads an iterator of text on a thread of its own, so that waiting for words never holds up sound."""

import queue
import threading
from collections.abc import Iterable
from contextlib import suppress

from ttsaccel.text.sentences import sentences

POLL = 0.1  # seconds between looks at whether the stream has closed


class SentenceReader:
    def __init__(self, parts: Iterable[str], closed: threading.Event) -> None:
        self.ended, self._closed = False, closed
        self._queue: queue.Queue[str | BaseException | None] = queue.Queue(64)
        # A daemon: nothing can interrupt the caller's iterator while it blocks.
        threading.Thread(target=self._read, args=[parts], name="ttsaccel-text", daemon=True).start()

    def get(self, wait: bool) -> str | None:
        """The next sentence, or None if there is none now. The iterator's error is raised only to one who waits."""
        while not (self.ended or self._closed.is_set()):
            if not wait and (self._queue.empty() or not isinstance(self._queue.queue[0], str)):
                break
            try:
                item = self._queue.get(timeout=POLL)
            except queue.Empty:
                continue
            self.ended = not isinstance(item, str)
            if isinstance(item, BaseException):
                raise item
            return item
        return None

    def _read(self, parts: Iterable[str]) -> None:
        def until_closed() -> Iterable[str]:
            for part in parts:
                yield part
                if self._closed.is_set():
                    return

        try:
            for sentence in sentences(until_closed()):
                self._put(sentence)
            self._put(None)
        except BaseException as error:
            self._put(error)

    def _put(self, item: str | BaseException | None) -> None:
        while not self._closed.is_set():
            with suppress(queue.Full):
                return self._queue.put(item, timeout=POLL)
