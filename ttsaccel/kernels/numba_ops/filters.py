"""Numba twins of `plain.filters`, with no sort: thresholds come by bisection."""

import numpy as np

from ttsaccel.kernels.numba_ops.intrinsics import bits_float, exp, float_bits
from ttsaccel.kernels.numba_ops.jit import Array, kernel, shared

LOWEST = -0x7F7FFFFF  # the ordinal of the lowest finite float


@shared
def from_ordinal(ordinal: int) -> float:
    return bits_float(np.int32(ordinal if ordinal >= 0 else -ordinal | -0x80000000))


@shared
def highest(x: Array) -> int:
    """As an ordinal: floats as integers in the same order."""
    top = np.int32(LOWEST)
    for i in range(len(x)):
        bits = float_bits(x[i])
        top = max(top, np.int32(-(bits & 0x7FFFFFFF)) if bits < 0 else bits)
    return int(top)


@shared
def weight_from(keys: Array, x: Array, lowest: float, top: float, by_mass: bool) -> np.float32:
    total = np.float32(0)
    if by_mass:
        for i in range(len(x)):
            total += exp(x[i] - top) * np.float32(keys[i] >= lowest)
    else:
        for i in range(len(x)):
            total += np.float32(keys[i] >= lowest)
    return total


@shared
def threshold(keys: Array, x: Array, need: float, by_mass: bool) -> float:
    """A key that keeps the fewest top keys whose number, or whose scores' mass, reaches `need`."""
    low, high = LOWEST, highest(keys)
    top = from_ordinal(highest(x)) if by_mass else np.float32(0)
    while low < high:
        middle = (low + high + 1) >> 1
        total = weight_from(keys, x, from_ordinal(middle), top, by_mass)
        if total >= need:
            low = middle
        if total <= need:
            high = middle if total == need else middle - 1
    return from_ordinal(low)


@kernel
def penalise(x: Array, seen: Array, penalty: float) -> None:
    for word in range(len(seen)):
        if seen[word]:
            for i in range(32 * word, min(32 * word + 32, len(x))):
                if (seen[word] >> (i & 31)) & 1:
                    x[i] = x[i] * penalty if x[i] < 0 else x[i] / penalty


@kernel
def keep_share(keys: Array, x: Array, share: float, fewest: int) -> None:
    """Keeps the scores of the top keys, up to this share of the mass. Top-p's keys are the scores."""
    mass = weight_from(x, x, from_ordinal(LOWEST), from_ordinal(highest(x)), True)
    lowest = threshold(keys, x, np.float32(share * mass), True)
    lowest = min(lowest, threshold(keys, x, np.float32(fewest), False))
    for i in range(len(x)):
        if keys[i] < lowest:
            x[i] = -np.inf


@kernel
def keep_typical(x: Array, mass: float, fewest: int, keys: Array) -> None:
    """`keys` is scratch."""
    top, total, weighted = from_ordinal(highest(x)), 0.0, 0.0
    for value in x:
        if value > -np.inf:
            share = exp(value - top)
            total, weighted = total + share, weighted + share * (value - top)
    for i in range(len(x)):
        keys[i] = -abs(x[i] - top - np.float32(weighted / total))
    keep_share(keys[: len(x)], x, mass, fewest)
