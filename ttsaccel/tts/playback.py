"""Works out deadlines by imagining a listener who plays each sound in real time, as soon as it is made."""

import math
import time

from ttsaccel.accel.deadlines import Clock, Deadline

ASSUMED_SPEED = 6  # times real time. Work is due early enough to finish at this speed
MAX_WAIT_SECONDS = 10.0  # however much sound a caller holds, its next work is due within this time


class Playback:
    """The buffer of one call's listener. `infer` has an imagined one too, so it gets a listener's share.

    Args:
        clock: Gives the time in seconds. Tests pass their own.
    """

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self._clock = clock
        self._runs_dry_at = clock()

    def add(self, seconds: float) -> None:
        """Give the listener more sound. One who had run dry starts on it now."""
        self._runs_dry_at = max(self._runs_dry_at, self._clock()) + seconds

    def deadline(self, seconds: float, live: bool = False) -> Deadline:
        """Return when work on the next `seconds` of sound must be under way.

        It is never in the past, so nobody can overtake work that is already overdue, and nothing starves.
        """
        now = self._clock()
        latest_start = self._runs_dry_at - seconds / ASSUMED_SPEED
        return Deadline(min(max(latest_start, now), now + MAX_WAIT_SECONDS), live)


class Pace:
    """How fast a stream's codes and sound have been coming, from which the cost of its next chunks is forecast.

    Args:
        overlaps: Whether the device decodes while it renders.
        clock: Gives the time in seconds.
    """

    def __init__(self, overlaps: bool, clock: Clock) -> None:
        self._overlaps = overlaps
        self._clock = clock
        self._last_codes_at = clock()
        self._seconds_per_code = math.inf
        self._seconds_per_work = math.inf

    def add_codes(self, count: int) -> None:
        """Count the codes that the engine has made since the last call."""
        now = self._clock()
        if count > 0:  # it may also have queued or stood idle in that time, so the best figure is the truest
            self._seconds_per_code = min(self._seconds_per_code, (now - self._last_codes_at) / count)
        self._last_codes_at = now

    def add_render(self, work: float, seconds: float) -> None:
        """Count a render, whose `work` is in the unit of `Family.part_work`."""
        seconds_per_work = seconds / work
        if not self._overlaps:  # the engine took turns with all renders but the first, and `cost` counts it apart
            seconds_per_work = min(seconds_per_work, self._seconds_per_work)
        self._seconds_per_work = seconds_per_work

    def cost(self, codes: int, work: float) -> float:
        """Return the seconds that a chunk will take to decode and render."""
        decoding = codes * self._seconds_per_code
        rendering = work * self._seconds_per_work
        return max(decoding, rendering) if self._overlaps else decoding + rendering
