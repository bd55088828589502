"""The text of a speech that has begun before all of its text has come."""

import asyncio
from collections.abc import AsyncIterator

from ttsaccel.tts.stream_input import Part


class TextFeed:
    """Parts of text, which are kept so that each reader gets them from the start. Use it on the event loop only.

    Attributes:
        parts: The strings and `FLUSH` marks so far.
        is_complete: Whether no more will come.
    """

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.is_complete = False
        self._changed = asyncio.Event()

    def add(self, part: Part) -> None:
        self.parts.append(part)
        self._changed.set()

    def complete(self) -> None:
        self.is_complete = True
        self._changed.set()

    def catch_up(self, parts: list[Part], is_complete: bool) -> None:
        """Follow a feed in another process, whose states may come late, twice or out of order."""
        for part in parts[len(self.parts) :]:
            self.add(part)
        if is_complete:
            self.complete()

    async def wait_beyond(self, count: int) -> None:
        """Wait until the feed has more than `count` parts, or is complete."""
        while len(self.parts) <= count and not self.is_complete:
            self._changed.clear()
            await self._changed.wait()

    async def __aiter__(self) -> AsyncIterator[Part]:
        count = 0
        await self.wait_beyond(count)
        while count < len(self.parts):
            yield self.parts[count]
            count += 1
            await self.wait_beyond(count)

    def __str__(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))
