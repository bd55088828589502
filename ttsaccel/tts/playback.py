"""Works out deadlines by imagining a listener who plays each sound in real time, as soon as it is made."""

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
