"""What one request may ask, and how many may ask at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from ttsaccel.server.errors import ApiError

MIB = 2**20
BODY = 32 * MIB
CLIP = 20 * MIB
TEXT = 4096  # characters, as at OpenAI
SILENCE = 600  # seconds of pauses in one request; they cost no work, so nothing else bounds them
VOICES = 10_000
SENDING = 120  # seconds for a body to arrive
READING = 600  # seconds that a client may read nothing; a player with full buffers is quiet for minutes
UNREAD = 2048 * MIB  # of audio that is made and waits on disk for slow clients


class Queue:
    """Counts the requests being spoken or waiting; the engine orders them. Used on the event loop only."""

    def __init__(self, depth: int) -> None:
        self.depth, self.length, self.unread = depth, 0, 0

    @contextmanager
    def place(self) -> Iterator[None]:
        if self.length >= self.depth:
            raise ApiError(429, f"The queue is full, at {self.depth} requests. Try again shortly.", code="queue_full")
        if self.unread > UNREAD:
            raise ApiError(429, "Too much audio is waiting to be read. Try again shortly.", code="queue_full")
        self.length += 1
        try:
            yield
        finally:
            self.length -= 1
