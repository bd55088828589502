"""Encodes a dub's own sound track, and later feeds its packets into the film.

FFmpeg holds an index of every packet of each MP4 that is open. So the track is finished first, and the file that its
sound came from is closed before the film is copied. It waits in Matroska, which needs no such index.
"""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ttsaccel.audio import ffmpeg, limiter
from ttsaccel.audio.writer import LOSSY_MARGIN, Sink
from ttsaccel.batch.dubbing.sound import layout_of

FORMAT = "matroska"
LANGUAGE_TAGS = {"en": "eng", "zh": "chi", "ja": "jpn", "es": "spa", "ar": "ara"}  # ISO 639-2
TITLE = "Dub"
PACKET = 1024  # samples of AAC
PRIMING = 1024  # samples that the encoder puts before the sound, and that a player skips
# Noise substitution and intensity stereo keep a band's energy but not its waveform, so they make new peaks.
ENCODER_OPTIONS = {"aac_pns": "0", "aac_is": "0"}
MOST_ENCODINGS = 6
EXTRA_MARGIN = 0.5  # decibels, when a track is encoded again


class DubFormat(NamedTuple):
    rate: int
    channels: int
    bit_rate: int
    lang: str | None


class EncodedTrack(NamedTuple):
    file: BinaryIO
    kind: DubFormat
    samples: int


def encode_under(peak: float, file: BinaryIO, mix: Callable[[], Iterable[np.ndarray]], kind: DubFormat) -> EncodedTrack:
    """Encode a track so that it stays under `peak` dBFS once decoded.

    AAC adds several decibels to the peaks of a loud mix, and only decoding tells how many. If they pass the limit, the
    track is encoded again with its peaks held lower. Its quieter parts keep their level.

    Args:
        peak: The limit.
        file: A file that can be written and read.
        mix: Gives the track's blocks, each time that it is called.
        kind: How to encode it.
    """
    ceiling = peak - LOSSY_MARGIN
    for _ in range(MOST_ENCODINGS):
        file.seek(0)
        file.truncate()
        track = encode(file, limiter.limited(mix(), ceiling, kind.rate, kind.channels), kind)
        excess = decoded_peak(file) - peak
        if excess < 0:
            break
        ceiling -= excess + EXTRA_MARGIN
    return track


def decoded_peak(file: BinaryIO) -> float:
    """In dBFS. The file is left at its start."""
    with ffmpeg.open_input(file, {}) as container:
        highest = max((np.abs(frame.to_ndarray()).max() for frame in container.decode(audio=0)), default=0)
    file.seek(0)
    return 20 * math.log10(max(highest, 1e-6))


def encode(file: BinaryIO, blocks: Iterable[np.ndarray], kind: DubFormat) -> EncodedTrack:
    """Encode a track as AAC.

    Args:
        file: An empty file that can be written and read.
        blocks: The track from the film's start, as float32 [channels, samples].
        kind: How to encode it.

    Returns:
        The track, with its file at the start.

    Raises:
        OSError: The file cannot be written.
    """
    import av

    sink: Any = Sink(file)
    layout = layout_of(kind.channels)
    samples = 0
    with av.open(sink, "w", format=FORMAT, container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("aac", kind.rate, dict(ENCODER_OPTIONS), layout=layout, bit_rate=kind.bit_rate)
        stream.codec_context.thread_count = 1  # as `audio.ffmpeg` explains
        for block in blocks:
            if not block.size:
                continue
            container.mux(stream.encode(frame_of(block, kind.rate, samples)))
            samples += block.shape[1]
            sink.check()
        container.mux(stream.encode(None))
    sink.check()
    file.seek(0)
    return EncodedTrack(file, kind, samples)


def frame_of(block: np.ndarray, rate: int, position: int) -> Any:
    """A frame of float32 [channels, samples], which starts `position` samples into the film."""
    import av

    frame = av.AudioFrame.from_ndarray(block.T.reshape(1, -1).copy(), "flt", layout_of(len(block)))
    frame.sample_rate = rate
    frame.time_base = Fraction(1, rate)
    frame.pts = position
    return frame


class TrackCopier:
    """Adds our track to a film as its default sound, and copies it only as far as the picture has come.

    Args:
        track: The track.
        source: Its file, opened as a container.
        target: The container of the dubbed film.
    """

    def __init__(self, track: EncodedTrack, source: Any, target: Any) -> None:
        from av.stream import Disposition

        self.track = track
        self.target = target
        self.packets = (packet for packet in source.demux() if packet.size)
        self.position = -PRIMING  # in samples, since Matroska has rounded the packets' times to milliseconds
        self.stream = target.add_stream_from_template(source.streams.audio[0], opaque=True)
        self.stream.codec_context.bit_rate = track.kind.bit_rate
        self.stream.disposition = Disposition.default | Disposition.dub
        self.stream.metadata["title"] = TITLE
        self.stream.metadata["handler_name"] = TITLE  # where MP4 keeps a track's name
        if track.kind.lang in LANGUAGE_TAGS:
            self.stream.metadata["language"] = LANGUAGE_TAGS[track.kind.lang]

    def copy_until(self, seconds: float) -> None:
        rate = self.track.kind.rate
        while self.position < min(seconds * rate, self.track.samples):
            packet = next(self.packets)
            packet.stream = self.stream
            packet.time_base = Fraction(1, rate)
            packet.pts = self.position
            packet.dts = self.position
            packet.duration = min(PACKET, self.track.samples - self.position)
            self.position += PACKET
            self.target.mux(packet)
