"""Reads a film from end to end before any work is done on it, to find its length and any damage."""

import struct
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from ttsaccel.batch.dubbing import times
from ttsaccel.batch.dubbing.sound import main_sound, open_media
from ttsaccel.errors import InputError

MOST_LOST = 1.0  # seconds of sound that may fail to decode, as a recording's first packets often do
MOST_MISSING = 1.0  # seconds by which a file may end before the length that its header gives
USUAL_PACKET = 0.03  # seconds, for an audio packet that does not give its length


@dataclass(frozen=True)
class Media:
    """A film or an audio file that can be read to its end."""

    path: Path
    seconds: float
    channels: int  # of its main sound, or 1 if it has none
    frame_times: times.FrameTimes | None
    notes: tuple[str, ...]


@dataclass
class StreamScan:
    """What one pass found in one stream. Times are in seconds from the film's start."""

    end: float | None = None
    longest_gap: float = 0
    gap_start: float = 0
    plays: bool = False
    lost: float = 0  # in packets that cannot be decoded
    first_loss: float = 0

    def add(self, start: float, seconds: float) -> None:
        if self.end is not None and start - self.end > self.longest_gap:
            self.longest_gap = start - self.end
            self.gap_start = self.end
        self.end = max(self.end or 0, start + seconds)

    def decode(self, packet: Any, seconds: float) -> None:
        import av

        try:
            self.plays |= bool(packet.decode())
        except av.FFmpegError:
            if not self.lost:
                self.first_loss = self.end or 0
            self.lost += seconds or USUAL_PACKET


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def picture_of(container: Any) -> Any:
    """The first video stream that is not cover art, or None."""
    from av.stream import Disposition

    moving = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    return next(iter(moving), None)


def scan(container: Any, frame_times: times.FrameTimes | None) -> dict[int, StreamScan]:
    """By the streams' indices. It decodes all of the main sound, and the picture only until its first frame."""
    found = defaultdict[int, StreamScan](StreamScan)
    sound = main_sound(container)
    picture = picture_of(container)
    is_mp4 = "mp4" in container.format.name
    for packet in times.repaired(container, frame_times):
        stream = found[packet.stream.index]
        tick = float(packet.time_base)
        seconds = (packet.duration or 0) * tick
        if packet.stream is sound and is_mp4:
            seconds -= end_padding(packet)
        if not packet.is_discard:
            stream.add(packet.pts * tick, seconds)
        if packet.stream is picture and picture.codec_context is None:
            stream.plays = True  # there is no decoder for it here, but it can still be copied
        if packet.stream is sound or (packet.stream is picture and not stream.plays):
            stream.decode(packet, seconds)
    if picture and picture.codec_context is not None and not found[picture.index].plays:
        found[picture.index].plays = bool(picture.codec_context.decode(None))  # a decoder holds back a few frames
    return found


def end_padding(packet: Any) -> float:
    """The seconds of a sound's packet that are not played. From FFmpeg 9, an MP4's last one counts them as length."""
    if not packet.has_sidedata("skip_samples"):
        return 0
    _, at_end = struct.unpack_from("<II", packet.get_sidedata("skip_samples"))
    return at_end / packet.stream.codec_context.sample_rate


def damage_of(sound: StreamScan | None, picture: StreamScan | None) -> str | None:
    if sound and sound.end is not None and not sound.plays:  # a track may also be empty
        return "its sound does not play"
    if sound and sound.lost > MOST_LOST:
        return f"{sound.lost:.0f} s of its sound cannot be decoded, from {clock(sound.first_loss)} on"
    if picture and not picture.plays:
        return "its picture does not play"
    return None


def hole_in(sound: StreamScan | None, picture: StreamScan | None) -> str | None:
    """A demuxer skips what it cannot parse. A gap in only one stream may be a still picture, or a silence."""
    if sound and picture and min(sound.longest_gap, picture.longest_gap) > MOST_LOST:
        return f"{sound.longest_gap:.0f} s are missing at {clock(sound.gap_start)}"
    return None


def inspect(path: Path, needs_picture: bool) -> Media:
    """Check that a file is whole, and measure it.

    Args:
        path: The film, or its music and effects track.
        needs_picture: Whether it is the film. If not, it must have sound.

    Returns:
        What is known of it.

    Raises:
        MissingError: There is no such file.
        InputError: It is damaged or cut short, or lacks what it must have.
    """
    import av

    try:
        frame_times = missing_frame_times(path) if needs_picture else None
        with open_media(path) as container:
            return measure(path, container, needs_picture, frame_times)
    except av.FFmpegError as error:
        raise InputError(f"{path.name} is damaged: {error.strerror}.") from error


def missing_frame_times(path: Path) -> times.FrameTimes | None:
    with open_media(path) as container:
        picture = picture_of(container)
        if picture is None or not times.lacks_frame_times(container, picture):
            return None
    with open_media(path) as container:
        return times.find_frame_times(container, picture_of(container))


def measure(path: Path, container: Any, needs_picture: bool, frame_times: times.FrameTimes | None) -> Media:
    sound = main_sound(container)
    picture = picture_of(container) if needs_picture else None
    if needs_picture and picture is None:
        raise InputError(f"{path.name} has no picture. Give a film, or leave it out to get the speech alone.")
    if not needs_picture and sound is None:
        raise InputError(f"{path.name} has no sound that can be decoded.")

    found = scan(container, frame_times)
    sound_scan = found[sound.index] if sound else None
    picture_scan = found[picture.index] if picture else None
    hole = hole_in(sound_scan, picture_scan)
    # A joined file has no length in its header, and a hole may be the time between its recordings.
    may_be_joined = times.may_be_joined(container)
    damage = damage_of(sound_scan, picture_scan) or (None if may_be_joined else hole)
    if damage:
        raise InputError(f"{path.name} is damaged: {damage}.")

    seconds = max(found[stream.index].end or 0 for stream in (*container.streams.video, sound) if stream)
    # Matroska counts its length from timestamp 0. A bare audio file's may be only a guess from its bit rate.
    last_timestamp = max(0, times.start_of(container)) + max(stream.end or 0 for stream in found.values())
    stated = (container.duration or 0) / 1_000_000
    if needs_picture and not may_be_joined and stated - last_timestamp > MOST_MISSING:
        raise InputError(f"{path.name} is damaged or cut short: it stops at {clock(seconds)} of {clock(stated)}.")

    notes = []
    if hole:
        notes.append(f"In {path.name}, {hole}. The dub has the same gap.")
    if sound is None and container.streams.audio:
        notes.append(f"The sound of {path.name} cannot be decoded, so it is not heard under the lines.")
    channels = sound.codec_context.channels if sound else 1
    return Media(path, seconds, channels, frame_times, tuple(notes))
