"""Earliest deadline first: the rules by which decoding and rendering serve whoever will run out of sound first."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

Clock = Callable[[], float]

URGENT_SECONDS = 1.0  # work that is due within this time is urgent
PREEMPTION_GAP_SECONDS = 0.25  # a request must be due this much sooner than the one it preempts, or they would thrash
OVERLOAD_SECONDS = 2.0  # urgent requests that queue for longer than this are an overload, and no mere burst
CHEAP_ROWS = 9  # on a CPU a step of this many rows costs little more than a step of one request


class Deadline(NamedTuple):
    """When a piece of work should be under way."""

    time: float  # on `time.monotonic`'s clock
    live: bool = False  # whether a stream's reader is waiting for it now

    def is_urgent(self, now: float) -> bool:
        return self.time <= now + URGENT_SECONDS


class DeadlinePolicy:
    """Decides for the scheduler who is preempted, and who sits a step out.

    Args:
        clock: Gives the time in seconds. Tests pass their own.
    """

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self._clock = clock
        self._now = clock()
        self._queueing_since: float | None = None

    def begin_step(self, first_waiting: Deadline | None) -> None:
        """Read the clock, and note the earliest deadline among the requests that wait for a place."""
        self._now = self._clock()
        if first_waiting is None or not first_waiting.is_urgent(self._now):
            self._queueing_since = None
        elif self._queueing_since is None:
            self._queueing_since = self._now

    @property
    def overloaded(self) -> bool:
        """Whether more sound is wanted than the machine can make."""
        since = self._queueing_since  # read once, as any thread may ask
        return since is not None and self._now - since > OVERLOAD_SECONDS

    def may_preempt(self, waiting: Deadline, running: Deadline) -> bool:
        """Return whether a waiting request may take a running one's place.

        A listener who is about to run dry keeps their place, and a burst of newcomers waits its turn. In an
        overload that would leave every newcomer behind whole segments, so then the earlier deadline wins.
        """
        if not waiting.is_urgent(self._now) or running.time < waiting.time + PREEMPTION_GAP_SECONDS:
            return False
        return self.overloaded or not running.is_urgent(self._now)

    def choose_batch(self, deadlines: Sequence[Deadline], rows: Sequence[int]) -> list[int]:
        """Choose who takes part in a step whose cost grows with its rows, as it does on a CPU.

        While a listener is about to run dry, requests that are in no hurry sit out, and keep their pages.

        Args:
            deadlines: Each running request's deadline.
            rows: Each one's rows in the batch.

        Returns:
            The indexes of those that take part, in rising order.
        """
        everyone = list(range(len(deadlines)))
        if not any(deadline.live and deadline.is_urgent(self._now) for deadline in deadlines):
            return everyone
        chosen = []
        total_rows = 0
        for index in sorted(everyone, key=lambda index: deadlines[index].time):
            total_rows += rows[index]
            if deadlines[index].is_urgent(self._now) or total_rows <= CHEAP_ROWS:
                chosen.append(index)
        return sorted(chosen)
