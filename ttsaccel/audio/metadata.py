"""The tags and cover of an MP3, M4A or M4B file."""

import hashlib
import io
from dataclasses import dataclass, field
from typing import Any

from ttsaccel.audio import ffmpeg
from ttsaccel.errors import InputError

TAGGED_SUFFIXES = (".m4a", ".m4b", ".mp3")  # these carry chapter marks too
LARGEST_COVER = 20_000_000  # bytes
MOST_PIXELS = 64_000_000
PICTURE_DEMUXERS = "jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,gif,gif_pipe"
PIXEL_FORMATS = {"mjpeg": "yuvj420p", "png": "rgb24"}  # by the two codecs that players show
COVER_TYPES = {"mjpeg": ("jpg", "image/jpeg"), "png": ("png", "image/png")}  # the extension and media type of each


@dataclass(frozen=True)
class Cover:
    """A JPEG or PNG file."""

    data: bytes = field(repr=False)
    codec: str
    width: int
    height: int
    digest: str  # of the file that was given


@dataclass(frozen=True)
class FileTags:
    """What a player shows of a file. Empty tags are not written."""

    title: str = ""
    artist: str = ""
    album: str = ""
    track: str = ""  # such as "3/12"
    cover: Cover | None = None

    @property
    def texts(self) -> dict[str, str]:
        """The tags that are set, by FFmpeg's names."""
        texts = {"title": self.title, "artist": self.artist, "album": self.album, "track": self.track}
        return {name: text for name, text in texts.items() if text}


def read_cover(data: bytes) -> Cover:
    """Check a picture. A JPEG or PNG is kept as it is, and a WebP, GIF or BMP becomes a PNG.

    Args:
        data: The picture's file.

    Returns:
        The cover.

    Raises:
        InputError: It is too large, or is not a picture that can be decoded.
    """
    import av

    if len(data) > LARGEST_COVER:
        raise InputError(f"The cover is over {LARGEST_COVER // 10**6} MB.")
    digest = hashlib.sha256(data).hexdigest()
    options = {"format_whitelist": PICTURE_DEMUXERS, "max_pixels": str(MOST_PIXELS)}
    try:
        with ffmpeg.open_input(io.BytesIO(data), options) as container:
            codec = container.streams.video[0].codec_context.name
            frame = next(container.decode(video=0))
    except (av.FFmpegError, IndexError, StopIteration, OSError) as error:
        kinds = f"a JPEG, PNG, WebP, GIF or BMP picture of at most {MOST_PIXELS // 10**6} megapixels"
        raise InputError(f"The cover is not {kinds}.") from error
    if codec in PIXEL_FORMATS:
        return Cover(data, codec, frame.width, frame.height, digest)
    encoder = av.CodecContext.create("png", "w")
    encoder.thread_count = 1
    encoder.width = frame.width
    encoder.height = frame.height
    encoder.pix_fmt = PIXEL_FORMATS["png"]
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    return Cover(bytes(packets[0]), "png", frame.width, frame.height, digest)


def add_cover_stream(container: Any, cover: Cover) -> Any:
    """Add a cover's stream to an output container, and return the packet to mux ahead of the audio."""
    import av

    stream = container.add_stream(cover.codec)
    stream.codec_context.thread_count = 1
    stream.codec_context.width = cover.width
    stream.codec_context.height = cover.height
    stream.codec_context.pix_fmt = PIXEL_FORMATS[cover.codec]
    stream.disposition = av.stream.Disposition.attached_pic
    stream.metadata["comment"] = "Cover (front)"  # ID3's type of picture
    packet = av.Packet(cover.data)
    packet.stream = stream
    packet.pts = 0
    packet.dts = 0
    return packet
