"""`Stream`: speech in chunks, for a loop or for asyncio."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from ttsaccel.errors import Error, SynthesisError
from ttsaccel.tts.hold import without_gaps
from ttsaccel.tts.speech import Speech
from ttsaccel.tts.stream_input import AsyncTextReader
from ttsaccel.tts.stream_renderer import StreamRenderer
from ttsaccel.util import cancellation, request_warnings


class Stream:
    """An iterator of `Speech` chunks, made by `IndexTTS.stream`. Nothing is rendered until it is asked for.

    Use it in a `with` block, or call `close`, to stop early.

    Attributes:
        seed: The seed that repeats this speech.
    """

    def __init__(self, renderer: StreamRenderer) -> None:
        self.seed = renderer.utterance.seed
        # Both are dropped at the end, so that an ended stream does not keep its model alive.
        self._renderer: StreamRenderer | None = renderer
        self._chunks: Iterator[Speech] | None = without_gaps(renderer)
        self._reading = threading.Lock()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Speech:
        """Wait for the next chunk.

        Returns:
            The chunk, as a `Speech` whose `segments` are those that it ends.

        Raises:
            StopIteration: The speech has ended, or the stream was closed.
            InputError: Arriving text had nothing to speak, or one of its sentences was refused.
            SynthesisError: Decoding or rendering failed.
        """
        with self._reading:
            chunks = self._chunks
            if chunks is None:
                raise StopIteration
            try:
                with cancellation.interruptible(self._check_open):
                    chunk = next(chunks)
                for message in chunk.warnings:
                    request_warnings.warn(message)
                return chunk
            except BaseException as error:
                was_closed = self._chunks is None
                self.close()
                if was_closed and isinstance(error, Error):  # what it was waiting for was cancelled
                    raise StopIteration from None
                raise

    def _check_open(self) -> None:
        if self._chunks is None:
            raise SynthesisError("The stream was closed.")

    def close(self) -> None:
        """End the stream, and free its place in the batch. A render that is under way stops within one step.

        Any thread may call it, even while another waits for a chunk.
        """
        renderer = self._renderer
        self._chunks = None
        self._renderer = None
        if renderer is not None:
            renderer.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


async def async_chunks(open_stream: Callable[[Any], Stream], text: Any) -> AsyncGenerator[Speech, None]:
    """Read a stream from asyncio. It gets a thread of its own, so that waiting streams never exhaust a pool.

    Args:
        open_stream: Makes the stream from its text.
        text: A string, an iterable of strings or an async iterable of them.

    Yields:
        The stream's chunks.
    """
    loop = asyncio.get_running_loop()
    thread = ThreadPoolExecutor(1, "ttsaccel-stream")
    reader = AsyncTextReader(text) if isinstance(text, AsyncIterable) else None
    try:
        stream = await loop.run_in_executor(thread, open_stream, reader or text)
        with stream:
            while True:
                chunk = await loop.run_in_executor(thread, next, stream, None)
                if chunk is None:
                    return
                yield chunk
    finally:
        if reader is not None:
            reader.cancel()
        thread.shutdown(wait=False)
