"""Encodes audio piece by piece, so that neither a stream nor a book is ever held whole."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from ttsaccel.audio import chapter_lists
from ttsaccel.audio.limiter import Limiter
from ttsaccel.audio.metadata import FileTags, add_cover_stream
from ttsaccel.errors import InputError
from ttsaccel.util.advice import Advice, Advised


class Format(NamedTuple):
    """How files of one extension are encoded, in FFmpeg's names."""

    container: str
    codec: str
    bit_rate: int = 0
    rate: int | None = None  # by default that of the samples


FORMATS = {
    ".wav": Format("wav", "pcm_s16le"),
    ".flac": Format("flac", "flac"),
    ".mp3": Format("mp3", "libmp3lame", 96_000),
    ".ogg": Format("ogg", "vorbis"),
    ".opus": Format("ogg", "libopus", 48_000, 24_000),
    ".m4a": Format("ipod", "aac", 64_000),
    ".m4b": Format("ipod", "aac", 64_000),
    ".aac": Format("adts", "aac", 64_000),
    ".pcm": Format("s16le", "pcm_s16le", rate=24_000),  # no header, and OpenAI's clients play it at this rate
}
SUFFIXES = tuple(FORMATS)
BLOCK = 65536  # samples. Vorbis overflows its stack on a long write
HEAD = 262144  # bytes
MILLISECOND = Fraction(1, 1000)
Chapter = tuple[str, float, float]  # title, start and end in seconds

RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000)
CODEC_RATES = {
    "libmp3lame": (16000, 22050, 24000, 32000, 44100, 48000),
    "libopus": (8000, 12000, 16000, 24000, 48000),
}
# In kbit/s. MPEG-1 has the sample rates from 32 kHz up, and MPEG-2 those below.
MPEG_1_BITRATES = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
MPEG_2_BITRATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
LOWEST_MODEL_RATE = 22050
LAME_SCALES = {192: 0.97, 224: 0.98, 256: 1.0, 320: 1.0}  # LAME turns a constant bit rate down: below these, to 0.95
# Decibels by which the limiter stays below the peak that is asked for: for rounding, and for a lossy codec's ringing.
LOSSLESS_MARGIN = 0.01
HIGH_BITRATE_MP3_MARGIN = 0.5  # from 192 kbit/s
LOSSY_MARGIN = 1.0


@dataclass(frozen=True)
class EncoderSettings:
    """What a user may ask of a file's encoding. None stands for the format's default."""

    sample_rate: int | None = None  # Hz
    bitrate: int | None = None  # kbit/s
    peak: float | None = None  # dBFS

    def check(self, suffix: str, subject: str | None = None) -> None:
        """Raise InputError if files of this extension cannot have these settings. FFmpeg would silently pick others.

        Args:
            suffix: One of `SUFFIXES`.
            subject: What the message calls the audio. By default it is the extension.
        """
        subject = subject or suffix
        file_format = FORMATS[suffix]
        rates = CODEC_RATES.get(file_format.codec, RATES)
        if self.sample_rate is not None and self.sample_rate not in rates:
            raise InputError(f"The sample rate of {subject} must be one of {', '.join(map(str, rates))}.")
        if self.bitrate is None:
            return
        if not file_format.bit_rate:
            raise InputError(f"The bit rate of {suffix} cannot be set. That of .mp3, .m4b, .m4a, .aac and .opus can.")
        rate = self.sample_rate or LOWEST_MODEL_RATE
        if file_format.codec == "libmp3lame":
            bitrates = MPEG_1_BITRATES if rate >= 32000 else MPEG_2_BITRATES
            is_possible = self.bitrate in bitrates
            possible = f"one of {', '.join(map(str, bitrates))}"
        else:
            highest = 256 if file_format.codec == "libopus" else 6 * rate // 1000  # AAC holds 6 bits a sample
            is_possible = 8 <= self.bitrate <= highest
            possible = f"from 8 to {highest}"
        if not is_possible:
            message = f"At this sample rate, the bit rate of {subject} must be {possible} kbit/s."
            if rate < 32000 and file_format.codec != "libopus":
                message = Advised(message, Advice.RAISE_SAMPLE_RATE)
            raise InputError(message)


