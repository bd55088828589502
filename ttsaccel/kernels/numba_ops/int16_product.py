"""Matrix products in int16, for the flow model and the vocoder.

A quantised row is an array of int32 words: its float32 scale, a correction, and then its entries in pairs.
Weights are the same rows, PANEL of them side by side: a panel is [words, PANEL]. One multiply-add of pairs
then serves a register of outputs, and nothing is summed across a register.

AMD processors have two vector pipes that multiply and two more that only add. To use all four, the tile
takes two words of every three by Winograd's inner product, which trades a multiplication for two additions:

    x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1

The last two terms, summed along a row, are that row's correction. Integer sums are exact even if they wrap
on the way, so the result is the same with or without this, in any order, on any number of threads.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from ttsaccel.kernels.numba_ops import intrinsics as op
from ttsaccel.kernels.numba_ops import vectors as vec
from ttsaccel.kernels.numba_ops.intrinsics import I32, I64
from ttsaccel.kernels.numba_ops.jit import FEATURES, Array, shared
from ttsaccel.kernels.numba_ops.linear import add_pair_products, multiply_pairs
from ttsaccel.kernels.numba_ops.prefetch import TO_L2, emit_prefetch
from ttsaccel.kernels.numba_ops.vectors import FLOATS, INTEGERS, LANES, SHORTS

WINOGRAD = {"+avx512vnni", "+sse4a"} <= FEATURES  # only AMD has SSE4a
PANEL = 2 * LANES
TILE_ROWS = 8 if LANES == 16 else 4  # as many as leave their sums in registers
SCALE_WORD = 0
CORRECTION_WORD = 1
HEADER_WORDS = 2
GROUP_WORDS = 3  # two for Winograd's inner product, and a plain one
GROUP = 2 * GROUP_WORDS  # entries
LINE_WORDS = 16  # in a cache line

# Two rows this long have a product below 2^31 at any depth, with room for rounding.
LONGEST_ROW = 46000
# An input plus a weight must fit an int16. Inputs get the larger share, because they have the outliers.
INPUT_PEAK = 24575
WEIGHT_PEAK = 8192


@shared
def groups_for(depth: int) -> int:
    return (depth + GROUP - 1) // GROUP


@shared
def words_for(depth: int) -> int:
    """The length of a quantised row."""
    return HEADER_WORDS + GROUP_WORDS * groups_for(depth)


@shared
def room_for(depth: int) -> int:
    """The words to allocate for a row that is written a register at a time."""
    return words_for(depth) + LANES + 1


@op.instruction(types.int32)
def row_correction(builder: Any, entries: Any, groups: Any) -> Any:
    """Minus the sum of each group's first word times its second. It reads whole registers."""
    words = builder.mul(groups, I64(GROUP_WORDS))
    step = LANES // GROUP_WORDS * GROUP_WORDS
    unused = 2**31 - 1  # a place that no row reaches
    places = INTEGERS([lane if lane < step and lane % GROUP_WORDS == 0 else unused for lane in range(LANES)])
    total = cgutils.alloca_once_value(builder, INTEGERS(None))
    with cgutils.for_range_slice(builder, I64(0), words, I64(step)) as (at, _):
        first = op.load(builder, entries, at, SHORTS)
        second = op.load(builder, entries, builder.add(at, I64(1)), SHORTS)
        remaining = op.splat(builder, builder.trunc(builder.sub(words, at), I32), LANES)
        wanted = builder.icmp_signed("<", places, remaining)
        products = builder.select(wanted, multiply_pairs(builder, first, second), INTEGERS(None))
        builder.store(builder.sub(builder.load(total), products), total)
    return vec.fold_lanes(builder, builder.load(total), builder.add)


@shared
def scale_for(peak: Any, squares: Any, limit: int) -> Any:
    """From a register of rows' largest magnitudes and sums of squares. NaN for a row with NaN, as are its products."""
    by_length = vec.square_root(squares + 1e-30) * (1 / LONGEST_ROW)
    return vec.maximum(peak * (1 / limit), by_length)


