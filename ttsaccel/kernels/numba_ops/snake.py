"""Numba twin of `plain.snake`. The doubled signal exists only a tile at a time, in cache."""

import numpy as np
import torch
from torch import Tensor

from ttsaccel.kernels.numba_ops import intrinsics as op
from ttsaccel.kernels.numba_ops.jit import Array, shared
from ttsaccel.kernels.numba_ops.threads import CLAIMED, DONE, together, wait

TILE = 2048
SPAN = TILE + 16  # with the filters' reach
TILES_A_TASK = 8


@shared
def activate(y: Array, x: Array, taps: Array, frequency: float, gain: float) -> None:
    """One phase of the upsampled signal, through the snake."""
    t0, t1, t2, t3, t4, t5 = taps[10], taps[8], taps[6], taps[4], taps[2], taps[0]
    for i in range(len(y)):
        v = t0 * x[i] + t1 * x[i + 1] + t2 * x[i + 2] + t3 * x[i + 3] + t4 * x[i + 4] + t5 * x[i + 5]
        y[i] = v + gain * op.sine_squared(v * frequency)


@shared
def snake_tile(
    out: Array, x: Array, start: int, frequency: float, gain: float, up: Array, down: Array, scratch: Array
) -> None:
    count, last = min(TILE, len(x) - start), len(x) - 1
    # source[i] is sample start - 6 + i. even[i] and odd[i] are the two phases of start - 3 + i.
    source, even, odd = (scratch[: count + 12], scratch[SPAN:][: count + 6], scratch[2 * SPAN :][: count + 6])
    inner, middle = x[start : start + count], source[6:]
    for i in range(count):
        middle[i] = inner[i]
    for i in range(6):
        source[i], middle[count + i] = x[max(start - 6 + i, 0)], x[min(start + count + i, last)]
    activate(even, source, up[1:], frequency, gain)
    activate(odd, source[1:], up, frequency, gain)
    for i in range(3):  # past either end, the doubled signal repeats its outermost value
        if start == 0:
            even[i] = odd[i] = even[3]
        if start + count + i > last:
            even[count + 3 + i] = odd[count + 3 + i] = odd[last - start + 3]
    target = out[start : start + count]
    o0, e0, o1, e1, o2, e2 = down[0], down[1], down[2], down[3], down[4], down[5]
    o3, e3, o4, e4, o5, e5 = down[6], down[7], down[8], down[9], down[10], down[11]
    for i in range(count):
        target[i] = (
            o0 * odd[i] + o1 * odd[i + 1] + o2 * odd[i + 2]
            + o3 * odd[i + 3] + o4 * odd[i + 4] + o5 * odd[i + 5]
            + e0 * even[i + 1] + e1 * even[i + 2] + e2 * even[i + 3]
            + e3 * even[i + 4] + e4 * even[i + 5] + e5 * even[i + 6]
        )  # fmt: skip


@shared
def snake_rows(
    out: Array, x: Array, frequency: Array, gain: Array, up: Array, down: Array, counters: Array, scratch: Array
) -> None:
    across = (x.shape[1] + TILE - 1) // TILE
    tiles = len(x) * across
    tasks = (tiles + TILES_A_TASK - 1) // TILES_A_TASK
    task = op.atomic_increment(counters, CLAIMED)
    while task < tasks:
        for tile in range(task * TILES_A_TASK, min((task + 1) * TILES_A_TASK, tiles)):
            row, start = tile // across, tile % across * TILE
            channel = row % len(gain)
            snake_tile(out[row], x[row], start, frequency[channel], gain[channel], up, down, scratch)
        op.atomic_increment(counters, DONE)
        task = op.atomic_increment(counters, CLAIMED)
    wait(counters, tasks)


def snake(x: Tensor, frequency: Tensor, gain: Tensor, up: Tensor, down: Tensor) -> Tensor:
    x = x.contiguous()
    out = torch.empty_like(x)
    tensors = (out.flatten(0, 1), x.flatten(0, 1), frequency, gain, 2 * up.flatten(), down.flatten())
    scratch = np.empty((torch.get_num_threads(), 3 * SPAN), np.float32)
    together(snake_rows, [t.detach().numpy() for t in tensors], scratch)
    return out
