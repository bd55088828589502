"""Encodes audio piece by piece, so that neither a stream nor a book is ever held whole."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from ttsaccel.errors import InputError


class Format(NamedTuple):
    container: str
    codec: str
    bit_rate: int = 0
    rate: int | None = None  # if it takes only one
    gain: float = 1


FORMATS = {
    ".wav": Format("wav", "pcm_s16le"),
    ".flac": Format("flac", "flac"),
    ".mp3": Format("mp3", "libmp3lame", 96_000, gain=1 / 0.95),  # LAME turns a constant bit rate down by this much
    ".ogg": Format("ogg", "vorbis"),
    ".opus": Format("ogg", "libopus", 48_000, 24_000),
    ".m4a": Format("ipod", "aac", 64_000),
    ".m4b": Format("ipod", "aac", 64_000),
    ".aac": Format("adts", "aac", 64_000),
    ".pcm": Format("s16le", "pcm_s16le", rate=24_000),  # no header, and OpenAI's clients play it at this rate
}
SUFFIXES = tuple(FORMATS)
BLOCK = 65536  # samples. Vorbis overflows its stack on a long write
MILLISECOND = Fraction(1, 1000)
Chapter = tuple[str, float, float]  # title, start and end in seconds


class Sink:
    """Stands before a file, because C libraries lose what a callback raises."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.written = file, 0
        self.error: BaseException | None = None
        self.can_seek = bool(getattr(file, "seekable", bool)())

    def write(self, data: bytes) -> int:
        self._guarded(self.file.write, data)
        self.written += len(data)
        return len(data)

    def seekable(self) -> bool:
        return self.can_seek

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._guarded(self.file.seek, offset, whence) if self.can_seek else self.written

    def tell(self) -> int:
        return self._guarded(self.file.tell) if self.can_seek else self.written

    def _guarded(self, call: Any, *arguments: Any) -> Any:
        try:
            return 0 if self.error else call(*arguments)
        except BaseException as error:
            self.error = error
            return 0

    def check(self) -> None:
        if self.error:
            raise self.error


class Writer:
    """The same samples always give the same bytes, but for an Ogg Vorbis file's serial number."""

    def __init__(self, file: BinaryIO, suffix: str, rate: int, chapters: Sequence[Chapter] = ()) -> None:
        kind, self._sink = FORMATS[suffix], Sink(file)
        if kind.container == "ipod" and not self._sink.can_seek:
            raise InputError(f"{suffix} cannot be streamed; .aac can.")
        self._rate, self._gain, self._count, self._closed = kind.rate or rate, kind.gain, 0, False
        self._resampler: Any = None
        self._vorbis: Any = None
        if self._rate != rate:
            import soxr

            self._resampler = soxr.ResampleStream(rate, self._rate, 1)
        if kind.codec == "vorbis":  # FFmpeg's wheels have no encoder for it
            import soundfile

            self._vorbis = soundfile.SoundFile(self._sink, "w", rate, 1, "VORBIS", format="OGG")
        else:
            self._open(kind, chapters)

    def _open(self, kind: Format, chapters: Sequence[Chapter]) -> None:
        import av

        options = {"fflags": "+bitexact"}
        if not self._sink.can_seek:  # someone is listening
            options |= {"flush_packets": "1"} | ({"page_duration": "100000"} if kind.container == "ogg" else {})
        elif kind.container == "wav":
            options["rf64"] = "auto"  # past 4 GB
        self._container: Any = av.open(self._sink, "w", format=kind.container, container_options=options)  # type: ignore[call-overload]
        self._stream: Any = self._container.add_stream(kind.codec, self._rate, layout="mono", bit_rate=kind.bit_rate)
        marks: Any = [
            dict(
                id=i, start=round(1000 * start), end=round(1000 * end), time_base=MILLISECOND, metadata={"title": title}
            )
            for i, (title, start, end) in enumerate(chapters)
        ]
        self._container.set_chapters(marks)
        self._container.start_encoding()

    def write(self, samples: np.ndarray) -> None:
        """Float, mono, -1 to 1."""
        for start in range(0, len(samples), BLOCK):
            block = np.ascontiguousarray(samples[start : start + BLOCK] * self._gain, np.float32)
            self._encode(self._resampler.resample_chunk(block) if self._resampler else block)
            self._sink.check()

    def _encode(self, block: np.ndarray) -> None:
        import av

        if self._vorbis is not None:
            self._vorbis.write(block)
        elif len(block):
            frame = av.AudioFrame.from_ndarray(block[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = self._rate, self._count
            self._count += len(block)
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        """Ends the encoding, and leaves the file open."""
        if self._closed:
            return
        self._closed = True
        if self._resampler:
            self._encode(self._resampler.resample_chunk(np.zeros(0, np.float32), last=True))
        if self._vorbis is not None:
            self._vorbis.close()
        else:
            self._container.mux(self._stream.encode(None))
            self._container.close()
        self._sink.check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *rest: object) -> None:
        with suppress(*([Exception] if kind else [])):  # the first error is the one to report
            self.close()