@shared
def quantise(row: Array, x: Array, depth: int, limit: int) -> None:
    """x[:depth] to int16, with no entry past `limit`. After them, x must be zero to the end of a register."""
    end = (depth + LANES - 1) // LANES * LANES
    peaks = vec.full(0)
    squares = vec.full(0)
    for i in range(0, end, LANES):
        value = vec.load(x, i)
        peaks = vec.maximum(peaks, vec.absolute(value))
        squares += value * value
    scale = vec.first(scale_for(vec.full(vec.lane_maximum(peaks)), vec.full(vec.lane_sum(squares)), limit))
    factor = np.float32(1) / scale
    entries = row[HEADER_WORDS:]
    for i in range(0, end, LANES):
        vec.store_int16(entries, i, vec.load(x, i) * factor)
    vec.store_int16(entries, end, vec.full(0))
    row[SCALE_WORD] = op.float_bits(scale)
    if WINOGRAD:
        row[CORRECTION_WORD] = row_correction(entries, groups_for(depth))


@op.instruction(types.void)
def round_columns(builder: Any, panel: Any, x: Any, lane: Any, groups: Any, scale: Any) -> None:
    """Writes a register of a panel's outputs, from `lane` on, given the same columns of x, [depth, PANEL].

    x must be zero to the end of its last group.
    """
    panel = builder.gep(panel, [lane])
    x = builder.gep(x, [lane])
    factor = builder.fdiv(vec.constant(1), scale)
    correction = cgutils.alloca_once_value(builder, INTEGERS(None))
    with cgutils.for_range(builder, groups) as loop:
        source = builder.gep(x, [builder.mul(loop.index, I64(GROUP * PANEL))])
        target = builder.gep(panel, [builder.mul(loop.index, I64(GROUP_WORDS * PANEL))])
        entries = [op.load(builder, source, I64(entry * PANEL), FLOATS) for entry in range(GROUP)]
        rounded = [vec.emit_rounding(builder, builder.fmul(entry, factor, flags=["contract"])) for entry in entries]
        lows = [builder.and_(entry, INTEGERS([0xFFFF] * LANES)) for entry in rounded[0::2]]
        highs = [builder.shl(entry, INTEGERS([16] * LANES)) for entry in rounded[1::2]]
        words = [builder.bitcast(word, SHORTS) for word in map(builder.or_, lows, highs)]
        for index, word in enumerate(words):
            op.store(builder, target, I64((HEADER_WORDS + index) * PANEL), word)
        if WINOGRAD:
            builder.store(builder.sub(builder.load(correction), multiply_pairs(builder, *words[:2])), correction)
    op.store(builder, panel, I64(SCALE_WORD * PANEL), scale)
    op.store(builder, panel, I64(CORRECTION_WORD * PANEL), builder.load(correction))


@shared
def pack_row(panels: Array, index: int, x: Array, depth: int, row: Array) -> None:
    """Makes x[:depth] the weights of one output in `panels`, [panels, words, PANEL]. `row` is scratch."""
    quantise(row, x, depth, np.int64(WEIGHT_PEAK))
    panel = panels[index // PANEL]
    lane = index % PANEL
    for word in range(words_for(depth)):
        panel[word, lane] = row[word]


class Tile:
    """Emits the code for TILE_ROWS quantised rows times one panel, with every sum in a register."""

    def __init__(self, builder: Any, rows: Any, stride: Any, panel: Any) -> None:
        self.builder = builder
        self.rows = [builder.gep(rows, [builder.mul(stride, I64(row))]) for row in range(TILE_ROWS)]
        self.panel = panel
        self.sums = [[cgutils.alloca_once(builder, INTEGERS) for _ in range(2)] for _ in self.rows]

    def inputs(self, row: Any, word: Any, kind: Any) -> Any:
        """One word of a row, in every lane."""
        lanes = op.splat(self.builder, op.load(self.builder, row, word, I32), LANES)
        return self.builder.bitcast(lanes, kind)

    def weights(self, word: Any, kind: Any) -> list[Any]:
        """One word of every output, as two registers."""
        start = self.builder.gep(self.panel, [self.builder.mul(word, I64(PANEL))])
        return [op.load(self.builder, start, I64(at), kind) for at in (0, LANES)]

    def start(self) -> None:
        weight_corrections = self.weights(I64(CORRECTION_WORD), INTEGERS)
        for row, sums in zip(self.rows, self.sums, strict=True):
            correction = self.inputs(row, I64(CORRECTION_WORD), INTEGERS)
            for total, weight_correction in zip(sums, weight_corrections, strict=True):
                initial = self.builder.add(correction, weight_correction) if WINOGRAD else INTEGERS(None)
                self.builder.store(initial, total)

    def add_plain(self, word: Any) -> None:
        weights = self.weights(word, SHORTS)
        for row, sums in zip(self.rows, self.sums, strict=True):
            x = self.inputs(row, word, SHORTS)
            for total, w in zip(sums, weights, strict=True):
                add_pair_products(self.builder, total, x, w)

    def add_winograd(self, words: list[Any]) -> None:
        """Three words with two multiplications and two additions, which keeps all four pipes busy."""
        weights = [self.weights(word, SHORTS) for word in words]
        for row, sums in zip(self.rows, self.sums, strict=True):
            x0, x1, x2 = (self.inputs(row, word, SHORTS) for word in words)
            for total, w0, w1, w2 in zip(sums, *weights, strict=True):
                add_pair_products(self.builder, total, self.builder.add(x0, w1), self.builder.add(x1, w0))
                add_pair_products(self.builder, total, x2, w2)

    def times(self, left: Any, right: Any) -> Any:
        """Without flags of its own a product may be regrouped, and on Zen 3 a tile's rows would round differently."""
        return self.builder.fmul(left, right, flags=["contract"])

    def finish(self, out: Any, stride: Any, count: Any, accumulate: Any) -> None:
        builder = self.builder
        weight_scales = self.weights(I64(SCALE_WORD), FLOATS)
        for index, (row, sums) in enumerate(zip(self.rows, self.sums, strict=True)):
            with builder.if_then(builder.icmp_signed("<", I64(index), count), likely=True):
                scale = self.inputs(row, I64(SCALE_WORD), FLOATS)
                target = builder.gep(out, [builder.mul(stride, I64(index))])
                scaled = [self.times(builder.sitofp(builder.load(total), FLOATS), scale) for total in sums]
                places = list(zip((I64(0), I64(LANES)), scaled, weight_scales, strict=True))
                with builder.if_else(accumulate) as (adding, replacing):
                    with adding:
                        for at, value, weight_scale in places:
                            terms = [value, weight_scale, op.load(builder, target, at, FLOATS)]
                            op.store(builder, target, at, op.call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, terms))
                    with replacing:
                        for at, value, weight_scale in places:
                            op.store(builder, target, at, self.times(value, weight_scale))


