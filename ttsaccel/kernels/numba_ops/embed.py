"""Numba kernel for `reference.embed`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ttsaccel.kernels.numba_ops.jit import Array, arrays, kernel
from ttsaccel.kernels.state import RUNNING, SequenceState


@kernel
def embed_rows(sequences: Any, rows: Array, tokens: Array, positions: Array, page: int) -> tuple[Array, Array, Array]:
    x = np.zeros((len(rows), tokens.shape[1]), np.float32)
    slots = np.zeros(len(rows), np.int32)
    lengths = np.zeros(len(rows), np.int32)
    for row, sequence in enumerate(rows):
        if sequences.status[sequence] != RUNNING:
            continue
        step = sequences.step[sequence]
        index = sequences.prefilled[sequence] + step
        slot = sequences.page_table[sequence, index // page] * page + index % page
        slots[row] = slot
        sequences.slot_table[sequence, index] = slot
        lengths[row] = index + 1
        for i in range(x.shape[1]):
            if step == 0:
                x[row, i] = sequences.first_input[sequence, i]
            else:
                x[row, i] = tokens[sequences.token[sequence], i] + positions[sequences.position[sequence] + step - 1, i]
    return x, slots, lengths


def embed(
    sequences: SequenceState, rows: Tensor, tokens: Tensor, positions: Tensor, page: int
) -> tuple[Tensor, Tensor, Tensor]:
    x, slots, lengths = embed_rows(arrays(sequences), rows.numpy(), tokens.numpy(), positions.numpy(), page)
    return torch.from_numpy(x), torch.from_numpy(slots), torch.from_numpy(lengths)
