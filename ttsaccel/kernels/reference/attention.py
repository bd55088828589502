"""Causal attention: within packed prompts, and from one new position to the paged cache."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

ROWS_AT_ONCE = 16  # bounds the gathered copy of the cache


def prefill_attention(qkv: Tensor, starts: Tensor, bounds: list[int]) -> Tensor:
    """[positions, 3, heads, size] to [positions, width]. `bounds` is `starts` on the host."""
    outputs = []
    for start, end in pairwise(bounds):
        q, k, v = qkv[None, start:end].permute(2, 0, 3, 1, 4)
        outputs.append(F.scaled_dot_product_attention(q, k, v, is_causal=True)[0].transpose(0, 1))
    return torch.cat(outputs).flatten(1)


def decode_attention(q: Tensor, kv: Tensor, history: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
    """[rows, heads, size] to [rows, width]. Row r reads the cells history[rows[r], :lengths[r]]."""
    real = torch.arange(history.shape[1], device=q.device) < lengths.clamp_min(1)[:, None]
    # Unwritten cells may hold NaN, which a mask does not remove: read the row's first cell instead.
    cells = history[rows]
    cells = torch.where(real, cells, cells[:, :1])
    outputs = []
    for start in range(0, len(q), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        gathered = kv.index_select(2, cells[part].flatten())  # copies a head's vector at a time, unlike indexing
        k, v = gathered.unflatten(2, (-1, cells.shape[1])).transpose(1, 2)
        outputs.append(F.scaled_dot_product_attention(q[part, :, None], k, v, real[part, None, None]))
    return torch.where(lengths[:, None] > 0, torch.cat(outputs).flatten(1), 0)
