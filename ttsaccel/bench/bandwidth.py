"""How fast this device can read memory that is not in any cache."""

from collections.abc import Callable

import numpy as np
import torch

from ttsaccel.bench.timing import seconds

BYTES = 1 << 29  # about one step's weights


def read_bandwidth(device: torch.device) -> float:
    """Bytes a second: the best of several tries of several ways."""
    data = torch.ones(BYTES // 4, device=device)
    ways: list[Callable[[], object]] = [data.sum, data.amax, lambda: data.view(-1, 1024) @ data[:1024]]
    if device.type == "cpu":
        from ttsaccel.kernels.cpu.scan import scan

        ways += [lambda streams=streams: scan(data.numpy().view(np.int64), streams) for streams in (1, 2, 4, 8)]  # type: ignore[misc]
    return BYTES / min(seconds(way, device) for _ in range(5) for way in ways)
