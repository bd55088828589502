"""Numba twin of `plain.decode_attention`, for one head of one row, over a float16 cache."""

import numpy as np

from ttsaccel.kernels.numba_ops.intrinsics import CHANNELS, add_halves, dot_halves, exp
from ttsaccel.kernels.numba_ops.jit import Array, shared


@shared
def attend(q: Array, keys: Array, values: Array, cells: Array, scores: Array) -> None:
    """Replaces the scaled query with the result. Keys and values are [cells, size]."""
    size, top, total = len(q), np.float32(-np.inf), np.float32(0)
    for t in range(len(cells)):
        score = np.float32(0)
        for d in range(0, size, CHANNELS):
            score += dot_halves(q, d, keys, cells[t] * size + d)
        scores[t], top = score, max(top, score)
    for t in range(len(cells)):
        scores[t] = exp(scores[t] - top)
        total += scores[t]
    for d in range(size):
        q[d] = 0
    share = np.float32(1) / total
    for d in range(0, size, CHANNELS):
        for t in range(len(cells)):
            add_halves(q, d, values, cells[t] * size + d, scores[t] * share)
