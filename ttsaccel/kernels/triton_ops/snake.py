"""Triton twin of `plain.snake`. The doubled signal never leaves the chip."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK, REACH = 512, 8  # a program computes BLOCK positions, and writes all but REACH at either end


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
    Out: tl.tensor, X: tl.tensor, Frequency: tl.tensor, Gain: tl.tensor, Up: tl.tensor,
    Down: tl.tensor, length: tl.int32, channels: tl.int32, BLOCK: tl.constexpr, REACH: tl.constexpr,
) -> None:  # fmt: skip
    row, i = tl.program_id(1), tl.arange(0, BLOCK)
    at = tl.program_id(0) * (BLOCK - 2 * REACH) - REACH + i
    base, inside = row.to(tl.int64) * length, tl.minimum(tl.maximum(at, 0), length - 1)
    even, odd = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for j in tl.static_range(7):
        x = 2 * tl.load(X + base + tl.minimum(tl.maximum(inside + 3 - j, 0), length - 1))
        if j > 0:
            even += x * tl.load(Up + 2 * j - 1)
        if j < 6:
            odd += x * tl.load(Up + 2 * j)
    frequency, gain = tl.load(Frequency + row % channels), tl.load(Gain + row % channels)
    even += gain * sine_squared(even * frequency)
    odd += gain * sine_squared(odd * frequency)
    # Past either end, the doubled signal repeats its outermost value.
    even, odd = tl.where(at < length, even, odd), tl.where(at < 0, even, odd)
    out = tl.zeros((BLOCK,), tl.float32)
    for j in tl.static_range(6):
        out += tl.load(Down + 2 * j) * tl.gather(odd, (i + j - 3) & (BLOCK - 1), 0)
        out += tl.load(Down + 2 * j + 1) * tl.gather(even, (i + j - 2) & (BLOCK - 1), 0)
    tl.store(Out + base + at, out, (i >= REACH) & (i < BLOCK - REACH) & (at < length))


def snake(x: Tensor, frequency: Tensor, gain: Tensor, up: Tensor, down: Tensor) -> Tensor:
    x, (batch, channels, length) = x.contiguous(), x.shape
    out = torch.empty_like(x)
    snake_kernel[triton.cdiv(length, BLOCK - 2 * REACH), batch * channels](
        out, x, frequency, gain, up, down, length, channels, BLOCK, REACH, num_warps=4
    )
    return out
