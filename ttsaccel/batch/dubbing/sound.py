"""Reads a film's sound in order, on the film's own clock, holding only what was last asked for."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from ttsaccel.audio import ffmpeg
from ttsaccel.batch.dubbing import times
from ttsaccel.errors import InputError, MissingError

# Plain containers only: a playlist would make FFmpeg open other files.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,nut,rm,wtv,dv,ivf,wav,w64,aiff,caf,flac,mp3,aac,ac3,eac3,dts"
JITTER = 0.05  # seconds by which a frame's time may be off before silence is added or samples are dropped
LONGEST_BLOCK = 65536  # samples


def open_media(path: Path) -> Any:
    """Open a film or an audio file for reading.

    Raises:
        MissingError: There is no such file.
        InputError: It cannot be read.
    """
    import av

    if not path.is_file():
        raise MissingError(f"There is no file {path}.")
    try:
        # An absolute path, so that a name with a colon is not taken for a protocol.
        return ffmpeg.open_input(str(path.absolute()), {"format_whitelist": CONTAINERS})
    except av.FFmpegError as error:
        raise InputError(f"{path.name} is damaged, or is not a film or a sound: {error.strerror}.") from error


def layout_of(channels: int) -> str:
    """FFmpeg's name for the usual layout of so many channels."""
    return f"{channels}c"


def is_decodable(sound: Any) -> bool:
    """A broadcast may declare a track that it never sends, which then has no sample rate."""
    codec = sound.codec_context
    return codec is not None and bool(codec.sample_rate and codec.channels)


def main_sound(container: Any) -> Any:
    """The audio stream that a player would choose, or None if none can be decoded."""
    from av.stream import Disposition

    streams = [stream for stream in container.streams.audio if is_decodable(stream)]
    marked = [stream for stream in streams if stream.disposition & Disposition.default]
    return next(iter(marked or streams), None)


class SoundDecoder:
    """Turns a track's packets into unbroken sound from the film's start, as float32 [channels, samples].

    A sound that starts late or has gaps stays in step with the picture.

    Args:
        rate: The sample rate to convert to.
        channels: How many to mix to.
    """

    def __init__(self, rate: int, channels: int) -> None:
        self.rate = rate
        self.channels = channels
        self._position = 0  # samples
        self._source_format: tuple[str, str, int] | None = None

    def decode(self, packet: Any) -> Iterator[np.ndarray]:
        """Yield the blocks that a repaired packet completes."""
        import av

        try:
            frames = packet.decode()
        except av.FFmpegError:  # the job has already measured how much of this there is
            return
        for frame in frames:
            for converted in self._resample(frame):
                yield from self._in_step(converted)

    def _resample(self, frame: Any) -> list[Any]:
        frame_format = (frame.format.name, frame.layout.name, frame.sample_rate)
        if frame_format != self._source_format:  # a broadcast switches between stereo and 5.1
            self._source_format = frame_format
            # For integer output FFmpeg scales a mix so that it cannot clip, which suits a voice's clip in mono.
            # For float output the front channels keep their level.
            self._resampler = ffmpeg.Resampler(
                frame,
                out_sample_fmt="s32" if self.channels == 1 else "flt",
                out_chlayout=layout_of(self.channels),
                out_sample_rate=str(self.rate),
            )
        return self._resampler.resample(frame)

    def _in_step(self, frame: Any) -> Iterator[np.ndarray]:
        gap = 0 if frame.time is None else round(frame.time * self.rate) - self._position
        if self._position and abs(gap) < JITTER * self.rate:
            gap = 0
        for done in range(0, gap, LONGEST_BLOCK):
            yield np.zeros((self.channels, min(LONGEST_BLOCK, gap - done)), np.float32)
        interleaved = frame.to_ndarray().reshape(-1, self.channels)  # PyAV 17 crashes on eight separate planes
        block = interleaved.T[:, max(0, -gap) :].astype(np.float32)
        self._position += max(0, gap) + block.shape[1]
        if block.size:
            yield block / np.float32(2**31) if self.channels == 1 else block


class SoundReader:
    """The main sound of a file, as float32 [channels, samples]. Where it has none, there is silence.

    Args:
        path: A film or an audio file.
        rate: The sample rate to convert to.
        channels: 1 or 2, to mix down to.
    """

    def __init__(self, path: Path, rate: int, channels: int) -> None:
        self.rate = rate
        self.channels = channels
        self._container = open_media(path)
        self._blocks = self._endless_blocks()
        self._held = self._silence(0)
        self._held_from = 0

    def read(self, start: int, end: int) -> np.ndarray:
        """The samples from `start` to `end`. No call may start earlier than the one before it."""
        parts = [self._held]
        held_to = self._held_from + self._held.shape[1]
        while held_to < end:
            if held_to <= start:
                parts = []
                self._held_from = held_to
            block = next(self._blocks)
            parts.append(block)
            held_to += block.shape[1]
        self._held = np.concatenate(parts, axis=1)[:, start - self._held_from :]
        self._held_from = start
        return self._held[:, : end - start]

    def _silence(self, count: int) -> np.ndarray:
        return np.zeros((self.channels, count), np.float32)

    def _endless_blocks(self) -> Iterator[np.ndarray]:
        sound = main_sound(self._container)
        decoder = SoundDecoder(self.rate, self.channels)
        for packet in times.repaired(self._container):
            if packet.stream is sound:
                yield from decoder.decode(packet)
        while True:
            yield self._silence(LONGEST_BLOCK)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._container.close()
