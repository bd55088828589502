"""Triton twins of `plain.attention`, by online softmax."""

from itertools import pairwise
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels.state import MAX_BEAMS
from ttsaccel.kernels.triton_ops.budget import REGISTERS

FLOOR = tl.constexpr(-1e30)  # a running maximum starts finite, so that no -inf meets -inf


@triton.jit
def prefill_kernel(
    Out: tl.tensor, QKV: tl.tensor, Starts: tl.tensor, scale: tl.float32, HEADS: tl.constexpr,
    SIZE: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    block, head, prompt = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    start = tl.load(Starts + prompt)
    length = tl.load(Starts + prompt + 1) - start
    if block * BLOCK < length:
        width: tl.constexpr = HEADS * SIZE
        i, d = block * BLOCK + tl.arange(0, BLOCK), tl.arange(0, BLOCK_D)
        base = QKV + start * 3 * width + head * SIZE + d[None, :]
        is_query = (i < length)[:, None] & (d < SIZE)
        q = tl.load(base + i[:, None] * 3 * width, is_query, 0.0)
        top = tl.full((BLOCK,), FLOOR, tl.float32)
        total, out = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK, BLOCK_D), tl.float32)
        for first in range(0, (block + 1) * BLOCK, BLOCK):
            j = first + tl.arange(0, BLOCK)
            is_key = (j < length)[:, None] & (d < SIZE)
            k = tl.load(base + j[:, None] * 3 * width + width, is_key, 0.0)
            v = tl.load(base + j[:, None] * 3 * width + 2 * width, is_key, 0.0)
            scores = tl.dot(q, tl.trans(k), input_precision="ieee") * scale
            scores = tl.where(j[None, :] <= i[:, None], scores, -float("inf"))
            new_top = tl.maximum(top, tl.max(scores, 1))
            shares, fade = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
            out = tl.dot(shares.to(v.dtype), v, out * fade[:, None], input_precision="ieee")
            total, top = total * fade + tl.sum(shares, 1), new_top
        place = Out + (start + i[:, None]) * width + head * SIZE + d
        tl.store(place, (out / total[:, None]).to(q.dtype), is_query)


def prefill_attention(qkv: Tensor, starts: Tensor, bounds: list[int]) -> Tensor:
    positions, _, heads, size = qkv.shape
    out = qkv.new_empty(positions, heads * size)
    block = 64 if size * qkv.element_size() <= 128 else 32
    blocks = triton.cdiv(max(end - start for start, end in pairwise(bounds)), block)
    prefill_kernel[blocks, heads, len(bounds) - 1](
        out, qkv, starts, size**-0.5, heads, size, padded(size), block, num_warps=4, num_stages=2
    )
    return out


@triton.jit
def decode_kernel(
    Out: tl.tensor, Masses: tl.tensor, Q: tl.tensor, KV: tl.tensor, History: tl.tensor,
    Rows: tl.tensor, Lengths: tl.tensor, q_stride: tl.tensor, head_stride: tl.tensor,
    history_stride: tl.tensor, scale: tl.float32, HEADS: tl.constexpr, SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr, BLOCK: tl.constexpr, SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    """One program takes every SPLITS-th block of one head's context."""
    row, head, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    length, d = tl.load(Lengths + row), tl.arange(0, BLOCK_D)
    history = History + tl.load(Rows + row) * history_stride
    keys = KV + head.to(tl.int64) * head_stride + d[None, :]
    values = KV + (HEADS + head).to(tl.int64) * head_stride + d[None, :]
    q = tl.load(Q + row * q_stride + head * SIZE + d, d < SIZE, 0.0).to(tl.float32) * scale
    # Each of the BLOCK places keeps its own softmax, so the loop reduces over channels only.
    top = tl.full((BLOCK,), FLOOR, tl.float32)
    total, out = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK, BLOCK_D), tl.float32)
    for first in range(split * BLOCK, length, SPLITS * BLOCK):
        j = first + tl.arange(0, BLOCK)
        cell = tl.load(history + j, j < length, 0)[:, None]
        is_key = (j < length)[:, None] & (d < SIZE)
        k = tl.load(keys + cell * SIZE, is_key, 0.0).to(tl.float32)
        v = tl.load(values + cell * SIZE, is_key, 0.0).to(tl.float32)
        scores = tl.where(j < length, tl.sum(k * q, 1), -float("inf"))
        new_top = tl.maximum(top, scores)
        shares, fade = tl.exp(scores - new_top), tl.exp(top - new_top)
        out = out * fade[:, None] + shares[:, None] * v
        total, top = total * fade + shares, new_top
    highest = tl.max(top, 0)
    weights = tl.exp(top - highest)
    mass = tl.maximum(tl.sum(total * weights, 0), 1e-30)
    part = (row * HEADS + head) * SPLITS + split
    mean = tl.sum(out * weights[:, None], 0) / mass
    tl.store(Out + part * SIZE + d, mean.to(Out.dtype.element_ty), d < SIZE)
    if SPLITS > 1:
        tl.store(Masses + part, highest + tl.log(mass))


