"""What synthesis returns, and how it is saved."""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ttsaccel.errors import InputError
from ttsaccel.tts.clips import Clip, resample
from ttsaccel.tts.files import PathLike, atomic, writable

SOUNDFILE = {
    ".wav": ("WAV", "PCM_16"),
    ".flac": ("FLAC", "PCM_16"),
    ".mp3": ("MP3", "MPEG_LAYER_III"),
    ".ogg": ("OGG", "VORBIS"),
    ".opus": ("OGG", "OPUS"),
}
AAC = {".m4a": "ipod", ".aac": "adts"}
SUFFIXES = (*SOUNDFILE, *AAC)


@dataclass(frozen=True)
class Segment:
    text: str  # as it was spoken
    start: float  # seconds
    end: float
    codes: list[int] = field(repr=False)  # without the stop token
    finish_reason: str  # "stop", or "length" if it was cut off


@dataclass(frozen=True, eq=False)
class Speech:
    audio: np.ndarray = field(repr=False)  # float32, mono, -1 to 1
    sample_rate: int
    seed: int
    model: str
    timings: dict[str, float]  # seconds by stage; a batch's speeches share theirs
    segments: list[Segment] = field(repr=False)

    @property
    def duration(self) -> float:
        return len(self.audio) / self.sample_rate

    def save(self, path: PathLike) -> Path:
        """The format follows the extension."""
        target = output_path(path)
        data = encode(Clip(self.audio, self.sample_rate), target.suffix.lower())
        with atomic(target) as file:
            file.write(data)
        return target


def output_path(path: PathLike) -> Path:
    if isinstance(path, str | os.PathLike) and Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. End it in {', '.join(SUFFIXES)}.")
    return writable(path)


def encode(clip: Clip, suffix: str) -> bytes:
    buffer = io.BytesIO()
    if suffix in AAC:
        import av

        with av.open(buffer, "w", format=AAC[suffix]) as container:
            stream = container.add_stream("aac", rate=clip.rate, layout="mono")
            frame = av.AudioFrame.from_ndarray(clip.samples[None], format="fltp", layout="mono")
            frame.sample_rate, frame.pts = clip.rate, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    else:
        import soundfile

        rate = 24000 if suffix == ".opus" else clip.rate  # Opus has no 22,050 Hz
        samples, (container_name, subtype) = resample(clip, rate), SOUNDFILE[suffix]
        with soundfile.SoundFile(buffer, "w", rate, 1, subtype, format=container_name) as sound:
            for start in range(0, len(samples), 65536):  # Vorbis overflows its stack on a long write
                sound.write(samples[start : start + 65536])
    return buffer.getvalue()
