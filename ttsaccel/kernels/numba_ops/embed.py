"""Numba twin of `plain.embed`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ttsaccel.kernels.numba_ops.jit import Array, arrays, kernel
from ttsaccel.kernels.state import RUNNING, SequenceState


@kernel
def embed_rows(lanes: Any, rows: Array, tokens: Array, positions: Array, page: int) -> tuple[Array, Array, Array]:
    x = np.zeros((len(rows), tokens.shape[1]), np.float32)
    cells, lengths = np.zeros(len(rows), np.int32), np.zeros(len(rows), np.int32)
    for row, lane in enumerate(rows):
        if lanes.status[lane] != RUNNING:
            continue
        step = lanes.step[lane]
        at = lanes.prefilled[lane] + step
        cells[row] = lanes.history[lane, at] = lanes.pages[lane, at // page] * page + at % page
        lengths[row] = at + 1
        for i in range(x.shape[1]):
            if step == 0:
                x[row, i] = lanes.first_input[lane, i]
            else:
                x[row, i] = tokens[lanes.token[lane], i] + positions[lanes.position[lane] + step - 1, i]
    return x, cells, lengths


def embed(lanes: SequenceState, rows: Tensor, tokens: Tensor, positions: Tensor, page: int) -> tuple[Tensor, ...]:
    found = embed_rows(arrays(lanes), rows.numpy(), tokens.numpy(), positions.numpy(), page)
    return tuple(map(torch.from_numpy, found))
