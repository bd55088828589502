"""The product of `linear`, bit for bit, with fewer multiplications, for a batch of many rows.

Winograd's inner product (1968) makes one multiplication do for two:

    x0 w0 + x1 w1 = (w0 + x1) (w1 + x0) - x0 x1 - w0 w1

The row term x0 x1 serves every output, and the column term w0 w1 serves every row. AMD's cores can
add in four vector units but multiply pairs into a sum in only two, so the identity fills the idle two.

The int32 sums may wrap on the way, since the true sum fits. The int16 additions may not, so inputs
are clipped to leave room for a weight, and the few that lose anything have their excess added apart.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ttsaccel.kernels.numba_ops import intrinsics as op
from ttsaccel.kernels.numba_ops.intrinsics import CHANNELS, F32, I8, I16, I32, I64
from ttsaccel.kernels.numba_ops.jit import FEATURES, Array, shared
from ttsaccel.kernels.numba_ops.linear import PANEL, RUN, TILE_ROWS, VECTOR, multiply_pairs
from ttsaccel.kernels.numba_ops.prefetch import TO_L1, TO_L2, emit_prefetch

# Only AMD has SSE4a. Intel's cores have no idle adders, and without VNNI the sums occupy them.
GAINS = {"+sse4a", "+avx512bw", "+avx512vnni"} <= FEATURES
FEWEST_ROWS = 2 * TILE_ROWS  # for fewer, widening the weights costs more than the identity saves
DIRECT_EVERY = 4  # one row in so many multiplies in the usual way, which balances the units
LARGEST_INPUT = 32767 - 127
QUAD = 4  # inputs in one use of the identity: x0 and x1 are each a pair
WIDENED_FLOATS = RUN * PANEL // 2 + PANEL  # scratch for a run of weights in int16, then its column terms
INPUT_PREFETCH = 512  # int16 elements

SUMS = ir.VectorType(I32, VECTOR)
SHORTS = ir.VectorType(I16, 2 * VECTOR)
FLOATS = ir.VectorType(F32, VECTOR)
HALVES = (0, 1)  # a panel is two vectors wide


class Inputs(NamedTuple):
    """A stage's int16 inputs, arranged for `add_tile`. The rows are padded to whole tiles."""

    clipped: Array  # flat [runs, tiles, quads, TILE_ROWS, QUAD], in the order of reading
    row_terms: Array  # [runs, rows]
    excess_counts: Array  # [runs, rows]
    excesses: Array  # [RUN, runs, rows, 2]: an input's place in its run, and what clipping took from it


