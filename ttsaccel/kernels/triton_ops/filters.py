"""Triton kernels for `reference.filters`, for one row, with no sort: thresholds come by bisection."""

import triton
import triton.language as tl

NONE = tl.constexpr(-float("inf"))
LOWEST = tl.constexpr(-0x7F7FFFFF)  # the ordinal of the lowest finite float


@triton.jit
def ordinal(x: tl.tensor) -> tl.tensor:
    """Floats as int32 in the same order."""
    bits = x.to(tl.int32, bitcast=True)
    return tl.where(bits < 0, -(bits & 0x7FFFFFFF), bits)


@triton.jit
def penalise(x: tl.tensor, i: tl.tensor, Seen: tl.tensor, penalty: tl.tensor, VOCAB: tl.constexpr) -> tl.tensor:
    """Apply the repetition penalty to the scores `x` of the tokens `i`."""
    word = tl.load(Seen + (i >> 5), i < VOCAB, 0)
    repeated = (word >> (i & 31)) & 1 == 1
    penalised = tl.where(x < 0, x * penalty, x / penalty)
    return tl.where(repeated, penalised, x)


@triton.jit
def threshold(
    Values: tl.tensor,
    count: tl.tensor,
    top: tl.tensor,
    need: tl.tensor,
    centre: tl.tensor,
    BY_MASS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """An ordinal that keeps the fewest best values whose number, or mass, reaches `need`.

    The best are the highest; or, unless centre is None, those that lie nearest to top + centre.
    """
    low = tl.full((), LOWEST, tl.int64)
    high = ordinal(top).to(tl.int64)
    if centre is not None:
        high = tl.zeros((), tl.int64)
    while low < high:
        middle = (low + high + 1) >> 1
        found = tl.zeros((BLOCK,), tl.float32)
        for start in range(0, count, BLOCK):
            i = start + tl.arange(0, BLOCK)
            x = tl.load(Values + i, i < count, NONE)
            key = x
            if centre is not None:
                key = -tl.abs(x - top - centre)
            if BY_MASS:
                found += tl.where(ordinal(key) >= middle.to(tl.int32), tl.exp(x - top), 0.0)
            else:
                found += tl.where(ordinal(key) >= middle.to(tl.int32), 1.0, 0.0)
        total = tl.sum(found, 0)
        low = tl.where(total >= need, middle, low)
        lowered = tl.where(total == need, middle, middle - 1)  # an exact match ends the search
        high = tl.where(total > need, high, lowered)
    return low.to(tl.int32)


@triton.jit
def keep_typical(
    Values: tl.tensor,
    count: tl.tensor,
    top: tl.tensor,
    lowest: tl.tensor,
    mass: tl.tensor,
    has_beams: tl.tensor,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """Apply typical sampling in place, to the values from the ordinal `lowest` up, and return the new top.

    `top` must be finite.
    """
    weights = tl.zeros((BLOCK,), tl.float32)
    weighted = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, count, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(Values + i, i < count, NONE)
        kept = ordinal(x) >= lowest
        weight = tl.where(kept, tl.exp(x - top), 0.0)
        weights += weight
        weighted += weight * tl.where(kept, x - top, 0.0)
        tl.store(Values + i, tl.where(kept, x, NONE), i < count)
    total = tl.sum(weights, 0)
    centre = tl.sum(weighted, 0) / total
    tl.debug_barrier()
    nearest = threshold(Values, count, top, mass * total, centre, True, BLOCK)
    if has_beams:
        nearest = tl.minimum(nearest, threshold(Values, count, top, 2.0, centre, False, BLOCK))
    tl.debug_barrier()
    tops = tl.full((BLOCK,), NONE, tl.float32)
    for start in range(0, count, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(Values + i, i < count, NONE)
        x = tl.where(ordinal(-tl.abs(x - top - centre)) >= nearest, x, NONE)
        tops = tl.maximum(tops, x)
        tl.store(Values + i, x, i < count)
    tl.debug_barrier()
    return tl.max(tops, 0)
