"""A stream for asyncio. Each has a thread of its own, so that waiting streams never starve a pool."""

import asyncio
import queue
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ttsaccel.tts.speech import Speech
from ttsaccel.tts.streaming import Stream


class Bridge:
    """An async iterable of text, for a thread to read. One task reads it all, as timeouts and contexts expect."""

    def __init__(self, parts: AsyncIterable[str]) -> None:
        self._loop, self._room = asyncio.get_running_loop(), asyncio.Semaphore(64)
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.task = asyncio.create_task(self._read(parts))
        self.task.add_done_callback(self._queue.put)

    async def _read(self, parts: AsyncIterable[str]) -> None:
        async for part in parts:
            self._queue.put(part)
            await self._room.acquire()

    def __iter__(self) -> Iterator[str]:
        while (part := self._queue.get()) is not self.task:
            self._loop.call_soon_threadsafe(self._room.release)
            yield part
        if self.task.cancelled():  # by a timeout of its own, unless the stream has closed and nobody listens
            raise TimeoutError("The text's iterator was cancelled.")
        self.task.result()


async def chunks(open_stream: Callable[[Any], Stream], text: Any) -> AsyncGenerator[Speech, None]:
    loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "ttsaccel-stream")
    bridge = Bridge(text) if isinstance(text, AsyncIterable) else None
    try:
        with await loop.run_in_executor(thread, open_stream, bridge or text) as stream:
            while chunk := await loop.run_in_executor(thread, next, stream, None):
                yield chunk
    finally:
        if bridge:
            bridge.task.cancel()
        thread.shutdown(wait=False)
