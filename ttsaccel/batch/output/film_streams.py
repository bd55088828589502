"""The ways in which one of a film's streams goes into an MP4 or MKV file: copied, or converted."""

import io
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from ttsaccel.audio.metadata import COVER_TYPES
from ttsaccel.audio.writer import RATES
from ttsaccel.batch.dubbing.sound import SoundDecoder, is_decodable, layout_of
from ttsaccel.batch.output.dub_track import frame_of

STAND_IN_CODECS = {"video": "mjpeg", "audio": "pcm_s16le"}
TAGGED_CODECS = ("rawvideo", "utvideo")  # their tag names their pixel format
DOLBY_VISION_TAGS = ("dvh1", "dvhe")
LONGEST_UNSEEN = 0.1  # seconds before the film's start that nobody would notice, such as an encoder's priming
MOST_CHANNELS = 8
BITS_PER_SAMPLE = 2  # of converted AAC: 96 kbit/s a channel at 48 kHz


def valid_tags(tags: dict[str, str]) -> dict[str, str]:
    """MP4 and Matroska hold only UTF-8, and an old film's tags may be in any encoding."""

    def valid(text: str) -> str:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")

    return {valid(name): valid(text) for name, text in tags.items()}


def is_cover(stream: Any) -> bool:
    from av.stream import Disposition

    return stream.type == "video" and bool(stream.disposition & Disposition.attached_pic)


def is_mp4(container: Any) -> bool:
    return container.format.name == "mp4"


def packet_like(original: Any, stream: Any, data: bytes) -> Any:
    """A new packet of `stream`, with the times of another."""
    import av

    packet = av.Packet(len(data))
    packet.update(data)
    packet.stream = stream
    packet.time_base = original.time_base
    packet.pts = original.pts
    packet.dts = original.dts
    packet.duration = original.duration or 0
    packet.is_keyframe = original.is_keyframe
    return packet


class Carrier:
    """Takes one stream of a film into the new file.

    Args:
        source: The film's stream.
        target: The new file's container.

    Raises:
        ValueError: The stream cannot be carried in this way.
    """

    def __init__(self, source: Any, target: Any) -> None:
        from av.stream import Disposition

        self.source = source
        self.target = target
        self.stream = self.declare()
        self.stream.metadata.update(valid_tags(source.metadata))
        self.stream.disposition = source.disposition
        if source.type == "audio":  # ours is the default
            self.stream.disposition = source.disposition & ~Disposition.default

    def declare(self) -> Any:
        """Add the new stream to the target, and return it."""
        raise NotImplementedError

    def carry(self, packet: Any) -> Iterator[Any]:
        """Yield the new stream's packets for a repaired one of the old."""
        raise NotImplementedError

    def finish(self) -> list[Any]:
        """Return the packets that were held back."""
        return []


class Copier(Carrier):
    """Copies the packets as they are."""

    hides_start: bool | None = None  # whether it must itself hide what was trimmed off. The first packet tells

    def declare(self) -> Any:
        source = self.source
        if source.type == "audio" and not is_decodable(source):
            raise ValueError("No player could use the copy.")
        try:
            stream = self.target.add_stream_from_template(source, opaque=True)
        except ValueError:
            if source.type not in STAND_IN_CODECS:
                raise
            stream = self._declare_through_stand_in()
        if is_mp4(self.target) and source.codec_context is not None:
            self._suit_to_mp4(stream.codec_context)
        elif source.codec_context is not None and source.codec_context.name in TAGGED_CODECS:
            stream.codec_context.codec_tag = source.codec_context.codec_tag
        elif source.type == "audio":
            # PyAV 19 would have players skip the trimmed sound, which `carry` leaves out.
            padding = getattr(source.codec_context, "initial_padding", 0)
            if padding > LONGEST_UNSEEN * source.codec_context.sample_rate:
                stream.codec_context.initial_padding = 0
        return stream

    def _declare_through_stand_in(self) -> Any:
        """PyAV refuses some codecs that the muxer takes, such as WMV. A bitstream filter can still set them."""
        import av
        from av.bitstream import BitStreamFilterContext

        with av.open(io.BytesIO(), "w", format="nut") as scratch:
            stand_in = scratch.add_stream(STAND_IN_CODECS[self.source.type])
            stream = self.target.add_stream_from_template(stand_in, opaque=True)
        BitStreamFilterContext("null", self.source, stream)
        stream.time_base = self.source.time_base
        stream.codec_context.codec_tag = "\0\0\0\0"
        return stream

    def _suit_to_mp4(self, codec: Any) -> None:
        original = self.source.codec_context
        if original.name == "hevc":  # Apple's players refuse FFmpeg's default
            codec.codec_tag = "dvh1" if original.codec_tag in DOLBY_VISION_TAGS else "hvc1"
        if self.source.type == "video" and self.source.sample_aspect_ratio:
            codec.sample_aspect_ratio = self.source.sample_aspect_ratio  # the container's overrides the picture's own
        if self.source.type == "audio" and original.layout.name.endswith("channels"):
            codec.layout = layout_of(original.channels)  # Matroska only counts PCM's channels; MP4 names them

    def carry(self, packet: Any) -> Iterator[Any]:
        if self.hides_start is None:
            self.hides_start = not is_mp4(self.target) and packet.pts * float(packet.time_base) < -LONGEST_UNSEEN
        if self.hides_start and packet.pts < 0:
            # Matroska has no edit list. Frames that `trimmed_start` could not replace stay, and take no time.
            if self.source.type != "video":
                return
            packet.pts = 0
            packet.duration = 0
        packet.stream = self.stream
        yield packet


