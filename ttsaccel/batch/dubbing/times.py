"""Repairs a film's timestamps, as `ffmpeg -c copy` does. Whatever measures, hears or copies a film reads it here.

A packet has two times, in ticks of its stream's time base: when it is decoded (dts) and when it is shown (pts).
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

LONGEST_STEP_BACK = 0.1  # seconds. Past either of these, another recording has begun
LONGEST_STEP_FORWARD = 10.0
LONGEST_GLITCH = 1.0  # seconds of a step that only one stream takes. To follow it would put the streams out of step
MOST_HELD = 500  # packets that wait at a join for the other streams to reach it
UNORDERED_CODECS = ("h264", "hevc")  # FFmpeg cannot tell from their packets in which order the frames are shown
UNTIMED_FORMATS = ("avi", "asf")  # these store only decoding times


class FrameTimes(NamedTuple):
    """The times of each packet of a picture that lacked them."""

    stream_index: int
    dts: np.ndarray
    pts: np.ndarray


def start_of(container: Any) -> float:
    """The timestamp, in seconds, that players and subtitles count from."""
    return (container.start_time or 0) / 1_000_000


def may_be_joined(container: Any) -> bool:
    """Whether files of this format still play when put end to end, as TS and VOB files do."""
    from av.format import Flags

    return bool(container.format.flags & Flags.ts_discont.value)


def repaired(container: Any, frame_times: FrameTimes | None = None) -> Iterator[Any]:
    """Yield a film's packets, each with both its times, on one clock that starts at 0. Empty ones are left out."""
    packets = with_decoding_times(without_hidden_end(stored_packets(container)))
    if may_be_joined(container):
        packets = Joiner(container).join(packets)
    origin = start_of(container)
    frame = 0
    for packet in with_showing_times(packets):
        shift(packet, -origin)
        if frame_times and packet.stream.index == frame_times.stream_index:
            packet.dts = int(frame_times.dts[frame])
            packet.pts = int(frame_times.pts[frame])
            frame += 1
        yield packet


def stored_packets(container: Any) -> Iterator[Any]:
    """With only the times that the film gives. FFmpeg would guess the others, and wrongly before a join."""
    from av.container import Flags

    container.flags &= ~Flags.gen_pts.value
    return (packet for packet in container.demux() if packet.size)


def without_hidden_end(packets: Iterable[Any]) -> Iterator[Any]:
    """An MP4's edit list may hide its end. A hidden packet is needed only if a later one of its stream is shown."""
    hidden: dict[int, list[Any]] = {}  # by stream, since its last shown packet
    for packet in packets:
        index = packet.stream.index
        if not packet.is_discard:
            yield from hidden.get(index, [])
            hidden[index] = []
        if packet.is_discard and index in hidden:
            hidden[index].append(packet)
        else:
            yield packet


def reorder_depth(stream: Any) -> int:
    """By how many frames a picture's decoding runs ahead of its showing."""
    return stream.codec_context.reorder_depth if stream.type == "video" and stream.codec_context is not None else 0


def shift(packet: Any, seconds: float) -> None:
    if seconds:
        ticks = round(seconds / float(packet.time_base))
        packet.dts += ticks
        if packet.pts is not None:
            packet.pts += ticks


def with_decoding_times(packets: Iterable[Any]) -> Iterator[Any]:
    """A packet that has no time follows the one before it."""
    next_dts: dict[int, int] = {}
    for packet in packets:
        stream = packet.stream
        if not packet.duration and stream.type == "video" and stream.guessed_rate:
            packet.duration = round(1 / float(stream.guessed_rate) / float(packet.time_base))
        duration = packet.duration or 0
        if packet.dts is None:
            delay = reorder_depth(stream) * duration
            if packet.pts is not None and not delay:
                packet.dts = packet.pts
            else:
                packet.dts = next_dts.get(stream.index, (packet.pts or 0) - delay)
        next_dts[stream.index] = packet.dts + duration
        yield packet


def with_showing_times(packets: Iterable[Any]) -> Iterator[Any]:
    """A B-frame is shown as it is decoded. Any other frame among them is shown when the next such one is decoded."""
    waiting: dict[int, list[Any]] = {}  # by stream: a frame that has no time, and the B-frames after it
    for packet in packets:
        index = packet.stream.index
        if index in waiting and (packet.pts != packet.dts or len(waiting[index]) > MOST_HELD):
            waiting[index][0].pts = packet.dts
            yield from waiting.pop(index)
        if index in waiting or (packet.pts is None and reorder_depth(packet.stream)):
            waiting.setdefault(index, []).append(packet)
            continue
        if packet.pts is None:
            packet.pts = packet.dts
        yield packet
    for frames in waiting.values():
        frames[0].pts = frames[-1].dts + (frames[-1].duration or 1)
        yield from frames


