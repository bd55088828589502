"""The Speak tab's work. It runs on threads of its own, and pages follow it with short requests.

A browser has six connections to a host for all its tabs, so nothing here holds one open. A task therefore also
outlasts a lost connection.
"""

import contextvars
import secrets
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ttsaccel.demo import markup
from ttsaccel.demo.language import say
from ttsaccel.tts.speech import Speech
from ttsaccel.tts.streaming import Stream

Session = str | None  # Gradio's name for an open page
KEPT_TASKS = 256  # finished ones, whose results a page may still ask for
STOP_POLL = 0.05  # seconds between looks at Stop, while a task waits for its turn
EXIT_PATIENCE = 5  # seconds for a stopped task to end when the demo does


class UserCancelled(Exception):
    """The user asked for it, so it is no error."""


@dataclass(frozen=True)
class SpeechResult:
    """What Speak made.

    Attributes:
        path: The WAV file.
        figures: Gives its timings and spectrogram as HTML, in the language of the request that asks.
    """

    path: Path
    figures: Callable[[], str]


@dataclass(frozen=True)
class TaskNews:
    """What a page has yet to show of a task.

    Attributes:
        status: HTML.
        chunks: The sound that it has not received, as little-endian float32.
        finished: Whether this is the last news.
        has_speech: Whether there is a `SpeechResult`.
    """

    status: str
    chunks: list[bytes]
    finished: bool
    has_speech: bool


class PageTask:
    """The work of one click. Any thread may call its methods.

    Args:
        session: The page that started it.
        kind: Which button did.
        ahead: The same page's task that must end before this one starts.
    """

    def __init__(self, session: Session, kind: str, ahead: "PageTask | None" = None) -> None:
        self.session = session
        self.kind = kind
        self.ahead = ahead
        self.token = secrets.token_urlsafe()
        self.stopped = threading.Event()
        self.finished = threading.Event()
        self.result: SpeechResult | None = None
        self._status = ""
        self._chunks: list[bytes] = []
        self._changed = threading.Condition()
        self._stream: Stream | None = None

    def stop(self) -> None:
        """End the work."""
        self.stopped.set()
        if self._stream is not None:
            self._stream.close()

    def check(self) -> None:
        """Raise `UserCancelled` if the task has been stopped."""
        if self.stopped.is_set():
            raise UserCancelled

    def report(self, status: str, *, finished: bool = False) -> None:
        """Replace the HTML that the page shows."""
        with self._changed:
            self._status = status
            if finished:
                self.finished.set()
            self._changed.notify_all()

    def play(self, chunk: Speech) -> None:
        """Hand sound to the page's player."""
        with self._changed:
            self._chunks.append(chunk.audio.astype("<f4").tobytes())
            self._changed.notify_all()

    def news(self, received: int, patience: float) -> TaskNews:
        """Wait up to `patience` seconds for more sound than the `received` chunks, which are freed, or for the end."""
        with self._changed:
            self._chunks[:received] = [b""] * len(self._chunks[:received])
            self._changed.wait_for(lambda: len(self._chunks) > received or self.finished.is_set(), patience)
            return TaskNews(self._status, self._chunks[received:], self.finished.is_set(), self.result is not None)

    def wait_for_turn(self) -> None:
        """Wait until the task ahead has ended, and raise `UserCancelled` if this one is stopped meanwhile."""
        if self.ahead is not None:
            if self.ahead.kind == "speak":
                self.report(markup.note(say("Waiting for the speech to finish…")))
            else:
                self.report(markup.note(say("Waiting for the comparison to finish…")))
            while not self.ahead.finished.wait(STOP_POLL):
                self.check()
            self.ahead = None
        self.check()

    @contextmanager
    def holding(self, lock: threading.Lock, waiting: str) -> Iterator[None]:
        """Hold a lock that all pages share. While another has it, the status is `waiting`, and Stop is heeded."""
        while not lock.acquire(timeout=STOP_POLL):
            self.report(waiting)
            self.check()
        try:
            self.check()
            yield
        finally:
            lock.release()

    def follow(self, stream: Stream) -> Iterator[Speech]:
        """Yield the chunks of a stream, which `stop` closes."""
        self._stream = stream
        try:
            with closing(stream):
                self.check()
                yield from stream
        finally:
            self._stream = None  # it holds its model, which may be a comparison's second copy
        self.check()


Work = Callable[[PageTask], str]  # returns the last status


class PageTasks:
    """The tasks of all pages, by their tokens."""

    def __init__(self) -> None:
        self.closed = threading.Event()
        self._tasks: dict[str, PageTask] = {}  # in the order of the clicks
        self._lock = threading.Lock()

    def start(self, session: Session, kind: str, work: Work) -> PageTask:
        """Run `work` on a new thread. It replaces the page's task of the same kind, and waits for the other."""
        with self._lock:
            finished = [task for task in self._tasks.values() if task.finished.is_set()]
            for old in finished[:-KEPT_TASKS]:
                del self._tasks[old.token]
            running = [task for task in self._tasks.values() if task.session == session and task not in finished]
            ahead = next((task for task in running if task.kind != kind and not task.stopped.is_set()), None)
            task = PageTask(session, kind, ahead)
            self._tasks[task.token] = task
        self.stop([old.token for old in running if old.kind == kind])
        context = contextvars.copy_context()  # with the page's language
        threading.Thread(target=context.run, args=(run, task, work), name="ttsaccel-demo-task", daemon=True).start()
        return task

    def find(self, token: str) -> PageTask | None:
        """Return the task with this token, if it is still kept."""
        return self._tasks.get(token)

    def stop(self, tokens: Collection[str]) -> None:
        """End the tasks with these tokens."""
        with self._lock:
            tasks = [task for task in self._tasks.values() if task.token in tokens]
        for task in reversed(tasks):  # the waiting one first, or it would take its turn
            task.stop()

    def check_open(self) -> None:
        """Raise `UserCancelled` if the demo is ending."""
        if self.closed.is_set():
            raise UserCancelled

    def close(self) -> None:
        """End the tasks of every page."""
        self.closed.set()
        with self._lock:
            tasks = dict(self._tasks)
        self.stop(tasks)
        for task in tasks.values():
            task.finished.wait(EXIT_PATIENCE)


def run(task: PageTask, work: Work) -> None:
    try:
        task.wait_for_turn()
        status = work(task)
    except UserCancelled:
        status = markup.note(say("Stopped."))
    except Exception as error:
        status = markup.failure(error)
    task.report(status, finished=True)
