"""Which of a film's streams an MP4 or MKV file can hold, and how each is declared there."""

import io
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

from ttsaccel.batch.dubbing.film import picture_of
from ttsaccel.batch.dubbing.sound import LAYOUTS, open_media
from ttsaccel.errors import InputError

CONTAINERS = {".mp4": "mp4", ".mkv": "matroska"}
COVER_TYPES = {"mjpeg": ("jpg", "image/jpeg"), "png": ("png", "image/png")}  # by codec
OPENING_PACKETS = 2000  # among which each stream's first is looked for
SHAPE_TOLERANCE = 0.01  # of the picture's width
LONGEST_UNSEEN = 0.1  # seconds of picture before the film's start that nobody would notice


def new_container(file: Any, suffix: str) -> Any:
    import av

    return av.open(file, "w", format=CONTAINERS[suffix], container_options={"fflags": "+bitexact"})


def valid_tags(tags: dict[str, str]) -> dict[str, str]:
    """MP4 and Matroska hold only UTF-8, and an old film's tags may be in any encoding."""

    def valid(text: str) -> str:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")

    return {valid(name): valid(text) for name, text in tags.items()}


def is_cover(stream: Any) -> bool:
    from av.stream import Disposition

    return stream.type == "video" and bool(stream.disposition & Disposition.attached_pic)


def copy_stream(target: Any, stream: Any) -> Any:
    """Declare a stream like this one in `target`, and return it."""
    copy = target.add_stream_from_template(stream, opaque=True)
    copy.metadata.update(valid_tags(stream.metadata))
    copy.disposition = stream.disposition
    if target.format.name != "mp4" or stream.codec_context is None:
        return copy
    if stream.type == "video":
        if stream.codec_context.name == "hevc":
            copy.codec_context.codec_tag = "hvc1"  # Apple's players refuse FFmpeg's default
        if stream.sample_aspect_ratio:  # the container's overrides the one in the picture's own headers
            copy.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio
    codec = stream.codec_context
    if stream.type == "audio" and codec.layout.name.endswith("channels") and codec.channels in LAYOUTS:
        copy.codec_context.layout = LAYOUTS[codec.channels]  # Matroska only counts PCM's channels; MP4 names them
    return copy


def attach_cover(target: Any, stream: Any, picture: bytes) -> None:
    """Matroska keeps a cover as an attachment. As a stream it would become a second video track."""
    extension, media_type = COVER_TYPES[stream.codec_context.name]
    name = valid_tags(stream.metadata).get("filename", f"cover.{extension}")
    target.add_attachment(name, media_type, picture)


def can_hold(suffix: str, stream: Any, packet: Any = None) -> bool:
    """Whether this kind of file takes the stream as it is. Only trying tells, and some faults need a packet."""
    import av

    if stream.type == "data":
        return False
    if suffix == ".mkv" and is_cover(stream):
        return stream.codec_context is not None and stream.codec_context.name in COVER_TYPES
    try:
        with new_container(io.BytesIO(), suffix) as trial:
            copy = copy_stream(trial, stream)
            trial.start_encoding()
            if packet is not None:
                trial.mux(first_packet_for(copy, packet))
    except (av.FFmpegError, ValueError):
        return False
    return True


def first_packet_for(stream: Any, original: Any) -> Any:
    import av

    packet = av.Packet(bytes(original))
    packet.stream = stream
    packet.time_base = original.time_base
    packet.pts = 0
    packet.dts = 0
    packet.duration = original.duration or 1
    packet.is_keyframe = True
    return packet


def check_streams(film: Path, suffix: str) -> list[str]:
    """Find out, before any speech is made, whether the film can be copied into a file of this kind.

    Returns:
        A note for each thing that the copy will lack, such as subtitles that the file cannot hold.

    Raises:
        InputError: It cannot hold the picture or a sound track.
    """
    [other_suffix] = CONTAINERS.keys() - {suffix}
    notes = []
    with open_media(film) as source:
        picture = picture_of(source)
        first_packets: dict[int, Any] = {}
        for packet in islice(source.demux(), OPENING_PACKETS):
            if packet.size:
                first_packets.setdefault(packet.stream.index, packet)
        for stream in source.streams:
            sound_packet = first_packets.get(stream.index) if stream.type == "audio" else None
            if stream.type == "data" or can_hold(suffix, stream, sound_packet):
                continue
            content = f"{stream.codec_context.name} {stream.type}" if stream.codec_context else stream.type
            fault = f"{suffix} cannot hold the {content} stream of {film.name}"
            advice = f" Try {other_suffix}." if can_hold(other_suffix, stream, sound_packet) else ""
            if stream.type == "audio" or stream is picture:
                raise InputError(f"{fault}.{advice}")
            notes.append(f"{fault}, so it is left out.{advice}")
        if suffix == ".mkv":
            notes += matroska_losses(film.name, picture, first_packets.get(picture.index))
    return notes


def matroska_losses(name: str, picture: Any, first_packet: Any) -> list[str]:
    """What the film's container says of its picture, and FFmpeg or PyAV cannot write into Matroska."""
    notes = []
    if picture.codec_context is not None and picture.sample_aspect_ratio:
        own_ratio = picture.codec_context.sample_aspect_ratio or Fraction(1)
        if abs(picture.sample_aspect_ratio / own_ratio - 1) > SHAPE_TOLERANCE:
            notes.append(f"The aspect ratio of {name} is lost in .mkv, so the picture will be distorted. Try .mp4.")
    if first_packet is not None and first_packet.is_discard:
        hidden = float(((picture.start_time or 0) - first_packet.pts) * first_packet.time_base)
        if hidden > LONGEST_UNSEEN:
            notes.append(f"In .mkv, the {hidden:.1f} s that were trimmed off the start of {name} come back. Try .mp4.")
    return notes
