"""The flow model's attention in int16: rotary positions, no mask, and a softmax taken a block of keys at a time.

Each block's probabilities have a scale of their own, so a key that draws most of the attention
costs no precision outside its block. The scores are held transposed, with a query in each lane,
so that the softmax sums nothing across a register.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ttsaccel.kernels.numba_ops import vectors as vec
from ttsaccel.kernels.numba_ops.int16_layer import Int16Layer, empty, pack, quantise_input, row_scratch
from ttsaccel.kernels.numba_ops.int16_product import (
    GROUP,
    INPUT_PEAK,
    PANEL,
    WEIGHT_PEAK,
    groups_for,
    multiply_panel,
    pack_row,
    quantise,
    round_columns,
    scale_for,
    words_for,
)
from ttsaccel.kernels.numba_ops.jit import Array, shared
from ttsaccel.kernels.numba_ops.prefetch import prefetch_line_to_l1
from ttsaccel.kernels.numba_ops.threads import claim, finish, together, wait
from ttsaccel.kernels.numba_ops.vectors import LANES

KEY_BLOCK = 192  # whole groups and whole registers
PREFETCH_FRAMES = 8  # a head's frames lie too far apart for the processor to fetch them ahead
LOWEST = -1e30


class AttentionScratch(NamedTuple):
    """One thread's own, for one head and a panel of queries."""

    keys: Array  # a quantised row for each frame
    values: Array  # for each block of keys, a quantised row for each channel
    transposed: Array  # [head size, KEY_BLOCK]: a block's values
    rotated: Array  # [head size]
    row: Array  # the same, quantised
    queries: Array  # [1, words, PANEL]
    scores: Array  # [KEY_BLOCK, PANEL]
    probabilities: Array  # the same, as a panel
    peaks: Array  # [PANEL]: the highest score so far
    totals: Array  # [PANEL]: the softmax's denominator so far
    sums: Array  # [head size, PANEL]: its numerator


