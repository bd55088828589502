"""How fast this device can read memory that is not in any cache."""

import functools
from collections.abc import Callable
from statistics import median

import numpy as np
import torch

from ttsaccel.bench.timing import Figures, seconds

BYTES = 1 << 29  # about one step's weights


def bandwidth_test(device: torch.device) -> Callable[[], Figures]:
    """A contestant that reports the best of several ways to read."""
    data = torch.from_numpy(np.ones(BYTES // 4, np.float32)).to(device)  # numpy asks for huge pages
    ways: list[Callable[[], object]] = [data.sum, data.amax, lambda: data.view(-1, 1024) @ data[:1024]]
    if device.type == "cpu":
        from ttsaccel.kernels.numba_ops.scan import scan

        ways += [functools.partial(scan, data.numpy().view(np.int64), streams) for streams in (1, 2, 4)]

    def measure() -> Figures:
        # A median, like the step's: the single best try would only catch the machine's quietest moment.
        medians = []
        for way in ways:
            times = [seconds(way, device) for _ in range(9)]
            medians.append(median(times))
        return {"GB/s": BYTES / 1e9 / min(medians)}

    return measure
