"""Triton kernels for what lies between BigVGAN's convolutions. `reference.vocoder` documents each one.

Tensors are contiguous. No size is specialised on, so each kernel compiles once for all levels.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels.reference.vocoder import SnakeWeights

RUN = 16  # samples of one channel that a thread computes in turn. It reads 5 more on either side
THREADS = 128
TILE = 1024  # elements for one program of `add_to_mean`


@triton.jit
def sine_squared(x: tl.tensor) -> tl.tensor:
    """The library's sine needs a stack for huge arguments; this needs none."""
    turns = tl.floor(x * 0.3183098862 + 0.5)
    x = x - turns * 3.140625 - turns * 9.67653589793e-4  # pi, in two parts for accuracy
    s = x * x
    sine = x + x * s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880 - s * 2.505e-8))))
    return sine * sine


@triton.jit
def read_sum(
    Residual: tl.tensor, Product: tl.tensor, bias: tl.tensor, at: tl.tensor, length: tl.int32, channels: tl.int32
) -> tl.tensor:
    """The activation's input at one time. Past either end it repeats its outermost value."""
    place = tl.minimum(tl.maximum(at, 0), length - 1) * channels
    total = tl.load(Product + place).to(tl.float32) + bias
    if Residual is not None:
        total += tl.load(Residual + place)
    return total


@triton.jit
def read_phase(Filter: tl.tensor) -> tl.tuple:
    """Every second tap of a filter of 12."""
    return (
        tl.load(Filter),
        tl.load(Filter + 2),
        tl.load(Filter + 4),
        tl.load(Filter + 6),
        tl.load(Filter + 8),
        tl.load(Filter + 10),
    )


@triton.jit
def upsampled_snake(x: tl.tuple, taps: tl.tuple, frequency: tl.tensor, gain: tl.tensor) -> tl.tensor:
    """One sample of the doubled signal, from six inputs in order of time, after the snake."""
    y = 2 * (x[5] * taps[0] + x[4] * taps[1] + x[3] * taps[2] + x[2] * taps[3] + x[1] * taps[4] + x[0] * taps[5])
    return y + gain * sine_squared(y * frequency)


@triton.jit(do_not_specialize=["positions", "channels"])
def add_snake_kernel(
    Total: tl.tensor,
    Out: tl.tensor,
    Residual: tl.tensor,
    Product: tl.tensor,
    Bias: tl.tensor,
    Frequency: tl.tensor,
    Gain: tl.tensor,
    Up: tl.tensor,
    Down: tl.tensor,
    Length: tl.tensor,
    positions: tl.int32,
    channels: tl.int32,
    RUN: tl.constexpr,
    THREADS: tl.constexpr,
) -> None:
    """Each thread slides along one channel, with both filters' windows in its registers.

    Neighbouring threads take neighbouring channels, so their reads coalesce at any number of channels.
    Inputs i - 2 to i + 3 give samples 2i + 1 and 2i + 2 of the doubled signal, which complete output i - 2.
    """
    length = tl.load(Length)
    thread = tl.program_id(0) * THREADS + tl.arange(0, THREADS)
    channel = thread % channels
    first = thread // channels * RUN
    products = Product + channel
    residuals = None if Residual is None else Residual + channel
    bias = tl.load(Bias + channel)
    frequency = tl.load(Frequency + channel)
    gain = tl.load(Gain + channel)
    up_odd = read_phase(Up)
    up_even = read_phase(Up + 1)
    down_odd = read_phase(Down)
    down_even = read_phase(Down + 1)

    # Before its start, the doubled signal repeats its first sample.
    x0 = read_sum(residuals, products, bias, 0, length, channels)
    x1 = read_sum(residuals, products, bias, 1, length, channels)
    x2 = read_sum(residuals, products, bias, 2, length, channels)
    opening = upsampled_snake((x0, x0, x0, x0, x1, x2), up_even, frequency, gain)

    x0 = read_sum(residuals, products, bias, first - 5, length, channels)
    x1 = read_sum(residuals, products, bias, first - 4, length, channels)
    x2 = read_sum(residuals, products, bias, first - 3, length, channels)
    x3 = read_sum(residuals, products, bias, first - 2, length, channels)
    x4 = read_sum(residuals, products, bias, first - 1, length, channels)
    odd = opening
    # The partial sums of the next five outputs.
    sum0 = tl.zeros((THREADS,), tl.float32)
    sum1 = sum0
    sum2 = sum0
    sum3 = sum0
    sum4 = sum0
    for step in range(RUN + 5):
        at = first + step
        x5 = read_sum(residuals, products, bias, at, length, channels)
        if Total is not None:
            total = tl.where(at < length, x5, 0.0)
            tl.store(Total + at * channels + channel, total, (at < first + RUN) & (at < positions))

        i = at - 3
        window = (x0, x1, x2, x3, x4, x5)
        # After its end, the doubled signal repeats its last sample, which is an odd one.
        odd = tl.where((i >= 0) & (i < length), upsampled_snake(window, up_odd, frequency, gain), odd)
        even = tl.where((i >= 0) & (i < length - 1), upsampled_snake(window, up_even, frequency, gain), odd)

        out = sum0 + odd * down_odd[5] + even * down_even[5]
        sum0 = sum1 + odd * down_odd[4] + even * down_even[4]
        sum1 = sum2 + odd * down_odd[3] + even * down_even[3]
        sum2 = sum3 + odd * down_odd[2] + even * down_even[2]
        sum3 = sum4 + odd * down_odd[1] + even * down_even[1]
        sum4 = odd * down_odd[0] + even * down_even[0]
        done = i - 2
        out = tl.where(done < length, out, 0.0)
        tl.store(Out + done * channels + channel, out.to(Out.dtype.element_ty), (done >= first) & (done < positions))
        x0 = x1
        x1 = x2
        x2 = x3
        x3 = x4
        x4 = x5


