"""Small films for the dubbing tests, and ways to listen to them."""

import io
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from ttsaccel.batch.dubbing.film import inspect
from ttsaccel.batch.dubbing.sound import SoundReader
from ttsaccel.batch.output import dub_track, video

RATE = 16000
FRAME_RATE = 5


def tone(hertz, seconds, level=0.1):
    return level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE).astype(np.float32)


def make_film(name, sound, seconds=None, codec="aac", layout="mono", delay=0.0, origin=0):
    """A picture with B-frames, and samples or None. Its clock starts at `origin`, and its sound `delay` later."""
    seconds = len(sound) / RATE + delay if seconds is None else seconds
    options = {"movflags": "+faststart"} if name.endswith(".mp4") else {}
    with av.open(name, "w", container_options=options) as film:
        film.metadata["title"] = "A film"
        picture = film.add_stream("libx264", FRAME_RATE, width=32, height=32, options={"bf": "2", "b_strategy": "0"})
        audio = None if sound is None else film.add_stream(codec, RATE, layout=layout, bit_rate=64000)
        step = RATE // FRAME_RATE
        for index in range(round(seconds * FRAME_RATE)):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), index * 7 % 256, np.uint8), "rgb24")
            frame.pts = index + origin * FRAME_RATE
            film.mux(picture.encode(frame))
            if audio and len(sound) > index * step:
                part = sound[index * step :][:step]
                channels = np.broadcast_to(part.T, (audio.codec_context.layout.nb_channels, len(part))).copy()
                frame = av.AudioFrame.from_ndarray(channels, "fltp", layout)
                frame.sample_rate = RATE
                frame.time_base = Fraction(1, RATE)
                frame.pts = index * step + round((delay + origin) * RATE)
                film.mux(audio.encode(frame))
        for stream in filter(None, [picture, audio]):
            film.mux(stream.encode(None))
    return Path(name)


def picture(codec, pixel_format):
    encoder = av.CodecContext.create(codec, "w")
    encoder.width = 48
    encoder.height = 32
    encoder.pix_fmt = pixel_format
    frame = av.VideoFrame.from_ndarray(np.full((32, 48, 3), 200, np.uint8), format="rgb24")
    return bytes([*encoder.encode(frame), *encoder.encode(None)][0])


def copied(source, output):
    """Write a dub that has no lines, and return its notes."""
    film = inspect(Path(source), needs_picture=True)
    copy = video.FilmCopy(film, Path(output).suffix)
    with SoundReader(film.path, RATE, 1) as reader:
        sound = reader.read(0, round(film.seconds * RATE))
    track = dub_track.encode(io.BytesIO(), [sound], dub_track.DubFormat(RATE, 1, 32000, None))
    with open(output, "wb") as file:
        copy.write(file, track, lambda: None)
    return [*film.notes, *copy.notes]


def frame_times(name):
    with av.open(str(name)) as film:
        return [frame.time for frame in film.decode(video=0)]


def packets(name, kind, index=0):
    with av.open(str(name)) as film:
        return [bytes(packet) for packet in film.demux(getattr(film.streams, kind)[index]) if packet.size]


def heard(name, index=0):
    """A sound track in mono at RATE, from its first sample."""
    with av.open(str(name)) as film:
        resampler = av.AudioResampler("fltp", rate=RATE)
        frames = [part for frame in film.decode(audio=index) for part in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray().mean(0) for frame in frames])


def level_at(samples, hertz, start=0.0, end=None):
    """The amplitude of one frequency between two times."""
    part = samples[round(start * RATE) : None if end is None else round(end * RATE)]
    window = np.hanning(len(part))
    wave = np.exp(2j * np.pi * hertz * np.arange(len(part)) / RATE)
    return 2 * abs((part * window) @ wave) / window.sum()