class Joiner:
    """Puts recordings that follow each other in one file on one clock.

    The streams reach a join one after another. All move by the same offset, the least that lets none overlap itself.
    """

    def __init__(self, container: Any) -> None:
        self.continuous = {stream.index for stream in (*container.streams.video, *container.streams.audio)}
        self.latest_offset = 0.0  # all times are in seconds
        self.reached = -math.inf  # by the packets that have been given out
        self.offsets: dict[int, float] = {}  # by stream, as are the next two
        self.previous: dict[int, tuple[float, float]] = {}  # the last packet's start and end, with no offset
        self.needed: dict[int, float] = {}  # the offset that each stream needs, if it has reached the join
        self.held: list[tuple[Any, bool]] = []  # each packet, and whether it is after the join

    def join(self, packets: Iterable[Any]) -> Iterator[Any]:
        for packet in packets:
            index = packet.stream.index
            if index in self.continuous:
                tick = float(packet.time_base)
                start = packet.dts * tick
                step = start - self.previous[index][0] if index in self.needed else 0
                if not -LONGEST_STEP_BACK <= step <= LONGEST_STEP_FORWARD:
                    yield from self._release()  # it was one wrong timestamp, or a very short recording
                if index not in self.needed and self._jumps(index, start):
                    self.needed[index] = self.previous[index][1] + self.offsets[index] - start
                self.previous[index] = (start, start + (packet.duration or 1) * tick)
            is_after_join = index in self.needed or index not in self.offsets
            self.held.append((packet, is_after_join))
            if len(self.needed) in (0, len(self.previous)) or len(self.held) > MOST_HELD:
                yield from self._release()
        yield from self._release()

    def _jumps(self, index: int, start: float) -> bool:
        """A gap in one stream, while the others go on, is only a silence or a still picture."""
        if index not in self.offsets:
            return False
        steps_back = start < self.previous[index][0] - LONGEST_STEP_BACK
        return steps_back or start + self.offsets[index] > self.reached + LONGEST_STEP_FORWARD

    def _release(self) -> Iterator[Any]:
        is_shared = len(self.needed) == len(self.previous)
        is_large = any(abs(offset - self.offsets[index]) > LONGEST_GLITCH for index, offset in self.needed.items())
        if self.needed and (is_shared or is_large):
            self.latest_offset = max(self.needed.values())
        for packet, is_after_join in self.held:
            index = packet.stream.index
            if index not in self.continuous:
                shift(packet, self.latest_offset)
            else:
                if is_after_join:
                    self.offsets[index] = self.latest_offset
                shift(packet, self.offsets[index])
                self.reached = max(self.reached, packet.dts * float(packet.time_base))
            yield packet
        self.needed = {}
        self.held = []


def lacks_frame_times(container: Any, picture: Any) -> bool:
    """Whether the film leaves unsaid when its frames are shown. It may read the film to its end."""
    codec = picture.codec_context
    if codec is None or codec.name not in UNORDERED_CODECS or not codec.has_b_frames:
        return False
    if container.format.name != "mpeg":
        return container.format.name in UNTIMED_FORMATS
    # A program stream times only some of its small frames.
    return any(packet.stream is picture and packet.pts is None for packet in stored_packets(container))


def find_frame_times(container: Any, picture: Any) -> FrameTimes:
    """Decode the whole picture, to learn in which order its frames are shown."""
    import av

    decoder = picture.codec_context
    decoder.options = {"skip_loop_filter": "all", "skip_idct": "all"}  # the pixels are not needed
    decoding_times: list[int] = []
    shown: list[int] = []  # the packets' numbers, in the order of their frames
    for packet in repaired(container):
        if packet.stream is picture:
            packet.pts = len(decoding_times)
            decoding_times.append(packet.dts)
            try:
                shown += [frame.pts for frame in decoder.decode(packet)]
            except av.FFmpegError:  # such a frame keeps its place
                continue
    shown += [frame.pts for frame in decoder.decode(None)]

    dts = np.array(decoding_times, np.int64)
    start = (picture.start_time or 0) - round(start_of(container) / float(picture.time_base))
    pts = dts + start - dts[0]
    numbers = [number for number in shown if number is not None]
    pts[numbers] = np.sort(pts[numbers])
    lateness = max(0, (dts - pts).max())  # no frame may be shown before it is decoded
    return FrameTimes(picture.index, dts - lateness, pts)


class DecodingOrder:
    """Keeps each stream's decoding times in order, to the tick of the file that they go into.

    Args:
        allows_equal: Whether two packets may have the same time, as in Matroska.
    """

    def __init__(self, allows_equal: bool) -> None:
        self.least_step = 0 if allows_equal else 1
        self.last_dts: dict[int, int] = {}

    def keep(self, packet: Any) -> None:
        """Give a packet the time base of its new stream, whose header has been written."""
        stream = packet.stream
        scale = float(packet.time_base) / float(stream.time_base)
        pts = round(packet.pts * scale)
        dts = min(round(packet.dts * scale), pts)
        if stream.index in self.last_dts:
            dts = max(dts, self.last_dts[stream.index] + self.least_step)
        self.last_dts[stream.index] = dts
        packet.duration = max(0, round((packet.duration or 0) * scale))
        packet.time_base = stream.time_base
        packet.dts = dts
        packet.pts = max(pts, dts)
