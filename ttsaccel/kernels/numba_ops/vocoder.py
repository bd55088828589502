"""BigVGAN's convolutions in int16, with the anti-aliased snake activation before them fused in.

Each frame is quantised by itself, so an output depends only on the frames within its reach, and not on
where a stream or a long input was cut.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ttsaccel.kernels.numba_ops import vectors as vec
from ttsaccel.kernels.numba_ops.int16_layer import (
    NOTHING,
    Int16Layer,
    empty,
    pack,
    padded,
    quantise_input,
    row_scratch,
    span_for,
    start_sums,
    to_array,
)
from ttsaccel.kernels.numba_ops.int16_product import multiply
from ttsaccel.kernels.numba_ops.jit import Array, shared
from ttsaccel.kernels.numba_ops.threads import claim, finish, together, wait
from ttsaccel.kernels.numba_ops.vectors import LANES

SPAN_VALUES = 96 * 1024  # frames times width
LONGEST_SPAN = 1024
TAPS = 12  # of the filters that double the rate and halve it again
FREQUENCY, GAIN, UP, DOWN = range(4)  # the rows of a packed snake
SNAKE_BLOCK = 32  # frames


class VocoderScratch(NamedTuple):
    """One thread's own."""

    rows: Array  # a span's quantised inputs, with the frames that its taps reach on either side
    activated: Array  # [SNAKE_BLOCK, width]
    doubled: Array  # [width / LANES, 2 SNAKE_BLOCK + TAPS, LANES]: the signal at twice the rate


def pack_snake(frequency: Tensor, gain: Tensor, up: Tensor, down: Tensor) -> Array:
    """From the arguments of the reference `snake`."""
    rows = (frequency / math.pi, gain, 2 * up.flatten(), down.flatten())
    table = np.zeros((len(rows), padded(max(len(gain), TAPS))), np.float32)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row.numpy()
    return table


