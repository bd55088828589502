"""Triton kernel for `reference.snake`. The doubled signal never leaves the chip."""

import torch
import triton
import triton.language as tl
from torch import Tensor

# A program computes BLOCK positions, and writes all but REACH at either end.
BLOCK = 512
REACH = 8


@triton.jit
def sine_squared(x: tl.tensor) -> tl.tensor:
    """The library's sine needs a stack for huge arguments; this needs none."""
    turns = tl.floor(x * 0.3183098862 + 0.5)
    x = x - turns * 3.140625 - turns * 9.67653589793e-4  # pi, in two parts for accuracy
    s = x * x
    sine = x + x * s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880 - s * 2.505e-8))))
    return sine * sine


@triton.jit(do_not_specialize=["length", "channels"])
def snake_kernel(
    Out: tl.tensor,
    X: tl.tensor,
    Frequency: tl.tensor,
    Gain: tl.tensor,
    Up: tl.tensor,
    Down: tl.tensor,
    length: tl.int32,
    channels: tl.int32,
    BLOCK: tl.constexpr,
    REACH: tl.constexpr,
) -> None:
    row = tl.program_id(1)
    i = tl.arange(0, BLOCK)
    position = tl.program_id(0) * (BLOCK - 2 * REACH) - REACH + i
    base = row.to(tl.int64) * length
    inside = tl.minimum(tl.maximum(position, 0), length - 1)
    even = tl.zeros((BLOCK,), tl.float32)
    odd = tl.zeros((BLOCK,), tl.float32)
    for j in tl.static_range(7):
        source = tl.minimum(tl.maximum(inside + 3 - j, 0), length - 1)
        x = 2 * tl.load(X + base + source)
        if j > 0:
            even += x * tl.load(Up + 2 * j - 1)
        if j < 6:
            odd += x * tl.load(Up + 2 * j)
    frequency = tl.load(Frequency + row % channels)
    gain = tl.load(Gain + row % channels)
    even += gain * sine_squared(even * frequency)
    odd += gain * sine_squared(odd * frequency)
    # Past either end, the doubled signal repeats its outermost value.
    even = tl.where(position < length, even, odd)
    odd = tl.where(position < 0, even, odd)
    out = tl.zeros((BLOCK,), tl.float32)
    for j in tl.static_range(6):
        out += tl.load(Down + 2 * j) * tl.gather(odd, (i + j - 3) & (BLOCK - 1), 0)
        out += tl.load(Down + 2 * j + 1) * tl.gather(even, (i + j - 2) & (BLOCK - 1), 0)
    tl.store(Out + base + position, out, (i >= REACH) & (i < BLOCK - REACH) & (position < length))


def snake(x: Tensor, frequency: Tensor, gain: Tensor, up: Tensor, down: Tensor) -> Tensor:
    x = x.contiguous()
    batch, channels, length = x.shape
    out = torch.empty_like(x)
    snake_kernel[triton.cdiv(length, BLOCK - 2 * REACH), batch * channels](
        out, x, frequency, gain, up, down, length, channels, BLOCK, REACH, num_warps=4
    )
    return out