class Sink:
    """Wraps a file and keeps its first error for `check`, because C libraries lose what a callback raises."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.written = 0
        self.error: BaseException | None = None
        self.can_seek = hasattr(file, "seekable") and file.seekable()
        self.head = bytearray()  # a copy of the file's start, for a header that must be mended

    def write(self, data: bytes) -> int:
        position = self.tell()
        if position < HEAD:
            part = bytes(data[: HEAD - position])
            self.head[position : position + len(part)] = part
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

    def replace_head(self, head: bytes) -> None:
        """Write as many bytes over the start of a finished file."""
        end = self.tell()
        self.seek(0)
        self.write(head)
        self.seek(end)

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
        settings: The file's sample rate, bit rate and highest peak, which the caller has checked for this format.
        tags: The tags and cover, for M4A, M4B and MP3.

    Raises:
        InputError: The format needs a file that can seek.
    """

    def __init__(
        self,
        file: BinaryIO,
        suffix: str,
        rate: int,
        chapters: Sequence[Chapter] = (),
        settings: EncoderSettings | None = None,
        tags: FileTags | None = None,
    ) -> None:
        settings = settings or EncoderSettings()
        self._format = FORMATS[suffix]
        self._sink = Sink(file)
        if self._format.container == "ipod" and not self._sink.can_seek:
            raise InputError(f"{suffix} cannot be streamed; .aac can.")
        self._rate = settings.sample_rate or self._format.rate or rate
        self._bit_rate = 1000 * settings.bitrate if settings.bitrate else self._format.bit_rate
        self._gain = 1.0
        if self._format.codec == "libmp3lame":
            self._gain = 1 / LAME_SCALES.get(self._bit_rate // 1000, 0.95)
        self._limiter = None
        if settings.peak is not None:
            self._limiter = Limiter(settings.peak - self._peak_margin(), self._rate)
        self._samples_written = 0
        self._sum_of_squares = 0.0
        self._samples_measured = 0
        self._closed = False
        self._chapter_count = len(chapters)
        self._resampler: Any = None
        self._vorbis: Any = None
        if self._rate != rate:
            import soxr

            self._resampler = soxr.ResampleStream(rate, self._rate, 1)
        if self._format.codec == "vorbis":  # FFmpeg's wheels have no encoder for it
            import soundfile

            self._vorbis = soundfile.SoundFile(self._sink, "w", self._rate, 1, "VORBIS", format="OGG")
        else:
            self._open_container(chapters, tags)

    def _peak_margin(self) -> float:
        if self._format.codec in ("pcm_s16le", "flac"):
            return LOSSLESS_MARGIN
        if self._format.codec == "libmp3lame" and self._bit_rate >= 192_000:
            return HIGH_BITRATE_MP3_MARGIN
        return LOSSY_MARGIN

    def _open_container(self, chapters: Sequence[Chapter], tags: FileTags | None) -> None:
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
        if container == "ipod":
            options |= chapter_lists.mp4_options(len(chapters))
            chapters = [(chapter_lists.mp4_title(title), start, end) for title, start, end in chapters]
        if tags and container == "mp3":
            options["id3v2_version"] = "3"  # Windows and many players show no cover from version 4
        if tags and tags.cover and container == "ipod":  # PyAV lets only the MP4 muxer have a picture
            container = "mp4"
            options["brand"] = "M4A "
        self._container: Any = av.open(self._sink, "w", format=container, container_options=options)  # type: ignore[call-overload]
        self._stream: Any = self._container.add_stream(codec, self._rate, layout="mono", bit_rate=self._bit_rate)
        self._stream.codec_context.thread_count = 1  # as `audio.ffmpeg` explains
        self._container.set_chapters(chapter_marks(chapters))
        cover_packet = None
        if tags:
            self._container.metadata.update(tags.texts)
            if tags.cover:
                cover_packet = add_cover_stream(self._container, tags.cover)
        self._container.start_encoding()
        if cover_packet:
            self._container.mux(cover_packet)

    def write(self, samples: np.ndarray) -> None:
        """Encode the next samples: float, mono, from -1 to 1 unless a peak is set. Raises the file's errors."""
        for start in range(0, len(samples), BLOCK):
            block = np.ascontiguousarray(samples[start : start + BLOCK], np.float32)
            if self._resampler:
                block = self._resampler.resample_chunk(block)
            self._limit_and_encode(block)
            self._sink.check()

    def _limit_and_encode(self, block: np.ndarray) -> None:
        """The limiter comes after the resampler, which makes new peaks between the old samples."""
        if self._limiter:
            block = self._limiter.process(block)
        self._encode(block)

    def _encode(self, block: np.ndarray) -> None:
        import av

        self._sum_of_squares += float(np.square(block).sum())
        self._samples_measured += len(block)
        if self._vorbis is not None:
            self._vorbis.write(block)
        elif len(block):
            frame = av.AudioFrame.from_ndarray(block[None] * self._gain, format="flt", layout="mono")
            frame.sample_rate = self._rate
            frame.pts = self._samples_written
            self._samples_written += len(block)
            self._container.mux(self._stream.encode(frame))

    @property
    def rms(self) -> float:
        """The level of all that was encoded, pauses included, in dBFS."""
        mean_square = self._sum_of_squares / max(self._samples_measured, 1)
        return 10 * math.log10(max(mean_square, 1e-12))

    def close(self) -> None:
        """End the encoding, and leave the file open."""
        if self._closed:
            return
        self._closed = True
        if self._resampler:
            tail = self._resampler.resample_chunk(np.zeros(0, np.float32), last=True)
            self._limit_and_encode(tail)
        if self._limiter:
            self._encode(self._limiter.flush())
        if self._vorbis is not None:
            self._vorbis.close()
        else:
            self._container.mux(self._stream.encode(None))
            self._container.close()
            self._stream = None  # before PyAV 18, its resampler has threads whatever the encoder has
        if self._format.container == "mp3" and self._chapter_count > chapter_lists.MOST_LISTED:
            self._sink.replace_head(chapter_lists.without_id3_contents(self._sink.head))
        self._sink.check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_class: object, *rest: object) -> None:
        if error_class is None:
            self.close()
            return
        with suppress(Exception):  # the first error is the one to report
            self.close()


def chapter_marks(chapters: Sequence[Chapter]) -> list[Any]:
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
