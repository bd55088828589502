"""Reads a reference clip from a file, bytes or an array."""

import io
import warnings
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch

from ttsaccel.errors import InputError
from ttsaccel.util import checks
from ttsaccel.util.request_warnings import warn

SHORTEST = 0.3  # seconds
SILENCE = 1e-3  # peak, -60 dB
MARGIN = 0.5  # seconds read past the limit, so that a model's resampler sees what follows its cut


class Clip(NamedTuple):
    samples: np.ndarray  # float32, mono
    rate: int


def read(source: Path | bytes | tuple[Any, Any], longest: float) -> Clip:
    """Decodes no more than `longest` seconds and the margin."""
    name = str(source) if isinstance(source, Path) else "The voice clip"
    if isinstance(source, tuple):
        clip = from_array(*source, seconds=longest + MARGIN)
    else:
        try:
            with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
                clip = decode(file, name, longest + MARGIN)
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error}") from error
    seconds = len(clip.samples) / clip.rate
    if seconds == 0:
        raise InputError(f"{name} is empty.")
    if seconds < SHORTEST:
        raise InputError(f"{name} is too short: {seconds * 1000:.0f} ms. Give a few seconds of speech.")
    if not np.isfinite(clip.samples).all():
        raise InputError(f"{name} holds NaN or infinite samples.")
    if np.ptp(clip.samples[: int(longest * clip.rate)]) < 2 * SILENCE:
        raise InputError(f"{name} is silent" + (f" for its first {longest:g} s." if seconds > longest else "."))
    if seconds > longest:
        warn(f"{name} is trimmed to its first {longest:g} s.")
    return clip


def from_array(samples: Any, rate: Any, seconds: float) -> Clip:
    checks.number("The sample rate in (samples, rate)", rate, 4000, 768000, whole=True)
    if isinstance(samples, torch.Tensor):
        samples = samples.detach().to("cpu", torch.float32 if samples.is_floating_point() else samples.dtype)
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise InputError("Every channel of the samples must have the same length.") from error
    if array.ndim not in (1, 2) or not (array.dtype.kind == "f" or array.dtype in (np.int16, np.int32)):
        raise InputError("Samples must be float, int16 or int32, with at most two dimensions.")
    if array.ndim == 2 and 0 < len(array) < array.shape[1]:
        array = array.T  # channels are the shorter side
    scale = 1 if array.dtype.kind == "f" else 2.0 ** (1 - 8 * array.itemsize)
    array = (array[: int(seconds * rate)] * scale).astype(np.float32)
    if np.abs(array).max(initial=0, where=np.isfinite(array)) > 16:
        raise InputError("Float samples must lie in about -1 to 1.")
    return Clip(array.mean(1) if array.ndim == 2 and array.size else array.ravel(), int(rate))


def decode(file: BinaryIO, name: str, seconds: float) -> Clip:
    import soundfile

    if not file.read(1):
        raise InputError(f"{name} is empty.")
    try:
        file.seek(0)
        with soundfile.SoundFile(file) as sound:
            rate = sound.samplerate
            # In blocks: a small file can unpack to hundreds of channels.
            wanted, blocks = int(seconds * min(rate, 768000)), [np.zeros(0, np.float32)]
            while len(block := sound.read(min(wanted, 65536), "float32", always_2d=True)):
                blocks.append(block.mean(1))
                wanted -= len(block)
            samples = np.concatenate(blocks)
    except soundfile.SoundFileError:
        file.seek(0)
        samples, rate = decode_container(file, name, seconds)
    checks.number(f"The sample rate of {name}", rate, 4000, 768000)
    return Clip(samples, rate)


def decode_container(file: BinaryIO, name: str, seconds: float) -> tuple[np.ndarray, int]:
    """M4A and the like. Only plain containers: a playlist would make FFmpeg open other files."""
    import av

    allowed = {"format_whitelist": "mov,matroska,aac,mp3,ogg,flac,wav"}
    try:
        with av.open(file, "r", options=allowed) as container:
            convert, blocks, count = av.AudioResampler(format="fltp"), [], 0
            for frame in container.decode(audio=0):
                rate, count = frame.sample_rate, count + frame.samples
                blocks += [part.to_ndarray().mean(0) for part in convert.resample(frame)]
                if count >= seconds * rate:
                    break
        return np.concatenate(blocks)[: int(seconds * rate)], rate
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise InputError(f"{name} is not audio that can be read. Use WAV, FLAC, MP3, OGG or M4A.") from error


def resample(clip: Clip, rate: int) -> np.ndarray:
    if clip.rate == rate:
        return clip.samples
    try:
        import soxr
    except ImportError:  # the GPU report runs from a source tree, with few packages
        from ttsaccel.models.indextts.nets.features import sinc_resample

        warnings.warn("soxr is not installed, so a voice differs a little from upstream's.", stacklevel=2)
        return sinc_resample(torch.tensor(clip.samples), clip.rate, rate).numpy()

    # librosa's length, which the official models' features depend on.
    length = -(-len(clip.samples) * rate // clip.rate)
    samples = soxr.resample(clip.samples, clip.rate, rate)[:length]
    return np.pad(samples, (0, length - len(samples)))
