"""One model behind the event loop: an order goes in, and encoded audio comes out."""

import asyncio
import io
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple, Protocol

from ttsaccel.audio.writer import Writer
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.voice import Voice


class ModelInfo(NamedTuple):
    model: str
    keywords: frozenset[str]


class SpeechRequest(NamedTuple):
    text: str
    voice: Voice | bytes | str  # a str is a built-in voice's name, never a path
    options: dict[str, Any]
    format: str
    whole: bool  # one piece, whose header has the length
    warnings: list[str]


class AudioChunk(NamedTuple):
    """The next bytes, and the totals so far."""

    data: bytes
    seconds: float
    codes: int
    warnings: list[str]


class EngineClient(Protocol):
    """What the app asks of its engines, wherever they run."""

    about: ModelInfo

    def speak(self, order: SpeechRequest) -> AsyncGenerator[AudioChunk, None]:
        """Runs ahead of its reader. Closing it cancels the order."""

    async def voice(self, clip: bytes) -> Voice: ...

    async def engines(self) -> int:
        """How many are running."""

    async def pages(self) -> list[tuple[int, int]]:
        """Each engine's free and total cache pages."""


class Pipe(io.BytesIO):
    """A file that cannot seek, and forgets what has been taken from it."""

    def seekable(self) -> bool:
        return False

    def take(self) -> bytes:
        data = self.getvalue()
        super().seek(0)
        self.truncate()
        return data


class LocalClient:
    """Each order has a thread to itself, and they all feed the one engine's batch."""

    def __init__(self, tts: IndexTTS, threads: int) -> None:
        self.tts, self.about = tts, ModelInfo(tts.model, frozenset(tts.keywords))
        self._threads = ThreadPoolExecutor(threads, "ttsaccel-order")

    def warm(self) -> None:
        """Compiles kernels and loads the text rules, which the first client would wait for."""
        with self.tts.stream("It is 1 o'clock.", seed=0) as stream:
            next(stream)

    async def speak(self, order: SpeechRequest) -> AsyncGenerator[AudioChunk, None]:
        loop, pieces = asyncio.get_running_loop(), asyncio.Queue[AudioChunk | None]()
        ended = Future[None]()  # calls what is added to it, from any thread, even if it has ended already

        def work() -> None:
            with closing(self._pieces(order, lambda close: ended.add_done_callback(lambda _: close()))) as made:
                while not ended.done() and (piece := next(made, None)):
                    loop.call_soon_threadsafe(pieces.put_nowait, piece)

        job = loop.run_in_executor(self._threads, work)
        job.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while piece := await pieces.get():
                yield piece
            await job
        finally:
            job.cancel()
            ended.set_result(None)

    def _pieces(
        self, order: SpeechRequest, on_cancel: Callable[[Callable[[], None]], None]
    ) -> Generator[AudioChunk, None, None]:
        voice = order.voice
        if isinstance(voice, Voice) and voice.model != self.tts.model:
            voice = self.tts.voice(voice.clip)
        pipe, seconds, codes, warnings = Pipe(), 0.0, 0, dict.fromkeys(order.warnings)
        file = io.BytesIO() if order.whole else pipe
        with (
            self.tts.stream(order.text, voice, **{"exact": order.whole} | order.options) as stream,
            Writer(file, f".{order.format}", self.tts.sample_rate) as writer,
        ):
            on_cancel(stream.close)
            for chunk in stream:
                writer.write(chunk.audio)
                seconds += chunk.duration
                codes += sum(len(segment.codes) for segment in chunk.segments)
                warnings |= dict.fromkeys(chunk.warnings)
                if data := pipe.take():
                    yield AudioChunk(data, seconds, codes, list(warnings))
        yield AudioChunk(file.getvalue(), seconds, codes, list(warnings))

    async def voice(self, clip: bytes) -> Voice:
        return await asyncio.wrap_future(self._threads.submit(self.tts.voice, clip))

    async def engines(self) -> int:
        return 1

    async def pages(self) -> list[tuple[int, int]]:
        return [self.tts.engine.pages] if self.tts.engine else []
