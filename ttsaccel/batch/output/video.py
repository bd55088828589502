"""Writes a copy of a film with one more audio track. Nothing is encoded."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from ttsaccel.audio.writer import Sink
from ttsaccel.batch.dubbing.sound import open_media, start_of
from ttsaccel.batch.output import dub_track, film_streams
from ttsaccel.batch.output.dub_track import EncodedTrack, TrackCopier
from ttsaccel.errors import InputError
from ttsaccel.util import heap

PACKETS_BETWEEN_PROGRESS = 5000  # about a minute of film


def write_dubbed(
    file: BinaryIO, suffix: str, film: Path, track: EncodedTrack, report_progress: Callable[[], object]
) -> None:
    """Copy a film's streams, chapters and tags, and add a sound track that players choose first.

    Args:
        file: A new file that can seek.
        suffix: Its kind, ".mp4" or ".mkv".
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
            film_streams.new_container(sink, suffix) as target,
        ):
            kept = [stream for stream in source.streams if film_streams.can_hold(suffix, stream)]
            attached = [stream for stream in kept if suffix == ".mkv" and film_streams.is_cover(stream)]
            copied = [stream for stream in kept if stream not in attached]
            copies = add_copies(target, [stream for stream in copied if stream.type == "video"])
            dub = TrackCopier(track, track_source, target)  # before the other sound, for players that take the first
            copies |= add_copies(target, [stream for stream in copied if stream.type != "video"])
            packets = source.demux()
            opening = list(islice(packets, len(source.streams)))  # the covers come first
            for packet in opening:
                if packet.size and packet.stream in attached:
                    film_streams.attach_cover(target, packet.stream, bytes(packet))
            target.metadata.update(film_streams.valid_tags(source.metadata))
            target.set_chapters([c | {"metadata": film_streams.valid_tags(c["metadata"])} for c in source.chapters()])

            for count, packet in enumerate(moved(chain(opening, packets), copies, start_of(source))):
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
        copies[stream.index] = film_streams.copy_stream(target, stream)
        if stream.type == "audio":
            copies[stream.index].disposition = stream.disposition & ~Disposition.default
    return copies


def moved(packets: Iterator[Any], copies: dict[int, Any], origin: float) -> Iterator[Any]:
    """The film's packets, in their new streams and on a clock that starts at 0 and not at `origin` seconds."""
    for packet in packets:
        if packet.size == 0 or packet.stream.index not in copies:
            continue
        shift = round(origin / packet.time_base)
        if packet.pts is not None:
            packet.pts -= shift
        if packet.dts is not None:
            packet.dts -= shift
        packet.stream = copies[packet.stream.index]
        yield packet
