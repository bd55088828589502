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

        self.rate, self.fed, self.graph = rate, 0, av.filter.Graph()
        steps = [speed] if 0.5 <= speed <= 2 else [math.sqrt(speed)] * 2  # one filter's range
        self.graph.link_nodes(
            self.graph.add_abuffer(sample_rate=rate, format="flt", layout="mono"),
            *(self.graph.add("atempo", repr(float(step))) for step in steps),
            self.graph.add("abuffersink"),
        ).configure()

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        import av

        blocks = [samples[:0]]
        for start in range(0, len(samples), BLOCK):
            block = np.ascontiguousarray(samples[None, start : start + BLOCK])
            frame = av.AudioFrame.from_ndarray(block, format="flt", layout="mono")
            frame.sample_rate, frame.pts = self.rate, self.fed
            self.fed += frame.samples
            self.graph.push(frame)
        while True:
            try:
                blocks.append(self.graph.pull().to_ndarray()[0])  # type: ignore[union-attr]
            except av.BlockingIOError:
                return np.concatenate(blocks)


class PostProcessor:
    """Stretches, fades and clips. It holds the last samples back until it knows if they end the segment."""

    def __init__(self, rate: int, speed: float) -> None:
        self.rate, self.speed = rate, speed
        self.stretch = None if speed == 1 else Stretcher(rate, speed)
        self.held = np.zeros(0, np.float32)
        self.received = self.sent = 0

    def __call__(self, samples: np.ndarray, last: bool) -> np.ndarray:
        if not np.isfinite(samples).all():
            raise SynthesisError("The vocoder's output holds NaN or infinity. Try precision='float32'.")
        self.received += len(samples)
        if self.stretch:  # silence pushes the end out of the filter's window
            samples = self.stretch(np.pad(samples, (0, self.rate if last else 0)))
        held = np.concatenate([self.held, samples])
        due, fade = int(self.received / self.speed) - self.sent, round(FADE * self.rate)
        if last:
            held, fade = held[:due], min(fade, due)
            held[len(held) - fade :] *= np.linspace(1, 0, fade, dtype=np.float32)
        count = len(held) if last else max(0, min(len(held), due - fade))
        self.held, self.sent = held[count:], self.sent + count
        return held[:count].clip(-1, 1)