class SoundConverter(Carrier):
    """Encodes a sound track again: as FLAC if it was lossless, and otherwise as AAC."""

    def declare(self) -> Any:
        if not is_decodable(self.source):
            raise ValueError("It cannot be decoded.")
        original = self.source.codec_context
        rate = original.sample_rate if original.sample_rate in RATES else 48000
        channels = min(original.channels, MOST_CHANNELS)
        self.decoder = SoundDecoder(rate, channels)
        self.position = 0  # samples
        if original.codec.lossless and not original.codec.lossy:
            sample_format = "s16" if original.format.bits <= 16 else "s32"
            stream = self.target.add_stream("flac", rate, layout=layout_of(channels), format=sample_format)
        else:
            bit_rate = BITS_PER_SAMPLE * rate * channels
            stream = self.target.add_stream("aac", rate, layout=layout_of(channels), bit_rate=bit_rate)
        stream.codec_context.thread_count = 1  # as `audio.ffmpeg` explains
        return stream

    def carry(self, packet: Any) -> Iterator[Any]:
        for block in self.decoder.decode(packet):
            yield from self.stream.encode(frame_of(block, self.decoder.rate, self.position))
            self.position += block.shape[1]

    def finish(self) -> list[Any]:
        return self.stream.encode(None)


class SubtitleConverter(Carrier):
    """Turns subtitles that are text into the kind that the new file holds."""

    def declare(self) -> Any:
        decoder = self.source.codec_context
        if decoder is None or not decoder.codec.text_sub:
            raise ValueError("They are not text.")
        decoder.open(strict=False)
        stream = self.target.add_stream("mov_text" if is_mp4(self.target) else "subrip")
        stream.time_base = Fraction(1, 1000)
        stream.codec_context.time_base = stream.time_base
        stream.codec_context.subtitle_header = decoder.subtitle_header
        return stream

    def carry(self, packet: Any) -> Iterator[Any]:
        import av

        try:
            cue = self.source.codec_context.decode2(packet)
        except av.FFmpegError:  # no player shows it either
            return
        end = packet.pts + (packet.duration or 0)
        if not cue or end < 0 or packet.is_discard:
            return
        converted = self.stream.codec_context.encode_subtitle(cue)
        converted.stream = self.stream
        converted.time_base = packet.time_base
        converted.pts = max(0, packet.pts)
        converted.dts = converted.pts
        converted.duration = end - converted.pts
        converted.is_keyframe = True
        yield converted


CONVERTERS: dict[str, type[Carrier]] = {"audio": SoundConverter, "subtitle": SubtitleConverter}


def can_attach(stream: Any) -> bool:
    return stream.codec_context is not None and stream.codec_context.name in COVER_TYPES


def attach_cover(target: Any, stream: Any, picture: bytes) -> None:
    """Matroska keeps a cover as an attachment. As a stream it would become a second video track."""
    extension, media_type = COVER_TYPES[stream.codec_context.name]
    name = valid_tags(stream.metadata).get("filename", f"cover.{extension}")
    target.add_attachment(name, media_type, picture)