@triton.jit
def beams_kernel(
    Out: tl.tensor, Masses: tl.tensor, Q: tl.tensor, KV: tl.tensor, History: tl.tensor,
    Rows: tl.tensor, Lengths: tl.tensor, Beam: tl.tensor, Beams: tl.tensor, q_stride: tl.tensor,
    head_stride: tl.tensor, history_stride: tl.tensor, scale: tl.float32, HEADS: tl.constexpr,
    SIZE: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK: tl.constexpr, SPLITS: tl.constexpr,
    MAX_BEAMS: tl.constexpr,
) -> None:  # fmt: skip
    """As `decode_kernel`, but a request's first row attends for all its beams.

    A block of the context on which they agree is read once. Others are read beam by beam.
    """
    row, head, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    leader = tl.load(Rows + row)
    if tl.load(Beam + leader) == 0:
        length, beams = tl.load(Lengths + row), tl.maximum(tl.load(Beams + leader), 1)
        b, d = tl.arange(0, MAX_BEAMS), tl.arange(0, BLOCK_D)
        is_query = (b < beams)[:, None] & (d < SIZE)
        q = tl.load(Q + (row + b[:, None]) * q_stride + head * SIZE + d, is_query, 0.0)
        histories = History + tl.load(Rows + row + b, b < beams, leader)[:, None] * history_stride
        keys = KV + head.to(tl.int64) * head_stride + d[None, :]
        values = KV + (HEADS + head).to(tl.int64) * head_stride + d[None, :]
        top, total = tl.full((MAX_BEAMS,), FLOOR, tl.float32), tl.zeros((MAX_BEAMS,), tl.float32)
        out = tl.zeros((MAX_BEAMS, BLOCK_D), tl.float32)
        for first in range(split * BLOCK, length, SPLITS * BLOCK):
            # Beams that share a position share all before it, so the block's last one tells.
            ends = tl.load(histories + tl.minimum(first + BLOCK, length) - 1)
            agreed = tl.min(ends) == tl.max(ends)
            j = first + tl.arange(0, BLOCK)
            is_key = (j < length)[:, None] & (d < SIZE)
            for beam in range(0, tl.where(agreed, 1, beams)):
                history = History + tl.load(Rows + row + beam) * history_stride
                cell = tl.load(history + j, j < length, 0)[:, None]
                k = tl.load(keys + cell * SIZE, is_key, 0.0)
                v = tl.load(values + cell * SIZE, is_key, 0.0)
                scores = tl.dot(q, tl.trans(k), input_precision="ieee") * scale
                reads = (agreed | (b == beam))[:, None] & (j < length)
                scores = tl.where(reads, scores, -float("inf"))
                new_top = tl.maximum(top, tl.max(scores, 1))
                shares, fade = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
                out = tl.dot(shares.to(v.dtype), v, out * fade[:, None], input_precision="ieee")
                total, top = total * fade + tl.sum(shares, 1), new_top
        part, mass = ((row + b) * HEADS + head) * SPLITS + split, tl.maximum(total, 1e-30)
        mean = (out / mass[:, None]).to(Out.dtype.element_ty)
        tl.store(Out + part[:, None] * SIZE + d, mean, is_query)
        if SPLITS > 1:
            tl.store(Masses + part, top + tl.log(mass), b < beams)


@triton.jit
def merge_kernel(
    Out: tl.tensor, Parts: tl.tensor, Masses: tl.tensor, SIZE: tl.constexpr, BLOCK_D: tl.constexpr,
    SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    head, d = tl.program_id(0), tl.arange(0, BLOCK_D)
    part = head * SPLITS + tl.arange(0, SPLITS)
    masses = tl.load(Masses + part)
    weights = tl.exp(masses - tl.max(masses, 0))
    parts = tl.load(Parts + part[:, None] * SIZE + d, (d < SIZE)[None, :], 0.0)
    out = tl.sum(parts * weights[:, None], 0) / tl.sum(weights, 0)
    tl.store(Out + head * SIZE + d, out.to(Out.dtype.element_ty), d < SIZE)


def decode_attention(q: Tensor, kv: Tensor, history: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
    splits = 8 if len(q) <= 4 else 4 if len(q) <= 8 else 1  # few rows cannot fill a GPU alone
    return launch(decode_kernel, splits, q, kv, history, (rows, lengths))


def beam_attention(
    q: Tensor, kv: Tensor, history: Tensor, rows: Tensor, lengths: Tensor, beam: Tensor, beams: Tensor
) -> Tensor:
    """The same result, for a batch with beams. `beam` and `beams` are the lanes' fields."""
    splits = 8 if len(q) <= 12 else 4 if len(q) <= 32 else 1
    return launch(beams_kernel, splits, q, kv, history, (rows, lengths, beam, beams), MAX_BEAMS)


def launch(
    kernel: Any, splits: int, q: Tensor, kv: Tensor, history: Tensor, tables: tuple[Tensor, ...], *constants: int
) -> Tensor:
    count, heads, size = q.shape
    out = parts = masses = q.new_empty(count, heads * size)
    if splits > 1:
        parts = q.new_empty(count * heads * splits, size, dtype=torch.float32)
        masses = parts.new_empty(len(parts))
    kernel[count, heads, splits](
        parts, masses, q, kv, history, *tables, q.stride(0), kv.stride(1), history.stride(0),
        size**-0.5, heads, size, padded(size), 64 if size <= 64 else 32, splits, *constants,
        num_warps=4, num_stages=2, **REGISTERS,
    )  # fmt: skip
    if splits > 1:
        merge_kernel[(count * heads,)](out, parts, masses, size, padded(size), splits, num_warps=1)
    return out


def padded(size: int) -> int:
    return max(16, triton.next_power_of_2(size))