@op.instruction(types.void)
def multiply_tile(
    builder: Any,
    out: Any,
    out_stride: Any,
    rows: Any,
    row_stride: Any,
    count: Any,
    panel: Any,
    groups: Any,
    prefetch: Any,
    accumulate: Any,
) -> None:
    """out[:count, :PANEL] is set to, or gains, rows[:count] @ panel. All TILE_ROWS rows are read."""
    tile = Tile(builder, rows, row_stride, panel)
    tile.start()
    with cgutils.for_range(builder, groups) as loop:
        ahead = builder.add(prefetch, builder.mul(loop.index, I64(GROUP_WORDS * PANEL)))
        emit_prefetch(builder, panel, ahead, TO_L2)
        first = builder.mul(loop.index, I64(GROUP_WORDS))
        words = [builder.add(first, I64(HEADER_WORDS + index)) for index in range(GROUP_WORDS)]
        if WINOGRAD:
            tile.add_winograd(words)
        else:
            for word in words:
                tile.add_plain(word)
    tile.finish(out, out_stride, count, accumulate)


@shared
def multiply_panel(out: Array, column: int, rows: Array, count: int, panel: Array, accumulate: bool) -> None:
    """out[:count, column:][:, :PANEL] is set to, or gains, rows[:count] @ panel.

    `rows` must have room for whole tiles. Meanwhile the panel that follows in memory is prefetched: each
    tile fetches a different one of the cache lines that a group fills.
    """
    groups = (len(panel) - HEADER_WORDS) // GROUP_WORDS
    out_stride = out.shape[1]
    stride = rows.shape[1]
    for first in range(0, count, TILE_ROWS):
        prefetch = panel.size + first // TILE_ROWS * LINE_WORDS % (GROUP_WORDS * PANEL)
        target = out[first, column:]
        multiply_tile(target, out_stride, rows[first], stride, count - first, panel, groups, prefetch, accumulate)


@shared
def multiply(out: Array, rows: Array, count: int, weights: Array, dilation: int, accumulate: bool) -> None:
    """A convolution: out[t] is set to, or gains, the sum over taps of rows[t + tap * dilation] @ that tap.

    `weights` is [panels, taps, words, PANEL]. With one tap this is a matrix product.
    """
    for panel in range(weights.shape[0]):
        for tap in range(weights.shape[1]):
            shifted = rows[tap * dilation :]
            multiply_panel(out, panel * PANEL, shifted, count, weights[panel, tap], accumulate or tap > 0)
