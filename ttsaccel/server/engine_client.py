"""One model behind the event loop: a speech request goes in, and encoded audio comes out."""

import asyncio
import io
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple, Protocol

from ttsaccel.audio.writer import Writer
from ttsaccel.errors import NothingToSpeakError
from ttsaccel.server import wordless
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.voice import Voice


class ModelInfo(NamedTuple):
    """What the app must know of the model to check a request."""

    model: str
    keywords: frozenset[str]  # the options that it honours
    has_emotion_text_model: bool = False  # whether `emo_text` works without a download


class SpeechRequest(NamedTuple):
    """A checked request for speech."""

    text: str
    voice: Voice | bytes | str  # a str is a built-in voice's name, never a path
    options: dict[str, Any]  # keywords of `IndexTTS.stream`
    format: str  # a file extension, without its dot
    whole: bool  # whether to send one chunk, whose header has the length
    warnings: list[str]  # from checking it


class AudioChunk(NamedTuple):
    """The next bytes of a response, and its totals so far."""

    data: bytes
    seconds: float
    codes: int
    warnings: list[str]


class EngineClient(Protocol):
    """What the app asks of its engines, wherever they run."""

    about: ModelInfo

    def speak(self, request: SpeechRequest) -> AsyncGenerator[AudioChunk, None]:
        """Speak a request, running ahead of the reader. Closing the generator cancels the request.

        Yields:
            The encoded audio, in at least one chunk.

        Raises:
            Error: The request was refused, or synthesis failed.
        """

    async def voice(self, clip: bytes) -> Voice:
        """Encode an audio file's bytes, as `IndexTTS.voice` does."""

    async def engines(self) -> int:
        """Return how many engines are running."""

    async def pages(self) -> list[tuple[int, int]]:
        """Return each engine's free and total KV cache pages."""


class Pipe(io.BytesIO):
    """A file that cannot seek, and forgets what has been drained from it."""

    def seekable(self) -> bool:
        return False

    def drain(self) -> bytes:
        """Return what has been written since the last call."""
        data = self.getvalue()
        super().seek(0)
        self.truncate()
        return data


class LocalClient:
    """An `EngineClient` for a model in this process. Each request has a thread, and all share the engine's batch.

    Args:
        tts: The loaded model.
        threads: The most requests that are spoken at once.
    """

    def __init__(self, tts: IndexTTS, threads: int) -> None:
        self.tts = tts
        self.about = ModelInfo(tts.model, frozenset(tts.keywords), tts._family.has_emotion_text_model())
        self._threads = ThreadPoolExecutor(threads, "ttsaccel-request")

    def warm(self) -> None:
        """Compile the kernels and load the text rules, which the first client would otherwise wait for."""
        with self.tts.stream("It is 1 o'clock.", seed=0) as stream:
            next(stream)

    async def speak(self, request: SpeechRequest) -> AsyncGenerator[AudioChunk, None]:
        loop = asyncio.get_running_loop()
        ready: asyncio.Queue[AudioChunk | None] = asyncio.Queue()  # None follows the last chunk
        # Unlike an event, a future runs callbacks: from any thread, and even those added after it is set.
        reader_left: Future[None] = Future()

        def produce() -> None:
            with closing(self._encoded_chunks(request, reader_left)) as chunks:
                while not reader_left.done():
                    chunk = next(chunks, None)
                    if chunk is None:
                        return
                    loop.call_soon_threadsafe(ready.put_nowait, chunk)

        producer = loop.run_in_executor(self._threads, produce)
        producer.add_done_callback(lambda _: ready.put_nowait(None))
        try:
            while True:
                chunk = await ready.get()
                if chunk is None:
                    break
                yield chunk
            await producer  # raises its error, if it had one
        finally:
            producer.cancel()
            reader_left.set_result(None)

    def _encoded_chunks(self, request: SpeechRequest, reader_left: Future[None]) -> Generator[AudioChunk, None, None]:
        voice = request.voice
        if isinstance(voice, Voice) and voice.model != self.tts.model:  # it was stored while another model served
            voice = self.tts.voice(voice.clip)
        options = {"exact": request.whole, **request.options}
        try:
            stream = self.tts.stream(request.text, voice, **options)
        except NothingToSpeakError:
            if not wordless.is_wordless(request.text):
                raise
            silence = wordless.silence(request.format, self.tts.sample_rate)
            yield AudioChunk(silence, wordless.SECONDS, 0, [*request.warnings, wordless.WARNING])
            return

        pipe = Pipe()
        file = io.BytesIO() if request.whole else pipe
        seconds = 0.0
        codes = 0
        warnings = dict.fromkeys(request.warnings)  # an ordered set
        with stream, Writer(file, f".{request.format}", self.tts.sample_rate) as writer:
            reader_left.add_done_callback(lambda _: stream.close())
            for speech in stream:
                writer.write(speech.audio)
                seconds += speech.duration
                codes += sum(len(segment.codes) for segment in speech.segments)
                warnings.update(dict.fromkeys(speech.warnings))
                data = pipe.drain()
                if data:
                    yield AudioChunk(data, seconds, codes, list(warnings))
        yield AudioChunk(file.getvalue(), seconds, codes, list(warnings))

    async def voice(self, clip: bytes) -> Voice:
        return await asyncio.wrap_future(self._threads.submit(self.tts.voice, clip))

    async def engines(self) -> int:
        return 1

    async def pages(self) -> list[tuple[int, int]]:
        if self.tts.engine is None:
            return []
        return [self.tts.engine.pages]
