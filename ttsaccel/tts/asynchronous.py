"""A stream for asyncio. Each has a thread of its own, so that waiting streams never starve a pool."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ttsaccel.tts.speech import Speech
from ttsaccel.tts.streaming import Stream


class Bridge:
    """An async iterable of text, for a thread to read."""

    def __init__(self, parts: AsyncIterable[str]) -> None:
        self._parts, self._loop = aiter(parts), asyncio.get_running_loop()
        self._asked: Future[Any] = Future()
        self._closed = False

    async def _next(self) -> Any:
        return self if self._closed else await anext(self._parts, self)

    def __iter__(self) -> Iterator[str]:
        while not self._closed:
            self._asked = asyncio.run_coroutine_threadsafe(self._next(), self._loop)
            if (part := self._asked.result()) is self:
                return
            yield part

    def close(self) -> None:
        self._closed = True
        self._asked.cancel()


async def chunks(open_stream: Callable[[Any], Stream], text: Any) -> AsyncGenerator[Speech, None]:
    loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "ttsaccel-stream")
    bridge = Bridge(text) if isinstance(text, AsyncIterable) else None
    try:
        with await loop.run_in_executor(thread, open_stream, bridge or text) as stream:
            while chunk := await loop.run_in_executor(thread, next, stream, None):
                yield chunk
    finally:
        if bridge:
            bridge.close()
        thread.shutdown(wait=False)
