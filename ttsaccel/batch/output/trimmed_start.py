"""Keeps a film's trimmed start in Matroska, which cannot hide frames as an MP4's edit list does.

The first frames that are shown are decoded from hidden ones. So they are encoded again, up to the next keyframe.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ttsaccel.batch.output.film_streams import packet_like

LONGEST_OPENING = 30  # seconds that may be encoded again
QUALITY = {"crf": "14", "preset": "veryfast"}
PICTURE_FIELDS = "width height pix_fmt color_range color_primaries color_trc colorspace".split()
START_CODE = re.compile(rb"\0\0\0?\x01")
LENGTH_SIZE = 4  # bytes before each NAL unit
H264_IDR = 5  # the types of NAL units
HEVC_BLA = 16
HEVC_CRA = 21
DOLBY_VISION = 62


class Recipe(NamedTuple):
    encoder: str
    options: dict[str, str]
    length_size_at: int  # in the stream's header


RECIPES = {
    "h264": Recipe("libx264", {"x264-params": "sps-id=7"}, 4),
    # No threads, as `audio.ffmpeg` explains.
    "hevc": Recipe("libx265", {"x265-params": "log-level=none:pools=none:frame-threads=1:info=0"}, 21),
}


def units_of(packet: Any) -> Iterator[bytes]:
    data = bytes(packet)
    start = LENGTH_SIZE
    while start < len(data):
        end = start + int.from_bytes(data[start - LENGTH_SIZE : start])
        if end > start:
            yield data[start:end]
        start = end + LENGTH_SIZE


def with_lengths(units: Iterable[bytes]) -> bytes:
    return b"".join(len(unit).to_bytes(LENGTH_SIZE) + unit for unit in units if unit)


def hevc_type(unit: bytes) -> int:
    return unit[0] >> 1


def as_splice_point(unit: bytes) -> bytes:
    """In HEVC, a keyframe that follows another encoder's frames must say so by its type."""
    if unit and hevc_type(unit) == HEVC_CRA:
        return bytes([HEVC_BLA << 1]) + unit[1:]
    return unit


def has_trimmed_start(first_packets: list[Any]) -> bool:
    return bool(first_packets) and first_packets[0].is_discard


class NewOpening:
    """A picture's first shown frames, encoded so that they need no hidden ones.

    Args:
        picture: The film's stream.
        packets: The film's repaired packets.

    Raises:
        ValueError: This picture's opening cannot be replaced.
        av.FFmpegError: It cannot be decoded or encoded.
    """

    def __init__(self, picture: Any, packets: Iterable[Any]) -> None:
        decoder = picture.codec_context
        if decoder is None or decoder.name not in RECIPES:
            raise ValueError("Another encoder's frames cannot be spliced into this codec.")
        self._codec = decoder.name
        recipe = RECIPES[self._codec]
        header = (decoder.extradata or b"")[recipe.length_size_at :]
        if not header or (header[0] & 3) + 1 != LENGTH_SIZE:
            raise ValueError("Its NAL units have unusual lengths.")

        old = self._old_opening(packet for packet in packets if packet.stream is picture)
        self._old_count = len(old)
        self._encoded = list(self._encode(picture, old, recipe))

    def _old_opening(self, packets: Iterable[Any]) -> list[Any]:
        """Up to the keyframe at which copying resumes, and the packets after it that are shown before it."""
        old: list[Any] = []
        self._resume_pts: int | None = None
        for packet in packets:
            if self._resume_pts is not None and packet.pts > self._resume_pts:
                break
            if packet.pts * packet.time_base > LONGEST_OPENING:
                raise ValueError("Its next keyframe is too far off.")
            if self._codec == "hevc" and DOLBY_VISION in map(hevc_type, units_of(packet)):
                raise ValueError("The new frames would lack Dolby Vision.")
            if self._resume_pts is None and self._can_resume_at(packet):
                self._resume_pts = packet.pts
            old.append(packet)
        return old

    def _can_resume_at(self, packet: Any) -> bool:
        if packet.is_discard or not packet.is_keyframe:
            return False
        return self._codec == "hevc" or any(unit[0] & 31 == H264_IDR for unit in units_of(packet))

    def _encode(self, picture: Any, old: list[Any], recipe: Recipe) -> Iterator[Any]:
        import av
        from av.video.frame import PictureType

        decoder = picture.codec_context
        encoder: Any = av.CodecContext.create(recipe.encoder, "w")
        for field in PICTURE_FIELDS:
            setattr(encoder, field, getattr(decoder, field))
        if decoder.sample_aspect_ratio:
            encoder.sample_aspect_ratio = decoder.sample_aspect_ratio
        encoder.time_base = picture.time_base
        encoder.framerate = picture.guessed_rate or 25
        encoder.thread_count = 1
        encoder.options = QUALITY | recipe.options
        for packet in [*old, None]:
            for frame in decoder.decode(packet):  # which leaves out the hidden frames
                if frame.pts != self._resume_pts:
                    frame.pict_type = PictureType.NONE
                    yield from encoder.encode(frame)
        yield from encoder.encode(None)

    def splice(self, picture: Any, packets: Iterable[Any]) -> Iterator[Any]:
        """Yield a film's repaired packets, with the new opening in place of the old."""
        from av.bitstream import BitStreamFilterContext

        # The new frames bring their own parameter sets. So each keyframe repeats the film's, for a player that seeks.
        repeater = BitStreamFilterContext(f"{self._codec}_mp4toannexb", picture)
        count = 0
        for packet in packets:
            if packet.stream is not picture:
                yield packet
                continue
            count += 1
            if count == 1:
                for new in self._encoded:
                    new.time_base = packet.time_base
                    new.duration = packet.duration
                    yield packet_like(new, picture, with_lengths(START_CODE.split(bytes(new))))
            resumes = packet.pts == self._resume_pts
            if count <= self._old_count and not resumes:
                continue
            if not packet.is_keyframe:
                yield packet
                continue
            [whole] = repeater.filter(packet_like(packet, picture, bytes(packet)))
            units = START_CODE.split(bytes(whole))
            if resumes and self._codec == "hevc":
                units = [as_splice_point(unit) for unit in units]
            yield packet_like(packet, picture, with_lengths(units))
