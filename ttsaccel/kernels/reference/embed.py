"""Opens a step: each row's input vector, and the cell that it will write."""

import torch
from torch import Tensor

from ttsaccel.kernels.state import RUNNING, SequenceState


def embed(
    lanes: SequenceState, rows: Tensor, tokens: Tensor, positions: Tensor, page: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns x [rows, width], cells [rows] and context lengths [rows], and extends the history.

    Rows that are not running get zeros: cell 0 belongs to no request.
    """
    live, step = lanes.status[rows] == RUNNING, lanes.step[rows]
    at = torch.where(live, lanes.prefilled[rows] + step, 0)
    cells = torch.where(live, lanes.pages[rows, at // page] * page + at % page, 0)
    lanes.history[rows, at] = torch.where(live, cells, lanes.history[rows, at])
    position = torch.where(live & (step > 0), lanes.position[rows] + step - 1, 0)
    x = tokens[lanes.token[rows]].float() + positions[position].float()
    x = torch.where(step[:, None] == 0, lanes.first_input[rows], x)
    return torch.where(live[:, None], x, 0), cells, torch.where(live, at + 1, 0)
