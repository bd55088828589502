"""A thread that runs other threads' calls, one at a time."""

import contextvars
import functools
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from ttsaccel.errors import SynthesisError

Outcome = TypeVar("Outcome")
Calls = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]  # None ends the thread


class LastingThread:
    """It starts at the first call, and ends when closed or collected.

    A `ThreadPoolExecutor` would refuse work once the main thread has ended, though other threads may still speak.
    """

    def __init__(self, name: str) -> None:
        self._calls: Calls = queue.SimpleQueue()
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=_serve, args=[self._calls, self._closed], name=name, daemon=True)
        finalizer = weakref.finalize(self, self._calls.put, None)
        finalizer.atexit = False  # it must not wake while the interpreter shuts down

    def run(self, work: Callable[[], Outcome]) -> Outcome:
        """Run `work` on the thread, with the caller's context variables, and wait for it.

        After Ctrl-C, work that has not started is dropped. Work that has is waited for, as it still uses its inputs.

        Returns:
            What `work` returns.

        Raises:
            SynthesisError: The thread was closed first. Errors of `work` itself are raised as they are.
        """
        if threading.current_thread() is self._thread:
            return work()
        future: Future[Outcome] = Future()
        try:
            self._submit(functools.partial(contextvars.copy_context().run, work), future)
            while not future.done():
                wait([future], 0.2)  # an endless wait ignores Ctrl-C on Windows
            return future.result()
        finally:
            if not future.cancel():
                wait([future])
            del future  # an error's traceback holds this frame, and the future holds the error

    def close(self) -> None:
        """Fails the calls that have not started, and waits for the one that has."""
        with self._lock:
            self._closed.set()
            self._calls.put(None)
        if self._thread.is_alive() and threading.current_thread() is not self._thread:
            self._thread.join()

    def _submit(self, work: Callable[[], Outcome], future: Future[Outcome]) -> None:
        with self._lock:
            _refuse_if(self._closed)
            if self._thread.ident is None:
                self._thread.start()
            self._calls.put((work, future))


def _refuse_if(closed: threading.Event) -> None:
    if closed.is_set():
        raise SynthesisError("The model was closed.")


def _serve(calls: Calls, closed: threading.Event) -> None:
    while _serve_one(calls, closed):  # in a frame of its own, so that an idle thread keeps no model alive
        pass


def _serve_one(calls: Calls, closed: threading.Event) -> bool:
    call = calls.get()
    if call is None:
        return False
    work, future = call
    if future.set_running_or_notify_cancel():
        try:
            _refuse_if(closed)
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
    del call, work, future  # as in `run`
    return True
