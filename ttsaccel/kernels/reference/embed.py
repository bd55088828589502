"""The start of a decode step: each row's input vector, and the slot that it will write."""

import torch
from torch import Tensor

from ttsaccel.kernels.state import RUNNING, SequenceState


def embed(
    sequences: SequenceState, rows: Tensor, tokens: Tensor, positions: Tensor, page: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Look up each row's input, and append its new slot to its slot table.

    Args:
        sequences: The state of all sequences.
        rows: The sequence of each row.
        tokens: The token embeddings, [vocab, width].
        positions: The position embeddings, [positions, width].
        page: How many slots a page has.

    Returns:
        The inputs [rows, width], the new slots [rows] and the context lengths [rows]. Rows that are not running
        get zeros: slot 0 belongs to no request.
    """
    live = sequences.status[rows] == RUNNING
    step = sequences.step[rows]
    index = torch.where(live, sequences.prefilled[rows] + step, 0)
    slots = torch.where(live, sequences.page_table[rows, index // page] * page + index % page, 0)
    sequences.slot_table[rows, index] = torch.where(live, slots, sequences.slot_table[rows, index])
    position = torch.where(live & (step > 0), sequences.position[rows] + step - 1, 0)
    x = tokens[sequences.token[rows]].float() + positions[position].float()
    x = torch.where(step[:, None] == 0, sequences.first_input[rows], x)
    return torch.where(live[:, None], x, 0), slots, torch.where(live, index + 1, 0)
