"""Orders a model's renders by deadline."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ttsaccel.accel import device_lock
from ttsaccel.accel.deadlines import Clock, Deadline
from ttsaccel.util import cancellation

POLL_SECONDS = 0.1  # a waiting render becomes urgent, or is cancelled, without anyone waking it


class RenderQueue:
    """Decides when each render may start. One that has started runs to its end. Any thread may use it.

    Args:
        one_at_a_time: True on a GPU, where renders take turns, the earliest deadline first. On a CPU they share
            the cores, so an urgent one starts at once. The others wait while any listener is about to run dry.
        clock: Gives the time in seconds. Tests pass their own.
    """

    def __init__(self, one_at_a_time: bool, clock: Clock = time.monotonic) -> None:
        self._one_at_a_time = one_at_a_time
        self._clock = clock
        self._changed = threading.Condition()
        self._listeners: list[Deadline] = []  # of the chunks that streams' readers are waiting for
        self._waiting: list[Deadline] = []
        self._rendering = 0

    @contextmanager
    def listening(self, deadline: Deadline) -> Iterator[None]:
        """Surround all the work on a stream's next chunk, its decoding included."""
        with self._changed:
            self._listeners.append(deadline)
        try:
            yield
        finally:
            with self._changed:
                self._listeners.remove(deadline)
                self._changed.notify_all()

    def urgent_listeners(self) -> int:
        """Return how many streams' readers are waiting for urgent sound."""
        now = self._clock()
        with self._changed:
            return sum(listener.is_urgent(now) for listener in self._listeners)

    @contextmanager
    def turn(self, deadline: Deadline) -> Iterator[None]:
        """Surround a render, and wait until it may start."""
        started = False
        try:
            with device_lock.released(), self._changed:
                self._wait_for_turn(deadline)
                self._rendering += 1
                started = True
            yield
        finally:
            with self._changed:
                if started:
                    self._rendering -= 1
                self._changed.notify_all()

    def _wait_for_turn(self, deadline: Deadline) -> None:
        self._waiting.append(deadline)
        try:
            cancellation.checkpoint()
            while not self._may_start(deadline):
                self._changed.wait(POLL_SECONDS)
                cancellation.checkpoint()
        finally:
            self._waiting.remove(deadline)

    def _may_start(self, deadline: Deadline) -> bool:
        if self._one_at_a_time:
            return self._rendering == 0 and deadline == min(self._waiting)
        return deadline.is_urgent(self._clock()) or self.urgent_listeners() == 0
