"""Numba kernel for `reference.snake`. The doubled signal exists only a tile at a time, in cache."""

import numpy as np
import torch
from torch import Tensor

from ttsaccel.kernels.numba_ops import intrinsics as op
from ttsaccel.kernels.numba_ops.jit import Array, shared
from ttsaccel.kernels.numba_ops.threads import claim, finish, together, wait

TILE = 2048
SPAN = TILE + 16  # with the filters' reach
TILES_A_TASK = 8


@shared
def activate(y: Array, x: Array, taps: Array, frequency: float, gain: float) -> None:
    """One phase of the upsampled signal, through the snake."""
    t0 = taps[10]
    t1 = taps[8]
    t2 = taps[6]
    t3 = taps[4]
    t4 = taps[2]
    t5 = taps[0]
    for i in range(len(y)):
        v = t0 * x[i] + t1 * x[i + 1] + t2 * x[i + 2] + t3 * x[i + 3] + t4 * x[i + 4] + t5 * x[i + 5]
        y[i] = v + gain * op.sine_squared(v * frequency)


@shared
def snake_tile(
    out: Array, x: Array, start: int, frequency: float, gain: float, up: Array, down: Array, scratch: Array
) -> None:
    count = min(TILE, len(x) - start)
    last = len(x) - 1
    # source[i] is sample start - 6 + i. even[i] and odd[i] are the two phases of start - 3 + i.
    source = scratch[: count + 12]
    even = scratch[SPAN:][: count + 6]
    odd = scratch[2 * SPAN :][: count + 6]
    inner = x[start : start + count]
    middle = source[6:]
    for i in range(count):
        middle[i] = inner[i]
    for i in range(6):
        source[i] = x[max(start - 6 + i, 0)]
        middle[count + i] = x[min(start + count + i, last)]
    activate(even, source, up[1:], frequency, gain)
    activate(odd, source[1:], up, frequency, gain)
    for i in range(3):  # past either end, the doubled signal repeats its outermost value
        if start == 0:
            odd[i] = even[3]
            even[i] = even[3]
        if start + count + i > last:
            outermost = odd[last - start + 3]
            even[count + 3 + i] = outermost
            odd[count + 3 + i] = outermost
    target = out[start : start + count]
    # The filter's taps, for the odd and the even phase in turn.
    o0 = down[0]
    e0 = down[1]
    o1 = down[2]
    e1 = down[3]
    o2 = down[4]
    e2 = down[5]
    o3 = down[6]
    e3 = down[7]
    o4 = down[8]
    e4 = down[9]
    o5 = down[10]
    e5 = down[11]
    for i in range(count):
        target[i] = (
            o0 * odd[i]
            + o1 * odd[i + 1]
            + o2 * odd[i + 2]
            + o3 * odd[i + 3]
            + o4 * odd[i + 4]
            + o5 * odd[i + 5]
            + e0 * even[i + 1]
            + e1 * even[i + 2]
            + e2 * even[i + 3]
            + e3 * even[i + 4]
            + e4 * even[i + 5]
            + e5 * even[i + 6]
        )


@shared
def snake_rows(
    out: Array, x: Array, frequency: Array, gain: Array, up: Array, down: Array, counters: Array, scratch: Array
) -> None:
    across = (x.shape[1] + TILE - 1) // TILE
    tiles = len(x) * across
    tasks = (tiles + TILES_A_TASK - 1) // TILES_A_TASK
    task = claim(counters)
    while task < tasks:
        for tile in range(task * TILES_A_TASK, min((task + 1) * TILES_A_TASK, tiles)):
            row = tile // across
            start = tile % across * TILE
            channel = row % len(gain)
            snake_tile(out[row], x[row], start, frequency[channel], gain[channel], up, down, scratch)
        task = finish(counters)
    wait(counters, tasks)


def snake(x: Tensor, frequency: Tensor, gain: Tensor, up: Tensor, down: Tensor) -> Tensor:
    x = x.contiguous()
    out = torch.empty_like(x)
    tensors = (out.flatten(0, 1), x.flatten(0, 1), frequency, gain, 2 * up.flatten(), down.flatten())
    scratch = np.empty((torch.get_num_threads(), 3 * SPAN), np.float32)
    together(snake_rows, [t.detach().numpy() for t in tensors], scratch)
    return out
