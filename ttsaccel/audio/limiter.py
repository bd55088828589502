"""A look-ahead peak limiter, for audio that comes a block at a time."""

from collections.abc import Iterable, Iterator

import numpy as np

LOOK_AHEAD = 0.02  # seconds over which the gain falls before a peak, and rises after it: longer than a voice's period


class Limiter:
    """Turns the gain down smoothly around each peak, so that no sample passes a ceiling. Other samples are unchanged.

    The output has the input's length and timing, but `process` holds back the last `LOOK_AHEAD` seconds until `flush`.

    Args:
        ceiling: The highest sample level, in dBFS.
        rate: The sample rate.
        channels: Give it for blocks of [channels, samples]. They share one gain, so no sound moves between the sides.
    """

    def __init__(self, ceiling: float, rate: int, channels: int | None = None) -> None:
        self._ceiling = 10 ** (ceiling / 20)
        self._radius = round(LOOK_AHEAD * rate / 2)  # of each of the two filters
        self._context = 2 * self._radius  # the samples on each side that decide a sample's gain
        shape = (self._context,) if channels is None else (channels, self._context)
        self._silence: np.ndarray = np.zeros(shape, np.float32)
        self._held = self._silence

    def process(self, block: np.ndarray) -> np.ndarray:
        """Take the next samples, and return those that are ready."""
        from scipy.ndimage import minimum_filter1d, uniform_filter1d

        samples = np.concatenate([self._held, block], axis=-1)
        self._held = samples[..., -2 * self._context :]
        level = np.abs(np.atleast_2d(samples)).max(axis=0)  # [samples], of the loudest channel
        needed_gain = self._ceiling / np.maximum(level, self._ceiling, dtype=np.float64)
        # Each minimum in a sample's averaging window has that sample in its own, so the mean is never above the need.
        width = 2 * self._radius + 1
        gain = uniform_filter1d(minimum_filter1d(needed_gain, width), width)
        limited = (samples * gain).astype(np.float32)
        return limited[..., self._context : -self._context]

    def flush(self) -> np.ndarray:
        """Return the samples that were held back."""
        return self.process(self._silence)


def limited(
    blocks: Iterable[np.ndarray], ceiling: float, rate: int, channels: int | None = None
) -> Iterator[np.ndarray]:
    """Yield the same audio through a `Limiter`."""
    limiter = Limiter(ceiling, rate, channels)
    for block in blocks:
        yield limiter.process(block)
    yield limiter.flush()
