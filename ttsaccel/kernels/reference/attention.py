"""Causal attention: within packed prompts, and from one new position to the paged KV cache."""

from itertools import pairwise

import torch
from torch import Tensor

from ttsaccel.kernels.torch_attention import attention

ROWS_AT_ONCE = 16  # bounds the gathered copy of the KV cache


def prefill_attention(qkv: Tensor, starts: Tensor, bounds: list[int]) -> Tensor:
    """Attend causally within each of several packed prompts.

    Args:
        qkv: [positions, 3, heads, size].
        starts: Where each prompt starts and where the last one ends, on the device.
        bounds: The same numbers on the host.

    Returns:
        [positions, width].
    """
    outputs = []
    for start, end in pairwise(bounds):
        q, k, v = qkv[None, start:end].permute(2, 0, 3, 1, 4)
        outputs.append(attention(q, k, v, is_causal=True)[0].transpose(0, 1))
    return torch.cat(outputs).flatten(1)


def decode_attention(q: Tensor, kv: Tensor, slot_table: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
    """Attend from each row's new position to its context in the KV cache.

    Args:
        q: The queries, [rows, heads, size].
        kv: One layer's cache, [2, heads, slots, size].
        slot_table: [sequences, context]. Row r reads the slots `slot_table[rows[r], :lengths[r]]`.
        rows: The sequence of each row.
        lengths: The length of each row's context. A row of length 0 gives zeros.

    Returns:
        [rows, width].
    """
    real = torch.arange(slot_table.shape[1], device=q.device) < lengths.clamp_min(1)[:, None]
    # Unwritten slots may hold NaN, which a mask does not remove: read the row's first slot instead.
    slots = slot_table[rows]
    slots = torch.where(real, slots, slots[:, :1])
    outputs = []
    for start in range(0, len(q), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        gathered = kv.index_select(2, slots[part].flatten())  # copies a head's vector at a time, unlike indexing
        k, v = gathered.unflatten(2, (-1, slots.shape[1])).transpose(1, 2)
        outputs.append(attention(q[part, :, None], k, v, real[part, None, None]))
    return torch.where(lengths[:, None] > 0, torch.cat(outputs).flatten(1), 0)
