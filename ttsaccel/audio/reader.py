"""Reads a reference clip from a file, bytes or an array."""

import io
import math
from collections.abc import Iterator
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
LOWEST_RATE = 4000
HIGHEST_RATE = 768000
LOUDEST_FLOAT = 16  # above this, the samples are probably integers that were not scaled
# Only self-contained formats: a playlist would make FFmpeg open other files.
FORMATS = "wav,flac,mp3,ogg,aac,mov,matroska,aiff,au,caf,w64"


class Clip(NamedTuple):
    samples: np.ndarray  # float32, mono
    rate: int


def read(source: Path | bytes | tuple[Any, Any], longest: float) -> Clip:
    """Read a reference clip, and mix it down to mono.

    Args:
        source: An audio file's path or bytes, or `(samples, rate)`.
        longest: The seconds that the model uses. A longer clip is trimmed, with a warning, and never read whole.

    Returns:
        Up to `longest` seconds and a small margin, at the clip's own sample rate.

    Raises:
        InputError: The clip is unreadable, empty, silent, too short, or holds NaN.
    """
    name = str(source) if isinstance(source, Path) else "The voice clip"
    if isinstance(source, tuple):
        samples, rate = source
        clip = from_array(samples, rate, longest + MARGIN)
    else:
        try:
            with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
                clip = decode(file, name, longest + MARGIN)
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error}") from error
    check_usable(clip, name, longest)
    return clip


def check_usable(clip: Clip, name: str, longest: float) -> None:
    seconds = len(clip.samples) / clip.rate
    if seconds == 0:
        raise InputError(f"{name} is empty.")
    if seconds < SHORTEST:
        raise InputError(f"{name} is too short: {seconds * 1000:.0f} ms. Give a few seconds of speech.")
    if not np.isfinite(clip.samples).all():
        raise InputError(f"{name} holds NaN or infinite samples.")
    used = clip.samples[: int(longest * clip.rate)]
    if np.ptp(used) < 2 * SILENCE:
        extent = f" for its first {longest:g} s" if seconds > longest else ""
        raise InputError(f"{name} is silent{extent}.")
    if seconds > longest:
        warn(f"{name} is trimmed to its first {longest:g} s.")


def from_array(samples: Any, rate: Any, seconds: float) -> Clip:
    """Take the first `seconds` of a list, an array or a tensor, with its channels along either axis."""
    checks.number("The sample rate in (samples, rate)", rate, LOWEST_RATE, HIGHEST_RATE, whole=True, param="voice")
    if isinstance(samples, torch.Tensor):
        dtype = torch.float32 if samples.is_floating_point() else samples.dtype
        samples = samples.detach().to("cpu", dtype)
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise InputError("Every channel of the samples must have the same length.") from error
    is_float = array.dtype.kind == "f"
    if array.ndim not in (1, 2) or not (is_float or array.dtype in (np.int16, np.int32)):
        raise InputError("Samples must be float, int16 or int32, with at most two dimensions.")

    if array.ndim == 2 and 0 < len(array) < array.shape[1]:
        array = array.T  # channels are the shorter side
    scale = 1 if is_float else 2.0 ** (1 - 8 * array.itemsize)
    array = (array[: int(seconds * rate)] * scale).astype(np.float32)
    peak = np.abs(array).max(initial=0, where=np.isfinite(array))
    if peak > LOUDEST_FLOAT:
        raise InputError("Float samples must lie in about -1 to 1.")
    if array.ndim == 2 and array.size:
        array = array.mean(1)
    return Clip(array.ravel(), int(rate))


def decode(file: BinaryIO, name: str, seconds: float) -> Clip:
    """Decode the first `seconds` of an audio file, and read no further."""
    import av

    if not file.read(1):
        raise InputError(f"{name} is empty.")
    file.seek(0)

    # Unless told otherwise, FFmpeg spends most of its time on a WAV file looking for DTS inside it.
    options = {"format_whitelist": FORMATS, "max_probe_packets": "1"}
    blocks = []
    count = 0
    try:
        # Tags are never used, and are often in a legacy encoding.
        with av.open(file, "r", options=options, metadata_errors="ignore") as container:
            to_float = av.AudioResampler(format="flt")
            for frame in intact_frames(container):
                rate = frame.sample_rate
                checks.number(f"The sample rate of {name}", rate, LOWEST_RATE, HIGHEST_RATE, param="voice")
                for converted in to_float.resample(frame):
                    interleaved = converted.to_ndarray().reshape(converted.samples, -1)  # [samples, channels]
                    blocks.append(interleaved.mean(1))
                count += frame.samples
                if count >= seconds * rate:
                    break
    except InputError:
        raise
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise InputError(f"{name} is not audio that can be read. Use WAV, FLAC, MP3, OGG or M4A.") from error
    if not blocks:
        raise InputError(f"{name} is empty.")
    return Clip(np.concatenate(blocks)[: int(seconds * rate)], rate)


def intact_frames(container: Any) -> Iterator[Any]:
    """Yield the first audio stream's frames. As players do, skip a bad packet, such as a tag or a cut-off end."""
    import av

    for packet in container.demux(audio=0):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            continue
        yield from frames


def resample(clip: Clip, rate: int) -> np.ndarray:
    """Resample a clip as librosa does, since the official models' features depend on its filter and its length.

    Args:
        clip: The clip.
        rate: The new sample rate.

    Returns:
        The samples, in float32.
    """
    if clip.rate == rate:
        return clip.samples

    import soxr

    length = math.ceil(len(clip.samples) * rate / clip.rate)
    samples = soxr.resample(clip.samples, clip.rate, rate)[:length]
    return np.pad(samples, (0, length - len(samples)))
