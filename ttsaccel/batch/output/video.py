"""Writes a copy of a film with one more audio track. Nothing but that track is encoded."""

import io
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ttsaccel.audio.writer import Sink
from ttsaccel.batch.dubbing.film import picture_of
from ttsaccel.batch.dubbing.sound import LAYOUTS, open_media, start_of
from ttsaccel.errors import InputError

CONTAINERS = {".mp4": "mp4", ".mkv": "matroska"}
LANGUAGE_TAGS = {"en": "eng", "zh": "chi", "ja": "jpn", "es": "spa", "ar": "ara"}  # ISO 639-2
TITLE = "Dub"


class DubFormat(NamedTuple):
    rate: int
    channels: int
    bit_rate: int
    lang: str | None


def new_container(file: Any, suffix: str) -> Any:
    import av

    return av.open(file, "w", format=CONTAINERS[suffix], container_options={"fflags": "+bitexact"})


def copy_stream(target: Any, stream: Any) -> Any:
    copy = target.add_stream_from_template(stream, opaque=True)
    copy.metadata.update(stream.metadata)
    copy.disposition = stream.disposition
    if stream.type == "video" and target.format.name == "mp4" and stream.codec_context.name == "hevc":
        copy.codec_context.codec_tag = "hvc1"  # Apple's players refuse FFmpeg's default
    return copy


def can_hold(suffix: str, stream: Any) -> bool:
    """Whether this kind of file takes the stream as it is. Only trying tells."""
    import av

    try:
        with new_container(io.BytesIO(), suffix) as trial:
            copy_stream(trial, stream)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


def check_streams(film: Path, suffix: str) -> list[str]:
    """Find out, before any speech is made, whether the film can be copied into a file of this kind.

    Returns:
        A note for each kind of stream that will be left out, such as subtitles that the file cannot hold.

    Raises:
        InputError: It cannot hold the picture or a sound track.
    """
    [other_suffix] = CONTAINERS.keys() - {suffix}
    notes = []
    with open_media(film) as source:
        for stream in source.streams:
            if stream.type == "data" or can_hold(suffix, stream):
                continue
            content = f"{stream.codec_context.name} {stream.type}" if stream.codec_context else stream.type
            fault = f"{suffix} cannot hold the {content} stream of {film.name}"
            advice = f" Try {other_suffix}." if can_hold(other_suffix, stream) else ""
            if stream.type == "audio" or stream is picture_of(source):
                raise InputError(f"{fault}.{advice}")
            notes.append(f"{fault}, so it is left out.{advice}")
    return notes


class DubEncoder:
    """Adds our track to a container as its default sound, and encodes it only as far as the picture has come."""

    def __init__(self, target: Any, blocks: Iterator[np.ndarray], kind: DubFormat) -> None:
        from av.stream import Disposition

        self.target = target
        self.blocks = blocks
        self.kind = kind
        self.position = 0  # samples
        self.ended = False
        self.stream = target.add_stream("aac", kind.rate, layout=LAYOUTS[kind.channels], bit_rate=kind.bit_rate)
        self.stream.disposition = Disposition.default | Disposition.dub
        self.stream.metadata["title"] = TITLE
        self.stream.metadata["handler_name"] = TITLE  # where MP4 keeps a track's name
        if kind.lang in LANGUAGE_TAGS:
            self.stream.metadata["language"] = LANGUAGE_TAGS[kind.lang]

    def encode_until(self, seconds: float) -> None:
        import av

        while not self.ended and self.position < seconds * self.kind.rate:
            block = next(self.blocks, None)
            if block is None:
                self.ended = True
                self.target.mux(self.stream.encode(None))
                return
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", LAYOUTS[self.kind.channels])
            frame.sample_rate = self.kind.rate
            frame.time_base = Fraction(1, self.kind.rate)
            frame.pts = self.position
            self.position += block.shape[1]
            self.target.mux(self.stream.encode(frame))


def write_dubbed(file: BinaryIO, suffix: str, film: Path, blocks: Iterator[np.ndarray], kind: DubFormat) -> None:
    """Copy a film's streams, chapters and tags, and add a sound track that players choose first.

    Args:
        file: A new file that can seek.
        suffix: Its kind, one of `CONTAINERS`.
        film: The film.
        blocks: The new track from the film's start, as float32 [channels, samples].
        kind: How to encode it.

    Raises:
        InputError: The film's packets cannot be put into such a file.
        OSError: The file cannot be written.
    """
    import av

    sink = Sink(file)
    try:
        with open_media(film) as source, new_container(sink, suffix) as target:
            copy_with_dub(source, target, suffix, blocks, kind, sink)
    except av.FFmpegError as error:
        sink.check()
        raise InputError(f"{film.name} cannot be copied into {suffix}: {error.strerror}.") from error
    sink.check()


def copy_with_dub(
    source: Any, target: Any, suffix: str, blocks: Iterator[np.ndarray], kind: DubFormat, sink: Sink
) -> None:
    from av.stream import Disposition

    kept = [stream for stream in source.streams if stream.type != "data" and can_hold(suffix, stream)]
    copies = {stream.index: copy_stream(target, stream) for stream in kept if stream.type == "video"}
    dub = DubEncoder(target, blocks, kind)  # before the other sound, for players that take the first
    for stream in kept:
        if stream.type != "video":
            copies[stream.index] = copy_stream(target, stream)
        if stream.type == "audio":
            copies[stream.index].disposition = stream.disposition & ~Disposition.default
    target.metadata.update(source.metadata)
    target.set_chapters(source.chapters())

    origin = start_of(source)
    for packet in source.demux():
        if packet.size == 0 or packet.stream.index not in copies:
            continue
        shift = round(origin / packet.time_base)
        if packet.pts is not None:
            packet.pts -= shift
        if packet.dts is not None:
            packet.dts -= shift
            dub.encode_until(packet.dts * packet.time_base)
        packet.stream = copies[packet.stream.index]
        target.mux(packet)
        sink.check()
    dub.encode_until(float("inf"))