def pack_transposed(weight: Tensor, bias: Tensor, rate: int, padding: int) -> Int16Layer:
    """A transposed convolution, [inputs, outputs, size], as a plain one that makes `rate` frames side by side."""
    inputs, outputs, size = weight.shape
    reach = max((size - 1 - padding) // rate, (rate - 1 + padding) // rate)
    phases = weight.new_zeros(rate, padded(outputs), inputs, 2 * reach + 1)
    for index in range(size):
        shift, phase = divmod(index - padding, rate)  # input frame t feeds that phase of frame t + shift
        phases[phase, :outputs, :, reach - shift] = weight[..., index].T
    biases = torch.from_numpy(to_array(bias)).repeat(rate)
    return pack(phases.flatten(0, 1), biases)


@shared
def double_rate(doubled: Array, x: Array, snake: Array, channel: int, first: int, count: int) -> None:
    """Upsamples a register of channels and applies the snake, for `count` pairs of samples.

    Pair i is the doubled signal at 2 (first + i) + 1 and at the sample after it. Both read the same six frames.
    """
    last = len(x) - 1
    frequency = vec.load(snake[FREQUENCY], channel)
    gain = vec.load(snake[GAIN], channel)
    up = snake[UP]
    zero = vec.full(0)  # of two products in a sum either may be fused, and each copy of an unrolled loop may choose
    taps = (up[0], up[1], up[2], up[3], up[4], up[5], up[6], up[7], up[8], up[9], up[10], up[11])
    x1 = vec.load(x[min(max(first - 2, 0), last)], channel)
    x2 = vec.load(x[min(max(first - 1, 0), last)], channel)
    x3 = vec.load(x[min(max(first, 0), last)], channel)
    x4 = vec.load(x[min(max(first + 1, 0), last)], channel)
    x5 = vec.load(x[min(max(first + 2, 0), last)], channel)
    for i in range(count):
        x0 = x1
        x1 = x2
        x2 = x3
        x3 = x4
        x4 = x5
        x5 = vec.load(x[min(first + i + 3, last)], channel)
        odd = zero + x0 * taps[10] + x1 * taps[8] + x2 * taps[6] + x3 * taps[4] + x4 * taps[2] + x5 * taps[0]
        even = zero + x0 * taps[11] + x1 * taps[9] + x2 * taps[7] + x3 * taps[5] + x4 * taps[3] + x5 * taps[1]
        vec.store(doubled, 2 * i * LANES, odd + gain * vec.sine_squared(odd * frequency))
        vec.store(doubled, (2 * i + 1) * LANES, even + gain * vec.sine_squared(even * frequency))


@shared
def activate(
    scratch: VocoderScratch, x: Array, snake: Array, depth: int, start: int, count: int, continues: bool
) -> None:
    """The snake of `count` frames from `start`, into `scratch.activated`.

    If this `continues` a whole block, the doubled samples that the two share are not computed again.
    """
    shared_pairs = TAPS // 2 - 1
    origin = 2 * start - shared_pairs  # the first doubled sample that frame `start` reads
    down = snake[DOWN]
    for channel in range(0, depth, LANES):
        doubled = scratch.doubled[channel // LANES]
        known = shared_pairs if continues else 0
        for i in range(2 * known):
            vec.store(doubled[i], 0, vec.load(doubled[2 * SNAKE_BLOCK + i], 0))
        double_rate(doubled[2 * known :], x, snake, channel, start - 3 + known, count + shared_pairs - known)
        # Past either end, the doubled signal repeats its outermost sample.
        for i in range(-origin):
            vec.store(doubled[i], 0, vec.load(doubled[-origin], 0))
        end = 2 * len(x) - origin
        for i in range(end, 2 * (count + shared_pairs)):
            vec.store(doubled[i], 0, vec.load(doubled[end - 1], 0))
        for frame in range(count):
            total = vec.full(0)
            for tap in range(TAPS):
                total += vec.load(doubled, (2 * frame + tap) * LANES) * down[tap]
            vec.store(scratch.activated[frame], channel, total)


@shared
def quantise_frames(scratch: VocoderScratch, x: Array, snake: Array, depth: int, start: int, end: int) -> None:
    """Fills `scratch.rows` with the frames from `start` to `end`. Those outside x are zero."""
    first = max(start, 0)
    last = min(end, len(x))
    scratch.rows[: first - start] = 0
    scratch.rows[last - start : end - start] = 0
    for block in range(first, last, SNAKE_BLOCK):
        count = min(SNAKE_BLOCK, last - block)
        source = x[block:]
        if len(snake):
            activate(scratch, x, snake, depth, block, count, block > first)
            source = scratch.activated
        for frame in range(count):
            quantise_input(scratch.rows[block - start + frame], source[frame], depth)


@shared
def convolve_spans(
    out: Array,
    x: Array,
    layer: Int16Layer,
    dilation: int,
    snake: Array,
    residual: Array,
    span: int,
    counters: Array,
    scratch: VocoderScratch,
) -> None:
    reach = layer.weights.shape[1] // 2 * dilation
    tasks = (len(x) + span - 1) // span
    task = claim(counters)
    while task < tasks:
        start = task * span
        target = out[start : start + span]
        quantise_frames(scratch, x, snake, layer.inputs, start - reach, start + len(target) + reach)
        start_sums(target, layer.bias, residual[start : start + span])
        multiply(target, scratch.rows, len(target), layer.weights, dilation, np.bool_(True))
        task = finish(counters)
    wait(counters, tasks)


def convolve(
    x: Array,
    layer: Int16Layer,
    dilation: int = 1,
    snake: Array = NOTHING,
    residual: Array = NOTHING,
    out: Array | None = None,
) -> Array:
    """residual + layer(snake(x)), on [frames, width], keeping the length. `out` may be `residual`, but not x."""
    frames, width = x.shape
    if out is None:
        out = empty(frames, len(layer.bias))
    span = span_for(frames, min(LONGEST_SPAN, SPAN_VALUES // width))
    taps = layer.weights.shape[1]
    scratch = [
        VocoderScratch(
            rows=row_scratch(span + taps * dilation, layer.inputs),
            activated=empty(SNAKE_BLOCK, width + LANES),
            doubled=empty(width // LANES, 2 * SNAKE_BLOCK + TAPS, LANES),
        )
        for _ in range(torch.get_num_threads())
    ]
    together(convolve_spans, (out, x, layer, dilation, snake, residual, span), scratch)
    return out