def launch_snake(
    total: Tensor | None, residual: Tensor | None, product: Tensor, bias: Tensor, weights: SnakeWeights, length: Tensor
) -> Tensor:
    positions, channels = product.shape
    out = torch.empty_like(product)
    threads = triton.cdiv(positions, RUN) * channels
    add_snake_kernel[(triton.cdiv(threads, THREADS),)](
        total, out, residual, product, bias, *weights, length, positions, channels, RUN, THREADS, num_warps=4
    )
    return out


def add_snake(
    residual: Tensor | None, product: Tensor, bias: Tensor, weights: SnakeWeights, length: Tensor
) -> tuple[Tensor, Tensor]:
    total = torch.empty_like(product, dtype=torch.float32)
    return total, launch_snake(total, residual, product, bias, weights, length)


def bias_snake(product: Tensor, bias: Tensor, weights: SnakeWeights, length: Tensor) -> Tensor:
    return launch_snake(None, None, product, bias, weights, length)


@triton.jit(do_not_specialize=["count", "channels"])
def add_to_mean_kernel(
    Out: tl.tensor,
    Mean: tl.tensor,
    Residual: tl.tensor,
    Product: tl.tensor,
    Bias: tl.tensor,
    Length: tl.tensor,
    share: tl.float32,
    count: tl.int32,
    channels: tl.int32,
    TILE: tl.constexpr,
) -> None:
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = place < count
    product = tl.load(Product + place, inside, 0.0).to(tl.float32) + tl.load(Bias + place % channels)
    total = (product + tl.load(Residual + place, inside, 0.0)) * share
    if Mean is not None:
        total += tl.load(Mean + place, inside, 0.0)
    total = tl.where(place < tl.load(Length) * channels, total, 0.0)
    tl.store(Out + place, total.to(Out.dtype.element_ty), inside)


def add_to_mean(
    mean: Tensor | None,
    residual: Tensor,
    product: Tensor,
    bias: Tensor,
    share: float,
    dtype: torch.dtype,
    length: Tensor,
) -> Tensor:
    out = torch.empty_like(product, dtype=dtype)
    count = product.numel()
    add_to_mean_kernel[(triton.cdiv(count, TILE),)](
        out, mean, residual, product, bias, length, share, count, len(bias), TILE
    )
    return out
