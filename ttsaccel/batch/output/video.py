"""Writes a copy of a film with one more audio track, having first proved that it can."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from fractions import Fraction
from itertools import islice
from typing import Any, BinaryIO

from ttsaccel.audio import chapter_lists, ffmpeg
from ttsaccel.audio.writer import Sink
from ttsaccel.batch.dubbing import times
from ttsaccel.batch.dubbing.film import Media, picture_of
from ttsaccel.batch.dubbing.sound import open_media
from ttsaccel.batch.output import film_streams, matroska
from ttsaccel.batch.output.dub_track import EncodedTrack, TrackCopier
from ttsaccel.batch.output.film_streams import Carrier, Copier, SoundConverter, is_cover, is_mp4, valid_tags
from ttsaccel.batch.output.trimmed_start import NewOpening, has_trimmed_start
from ttsaccel.errors import InputError
from ttsaccel.util import heap

CONTAINERS = {".mp4": "mp4", ".mkv": "matroska"}
OPENING_PACKETS = 2000  # among which each stream's first few are looked for
TRIAL_PACKETS = 10
PACKETS_BETWEEN_PROGRESS = 5000  # about a minute of film


def new_container(file: Any, suffix: str, chapter_count: int = 0) -> Any:
    import av

    options = {"fflags": "+bitexact"}
    if suffix == ".mp4":
        options["strict"] = "unofficial"  # or FFmpeg drops the boxes of Dolby Vision and of 3D
        options |= chapter_lists.mp4_options(chapter_count)
    return av.open(file, "w", format=CONTAINERS[suffix], container_options=options)


class NullFile(io.BytesIO):
    """Keeps its position, and none of its bytes."""

    def write(self, data: Any) -> int:
        self.seek(self.tell() + len(data))
        return len(data)


class Muxer:
    """Writes a container's header, and then packets whose decoding times it keeps in order."""

    def __init__(self, target: Any) -> None:
        target.start_encoding()
        self.target = target
        self.order = times.DecodingOrder(allows_equal=not is_mp4(target))

    def mux(self, packets: Iterable[Any]) -> None:
        for packet in packets:
            if packet.size:  # an encoder's last may only update the header
                self.order.keep(packet)
            self.target.mux(packet)


def is_accepted(picture: Any, packets: Iterable[Any]) -> bool:
    """Whether a picture's decoder takes its first packet. Some need what only their own container says."""
    import av

    if picture.codec_context is None:
        return False
    try:
        for packet in islice(packets, 1):
            picture.codec_context.decode(packet)
    except av.FFmpegError:
        return False
    return True


def works(carrier_class: type[Carrier], suffix: str, stream: Any, opening: list[Any]) -> bool:
    """Whether a stream's opening can be carried into this kind of file, and read back. Only trying tells."""
    import av

    file = io.BytesIO()
    try:
        with new_container(file, suffix) as trial:
            carrier = carrier_class(stream, trial)
            muxer = Muxer(trial)
            for packet in opening:
                muxer.mux(carrier.carry(film_streams.packet_like(packet, stream, bytes(packet))))
            muxer.mux(carrier.finish())
        if carrier_class is not Copier or stream.type not in ("audio", "video") or not opening or opening[-1].pts < 0:
            return True
        file.seek(0)
        with ffmpeg.open_input(file, {}) as written:
            if stream.type == "video":  # a recording may begin with frames that cannot be decoded
                return is_accepted(written.streams.video[0], written.demux()) or not is_accepted(stream, opening)
            return any(packet.decode() for packet in written.demux(audio=0))
    except (av.FFmpegError, ValueError, IndexError):
        return False


