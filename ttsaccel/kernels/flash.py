"""flash-attn's versions of `reference.attention`."""

from itertools import pairwise

import flash_attn
from torch import Tensor

PAGE = 256  # its paged cache takes multiples of this only


def prefill_attention(qkv: Tensor, starts: Tensor, bounds: list[int]) -> Tensor:
    longest = max(end - start for start, end in pairwise(bounds))
    q, k, v = qkv.unbind(1)
    out = flash_attn.flash_attn_varlen_func(q, k, v, starts, starts, longest, longest, causal=True)
    return out.flatten(1)


def decode_attention(q: Tensor, kv: Tensor, page_table: Tensor, lengths: Tensor) -> Tensor:
    """Reads whole pages, by a table of [rows, pages], so it cannot follow a beam whose ancestors are scattered.

    The new keys are in the cache already: given them, flash-attn would write for padding rows too.
    """
    k, v = kv.unflatten(2, (-1, PAGE)).permute(0, 2, 3, 1, 4)  # [pages, PAGE, heads, size]
    out = flash_attn.flash_attn_with_kvcache(q[:, None], k, v, cache_seqlens=lengths, block_table=page_table)
    return out.flatten(1)
