"""What one request may ask, and how many may ask at once."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from ttsaccel.server.errors import ApiError

MIB = 2**20
BODY = 32 * MIB  # of one request
MESSAGE = MIB  # on a WebSocket, where no place in the queue bounds how many are held
CLIP = 20 * MIB  # of one reference clip
TEXT = 4096  # characters, as at OpenAI
SILENCE = 600  # seconds of pauses in one request; they cost no work, so nothing else bounds them
VOICES = 10_000  # in the store
SENDING = 120  # seconds for a body, or a context's next message, to arrive
READING = 600  # seconds that a client may read nothing; a player with full buffers is quiet for minutes
UNREAD = 2048 * MIB  # of audio that is made and waits on disk for slow clients


class Queue:
    """Counts the requests that are being spoken or are waiting. Use it on the event loop only.

    It only bounds their number. The engine decides their order.

    Args:
        depth: The most requests that it admits at once.

    Attributes:
        length: How many it holds now.
        unread: The bytes of finished audio that clients have yet to read.
        stopping: Set when the server has been told to stop.
    """

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.length = 0
        self.unread = 0
        self.stopping = asyncio.Event()

    @contextmanager
    def place(self) -> Iterator[None]:
        """Hold a place in the queue for the length of a `with` block.

        Raises:
            ApiError: A 429, if the queue is full or too much audio is unread. A 503, if the server is stopping.
        """
        if self.stopping.is_set():
            raise ApiError(503, "The server is stopping.", code="stopping")
        if self.length >= self.depth:
            raise ApiError(429, f"The queue is full, at {self.depth} requests. Try again shortly.", code="queue_full")
        if self.unread > UNREAD:
            raise ApiError(429, "Too much audio is waiting to be read. Try again shortly.", code="queue_full")
        self.length += 1
        try:
            yield
        finally:
            self.length -= 1
