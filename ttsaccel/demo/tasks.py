"""The work that each open page has under way, so that Stop or leaving the page can end it."""

import queue
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from ttsaccel.tts.speech import Speech

Key = tuple[str | None, str]  # Gradio's name for an open page, and a tab


class UserCancelled(Exception):
    """The user asked for it, so it is no error."""


class PageTask:
    """The work of one click, which another thread can stop."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe()
        self.sound: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # for the player; None ends it
        self.stopped = False
        self._stream: Any = None

    def stop(self) -> None:
        """End the work and its sound. Any thread may call this."""
        self.stopped = True
        if self._stream is not None:
            self._stream.close()
        self.sound.put(None)

    def check(self) -> None:
        """Raise `UserCancelled` if the task has been stopped."""
        if self.stopped:
            raise UserCancelled

    def follow(self, stream: Any) -> Iterator[Speech]:
        """Yield the chunks of an `IndexTTS.stream`, which `stop` closes."""
        self._stream = stream
        with closing(stream):
            self.check()
            yield from stream
        self.check()


class PageTasks:
    """The latest task of each page's tab. It outlives its work, as the player may ask for its sound late."""

    def __init__(self) -> None:
        self._latest: dict[Key, PageTask] = {}
        self._lock = threading.Lock()

    @contextmanager
    def start(self, session: str | None, tab: str) -> Iterator[PageTask]:
        """Open a new task, and stop the one that it replaces."""
        task = PageTask()
        with self._lock:
            earlier = self._latest.get((session, tab))
            self._latest[session, tab] = task
        if earlier:
            earlier.stop()
        try:
            yield task
        finally:
            task.stop()

    def stop(self, session: str | None, tab: str) -> None:
        self._end(lambda key: key == (session, tab))

    def leave(self, session: str | None) -> None:
        self._end(lambda key: key[0] == session)

    def close(self) -> None:
        self._end(lambda key: True)

    def _end(self, chosen: Callable[[Key], bool]) -> None:
        with self._lock:
            tasks = [self._latest.pop(key) for key in list(self._latest) if chosen(key)]
        for task in tasks:
            task.stop()

    def listen(self, token: str) -> Iterator[bytes]:
        """Yield a task's float32 samples, as they come."""
        with self._lock:
            by_token = {task.token: task for task in self._latest.values()}
        task = by_token.get(token)
        if task is None:
            return
        yield from iter(task.sound.get, None)
        task.sound.put(None)  # a second listener must end too
