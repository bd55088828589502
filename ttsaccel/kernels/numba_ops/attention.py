"""Numba kernel for `reference.decode_attention`, for one head of one row, over a float16 cache."""

import numpy as np

from ttsaccel.kernels.numba_ops.intrinsics import CHANNELS, add_halves, dot_halves, exp
from ttsaccel.kernels.numba_ops.jit import Array, shared


@shared
def decode_attention(q: Array, keys: Array, values: Array, slots: Array, scores: Array) -> None:
    """Replaces the scaled query with the result. Keys and values are [slots, size]."""
    size = len(q)
    top = np.float32(-np.inf)
    total = np.float32(0)
    for t in range(len(slots)):
        score = np.float32(0)
        for d in range(0, size, CHANNELS):
            score += dot_halves(q, d, keys, slots[t] * size + d)
        scores[t] = score
        top = max(top, score)
    for t in range(len(slots)):
        scores[t] = exp(scores[t] - top)
        total += scores[t]
    for d in range(size):
        q[d] = 0
    inverse_total = np.float32(1) / total
    for d in range(0, size, CHANNELS):
        for t in range(len(slots)):
            add_halves(q, d, values, slots[t] * size + d, scores[t] * inverse_total)
