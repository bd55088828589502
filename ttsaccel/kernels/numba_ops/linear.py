"""int8 weights times int16 activations.

Weights are packed in panels of [input pairs, PANEL outputs, 2], so one multiply-add of pairs serves
a vector of outputs and nothing is summed across a vector. Integer sums are exact in any order.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from torch import Tensor

from ttsaccel.kernels.numba_ops import intrinsics as op
from ttsaccel.kernels.numba_ops.intrinsics import F16, F32, I8, I16, I32, I64
from ttsaccel.kernels.numba_ops.jit import FEATURES, Array, shared
from ttsaccel.kernels.numba_ops.prefetch import TO_L1, emit_prefetch

WIDE = "+avx512bw" in FEATURES
INTEL_VNNI = WIDE and "+avx512vnni" in FEATURES and "+sse4a" not in FEATURES  # only AMD has SSE4a
VECTOR = 16 if WIDE else 8  # int32 sums in a register
PANEL = 2 * VECTOR
TILE_ROWS = 8 if WIDE else 4  # as many as leave their sums in registers
RUN = 512  # inputs summed in int32: 512 * 127 * 32767 is just below 2^31
PREFETCH = 4096  # bytes


def pack(weight: Tensor, out: Tensor) -> None:
    """[outputs, inputs] int8 into flat panels. A pair of inputs moves as one int16."""
    pairs = weight.contiguous().view(torch.int16).unflatten(0, (-1, PANEL)).mT
    out.view(torch.int16).view(pairs.shape).copy_(pairs)


def multiply_pairs(builder: Any, left: Any, right: Any) -> Any:
    """[2n] x [2n] int16 to [n] int32, adding neighbours."""
    sums = ir.VectorType(I32, VECTOR)
    if "+avx2" in FEATURES:
        name = "llvm.x86.avx512.pmaddw.d.512" if WIDE else "llvm.x86.avx2.pmadd.wd"
        return op.call(builder, name, sums, [left, right])
    wide = ir.VectorType(I32, 2 * VECTOR)
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    even = builder.shuffle_vector(products, products, sums(list(range(0, 2 * VECTOR, 2))))
    odd = builder.shuffle_vector(products, products, sums(list(range(1, 2 * VECTOR, 2))))
    return builder.add(even, odd)


def add_pair_products(builder: Any, total: Any, left: Any, right: Any) -> None:
    """Add `multiply_pairs` to the sums that `total` points at. On an Intel processor they must not overflow.

    For Intel's, LLVM splits VNNI's multiply-add into two instructions, at half the speed. It leaves the saturating
    one whole.
    """
    sums = builder.load(total)
    if INTEL_VNNI:
        words = [builder.bitcast(pairs, sums.type) for pairs in (left, right)]
        sums = op.call(builder, "llvm.x86.avx512.vpdpwssds.512", sums.type, [sums, *words])
    else:
        sums = builder.add(sums, multiply_pairs(builder, left, right))
    builder.store(sums, total)


def emit_tile(builder: Any, rows: int, out: Any, weights: Any, inputs: Any, stride: Any, count: Any) -> None:
    """Emit `add_tile` for a known number of rows. Each row keeps two vectors of sums in registers."""
    sums = ir.VectorType(I32, VECTOR)
    shorts = ir.VectorType(I16, 2 * VECTOR)
    chains = 2 if 2 * rows <= TILE_ROWS else 1  # spare registers hide the multiplier's latency
    places = [(chain, row, v) for chain in range(chains) for row in range(rows) for v in (0, 1)]
    totals = {place: cgutils.alloca_once_value(builder, sums(None)) for place in places}
    with cgutils.for_range_slice(builder, I64(0), count, I64(4)) as (k, _):
        for pair in (0, 1):
            at = builder.add(k, I64(2 * pair))
            source = builder.gep(weights, [builder.mul(at, I64(PANEL))])
            if WIDE or pair == 0:  # once a cache line
                emit_prefetch(builder, source, I64(PREFETCH), TO_L1)
            loads = (op.load(builder, source, I64(v * PANEL), ir.VectorType(I8, PANEL)) for v in (0, 1))
            columns = [builder.sext(loaded, shorts) for loaded in loads]
            for row in range(rows):
                both = op.load(builder, inputs, builder.add(at, builder.mul(stride, I64(row))), I32)
                x = builder.bitcast(op.splat(builder, both, VECTOR), shorts)
                for v, column in enumerate(columns):
                    total = totals[pair % chains, row, v]
                    add_pair_products(builder, total, column, x)
    floats = ir.VectorType(F32, VECTOR)
    for _, row, v in places[: 2 * rows]:
        total = builder.load(totals[0, row, v])
        if chains == 2:
            total = builder.add(total, builder.load(totals[1, row, v]))
        at = I64(row * PANEL + v * VECTOR)
        op.store(builder, out, at, builder.fadd(op.load(builder, out, at, floats), builder.sitofp(total, floats)))


@op.instruction(types.void)
def add_tile(builder: Any, rows: Any, out: Any, weights: Any, inputs: Any, stride: Any, count: Any) -> None:
    """out[rows, PANEL] += inputs[rows, count] @ panel, unrolled for each number of rows."""
    for known in range(1, TILE_ROWS + 1):
        with builder.if_then(builder.icmp_signed("==", rows, I64(known))):
            emit_tile(builder, known, out, weights, inputs, stride, count)


@shared
def tile_product(tile: Array, panel: Array, inputs: Array, first: int, rows: int, depth: int) -> None:
    """tile[rows, PANEL] = inputs[first : first + rows, :depth] @ panel, as float32."""
    for i in range(rows * PANEL):
        tile[i] = 0
    for k in range(0, depth, RUN):
        add_tile(rows, tile, panel[k * PANEL :], inputs[first, k:], inputs.shape[1], min(RUN, depth - k))


@op.instruction(types.void)
def rescale(builder: Any, sums: Any, input_scale: Any, scales: Any, biases: Any) -> None:
    """One row of a panel, in place: sums * input_scale * scales + biases, rounded in that order."""
    floats = ir.VectorType(F32, PANEL)
    scaled = builder.fmul(op.load(builder, sums, I64(0), floats), op.splat(builder, input_scale, PANEL))
    operands = [scaled, op.load(builder, scales, I64(0), floats), op.load(builder, biases, I64(0), floats)]
    op.store(builder, sums, I64(0), op.call(builder, f"llvm.fmuladd.v{PANEL}f32", floats, operands))


@op.instruction(types.void)
def store_halves(builder: Any, halves: Any, index: Any, values: Any) -> None:
    """halves[index : index + PANEL] = values[:PANEL], as float16."""
    floats = op.load(builder, values, I64(0), ir.VectorType(F32, PANEL))
    op.store(builder, halves, index, builder.fptrunc(floats, ir.VectorType(F16, PANEL)))


@shared
def normalise(out: Array, x: Array, gain: Array, shift: Array, eps: float) -> None:
    """A layer norm of one row."""
    mean = np.float32(0)
    variance = np.float32(0)
    for i in range(len(x)):
        mean += x[i]
    mean /= np.float32(len(x))
    for i in range(len(x)):
        variance += (x[i] - mean) * (x[i] - mean)
    inverse_std = np.float32(1 / np.sqrt(variance / len(x) + eps))
    for i in range(len(x)):
        out[i] = (x[i] - mean) * inverse_std * gain[i] + shift[i]


@shared
def quantise(out: Array, x: Array) -> float:
    """To int16. Returns the scale, which is NaN if any input is."""
    peak = np.int32(1 << 27)  # the bits of a tiny float; magnitudes compare as their bits do
    for i in range(len(x)):
        peak = max(peak, np.int32(op.float_bits(x[i]) & 0x7FFFFFFF))
    factor = np.float32(32767) / op.bits_float(peak)
    for i in range(len(x)):
        out[i] = np.int32(np.rint(x[i] * factor))
    return np.float32(1) / factor


@shared
def gelu(x: float) -> float:
    """The tanh form: (1 + tanh(z)) / 2 is sigmoid(2z)."""
    inner = x * (np.float32(-1.5957691216) - np.float32(0.0713548163) * x * x)
    return x / (np.float32(1) + op.exp(inner))
