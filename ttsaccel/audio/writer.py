"""Encodes audio piece by piece, so that neither a stream nor a book is ever held whole."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from ttsaccel.errors import InputError


class Format(NamedTuple):
    """How files of one extension are encoded, in FFmpeg's names."""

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
    """Wraps a file and keeps its first error for `check`, because C libraries lose what a callback raises."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.written = 0
        self.error: BaseException | None = None
        self.can_seek = hasattr(file, "seekable") and file.seekable()

    def write(self, data: bytes) -> int:
        self._guarded(self.file.write, data)
        self.written += len(data)
        return len(data)

    def seekable(self) -> bool:
        return self.can_seek

    def seek(self, offset: int, whence: int = 0) -> int:
        if not self.can_seek:
            return self.written
        return self._guarded(self.file.seek, offset, whence)

    def tell(self) -> int:
        if not self.can_seek:
            return self.written
        return self._guarded(self.file.tell)

    def _guarded(self, call: Any, *arguments: Any) -> Any:
        if self.error:
            return 0
        try:
            return call(*arguments)
        except BaseException as error:
            self.error = error
            return 0

    def check(self) -> None:
        if self.error:
            raise self.error


class Writer:
    """Encodes mono audio into an open file. Use it as a context, or call `close`.

    The same samples always give the same bytes, but for an Ogg Vorbis file's serial number.

    Args:
        file: Takes the bytes. If it cannot seek, they are sent as soon as they are made.
        suffix: One of `SUFFIXES`.
        rate: The sample rate of what `write` is given.
        chapters: Chapter marks, for M4A, M4B and MP3.

    Raises:
        InputError: The format needs a file that can seek.
    """

    def __init__(self, file: BinaryIO, suffix: str, rate: int, chapters: Sequence[Chapter] = ()) -> None:
        self._format = FORMATS[suffix]
        self._sink = Sink(file)
        if self._format.container == "ipod" and not self._sink.can_seek:
            raise InputError(f"{suffix} cannot be streamed; .aac can.")
        self._rate = self._format.rate or rate
        self._samples_written = 0
        self._closed = False
        self._resampler: Any = None
        self._vorbis: Any = None
        if self._rate != rate:
            import soxr

            self._resampler = soxr.ResampleStream(rate, self._rate, 1)
        if self._format.codec == "vorbis":  # FFmpeg's wheels have no encoder for it
            import soundfile

            self._vorbis = soundfile.SoundFile(self._sink, "w", self._rate, 1, "VORBIS", format="OGG")
        else:
            self._open_container(chapters)

    def _open_container(self, chapters: Sequence[Chapter]) -> None:
        import av

        container = self._format.container
        codec = self._format.codec
        options = {"fflags": "+bitexact"}
        if not self._sink.can_seek:  # someone is listening
            options["flush_packets"] = "1"
            if container == "ogg":
                options["page_duration"] = "100000"  # microseconds
        elif container == "wav":
            options["rf64"] = "auto"  # past 4 GB
        self._container: Any = av.open(self._sink, "w", format=container, container_options=options)  # type: ignore[call-overload]
        self._stream: Any = self._container.add_stream(codec, self._rate, layout="mono", bit_rate=self._format.bit_rate)
        self._container.set_chapters(chapter_marks(chapters))
        self._container.start_encoding()

    def write(self, samples: np.ndarray) -> None:
        """Encode the next samples: float, mono, from -1 to 1. Raises what writing to the file raised."""
        for start in range(0, len(samples), BLOCK):
            block = np.ascontiguousarray(samples[start : start + BLOCK] * self._format.gain, np.float32)
            if self._resampler:
                block = self._resampler.resample_chunk(block)
            self._encode(block)
            self._sink.check()

    def _encode(self, block: np.ndarray) -> None:
        import av

        if self._vorbis is not None:
            self._vorbis.write(block)
        elif len(block):
            frame = av.AudioFrame.from_ndarray(block[None], format="flt", layout="mono")
            frame.sample_rate = self._rate
            frame.pts = self._samples_written
            self._samples_written += len(block)
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        """End the encoding, and leave the file open."""
        if self._closed:
            return
        self._closed = True
        if self._resampler:
            tail = self._resampler.resample_chunk(np.zeros(0, np.float32), last=True)
            self._encode(tail)
        if self._vorbis is not None:
            self._vorbis.close()
        else:
            self._container.mux(self._stream.encode(None))
            self._container.close()
        self._sink.check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_class: object, *rest: object) -> None:
        if error_class is None:
            self.close()
            return
        with suppress(Exception):  # the first error is the one to report
            self.close()


def chapter_marks(chapters: Sequence[Chapter]) -> list[dict[str, Any]]:
    """Put chapters in the form that PyAV takes."""
    return [
        {
            "id": index,
            "start": round(1000 * start),
            "end": round(1000 * end),
            "time_base": MILLISECOND,
            "metadata": {"title": title},
        }
        for index, (title, start, end) in enumerate(chapters)
    ]