class FilmCopy:
    """A film that has been copied once into nothing, which proves that its dub can be written.

    Args:
        film: The film.
        suffix: The kind of the new file, ".mp4" or ".mkv".

    Attributes:
        notes: One for each stream that is converted to another kind of sound, left out, or loses its trim.

    Raises:
        InputError: Such a file cannot hold the film.
    """

    def __init__(self, film: Media, suffix: str) -> None:
        self.film = film
        self.suffix = suffix
        self.notes: list[str] = []
        self._carriers: dict[int, type[Carrier]] = {}  # by the streams' indices
        self._attached: dict[int, bytes] = {}
        with open_media(film.path) as source:
            openings = defaultdict[int, list](list)
            for packet in islice(times.repaired(source, film.frame_times), OPENING_PACKETS):
                if len(openings[packet.stream.index]) < TRIAL_PACKETS:
                    openings[packet.stream.index].append(packet)
            for stream in source.streams:
                if stream.type not in ("data", "unknown"):
                    self._choose_carrier(stream, openings[stream.index], stream is picture_of(source))
            is_trimmed = has_trimmed_start(openings[picture_of(source).index])
        self._new_opening = self._encode_opening() if is_trimmed and suffix == ".mkv" else None
        self.write(NullFile(), None, lambda: None)

    def _encode_opening(self) -> NewOpening | None:
        import av

        with open_media(self.film.path) as source:
            try:
                return NewOpening(picture_of(source), times.repaired(source, self.film.frame_times))
            except (av.FFmpegError, ValueError):
                fault = f".mkv cannot hide the frames that were trimmed off the start of {self.film.path.name}"
                self.notes.append(f"{fault}, so they stay, but take no time. Try .mp4.")
                return None

    def _choose_carrier(self, stream: Any, opening: list[Any], is_picture: bool) -> None:
        content = f"{stream.codec_context.name} {stream.type}" if stream.codec_context else stream.type
        fault = f"{self.suffix} cannot hold the {content} stream of {self.film.path.name}"
        converter = film_streams.CONVERTERS.get(stream.type)
        if self.suffix == ".mkv" and is_cover(stream):
            if opening and film_streams.can_attach(stream):
                self._attached[stream.index] = bytes(opening[0])
            else:
                self.notes.append(f"{fault}, so it is left out.")
        elif works(Copier, self.suffix, stream, opening):
            self._carriers[stream.index] = Copier
        elif converter and works(converter, self.suffix, stream, opening):
            self._carriers[stream.index] = converter
            if converter is SoundConverter:
                self.notes.append(f"{fault}, so it is converted.")
        else:
            [other_suffix] = CONTAINERS.keys() - {self.suffix}
            advice = f" Try {other_suffix}." if works(Copier, other_suffix, stream, opening) else ""
            if is_picture:
                raise InputError(f"{fault}.{advice}")
            self.notes.append(f"{fault}, so it is left out.{advice}")

    def write(self, file: BinaryIO, track: EncodedTrack | None, report_progress: Callable[[], object]) -> None:
        """Copy the film's streams, chapters and tags, and add a sound track that players choose first.

        Args:
            file: A new file that can seek.
            track: The new track. With None this is a trial, which spends no time on converting sound.
            report_progress: Called now and then. What it raises stops the copying.

        Raises:
            InputError: The film's packets cannot be put into such a file.
            OSError: The file cannot be written.
        """
        import av

        sink = Sink(file)
        try:
            with ExitStack() as stack:
                source = stack.enter_context(open_media(self.film.path))
                chapters = moved_chapters(source, self.suffix)
                target = stack.enter_context(new_container(sink, self.suffix, len(chapters)))
                target.set_chapters(chapters)
                target.metadata.update(valid_tags(source.metadata))

                picture = picture_of(source)
                carriers = self._declare([picture], target)
                ratio = aspect_ratio(picture) if self.suffix == ".mkv" else None
                if ratio:
                    tags = carriers[picture.index].stream.metadata
                    tags["title"] = tags.get("title", "") + matroska.ROOM
                dub = None
                if track:  # before the other sound, for players that take the first
                    dub = TrackCopier(track, stack.enter_context(ffmpeg.open_input(track.file, {})), target)
                others = [stream for stream in source.streams if stream is not picture]
                if not track:
                    others = [stream for stream in others if self._carriers.get(stream.index) is not SoundConverter]
                carriers |= self._declare(others, target)
                for index, cover in self._attached.items():
                    film_streams.attach_cover(target, source.streams[index], cover)

                muxer = Muxer(target)
                packets = times.repaired(source, self.film.frame_times)
                if self._new_opening:
                    packets = self._new_opening.splice(picture, packets)
                for count, packet in enumerate(packets):
                    if count % PACKETS_BETWEEN_PROGRESS == 0:
                        report_progress()
                        heap.release_freed_memory()  # an MP4's index leaves holes as it grows
                    if packet.stream.index in carriers:
                        if dub:
                            dub.copy_until(packet.dts * float(packet.time_base))
                        muxer.mux(carriers[packet.stream.index].carry(packet))
                        sink.check()
                for carrier in carriers.values():
                    muxer.mux(carrier.finish())
                if dub:
                    dub.copy_until(float("inf"))
        except av.FFmpegError as error:
            sink.check()
            raise InputError(f"{self.film.path.name} cannot be copied into {self.suffix}: {error.strerror}.") from error
        sink.check()
        if ratio:
            sink.replace_head(matroska.with_aspect_ratio(sink.head, ratio))
            sink.check()

    def _declare(self, streams: list[Any], target: Any) -> dict[int, Carrier]:
        kept = [stream for stream in streams if stream.index in self._carriers]
        return {stream.index: self._carriers[stream.index](stream, target) for stream in kept}


def aspect_ratio(picture: Any) -> Fraction | None:
    """A picture's shown width over its height, unless both it and its container say that its pixels are square."""
    pixel = picture.sample_aspect_ratio or 1
    codec = picture.codec_context
    if codec is None or not codec.height or pixel == (codec.sample_aspect_ratio or 1) == 1:
        return None
    return Fraction(codec.width * pixel.numerator, codec.height * pixel.denominator).limit_denominator(2**20)


def moved_chapters(source: Any, suffix: str) -> list[Any]:
    """The film's chapters, on the clock of its repaired packets."""
    chapters = source.chapters()
    origin = times.start_of(source)
    if all(chapter["end"] * float(chapter["time_base"]) <= origin for chapter in chapters):
        origin = 0  # they already count from the film's start
    moved = []
    for chapter in chapters:
        ticks = round(origin / float(chapter["time_base"]))
        tags = valid_tags(chapter["metadata"])
        if suffix == ".mp4" and "title" in tags:
            tags["title"] = chapter_lists.mp4_title(tags["title"])
        if chapter["end"] >= ticks:
            start = max(0, chapter["start"] - ticks)
            moved.append(chapter | {"start": start, "end": chapter["end"] - ticks, "metadata": tags})
    return moved
