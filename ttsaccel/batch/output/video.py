"""Writes a copy of a film with one more audio track. Nothing is encoded."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ttsaccel.audio.writer import Sink
from ttsaccel.batch.dubbing.film import picture_of
from ttsaccel.batch.dubbing.sound import open_media, start_of
from ttsaccel.batch.output import dub_track
from ttsaccel.batch.output.dub_track import EncodedTrack, TrackCopier
from ttsaccel.errors import InputError
from ttsaccel.util import heap

CONTAINERS = {".mp4": "mp4", ".mkv": "matroska"}
PACKETS_BETWEEN_PROGRESS = 5000  # about a minute of film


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


def write_dubbed(
    file: BinaryIO, suffix: str, film: Path, track: EncodedTrack, report_progress: Callable[[], object]
) -> None:
    """Copy a film's streams, chapters and tags, and add a sound track that players choose first.

    Args:
        file: A new file that can seek.
        suffix: Its kind, one of `CONTAINERS`.
        film: The film.
        track: The new track.
        report_progress: Called now and then. What it raises stops the copying.

    Raises:
        InputError: The film's packets cannot be put into such a file.
        OSError: The file cannot be written.
    """
    import av

    sink = Sink(file)
    try:
        with (
            open_media(film) as source,
            av.open(track.file, "r", format=dub_track.FORMAT) as track_source,
            new_container(sink, suffix) as target,
        ):
            kept = [stream for stream in source.streams if stream.type != "data" and can_hold(suffix, stream)]
            copies = add_copies(target, [stream for stream in kept if stream.type == "video"])
            dub = TrackCopier(track, track_source, target)  # before the other sound, for players that take the first
            copies |= add_copies(target, [stream for stream in kept if stream.type != "video"])
            target.metadata.update(source.metadata)
            target.set_chapters(source.chapters())

            for count, packet in enumerate(packets_to_copy(source, copies)):
                if count % PACKETS_BETWEEN_PROGRESS == 0:
                    report_progress()
                    heap.release_freed_memory()  # an MP4's index leaves holes as it grows
                if packet.dts is not None:
                    dub.copy_until(packet.dts * packet.time_base)
                target.mux(packet)
                sink.check()
            dub.copy_until(float("inf"))
    except av.FFmpegError as error:
        sink.check()
        raise InputError(f"{film.name} cannot be copied into {suffix}: {error.strerror}.") from error
    sink.check()


def add_copies(target: Any, streams: list[Any]) -> dict[int, Any]:
    """Return the new streams by the indices of the old. The film's own sound is no longer the default."""
    from av.stream import Disposition

    copies = {}
    for stream in streams:
        copies[stream.index] = copy_stream(target, stream)
        if stream.type == "audio":
            copies[stream.index].disposition = stream.disposition & ~Disposition.default
    return copies


def packets_to_copy(source: Any, copies: dict[int, Any]) -> Iterator[Any]:
    """The film's packets, in their new streams and on a clock that starts at 0."""
    origin = start_of(source)
    for packet in source.demux():
        if packet.size == 0 or packet.stream.index not in copies:
            continue
        shift = round(origin / packet.time_base)
        if packet.pts is not None:
            packet.pts -= shift
        if packet.dts is not None:
            packet.dts -= shift
        packet.stream = copies[packet.stream.index]
        yield packet
