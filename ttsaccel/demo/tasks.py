"""The work that each open page's Speak tab has under way, so that Stop or leaving the page can end it."""

import queue
import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from ttsaccel.tts.speech import Speech

Session = str | None  # Gradio's name for an open page


class UserCancelled(Exception):
    """The user asked for it, so it is no error."""


class PageTask:
    """The work of one click, which another thread can stop.

    Args:
        name: What it is, in the page's words.
        ahead: The same page's task that must end before this one starts.
    """

    def __init__(self, name: str, ahead: "PageTask | None" = None) -> None:
        self.name = name
        self.ahead = ahead
        self.token = secrets.token_urlsafe()
        self.sound: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # for the player; None ends it
        self.ended = threading.Event()
        self._stream: Any = None

    def stop(self) -> None:
        """End the work and its sound. Any thread may call this."""
        self.ended.set()
        if self._stream is not None:
            self._stream.close()
        self.sound.put(None)

    def check(self) -> None:
        """Raise `UserCancelled` if the task has been stopped."""
        if self.ended.is_set():
            raise UserCancelled

    def wait_for_turn(self) -> None:
        """Wait until the task ahead has ended, and raise `UserCancelled` if this one was stopped meanwhile."""
        if self.ahead is not None:
            self.ahead.ended.wait()
            self.ahead = None
        self.check()

    def follow(self, stream: Any) -> Iterator[Speech]:
        """Yield the chunks of an `IndexTTS.stream`, which `stop` closes."""
        self._stream = stream
        with closing(stream):
            self.check()
            yield from stream
        self.check()


class PageTasks:
    """The latest task of each page's buttons. It outlives its work, as the player may ask for its sound late."""

    def __init__(self) -> None:
        self._latest: dict[Session, list[PageTask]] = {}  # in the order of the clicks
        self._lock = threading.Lock()

    @contextmanager
    def start(self, session: Session, name: str) -> Iterator[PageTask]:
        """Open a new task. It replaces the page's task of the same name, and queues behind the other."""
        with self._lock:
            earlier = self._latest.get(session, [])
            replaced = [task for task in earlier if task.name == name]
            others = [task for task in earlier if task.name != name]
            ahead = next((task for task in others if not task.ended.is_set()), None)
            task = PageTask(name, ahead)
            self._latest[session] = [*others, task]
        for old in replaced:
            old.stop()
        try:
            yield task
        finally:
            task.stop()

    def stop(self, session: Session) -> None:
        """End all the tasks of one page."""
        with self._lock:
            tasks = self._latest.pop(session, [])
        for task in reversed(tasks):  # the waiting one first, or it would take its turn
            task.stop()

    def close(self) -> None:
        """End the tasks of every page."""
        for session in list(self._latest):
            self.stop(session)

    def listen(self, token: str) -> Iterator[bytes]:
        """Yield a task's float32 samples, as they come."""
        with self._lock:
            by_token = {task.token: task for tasks in self._latest.values() for task in tasks}
        task = by_token.get(token)
        if task is None:
            return
        yield from iter(task.sound.get, None)
        task.sound.put(None)  # a second listener must end too