def new_inputs(rows: int, depth: int) -> Inputs:
    """Room for one call's inputs.

    Args:
        rows: The batch's rows, or 0 if it takes the usual product.
        depth: The most inputs that a matrix has.

    Returns:
        Arrays for `arrange` to fill.
    """
    rows = -(-rows // TILE_ROWS) * TILE_ROWS
    runs = -(-depth // RUN)
    return Inputs(
        clipped=np.zeros(rows * depth, np.int16),
        row_terms=np.zeros((runs, rows), np.int32),
        excess_counts=np.zeros((runs, rows), np.int32),
        excesses=np.empty((RUN, runs, rows, 2), np.int16),
    )


@shared
def clip(x: Array, excesses: Array) -> int:
    """Clips a run of one row in place. Returns how many (place, excess) pairs it listed."""
    count = 0
    for start in range(0, len(x), CHANNELS):
        part = x[start : start + CHANNELS]
        peak = np.int32(0)
        for i in range(len(part)):
            peak = max(peak, np.int32(abs(np.int32(part[i]))))
        if peak <= LARGEST_INPUT:
            continue
        for i in range(len(part)):
            kept = min(max(part[i], -LARGEST_INPUT), LARGEST_INPUT)
            if kept != part[i]:
                excesses[count, 0] = start + i
                excesses[count, 1] = part[i] - kept
                part[i] = kept
                count += 1
    return count


@op.instruction(types.void)
def copy_quad(builder: Any, target: Any, i: Any, source: Any, j: Any) -> None:
    """target[i : i + 4] = source[j : j + 4], in one move."""
    op.store(builder, target, i, op.load(builder, source, j, I64))


@shared
def arrange(inputs: Inputs, row: int, x: Array) -> None:
    """Stores one row of quantised inputs. Overwrites `x`."""
    rows = inputs.row_terms.shape[1]
    within_tile = row % TILE_ROWS
    for k in range(0, len(x), RUN):
        run = k // RUN
        part = x[k : k + RUN]
        inputs.excess_counts[run, row] = clip(part, inputs.excesses[:, run, row])
        term = np.int32(0)
        for quad in range(len(part) // QUAD):
            at = QUAD * quad
            term = np.int32(term + part[at] * part[at + 2] + part[at + 1] * part[at + 3])
        inputs.row_terms[run, row] = term
        start = k * rows + (row - within_tile) * len(part) + within_tile * QUAD
        for at in range(0, len(part), QUAD):
            copy_quad(inputs.clipped, start + at * TILE_ROWS, part, at)


def accumulate(builder: Any, total: Any, left: Any, right: Any) -> None:
    builder.store(builder.add(builder.load(total), multiply_pairs(builder, left, right)), total)


def weights_at(builder: Any, k: Any, pair: int, half: int) -> Any:
    """Where a vector of a panel starts, for the inputs k + 2 pair and the next."""
    return builder.add(builder.mul(k, I64(PANEL)), I64((2 * pair + half) * PANEL))


@op.instruction(types.void)
def widen(builder: Any, scratch: Any, weights: Any, count: Any) -> None:
    """Copies `count` inputs' weights to `scratch` as int16, with their column terms after a full run."""
    widened = builder.bitcast(scratch, I16.as_pointer())
    terms = [cgutils.alloca_once_value(builder, SUMS(None)) for _ in HALVES]
    with cgutils.for_range_slice(builder, I64(0), count, I64(QUAD)) as (k, _):
        for half in HALVES:
            columns = []
            for pair in (0, 1):
                at = weights_at(builder, k, pair, half)
                column = builder.sext(op.load(builder, weights, at, ir.VectorType(I8, PANEL)), SHORTS)
                op.store(builder, widened, at, column)
                columns.append(column)
            accumulate(builder, terms[half], *columns)
    for half in HALVES:
        op.store(builder, widened, I64((RUN + half) * PANEL), builder.load(terms[half]))


def emit_corrections(
    builder: Any, row: int, widened: Any, row_terms: Any, counts: Any, excesses: Any, stride: Any
) -> list[Any]:
    """A row's two sums, which start from its excesses' products less the identity's two terms."""
    totals = []
    for half in HALVES:
        start = SUMS(None)
        if row % DIRECT_EVERY:
            column_terms = op.load(builder, widened, I64((RUN + half) * PANEL), SUMS)
            row_term = op.splat(builder, op.load(builder, row_terms, I64(row), I32), VECTOR)
            start = builder.neg(builder.add(column_terms, row_term))
        totals.append(cgutils.alloca_once_value(builder, start))
    count = builder.sext(op.load(builder, counts, I64(row), I32), I64)
    with cgutils.for_range(builder, count) as loop:
        entry = builder.gep(excesses, [builder.mul(loop.index, stride)])
        place = builder.sext(op.load(builder, entry, I64(2 * row), I16), I64)
        excess = builder.zext(op.load(builder, entry, I64(2 * row + 1), I16), I32)
        odd = builder.and_(place, I64(1))
        pair = builder.shl(excess, builder.trunc(builder.mul(odd, I64(16)), I32))  # its neighbour is zero
        x = builder.bitcast(op.splat(builder, pair, VECTOR), SHORTS)
        for half in HALVES:
            at = weights_at(builder, builder.sub(place, odd), 0, half)
            accumulate(builder, totals[half], op.load(builder, widened, at, SHORTS), x)
    return totals


def emit_quad(builder: Any, totals: list[list[Any]], widened: Any, quads: Any, k: Any) -> None:
    """Adds the inputs k to k + 3 of every row of a tile."""
    columns = [
        [op.load(builder, widened, weights_at(builder, k, pair, half), SHORTS) for pair in (0, 1)] for half in HALVES
    ]
    for row in range(TILE_ROWS):
        pairs = [op.load(builder, quads, I64(row * QUAD + 2 * pair), I32) for pair in (0, 1)]
        x0, x1 = (builder.bitcast(op.splat(builder, pair, VECTOR), SHORTS) for pair in pairs)
        for total, (w0, w1) in zip(totals[row], columns, strict=True):
            if row % DIRECT_EVERY:
                accumulate(builder, total, builder.add(w0, x1), builder.add(w1, x0))
            else:
                accumulate(builder, total, w0, x0)
                accumulate(builder, total, w1, x1)


@op.instruction(types.void)
def add_tile(
    builder: Any,
    out: Any,
    scratch: Any,
    clipped: Any,
    count: Any,
    row_terms: Any,
    excess_counts: Any,
    excesses: Any,
    excess_stride: Any,
    upcoming: Any,
    upcoming_step: Any,
) -> None:
    """out[TILE_ROWS, PANEL] += inputs[TILE_ROWS, count] @ the run that `widen` left in `scratch`.

    Meanwhile it fetches `upcoming_step` bytes of `upcoming` from memory for each input.
    """
    widened = builder.bitcast(scratch, I16.as_pointer())
    totals = [
        emit_corrections(builder, row, widened, row_terms, excess_counts, excesses, excess_stride)
        for row in range(TILE_ROWS)
    ]
    with cgutils.for_range_slice(builder, I64(0), count, I64(QUAD)) as (k, _):
        quads = builder.gep(clipped, [builder.mul(k, I64(TILE_ROWS))])
        emit_prefetch(builder, quads, I64(INPUT_PREFETCH), TO_L1)
        emit_prefetch(builder, upcoming, builder.mul(k, upcoming_step), TO_L2)
        emit_quad(builder, totals, widened, quads, k)
    for row in range(TILE_ROWS):
        for half in HALVES:
            at = I64(row * PANEL + half * VECTOR)
            total = builder.sitofp(builder.load(totals[row][half]), FLOATS)
            op.store(builder, out, at, builder.fadd(op.load(builder, out, at, FLOATS), total))


@shared
def block_product(out: Array, panel: Array, inputs: Inputs, first: int, rows: int, depth: int, scratch: Array) -> None:
    """out[rows, PANEL] = inputs[first:][:rows] @ panel. `out` has room for whole tiles."""
    tiles = (rows + TILE_ROWS - 1) // TILE_ROWS
    for i in range(tiles * TILE_ROWS * PANEL):
        out[i] = 0
    all_rows = inputs.row_terms.shape[1]
    step = (PANEL + tiles - 1) // tiles  # the tiles share out the fetching of the next run's weights
    for k in range(0, depth, RUN):
        run = k // RUN
        count = min(RUN, depth - k)
        widen(scratch, panel[k * PANEL :], count)
        for tile in range(tiles):
            row = first + tile * TILE_ROWS
            add_tile(
                out[tile * TILE_ROWS * PANEL :],
                scratch,
                inputs.clipped[k * all_rows + row * count :],
                count,
                inputs.row_terms[run, row:],
                inputs.excess_counts[run, row:],
                inputs.excesses[0, run, row],
                2 * inputs.row_terms.size,
                panel[(k + count) * PANEL + tile * step * RUN :],
                step * RUN // count,
            )
