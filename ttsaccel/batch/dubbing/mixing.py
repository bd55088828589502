"""Mixes the lines into the film's sound, a block at a time."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ttsaccel.batch.dubbing.sound import SoundReader

BLOCK = 16384  # samples
LOWERED = 10 ** (-15 / 20)  # the original's gain under a line
RAMP = 0.15  # seconds, before and after a line
Span = tuple[float, float]  # start and end, in seconds


def ducking_curve(lines: Iterable[Span]) -> tuple[list[float], list[float]]:
    """Times, and the original's gain at each. It stays down between lines too close for it to rise fully."""
    merged: list[Span] = []
    for start, end in sorted(lines):
        if merged and start - merged[-1][1] <= 2 * RAMP:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    times = [-1.0]
    gains = [1.0]
    for start, end in merged:
        times += [start - RAMP, start, end, end + RAMP]
        gains += [1, LOWERED, LOWERED, 1]
    return times, gains


def resampled(blocks: Iterable[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    import soxr

    resampler = soxr.ResampleStream(rate, new_rate, 1)
    for block in blocks:
        yield resampler.resample_chunk(np.ascontiguousarray(block, np.float32))
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def mixed_blocks(
    speech: Iterable[np.ndarray], speech_rate: int, bed: SoundReader, lowered: Sequence[Span], seconds: float
) -> Iterator[np.ndarray]:
    """The dubbed sound, as float32 [channels, samples] at the bed's rate.

    Args:
        speech: Blocks of our lines on their track, in mono.
        speech_rate: Their sample rate.
        bed: What lies under them: the film's own sound, or its music and effects.
        lowered: When the bed is turned down.
        seconds: The film's length, which the result has too.
    """
    times, gains = map(np.array, ducking_curve(lowered))
    speech_blocks = resampled(speech, speech_rate, bed.rate)
    waiting = np.zeros(0, np.float32)
    length = round(seconds * bed.rate)
    for start in range(0, length, BLOCK):
        count = min(BLOCK, length - start)
        while len(waiting) < count:
            waiting = np.concatenate([waiting, next(speech_blocks, np.zeros(count, np.float32))])
        gain = np.interp(np.arange(start, start + count) / bed.rate, times, gains).astype(np.float32)
        yield bed.read(start, start + count) * gain + waiting[:count]
        waiting = waiting[count:]
