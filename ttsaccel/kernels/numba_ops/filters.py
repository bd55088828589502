"""Numba kernels for `reference.filters`, with no sort: thresholds come by bisection."""

import numpy as np

from ttsaccel.kernels.numba_ops.intrinsics import bits_float, exp, float_bits
from ttsaccel.kernels.numba_ops.jit import Array, kernel, shared

LOWEST = -0x7F7FFFFF  # the ordinal of the lowest finite float


@shared
def from_ordinal(ordinal: int) -> float:
    """Return the float for an ordinal. Ordinals are integers that sort as their floats do."""
    return bits_float(np.int32(ordinal if ordinal >= 0 else -ordinal | -0x80000000))


@shared
def highest(x: Array) -> int:
    """Return the ordinal of the highest value."""
    top = np.int32(LOWEST)
    for i in range(len(x)):
        bits = float_bits(x[i])
        top = max(top, np.int32(-(bits & 0x7FFFFFFF)) if bits < 0 else bits)
    return int(top)


@shared
def weight_from(keys: Array, x: Array, lowest: float, top: float, by_mass: bool) -> np.float32:
    """Return how many keys reach `lowest`; or, by mass, the sum of exp(x - top) over them."""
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
    low = LOWEST
    high = highest(keys)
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
    """Apply the repetition penalty in place, to the tokens whose bits are set in `seen`."""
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
    """Keep the scores nearest to the expected one, up to `mass`, in place. `keys` is scratch."""
    top = from_ordinal(highest(x))
    total = 0.0
    weighted = 0.0
    for value in x:
        if value > -np.inf:
            share = exp(value - top)
            total = total + share
            weighted = weighted + share * (value - top)
    for i in range(len(x)):
        keys[i] = -abs(x[i] - top - np.float32(weighted / total))
    keep_share(keys[: len(x)], x, mass, fewest)
