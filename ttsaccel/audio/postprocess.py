"""What happens to a segment's sound after the vocoder, whether it comes whole or in parts."""

import math

import numpy as np

from ttsaccel.errors import SynthesisError

FADE = 0.02  # seconds at each segment's end
BLOCK = 1024  # samples. The filter's output trails its input by one block


class Stretcher:
    """Changes speed and keeps pitch, with FFmpeg's overlap-add filter."""

    def __init__(self, rate: int, speed: float) -> None:
        import av

        self.rate = rate
        self.received = 0  # samples
        self.graph = av.filter.Graph()
        # One filter covers speeds from 0.5 to 2, so two share a larger change.
        factors = [speed] if 0.5 <= speed <= 2 else [math.sqrt(speed), math.sqrt(speed)]
        source = self.graph.add_abuffer(sample_rate=rate, format="flt", layout="mono")
        filters = [self.graph.add("atempo", repr(float(factor))) for factor in factors]
        sink = self.graph.add("abuffersink")
        self.graph.link_nodes(source, *filters, sink).configure()

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Feed the filter, and return whatever output it has ready."""
        import av

        for start in range(0, len(samples), BLOCK):
            block = np.ascontiguousarray(samples[None, start : start + BLOCK])
            frame = av.AudioFrame.from_ndarray(block, format="flt", layout="mono")
            frame.sample_rate = self.rate
            frame.pts = self.received
            self.received += frame.samples
            self.graph.push(frame)

        blocks = [samples[:0]]
        while True:
            try:
                blocks.append(self.graph.pull().to_ndarray()[0])  # type: ignore[union-attr]
            except av.BlockingIOError:
                return np.concatenate(blocks)


class PostProcessor:
    """Stretches one segment, fades its end and clips it.

    It holds the last samples back until it knows whether they end the segment.

    Args:
        rate: The sample rate.
        speed: Above 1 is faster.
    """

    def __init__(self, rate: int, speed: float) -> None:
        self.rate = rate
        self.speed = speed
        self.stretcher = None if speed == 1 else Stretcher(rate, speed)
        self.held = np.zeros(0, np.float32)
        self.received = 0  # samples, before stretching
        self.sent = 0  # samples, after stretching

    def __call__(self, samples: np.ndarray, last: bool) -> np.ndarray:
        """Process the segment's next part.

        Args:
            samples: The vocoder's output, in float32.
            last: Whether the segment ends with this part.

        Returns:
            The samples that are now final. There may be none.

        Raises:
            SynthesisError: A sample is NaN or infinite.
        """
        if not np.isfinite(samples).all():
            raise SynthesisError("The vocoder's output holds NaN or infinity. Try precision='float32'.")
        self.received += len(samples)
        if self.stretcher:
            if last:  # a second of silence pushes the end out of the filter's window
                samples = np.pad(samples, (0, self.rate))
            samples = self.stretcher(samples)

        pending = np.concatenate([self.held, samples])
        due = int(self.received / self.speed) - self.sent
        fade = round(FADE * self.rate)
        if last:
            pending = pending[:due]
            fade = min(fade, due)
            pending[len(pending) - fade :] *= np.linspace(1, 0, fade, dtype=np.float32)
            count = len(pending)
        else:
            count = max(0, min(len(pending), due - fade))

        self.held = pending[count:]
        self.sent += count
        return pending[:count].clip(-1, 1)
