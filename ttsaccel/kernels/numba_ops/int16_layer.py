"""A linear or convolutional layer with int16 weights, and what the kernels that run one have in common.

Activations are float32 and channels last: [frames, width]. The width is padded with zeros to whole panels.
Frames are shared out among threads in spans, short enough for what lies between two products to stay in cache.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.kernels.numba_ops import vectors as vec
from ttsaccel.kernels.numba_ops.int16_product import (
    INPUT_PEAK,
    PANEL,
    TILE_ROWS,
    pack_row,
    quantise,
    room_for,
    words_for,
)
from ttsaccel.kernels.numba_ops.jit import Array, shared
from ttsaccel.kernels.numba_ops.transformer import aligned
from ttsaccel.kernels.numba_ops.vectors import LANES

NOTHING = np.zeros((0, 0), np.float32)  # for an optional input: None would compile each kernel twice


class Int16Layer(NamedTuple):
    weights: Array  # [panels, taps, words, PANEL]
    bias: Array  # [panels * PANEL]
    inputs: int


def padded(width: int) -> int:
    return -(-width // PANEL) * PANEL


def empty(*shape: int, dtype: type = np.float32) -> Array:
    """An array of 4-byte items that starts on a cache line."""
    return aligned(4 * math.prod(shape)).view(dtype).reshape(shape)


def row_scratch(count: int, depth: int) -> Array:
    """Room for `count` quantised rows, and for the last tile to read past them."""
    return empty(count + TILE_ROWS, room_for(depth), dtype=np.int32)


def to_array(x: Tensor) -> Array:
    """[..., width] as a new float32 array, padded to whole panels."""
    width = x.shape[-1]
    array = empty(*x.shape[:-1], padded(width))
    array[..., :width] = x.detach().numpy()
    array[..., width:] = 0
    return array


def span_for(frames: int, longest: int) -> int:
    """The frames in a task: whole tiles, and so many that each thread gets an equal share."""
    threads = torch.get_num_threads()
    tasks = threads * math.ceil(frames / (threads * longest))
    return TILE_ROWS * math.ceil(frames / (tasks * TILE_ROWS))


@shared
def pack_panel(panel: Array, weight: Array, depth: int, row: Array) -> None:
    for tap in range(len(panel)):
        for output in range(PANEL):
            pack_row(panel[tap : tap + 1], output, weight[output, tap], depth, row)


def pack(weight: Tensor, bias: Tensor | None = None) -> Int16Layer:
    """From a Linear's weight, [outputs, inputs], or a Conv1d's, [outputs, inputs, taps]."""
    if weight.ndim == 2:
        weight = weight[..., None]
    outputs, inputs, taps = weight.shape
    weights = empty(padded(outputs) // PANEL, taps, words_for(inputs), PANEL, dtype=np.int32)
    row = row_scratch(1, inputs)[0]
    for panel, part in zip(weights, weight.split(PANEL), strict=True):
        whole = F.pad(part, (0, 0, 0, 0, 0, PANEL - len(part)))
        pack_panel(panel, to_array(whole.mT), inputs, row)
    if bias is None:
        bias = torch.zeros(outputs, dtype=torch.float32)
    return Int16Layer(weights, to_array(bias), inputs)


@shared
def quantise_input(row: Array, x: Array, depth: int) -> None:
    quantise(row, x, depth, np.int64(INPUT_PEAK))


@shared
def start_sums(out: Array, bias: Array, residual: Array) -> None:
    """Sets each row of `out` to the bias, plus that row of `residual` if it has any."""
    for frame in range(len(out)):
        target = out[frame]
        for i in range(0, len(target), LANES):
            value = vec.load(bias, i)
            if len(residual):
                value += vec.load(residual[frame], i)
            vec.store(target, i, value)
