"""Reads a film's sound in order, on the film's own clock, holding only what was last asked for."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from ttsaccel.audio import ffmpeg
from ttsaccel.errors import InputError, MissingError

# Plain containers only: a playlist would make FFmpeg open other files.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,wav,w64,aiff,caf,flac,mp3,aac,ac3,eac3,dts"
LAYOUTS = {1: "mono", 2: "stereo"}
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


def start_of(container: Any) -> float:
    """The timestamp, in seconds, that players and subtitles count from."""
    return (container.start_time or 0) / 1_000_000


def main_sound(container: Any) -> Any:
    """The audio stream that a player would choose, or None if there is none."""
    from av.stream import Disposition

    streams = list(container.streams.audio)
    marked = [stream for stream in streams if stream.disposition & Disposition.default]
    return next(iter(marked or streams), None)


class SoundReader:
    """The main sound of a file, as float32 [channels, samples]. Where it has none, there is silence.

    Args:
        path: A film or an audio file that has sound.
        rate: The sample rate to convert to.
        channels: 1 or 2, to mix down to.
    """

    def __init__(self, path: Path, rate: int, channels: int) -> None:
        self.rate = rate
        self.channels = channels
        self._container = open_media(path)
        self._blocks = self._continuous_blocks()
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

    def _continuous_blocks(self) -> Iterator[np.ndarray]:
        """Endless. A sound that starts late or has gaps stays in step with the picture."""
        position = 0
        for time, block in self._timed_blocks():
            gap = 0 if time is None else round(time * self.rate) - position
            if position and abs(gap) < JITTER * self.rate:
                gap = 0
            for done in range(0, gap, LONGEST_BLOCK):
                yield self._silence(min(LONGEST_BLOCK, gap - done))
            block = block[:, max(0, -gap) :]
            position += max(0, gap) + block.shape[1]
            yield block
        while True:
            yield self._silence(LONGEST_BLOCK)

    def _timed_blocks(self) -> Iterator[tuple[float | None, np.ndarray]]:
        origin = start_of(self._container)
        source_format = None
        resampler: Any = None
        for frame in self._frames():
            frame_format = (frame.format.name, frame.layout.name, frame.sample_rate)
            if frame_format != source_format:  # a broadcast switches between stereo and 5.1
                source_format = frame_format
                # Only for integer output does FFmpeg scale a mix of channels so that it cannot clip.
                resampler = ffmpeg.Resampler(
                    frame, out_sample_fmt="s32p", out_chlayout=LAYOUTS[self.channels], out_sample_rate=str(self.rate)
                )
            for converted in resampler.resample(frame):
                time = None if converted.time is None else converted.time - origin
                yield time, converted.to_ndarray().astype(np.float32) / 2**31

    def _frames(self) -> Iterator[Any]:
        import av

        for packet in self._container.demux(main_sound(self._container)):
            try:
                yield from packet.decode()
            except av.FFmpegError:  # the job has already measured how much of this there is
                continue

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._container.close()
