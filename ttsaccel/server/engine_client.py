"""One model behind the event loop: a speech request goes in, and encoded audio comes out."""

import asyncio
import io
from collections.abc import AsyncGenerator, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

from ttsaccel.audio.writer import EncoderSettings, Writer
from ttsaccel.errors import NothingToSpeakError, SynthesisError
from ttsaccel.models.indextts import hub
from ttsaccel.server import wordless
from ttsaccel.server.raw_audio import ENCODINGS, RawWriter
from ttsaccel.server.text_feed import TextFeed
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.speech import Speech, Word
from ttsaccel.tts.stream_input import AsyncTextReader, Part
from ttsaccel.tts.voice import Voice
from ttsaccel.util.cancellation import interruptible


class ModelInfo(NamedTuple):
    """What the app must know of the model to check a request."""

    model: str
    keywords: frozenset[str]  # the options that it honours
    has_emotion_text_model: bool = False  # whether `emo_text` works without a download
    languages: tuple[str, ...] = ()


class SpeechRequest(NamedTuple):
    """A checked request for speech."""

    text: str | TextFeed
    voice: Voice | bytes | str  # a str is a built-in voice's name, never a path
    options: dict[str, Any]  # keywords of `IndexTTS.stream`, and `duration`
    format: str  # a file extension without its dot, or one of the raw `ENCODINGS`
    sample_rate: int | None  # None for the format's own
    whole: bool  # whether to send one chunk, whose header has the length
    warnings: list[str]  # from checking it
    field_names: dict[str, str]  # the field that each keyword came from, for errors


class AudioChunk(NamedTuple):
    """The next bytes and words of a response, either of which may be empty, and its totals so far."""

    data: bytes
    words: list[Word]
    seconds: float
    codes: int
    warnings: list[str]  # the model's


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
        self.about = ModelInfo(tts.model, frozenset(tts.keywords), tts.family.has_emotion_text_model(), tts.languages)
        self._threads = ThreadPoolExecutor(threads, "ttsaccel-request")

    def warm(self) -> None:
        """Compile the kernels, and load the text rules and the aligner, or the first client would wait for them."""
        with self.tts.stream("It is 1 o'clock.", seed=0) as stream:
            next(stream)
        aligner = self.tts.aligner
        if isinstance(aligner.source, Path) or hub.cached(aligner.source, "model.safetensors"):  # else on first use
            self.tts.infer("Yes.", seed=0, word_timestamps=True)

    async def speak(self, request: SpeechRequest) -> AsyncGenerator[AudioChunk, None]:
        loop = asyncio.get_running_loop()
        ready: asyncio.Queue[AudioChunk | None] = asyncio.Queue()  # None follows the last chunk
        # Unlike an event, a future runs callbacks: from any thread, and even those added after it is set.
        reader_left: Future[None] = Future()
        text = request.text if isinstance(request.text, str) else AsyncTextReader(request.text)

        def produce() -> None:
            speeches = self._speeches(request, text, reader_left)
            with closing(speeches), closing(self._encode(speeches, request)) as chunks:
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
            if isinstance(text, AsyncTextReader):
                text.cancel()

    def _speeches(
        self, request: SpeechRequest, text: str | Iterable[Part], reader_left: Future[None]
    ) -> Generator[Speech, None, None]:
        voice = request.voice
        if isinstance(voice, Voice) and voice.model != self.tts.model:  # it was stored while another model served
            voice = self.tts.voice(voice.clip)
        options = dict(request.options)
        exact = options.pop("exact", request.whole)

        def stop_if_reader_left() -> None:
            if reader_left.done():
                raise SynthesisError("The client left.")

        try:
            if "duration" in options:  # the pace is known only once the whole line is decoded
                with interruptible(stop_if_reader_left):
                    speech = self.tts.infer(str(text), voice, **options)
                yield speech
            else:
                with self.tts.stream(text, voice, exact=exact, **options) as stream:
                    reader_left.add_done_callback(lambda _: stream.close())
                    yield from stream
        except NothingToSpeakError:
            if not wordless.is_wordless(str(request.text)):
                raise
            yield wordless.silence(self.tts, str(request.text), options.get("duration"))

    def _encode(self, speeches: Iterable[Speech], request: SpeechRequest) -> Generator[AudioChunk, None, None]:
        pipe = Pipe()
        file = io.BytesIO() if request.whole else pipe
        words: list[Word] = []  # not yet yielded
        seconds = 0.0
        codes = 0
        warnings: dict[str, None] = {}  # an ordered set
        with self._writer(file, request) as writer:
            for speech in speeches:
                writer.write(speech.audio)
                if speech.segments and isinstance(writer, RawWriter):  # the next sentence may be long in coming
                    writer.flush()
                words += speech.words
                seconds += speech.duration
                codes += sum(len(segment.codes) for segment in speech.segments)
                warnings.update(dict.fromkeys(speech.warnings))
                data = pipe.drain()
                if not request.whole and (data or words):
                    yield AudioChunk(data, words, seconds, codes, list(warnings))
                    words = []
        yield AudioChunk(file.getvalue(), words, seconds, codes, list(warnings))

    def _writer(self, file: BinaryIO, request: SpeechRequest) -> Writer | RawWriter:
        rate = self.tts.sample_rate
        if request.format in ENCODINGS:
            return RawWriter(file, request.format, rate, request.sample_rate or rate)
        return Writer(file, f".{request.format}", rate, settings=EncoderSettings(sample_rate=request.sample_rate))

    async def voice(self, clip: bytes) -> Voice:
        return await asyncio.wrap_future(self._threads.submit(self.tts.voice, clip))

    async def engines(self) -> int:
        return 1

    async def pages(self) -> list[tuple[int, int]]:
        if self.tts.engine is None:
            return []
        return [self.tts.engine.pages]