def pack_qkv(weight: Tensor, heads: int) -> Int16Layer:
    """The projection to queries, keys and values, [3 width, width], as `attend` needs it.

    In each head of the queries and keys, the even channels come before the odd ones, so that the rotation
    works on whole registers. The queries take on the softmax's scale, for a base of 2.
    """
    queries, keys, values = weight.chunk(3)
    size = len(queries) // heads
    queries = queries * (math.log2(math.e) / math.sqrt(size))
    split = [part.unflatten(0, (heads, size // 2, 2)).transpose(1, 2).flatten(0, 2) for part in (queries, keys)]
    return pack(torch.cat([*split, values]))


@shared
def rotate(out: Array, x: Array, rotation: Array) -> None:
    """`rotation` is a position's cosines, then its sines."""
    half = len(out) // 2
    for i in range(0, half, LANES):
        real = vec.load(x, i)
        imaginary = vec.load(x, half + i)
        cosine = vec.load(rotation, i)
        sine = vec.load(rotation, half + i)
        vec.store(out, i, real * cosine - imaginary * sine)
        vec.store(out, half + i, real * sine + imaginary * cosine)


@shared
def prefetch_head(frames: Array, frame: int, column: int, size: int) -> None:
    for i in range(0, size, LANES):
        prefetch_line_to_l1(frames, (frame + PREFETCH_FRAMES) * frames.shape[1] + column + i)


@shared
def quantise_head(scratch: AttentionScratch, qkv: Array, rotations: Array, head: int) -> None:
    """Fills `scratch.keys` and `scratch.values`."""
    size = len(scratch.rotated)
    key_column = qkv.shape[1] // 3 + head * size
    value_column = 2 * qkv.shape[1] // 3 + head * size
    for start in range(0, len(qkv), KEY_BLOCK):
        count = min(KEY_BLOCK, len(qkv) - start)
        for key in range(count):
            frame = start + key
            prefetch_head(qkv, frame, key_column, size)
            prefetch_head(qkv, frame, value_column, size)
            rotate(scratch.rotated, qkv[frame, key_column:], rotations[frame])
            quantise_input(scratch.keys[frame], scratch.rotated, size)
            values = qkv[frame, value_column:]
            for channel in range(size):
                scratch.transposed[channel, key] = values[channel]
        rows = scratch.values[start // KEY_BLOCK * size :]
        for channel in range(size):
            vec.store(scratch.transposed[channel], count, 0)
            quantise(rows[channel], scratch.transposed[channel], count, np.int64(WEIGHT_PEAK))


@shared
def softmax_step(scratch: AttentionScratch, lane: int, count: int) -> None:
    """For a register of queries: from their scores for `count` keys to their quantised probabilities."""
    scores = scratch.scores
    end = count * PANEL
    block_peak = vec.full(LOWEST)
    for i in range(lane, end, PANEL):
        block_peak = vec.maximum(block_peak, vec.load(scores, i))
    earlier_peak = vec.load(scratch.peaks, lane)
    peak = vec.maximum(block_peak, earlier_peak)

    total = vec.full(0)
    squares = vec.full(0)
    for i in range(lane, end, PANEL):
        probability = vec.exp2(vec.load(scores, i) - peak)
        vec.store(scores, i, probability)
        total += probability
        squares += probability * probability
    groups = groups_for(count)
    for key in range(count, groups * GROUP):
        vec.store(scores[key], lane, 0)
    largest = vec.exp2(block_peak - peak) * 1.0001  # exp2 is not quite monotonic
    round_columns(scratch.probabilities, scores, lane, groups, scale_for(largest, squares, np.int64(INPUT_PEAK)))

    decay = vec.exp2(earlier_peak - peak)
    for i in range(lane, scratch.sums.size, PANEL):
        vec.store(scratch.sums, i, vec.load(scratch.sums, i) * decay)
    vec.store(scratch.totals, lane, vec.load(scratch.totals, lane) * decay + total)
    vec.store(scratch.peaks, lane, peak)


@shared
def attend_panel(scratch: AttentionScratch, frames: int) -> None:
    """From `scratch.queries` to their results, in `scratch.sums`."""
    size = len(scratch.rotated)
    for lane in range(0, PANEL, LANES):
        vec.store(scratch.peaks, lane, LOWEST)
        vec.store(scratch.totals, lane, 0)
    for start in range(0, frames, KEY_BLOCK):
        count = min(KEY_BLOCK, frames - start)
        multiply_panel(scratch.scores, np.int64(0), scratch.keys[start:], count, scratch.queries[0], np.bool_(False))
        for lane in range(0, PANEL, LANES):
            softmax_step(scratch, lane, count)
        values = scratch.values[start // KEY_BLOCK * size :]
        multiply_panel(scratch.sums, np.int64(0), values, size, scratch.probabilities[: words_for(count)], start > 0)
    for lane in range(0, PANEL, LANES):
        factor = 1 / vec.load(scratch.totals, lane)
        for i in range(lane, scratch.sums.size, PANEL):
            vec.store(scratch.sums, i, vec.load(scratch.sums, i) * factor)


@shared
def attend_part(scratch: AttentionScratch, out: Array, qkv: Array, rotations: Array, head: int, first: int) -> None:
    """One head, for the queries from frame `first` on: as many as `out` has rows."""
    size = len(scratch.rotated)
    column = head * size
    for start in range(0, len(out), PANEL):
        queries = min(PANEL, len(out) - start)
        for query in range(queries):
            frame = first + start + query
            prefetch_head(qkv, frame, column, size)
            rotate(scratch.rotated, qkv[frame, column:], rotations[frame])
            pack_row(scratch.queries, query, scratch.rotated, size, scratch.row)
        attend_panel(scratch, len(qkv))
        for query in range(queries):
            prefetch_head(out, start + query, column, size)
            target = out[start + query, column:]
            for channel in range(size):
                target[channel] = scratch.sums[channel, query]


@shared
def attend_heads(
    out: Array, qkv: Array, rotations: Array, heads: int, parts: int, counters: Array, scratch: AttentionScratch
) -> None:
    queries = out.shape[1]
    skipped = qkv.shape[1] - queries
    span = (queries + parts - 1) // parts
    tasks = len(out) * heads * parts
    task = claim(counters)
    while task < tasks:
        sequence = task // (heads * parts)
        head = task // parts % heads
        start = task % parts * span
        quantise_head(scratch, qkv[sequence], rotations, head)
        attend_part(scratch, out[sequence, start : start + span], qkv[sequence], rotations, head, skipped + start)
        task = finish(counters)
    wait(counters, tasks)


def scratch_for(frames: int, size: int) -> AttentionScratch:
    blocks = math.ceil(frames / KEY_BLOCK)
    return AttentionScratch(
        keys=row_scratch(frames, size),
        values=row_scratch(blocks * size, KEY_BLOCK),
        transposed=empty(size, KEY_BLOCK + LANES),
        rotated=empty(size),
        row=row_scratch(1, size)[0],
        queries=empty(1, words_for(size), PANEL, dtype=np.int32),
        scores=empty(KEY_BLOCK, PANEL),
        probabilities=empty(words_for(KEY_BLOCK), PANEL, dtype=np.int32),
        peaks=empty(PANEL),
        totals=empty(PANEL),
        sums=empty(size, PANEL),
    )


def attend(out: Array, qkv: Array, rotations: Array, heads: int) -> Array:
    """Attention over all frames, for the queries of the last ones: as many as `out` has.

    Args:
        out: [sequences, queries, width].
        qkv: [sequences, frames, 3 width], from a layer that `pack_qkv` made.
        rotations: [frames, head size]: each position's cosines, then its sines.
        heads: How many there are. A head's size must be whole panels.
    """
    sequences, _, width = out.shape
    threads = torch.get_num_threads()
    # Splitting a head's queries gives every thread an equal share, but each part quantises the keys again.
    parts = min(threads // math.gcd(threads, sequences * heads), 4)
    scratch = [scratch_for(qkv.shape[1], width // heads) for _ in range(threads)]
    together(attend_heads, (out, qkv, rotations, heads, parts), scratch)
    return out
