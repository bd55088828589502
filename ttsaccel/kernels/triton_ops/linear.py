"""Triton kernels for `reference.linear`: one kernel for a product and all that surrounds it."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels.reference import linear as reference_linear
from ttsaccel.kernels.triton_ops.budget import REGISTERS, product_stages
from ttsaccel.kernels.weights import Linear, Norm

FEW_ROWS = 16  # one tensor-core tile. Up to here a product costs only the reading of its weights


@triton.jit
def load_operand(
    Out: tl.tensor, Slots: tl.tensor, m: tl.tensor, n: tl.tensor, rows: tl.int32, N: tl.constexpr, THEN: tl.constexpr
) -> tl.tensor:
    """Load what `finish` needs besides the product: the residual to add, or the slots to write."""
    if THEN == "add":
        operand = tl.load(Out + m[:, None] * N + n, (m < rows)[:, None] & (n < N), 0.0)
    elif THEN == "cache":
        operand = tl.load(Slots + m, m < rows, 0)[:, None]
    else:
        operand = m  # unused
    return operand


@triton.jit
def finish(
    Out: tl.tensor,
    KV: tl.tensor,
    y: tl.tensor,
    operand: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    rows: tl.int32,
    head_stride: tl.tensor,
    N: tl.constexpr,
    SIZE: tl.constexpr,
    THEN: tl.constexpr,
) -> None:
    """Store a product's tile `y`, of rows `m` and outputs `n`.

    THEN says what comes first: "gelu", "add" to Out, write keys and values to the "cache" too, or nothing ("store").
    """
    wanted = (m < rows)[:, None] & (n < N)
    if THEN == "gelu":  # the tanh form: (1 + tanh(z)) / 2 is sigmoid(2z)
        y *= tl.sigmoid(1.5957691216057308 * (y + 0.044715 * y * y * y))
    if THEN == "add":
        y += operand
    if THEN == "cache":
        slot = operand
        channel = tl.maximum(n - N // 3, 0)  # of keys, then values
        place = (channel // SIZE).to(tl.int64) * head_stride + channel % SIZE + slot * SIZE
        tl.store(KV + place, y.to(KV.dtype.element_ty), wanted & (n >= N // 3) & (slot > 0))
    tl.store(Out + m[:, None] * N + n, y.to(Out.dtype.element_ty), wanted)


@triton.jit(do_not_specialize=["rows"])
def linear_kernel(
    Out: tl.tensor,
    X: tl.tensor,
    Weight: tl.tensor,
    Bias: tl.tensor,
    Scale: tl.tensor,
    Gain: tl.tensor,
    Shift: tl.tensor,
    KV: tl.tensor,
    Slots: tl.tensor,
    rows: tl.int32,
    head_stride: tl.tensor,
    eps: tl.float32,
    N: tl.constexpr,
    K: tl.constexpr,
    SIZE: tl.constexpr,
    THEN: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    """Out[rows, N] = X[rows, K] @ Weight.T + Bias, after a layer norm if there is a Gain. `finish` explains THEN."""
    dtype = Bias.dtype.element_ty
    n = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    m = tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)
    k = tl.arange(0, BLOCK_K)
    is_row = (m < rows)[:, None]
    is_output = n < N
    inputs = X + m[:, None] * K + k
    weights = Weight + n[None, :] * K + k[:, None]

    if Gain is not None:  # every program finds the statistics itself, which saves a launch
        sums = tl.zeros((BLOCK_M, BLOCK_K), tl.float32)
        squares = tl.zeros((BLOCK_M, BLOCK_K), tl.float32)
        for start in range(0, K, BLOCK_K):
            part = tl.load(inputs + start, is_row & (k < K - start), 0.0)
            sums += part
            squares += part * part
        mean = tl.sum(sums, 1)[:, None] / K
        inverse_std = tl.rsqrt(tl.maximum(tl.sum(squares, 1)[:, None] / K - mean * mean, 0.0) + eps)

    y = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        inside = k < K - start
        x = tl.load(inputs + start, is_row & inside, 0.0)
        if Gain is not None:
            x = (x - mean) * inverse_std * tl.load(Gain + start + k, inside, 0.0)
            x += tl.load(Shift + start + k, inside, 0.0)
        w = tl.load(weights + start, inside[:, None] & is_output, 0)
        if Scale is not None:
            w = w.to(tl.float32)  # exact in every float type
        y = tl.dot(x.to(dtype), w.to(dtype), y, input_precision="ieee")
    if Scale is not None:
        y *= tl.load(Scale + n, is_output, 0.0)
    y += tl.load(Bias + n, is_output, 0.0).to(tl.float32)
    operand = load_operand(Out, Slots, m, n, rows, N, THEN)
    finish(Out, KV, y, operand, m, n, rows, head_stride, N, SIZE, THEN)


def launch(
    out: Tensor,
    x: Tensor,
    linear: Linear,
    then: str,
    norm: Norm | None = None,
    kv: Tensor | None = None,
    slots: Tensor | None = None,
) -> Tensor:
    outputs, inputs = linear.weight.shape
    rows = len(x)
    dtype = linear.bias.dtype
    if rows <= FEW_ROWS:
        block_m = FEW_ROWS
        block_n = 16  # narrow tiles, so that a width of 1280 still makes 80 programs
        block_k = 128 if norm or torch.float32 in (dtype, x.dtype) else 256
    else:
        block_m = 64
        block_n = 64
        block_k = 32 if dtype == torch.float32 else 64
        if norm:  # once, rather than in every program
            x = reference_linear.normalise(x, norm)
            norm = None
        x = x.to(dtype)
    gain, shift, eps = norm or (None, None, 0.0)
    head_stride = 0 if kv is None else kv.stride(1)
    size = 0 if kv is None else kv.shape[3]
    linear_kernel[triton.cdiv(outputs, block_n), triton.cdiv(rows, block_m)](
        out,
        x,
        *linear,
        gain,
        shift,
        kv,
        slots,
        rows,
        head_stride,
        eps,
        outputs,
        inputs,
        size,
        then,
        block_m,
        block_n,
        block_k,
        num_warps=4,
        num_stages=product_stages(x.device),
        **REGISTERS,
    )
    return out


def cublas_wins(x: Tensor, linear: Linear) -> bool:
    return len(x) > FEW_ROWS and linear.scale is None


def norm_qkv(x: Tensor, norm: Norm, linear: Linear, kv: Tensor, slots: Tensor) -> Tensor:
    if cublas_wins(x, linear):
        return reference_linear.norm_qkv(x, norm, linear, kv, slots)
    return launch(kv.new_empty(len(x), 3, kv.shape[1], kv.shape[3]), x, linear, "cache", norm, kv, slots)


def norm_gelu(x: Tensor, norm: Norm, linear: Linear) -> Tensor:
    if cublas_wins(x, linear):
        return reference_linear.norm_gelu(x, norm, linear)
    return launch(linear.bias.new_empty(len(x), len(linear.bias)), x, linear, "gelu", norm)


def add_linear(x: Tensor, y: Tensor, linear: Linear) -> None:
    if cublas_wins(x, linear):
        reference_linear.add_linear(x, y, linear)
    else:
        launch(x, y, linear, "add")


def head(x: Tensor, linear: Linear) -> Tensor:
    """Never cuBLAS, which would round the logits to half precision."""
    return launch(x.new_empty(len(x), len(linear.bias), dtype=torch.float32), x, linear, "store")
