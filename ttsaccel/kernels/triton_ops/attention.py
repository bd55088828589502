"""Triton kernels for `reference.attention`, by online softmax.

A loop over the keys keeps the highest score so far (`top`), the sum of the weights (`total`) and the weighted sum of
the values (`out`). When `top` rises, both sums are rescaled. In decoding, a context may be split between several
programs, whose parts `merge_kernel` then joins.
"""

from itertools import pairwise
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels.state import MAX_BEAMS
from ttsaccel.kernels.triton_ops.budget import REGISTERS, dependent_launch

FLOOR = tl.constexpr(-1e30)  # a running maximum starts finite, so that no -inf meets -inf


@triton.jit
def wait_for_inputs(DEPENDENT: tl.constexpr) -> None:
    """Start a kernel that has no weights to read ahead. `split_linear` explains dependent launches."""
    if DEPENDENT:
        tl.extra.cuda.gdc_launch_dependents()
        tl.extra.cuda.gdc_wait()


@triton.jit
def prefill_kernel(
    Out: tl.tensor,
    QKV: tl.tensor,
    Starts: tl.tensor,
    scale: tl.float32,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One program takes a block of one prompt's queries, for one head."""
    block = tl.program_id(0)
    head = tl.program_id(1)
    prompt = tl.program_id(2)
    start = tl.load(Starts + prompt)
    length = tl.load(Starts + prompt + 1) - start
    if block * BLOCK < length:
        width: tl.constexpr = HEADS * SIZE
        i = block * BLOCK + tl.arange(0, BLOCK)
        d = tl.arange(0, BLOCK_D)
        base = QKV + start * 3 * width + head * SIZE + d[None, :]
        is_query = (i < length)[:, None] & (d < SIZE)
        q = tl.load(base + i[:, None] * 3 * width, is_query, 0.0)
        top = tl.full((BLOCK,), FLOOR, tl.float32)
        total = tl.zeros((BLOCK,), tl.float32)
        out = tl.zeros((BLOCK, BLOCK_D), tl.float32)
        for first in range(0, (block + 1) * BLOCK, BLOCK):
            j = first + tl.arange(0, BLOCK)
            is_key = (j < length)[:, None] & (d < SIZE)
            k = tl.load(base + j[:, None] * 3 * width + width, is_key, 0.0)
            v = tl.load(base + j[:, None] * 3 * width + 2 * width, is_key, 0.0)
            scores = tl.dot(q, tl.trans(k), input_precision="ieee") * scale
            scores = tl.where(j[None, :] <= i[:, None], scores, -float("inf"))
            new_top = tl.maximum(top, tl.max(scores, 1))
            weights = tl.exp(scores - new_top[:, None])
            rescale = tl.exp(top - new_top)
            out = tl.dot(weights.to(v.dtype), v, out * rescale[:, None], input_precision="ieee")
            total = total * rescale + tl.sum(weights, 1)
            top = new_top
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
    Out: tl.tensor,
    Masses: tl.tensor,
    Q: tl.tensor,
    KV: tl.tensor,
    SlotTable: tl.tensor,
    Rows: tl.tensor,
    Lengths: tl.tensor,
    q_stride: tl.tensor,
    head_stride: tl.tensor,
    slot_table_stride: tl.tensor,
    scale: tl.float32,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr,
    BLOCK: tl.constexpr,
    SPLITS: tl.constexpr,
    DEPENDENT: tl.constexpr,
) -> None:
    """One program takes every SPLITS-th block of one head's context."""
    wait_for_inputs(DEPENDENT)
    row = tl.program_id(0)
    head = tl.program_id(1)
    split = tl.program_id(2)
    length = tl.load(Lengths + row)
    d = tl.arange(0, BLOCK_D)
    slot_table = SlotTable + tl.load(Rows + row) * slot_table_stride
    keys = KV + head.to(tl.int64) * head_stride + d[None, :]
    values = KV + (HEADS + head).to(tl.int64) * head_stride + d[None, :]
    q = tl.load(Q + row * q_stride + head * SIZE + d, d < SIZE, 0.0).to(tl.float32) * scale
    # Each of the BLOCK places keeps its own softmax, so the loop reduces over channels only.
    top = tl.full((BLOCK,), FLOOR, tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    out = tl.zeros((BLOCK, BLOCK_D), tl.float32)
    for first in range(split * BLOCK, length, SPLITS * BLOCK):
        j = first + tl.arange(0, BLOCK)
        slot = tl.load(slot_table + j, j < length, 0)[:, None]
        is_key = (j < length)[:, None] & (d < SIZE)
        k = tl.load(keys + slot * SIZE, is_key, 0.0).to(tl.float32)
        v = tl.load(values + slot * SIZE, is_key, 0.0).to(tl.float32)
        scores = tl.where(j < length, tl.sum(k * q, 1), -float("inf"))
        new_top = tl.maximum(top, scores)
        weights = tl.exp(scores - new_top)
        rescale = tl.exp(top - new_top)
        out = out * rescale[:, None] + weights[:, None] * v
        total = total * rescale + weights
        top = new_top
    highest = tl.max(top, 0)
    factors = tl.exp(top - highest)
    mass = tl.maximum(tl.sum(total * factors, 0), 1e-30)
    part = (row * HEADS + head) * SPLITS + split
    mean = tl.sum(out * factors[:, None], 0) / mass
    tl.store(Out + part * SIZE + d, mean.to(Out.dtype.element_ty), d < SIZE)
    if SPLITS > 1:
        tl.store(Masses + part, highest + tl.log(mass))


@triton.jit
def beams_kernel(
    Out: tl.tensor,
    Masses: tl.tensor,
    Q: tl.tensor,
    KV: tl.tensor,
    SlotTable: tl.tensor,
    Rows: tl.tensor,
    Lengths: tl.tensor,
    Beam: tl.tensor,
    Beams: tl.tensor,
    q_stride: tl.tensor,
    head_stride: tl.tensor,
    slot_table_stride: tl.tensor,
    scale: tl.float32,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr,
    BLOCK: tl.constexpr,
    SPLITS: tl.constexpr,
    DEPENDENT: tl.constexpr,
    MAX_BEAMS: tl.constexpr,
) -> None:
    """As `decode_kernel`, but a request's first row attends for all its beams.

    A block of the context on which they agree is read once. Others are read beam by beam.
    """
    wait_for_inputs(DEPENDENT)
    row = tl.program_id(0)
    head = tl.program_id(1)
    split = tl.program_id(2)
    leader = tl.load(Rows + row)
    if tl.load(Beam + leader) == 0:
        length = tl.load(Lengths + row)
        beams = tl.maximum(tl.load(Beams + leader), 1)
        b = tl.arange(0, MAX_BEAMS)
        d = tl.arange(0, BLOCK_D)
        is_query = (b < beams)[:, None] & (d < SIZE)
        q = tl.load(Q + (row + b[:, None]) * q_stride + head * SIZE + d, is_query, 0.0)
        slot_tables = SlotTable + tl.load(Rows + row + b, b < beams, leader)[:, None] * slot_table_stride
        keys = KV + head.to(tl.int64) * head_stride + d[None, :]
        values = KV + (HEADS + head).to(tl.int64) * head_stride + d[None, :]
        top = tl.full((MAX_BEAMS,), FLOOR, tl.float32)
        total = tl.zeros((MAX_BEAMS,), tl.float32)
        out = tl.zeros((MAX_BEAMS, BLOCK_D), tl.float32)
        for first in range(split * BLOCK, length, SPLITS * BLOCK):
            # Beams that share a position share all before it, so the block's last one tells.
            ends = tl.load(slot_tables + tl.minimum(first + BLOCK, length) - 1)
            agreed = tl.min(ends) == tl.max(ends)
            j = first + tl.arange(0, BLOCK)
            is_key = (j < length)[:, None] & (d < SIZE)
            for beam in range(0, tl.where(agreed, 1, beams)):
                slot_table = SlotTable + tl.load(Rows + row + beam) * slot_table_stride
                slot = tl.load(slot_table + j, j < length, 0)[:, None]
                k = tl.load(keys + slot * SIZE, is_key, 0.0)
                v = tl.load(values + slot * SIZE, is_key, 0.0)
                scores = tl.dot(q, tl.trans(k), input_precision="ieee") * scale
                reads = (agreed | (b == beam))[:, None] & (j < length)
                scores = tl.where(reads, scores, -float("inf"))
                new_top = tl.maximum(top, tl.max(scores, 1))
                weights = tl.exp(scores - new_top[:, None])
                rescale = tl.exp(top - new_top)
                out = tl.dot(weights.to(v.dtype), v, out * rescale[:, None], input_precision="ieee")
                total = total * rescale + tl.sum(weights, 1)
                top = new_top
        part = ((row + b) * HEADS + head) * SPLITS + split
        mass = tl.maximum(total, 1e-30)
        mean = (out / mass[:, None]).to(Out.dtype.element_ty)
        tl.store(Out + part[:, None] * SIZE + d, mean, is_query)
        if SPLITS > 1:
            tl.store(Masses + part, top + tl.log(mass), b < beams)


@triton.jit
def merge_kernel(
    Out: tl.tensor,
    Parts: tl.tensor,
    Masses: tl.tensor,
    SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr,
    SPLITS: tl.constexpr,
    DEPENDENT: tl.constexpr,
) -> None:
    """Join the splits of one head of one row. `Masses` holds the logarithm of each split's sum of weights."""
    wait_for_inputs(DEPENDENT)
    head = tl.program_id(0)
    d = tl.arange(0, BLOCK_D)
    part = head * SPLITS + tl.arange(0, SPLITS)
    masses = tl.load(Masses + part)
    weights = tl.exp(masses - tl.max(masses, 0))
    parts = tl.load(Parts + part[:, None] * SIZE + d, (d < SIZE)[None, :], 0.0)
    out = tl.sum(parts * weights[:, None], 0) / tl.sum(weights, 0)
    tl.store(Out + head * SIZE + d, out.to(Out.dtype.element_ty), d < SIZE)


def split_count(rows: int, few_rows: int, some_rows: int) -> int:
    """Return how many programs share a context. A few rows cannot fill a GPU alone."""
    if rows <= few_rows:
        return 8
    if rows <= some_rows:
        return 4
    return 1


def decode_attention(
    q: Tensor, kv: Tensor, slot_table: Tensor, rows: Tensor, lengths: Tensor, dependent: bool = False
) -> Tensor:
    splits = split_count(len(q), few_rows=4, some_rows=8)
    return launch(decode_kernel, splits, q, kv, slot_table, (rows, lengths), dependent)


def beam_attention(
    q: Tensor,
    kv: Tensor,
    slot_table: Tensor,
    rows: Tensor,
    lengths: Tensor,
    beam: Tensor,
    beams: Tensor,
    dependent: bool = False,
) -> Tensor:
    """The same result, for a batch with beams. `beam` and `beams` are the sequences' fields."""
    splits = split_count(len(q), few_rows=12, some_rows=32)
    return launch(beams_kernel, splits, q, kv, slot_table, (rows, lengths, beam, beams), dependent, MAX_BEAMS)


def launch(
    kernel: Any,
    splits: int,
    q: Tensor,
    kv: Tensor,
    slot_table: Tensor,
    tables: tuple[Tensor, ...],
    dependent: bool,
    *constants: int,
) -> Tensor:
    count, heads, size = q.shape
    out = q.new_empty(count, heads * size)
    parts = out  # a single split writes the result itself, and no masses
    masses = out
    block = 64 if size <= 64 else 32
    if splits > 1:
        parts = q.new_empty(count * heads * splits, size, dtype=torch.float32)
        masses = parts.new_empty(len(parts))
    kernel[count, heads, splits](
        parts,
        masses,
        q,
        kv,
        slot_table,
        *tables,
        q.stride(0),
        kv.stride(1),
        slot_table.stride(0),
        size**-0.5,
        heads,
        size,
        padded(size),
        block,
        splits,
        dependent,
        *constants,
        num_warps=4,
        num_stages=2,
        **REGISTERS,
        **dependent_launch(dependent),
    )
    if splits > 1:
        merge_kernel[(count * heads,)](
            out, parts, masses, size, padded(size), splits, dependent, num_warps=1, **dependent_launch(dependent)
        )
    return out


def padded(size: int) -> int:
    """Return the block size for a head's channels. `tl.dot` needs at least 16."""
    return max(16, triton.next_power_of_2(size))
