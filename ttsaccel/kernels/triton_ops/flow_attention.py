"""The flow model's attention in Triton, by online softmax. `reference.flow` documents it.

The segments' lengths are read on the device, so one CUDA graph serves every mix of lengths with the same total.
"""

import math

import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def packed_attention_kernel(
    Out: tl.tensor,
    QK: tl.tensor,
    QKV: tl.tensor,
    Bounds: tl.tensor,
    SCALE: tl.constexpr,
    SEGMENTS: tl.constexpr,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    BLOCK_S: tl.constexpr,
    BLOCK_D: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One program takes one block of one segment's queries, for one head."""
    # Blocks are numbered through the segments. The grid may have a few more than there are.
    segment = tl.arange(0, BLOCK_S)
    starts = tl.load(Bounds + segment, segment < SEGMENTS, 0)
    ends = tl.load(Bounds + segment + 1, segment < SEGMENTS, 0)
    blocks = (ends - starts + BLOCK - 1) // BLOCK
    own_block = tl.program_id(0) - (tl.cumsum(blocks, 0) - blocks)
    is_mine = (own_block >= 0) & (own_block < blocks)
    start = tl.sum(tl.where(is_mine, starts, 0), 0)
    end = tl.sum(tl.where(is_mine, ends, 0), 0)
    first_query = start + BLOCK * tl.sum(tl.where(is_mine, own_block, 0), 0)
    if start < end:
        width: tl.constexpr = HEADS * SIZE
        branch = tl.program_id(2)  # with the conditions, or without
        d = tl.arange(0, BLOCK_D)[None, :]
        channel = tl.program_id(1) * SIZE + d
        query = first_query + tl.arange(0, BLOCK)[:, None]
        is_query = (query < end) & (d < SIZE)
        q = tl.load(QK + (2 * query + branch) * 2 * width + channel, is_query, 0.0)
        top = tl.full((BLOCK,), -1e30, tl.float32)  # finite, so that no -inf meets -inf
        total = tl.zeros((BLOCK,), tl.float32)
        out = tl.zeros((BLOCK, BLOCK_D), tl.float32)
        for first_key in range(start, end, BLOCK):
            key = first_key + tl.arange(0, BLOCK)
            key_row = 2 * key[:, None] + branch
            is_key = (key[:, None] < end) & (d < SIZE)
            k = tl.load(QK + (key_row * 2 + 1) * width + channel, is_key, 0.0)
            v = tl.load(QKV + (key_row * 3 + 2) * width + channel, is_key, 0.0)
            scores = tl.dot(q, tl.trans(k), input_precision="ieee") * SCALE
            scores = tl.where(key[None, :] < end, scores, -float("inf"))
            new_top = tl.maximum(top, tl.max(scores, 1))
            shares = tl.exp2(scores - new_top[:, None])
            fade = tl.exp2(top - new_top)
            out = tl.dot(shares.to(v.dtype), v, out * fade[:, None], input_precision="ieee")
            total = total * fade + tl.sum(shares, 1)
            top = new_top
        tl.store(Out + (2 * query + branch) * width + channel, (out / total[:, None]).to(q.dtype), is_query)


def packed_attention(qk: Tensor, qkv: Tensor, bounds: Tensor) -> Tensor:
    frames, _, _, heads, size = qkv.shape
    out = qkv.new_empty(frames, 2, heads * size)
    segments = len(bounds) - 1
    block = 64 if size * qkv.element_size() <= 128 else 32
    most_blocks = triton.cdiv(frames, block) + segments - 1
    packed_attention_kernel[most_blocks, heads, 2](
        out,
        qk,
        qkv,
        bounds,
        SCALE=math.log2(math.e) / math.sqrt(size),  # the kernel's exponentials are powers of two
        SEGMENTS=segments,
        HEADS=heads,
        SIZE=size,
        BLOCK_S=triton.next_power_of_2(segments),
        BLOCK_D=max(16, triton.next_power_of_2(size)),
        BLOCK=block,
        num_warps=4,
        num_stages=2,
    )
    return out
