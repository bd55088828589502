"""Holds a reply between the task that makes it and the task that sends it, so a slow reader holds up only itself."""

import asyncio
from collections.abc import AsyncGenerator
from tempfile import SpooledTemporaryFile
from typing import Self

from ttsaccel.server import limits

BLOCK = 48 * 1024  # bytes; as base64 this stays under the 128 KiB line that some SSE clients can read


def blocks(data: bytes) -> list[bytes]:
    """Cut audio into pieces that are small enough for one event or message, between samples."""
    return [data[start : start + BLOCK] for start in range(0, len(data), BLOCK)]


class Spool:
    """A temporary file that is read while it is written. Use it as a context, and on the event loop only.

    Args:
        queue: Counts the bytes that are held for clients.

    Attributes:
        size: The bytes that have been written.
    """

    def __init__(self, queue: limits.Queue) -> None:
        self._queue = queue
        self.size = 0
        self._has_ended = False
        self._changed = asyncio.Event()

    def __enter__(self) -> Self:
        self._file = SpooledTemporaryFile(limits.MIB)
        return self

    def __exit__(self, *error: object) -> None:
        self._queue.unread -= self.size
        self._file.close()

    def write(self, data: bytes) -> None:
        self._file.seek(self.size)
        self._file.write(data)
        self.size += len(data)
        self._queue.unread += len(data)
        self._changed.set()

    def end(self) -> None:
        """Say that nothing more will be written."""
        self._has_ended = True
        self._changed.set()

    async def wait_beyond(self, position: int) -> None:
        """Wait until more than `position` bytes have been written, or the spool has ended."""
        while self.size <= position and not self._has_ended:
            self._changed.clear()
            await self._changed.wait()

    async def read(self, by_line: bool = False) -> AsyncGenerator[bytes, None]:
        """Yield all that is written, as it comes, in blocks or else in lines."""
        position = 0
        await self.wait_beyond(position)
        while position < self.size:
            self._file.seek(position)
            data = self._file.readline() if by_line else self._file.read(BLOCK)
            position += len(data)
            yield data
            await self.wait_beyond(position)
