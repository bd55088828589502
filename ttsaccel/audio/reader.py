"""Reads a reference clip from a file, bytes or an array."""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch

from ttsaccel.audio import ffmpeg
from ttsaccel.errors import InputError
from ttsaccel.util import checks
from ttsaccel.util.request_warnings import warn

SHORTEST = 0.3  # seconds
SILENCE = 1e-3  # peak, -60 dB
MARGIN = 0.5  # seconds read past the limit, so that a model's resampler sees what follows its cut
SEARCHED = 60  # seconds of opening silence that a long clip may have
FRAME = 0.05  # seconds, over which a level is measured
QUIET = 0.03  # of the speech's level, -30 dB
NOISY = 0.25  # of the speech's level, -12 dB: the most that a steady noise may have
LONGEST_LEAD = 1.0  # seconds of opening silence that are left alone
KEPT_LEAD = 0.2  # seconds that are kept of a longer one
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
        longest: The seconds that the model uses. A longer clip loses its opening silence and its end, with a
            warning, and is never read whole.

    Returns:
        Up to `longest` seconds and a small margin, at the clip's own sample rate.

    Raises:
        InputError: The clip is unreadable, empty, silent, too short, or holds NaN.
    """
    name = str(source) if isinstance(source, Path) else "The voice clip"
    wanted = SEARCHED + longest + MARGIN
    if isinstance(source, tuple):
        samples, rate = source
        clip = from_array(samples, rate, wanted)
    else:
        try:
            with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
                clip = decode(file, name, wanted)
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error}") from error
    check_usable(clip, name)
    if len(clip.samples) > longest * clip.rate:
        clip = trimmed(clip, name, longest)
    return clip


def check_usable(clip: Clip, name: str) -> None:
    seconds = len(clip.samples) / clip.rate
    if seconds == 0:
        raise InputError(f"{name} is empty.")
    if seconds < SHORTEST:
        raise InputError(f"{name} is too short: {seconds * 1000:.0f} ms. Give a few seconds of speech.")
    if not np.isfinite(clip.samples).all():
        raise InputError(f"{name} holds NaN or infinite samples.")
    if np.ptp(clip.samples) < 2 * SILENCE:
        extent = f" for its first {seconds:.0f} s" if seconds > SEARCHED else ""
        raise InputError(f"{name} is silent{extent}.")


def trimmed(clip: Clip, name: str, longest: float) -> Clip:
    """Keep `longest` seconds and the margin, from where the speech begins."""
    lead = opening_silence(clip)
    skipped = lead - KEPT_LEAD if lead > LONGEST_LEAD else 0
    start = round(skipped * clip.rate)
    samples = clip.samples[start : start + int((longest + MARGIN) * clip.rate)]
    if skipped:
        warn(f"{name} is trimmed to {longest:g} s at most, from where its speech begins at {lead:.1f} s.")
    else:
        warn(f"{name} is trimmed to its first {longest:g} s.")
    return Clip(samples.copy(), clip.rate)


def opening_silence(clip: Clip) -> float:
    """The seconds before the first sound that lasts. Room noise and a click are not such a sound."""
    size = round(FRAME * clip.rate)
    count = len(clip.samples) // size
    levels = clip.samples[: count * size].reshape(count, size).std(1)
    lasting = round(SHORTEST / FRAME)  # frames
    speech_level = np.sort(levels)[-lasting]
    noise_level = np.percentile(levels, 10)
    is_loud = levels > np.clip(2 * noise_level, QUIET * speech_level, NOISY * speech_level)
    second = round(1 / FRAME)
    loud_in_next_second = np.convolve(is_loud, np.ones(second))[second - 1 :]
    starts_speech = is_loud & (loud_in_next_second >= lasting)
    return int(starts_speech.argmax()) * size / clip.rate


def mixed_down(mix: np.ndarray, first: np.ndarray, channels: int) -> np.ndarray:
    """The mean of the channels, or the first one alone if they cancel, as they do in opposite phase."""
    with np.errstate(invalid="ignore"):  # infinite samples are refused later
        cancels = variance(mix) < variance(first) / (2 * channels) ** 2
    return np.ascontiguousarray(first if cancels else mix)


def variance(samples: np.ndarray) -> float:
    """Unlike `np.var`, this makes no copy of the samples."""
    mean_square = np.einsum("i,i", samples, samples, dtype=np.float64) / len(samples)
    return mean_square - samples.mean(dtype=np.float64) ** 2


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
        array = mixed_down(array.mean(1), array[:, 0], array.shape[1])
    return Clip(array.ravel(), int(rate))


def decode(file: BinaryIO, name: str, seconds: float) -> Clip:
    """Decode the first `seconds` of an audio file, and read no further."""
    import av

    if not file.read(1):
        raise InputError(f"{name} is empty.")
    file.seek(0)

    # Unless told otherwise, FFmpeg spends most of its time on a WAV file looking for DTS inside it.
    options = {"format_whitelist": FORMATS, "max_probe_packets": "1"}
    to_float = None
    mix = bytearray()  # these grow in place, whereas joining blocks would double the memory
    first = bytearray()
    count = 0
    try:
        with ffmpeg.open_input(file, options) as container:
            for frame in intact_frames(container):
                rate = frame.sample_rate
                checks.number(f"The sample rate of {name}", rate, LOWEST_RATE, HIGHEST_RATE, param="voice")
                to_float = to_float or ffmpeg.Resampler(frame, out_sample_fmt="flt")
                for converted in to_float.resample(frame):
                    interleaved = converted.to_ndarray().reshape(converted.samples, -1)  # [samples, channels]
                    mix += interleaved.mean(1).tobytes()
                    first += interleaved[:, 0].tobytes()
                count += frame.samples
                if count >= seconds * rate:
                    break
    except InputError:
        raise
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise InputError(f"{name} is not audio that can be read. Use WAV, FLAC, MP3, OGG or M4A.") from error
    if not mix:
        raise InputError(f"{name} is empty.")
    samples = mixed_down(np.frombuffer(mix, np.float32), np.frombuffer(first, np.float32), interleaved.shape[1])
    return Clip(samples[: int(seconds * rate)], rate)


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
