"""Signals that are padded to a fixed size. Their true length is an int32 on the device, which a graph can read."""

import torch
from torch import Tensor
from torch.nn import functional as F


def zero_past(x: Tensor, length: Tensor | None) -> Tensor:
    """Clear the padding of [..., positions, channels], whatever it holds. With no `length` there is none."""
    if length is None:
        return x
    is_padding = torch.arange(x.shape[-2], device=x.device) >= length
    return x.masked_fill(is_padding[:, None], 0)


def repeat_edges(x: Tensor, before: int, after: int, length: Tensor | None) -> Tensor:
    """Extend [batch, channels, positions] with its outermost true values, which also replace its padding."""
    if length is None:
        return F.pad(x, (before, after), "replicate")
    positions = torch.arange(-before, x.shape[2] + after, device=x.device)
    return x.index_select(2, positions.clamp_min(0).minimum(length - 1))
