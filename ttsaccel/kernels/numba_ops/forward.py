"""The whole transformer in one call, which any number of threads may join.

The work is a numbered list of tasks in phases. A thread claims the next task and waits until the
earlier phases are done. So one thread alone can finish, and there is no pool to fight torch's.
"""

from typing import NamedTuple

from ttsaccel.kernels.numba_ops import many_rows
from ttsaccel.kernels.numba_ops.attention import decode_attention
from ttsaccel.kernels.numba_ops.jit import Array, shared
from ttsaccel.kernels.numba_ops.linear import (
    PANEL,
    TILE_ROWS,
    gelu,
    normalise,
    quantise,
    rescale,
    store_halves,
    tile_product,
)
from ttsaccel.kernels.numba_ops.prefetch import prefetch
from ttsaccel.kernels.numba_ops.threads import claim, finish, wait

# A stage is one matrix. The head is two: its int8 weights, then what they lost to rounding.
QKV = 0
PROJECT = 1
UP = 2
DOWN = 3
HEAD = 4
HEAD_REST = 5

# A stage's phases.
PREPARE = 0
MULTIPLY = 1
ATTEND = 2

# The columns of `PackedWeights.stages`.
KIND = 0
INPUTS = 1
OUTPUTS = 2
WEIGHTS_START = 3
SCALES_START = 4  # and of the biases

ROW_BLOCK = 128  # rows whose inputs stay in cache while panels go by
BLOCK_FLOATS = ROW_BLOCK * PANEL  # a block's sums, at the start of a thread's scratch
ROWS_AHEAD = 8  # of the outputs, which lie a page apart
SLOTS_AHEAD = 16  # of the next row's context; the processor follows a longer one by itself


class PackedWeights(NamedTuple):
    """All the weights of a transformer in a few flat arrays."""

    stages: Array  # [stages, 5]
    weights: Array
    scales: Array
    biases: Array
    norms: Array  # [2 a layer, then the final ones; gain and shift; width]
    eps: Array


class ForwardBatch(NamedTuple):
    """The inputs, buffers and outputs of one call of `forward`."""

    x: Array  # [rows, width]: the residual stream
    y: Array  # [rows, widest]: a stage's output; in the end the logits
    normed: Array  # [rows, width]: a stage's normalised input; in the end the hidden states
    inputs: Array  # [rows, widest], int16
    input_scales: Array
    arranged: many_rows.Inputs  # `inputs` again, or empty for the usual product
    kv: Array  # [layers or 1, 2, heads, slots, size]
    slots: Array
    slot_table: Array  # row r reads the slots slot_table[starts[r]:][:lengths[r]]
    starts: Array
    lengths: Array


@shared
def prepare(model: PackedWeights, batch: ForwardBatch, stage: int, row: int) -> None:
    """Normalise one row's input to a stage, if the stage has a norm, and quantise it to int16."""
    kind = model.stages[stage, KIND]
    source = batch.y[row, : model.stages[stage, INPUTS]]
    if kind not in (PROJECT, DOWN):
        source = batch.x[row]
        first_norm = stage // 2
        end_norm = len(model.norms) if kind == HEAD else first_norm + 1  # the head has all the final norms
        for n in range(first_norm, end_norm):
            normalise(batch.normed[row], source, model.norms[n, 0], model.norms[n, 1], model.eps[n])
            source = batch.normed[row]
    batch.input_scales[row] = quantise(batch.inputs[row], source)
    if len(batch.arranged.clipped):
        many_rows.arrange(batch.arranged, row, batch.inputs[row, : model.stages[stage, INPUTS]])


@shared
def multiply(
    model: PackedWeights, batch: ForwardBatch, stage: int, panel: int, first: int, rows: int, scratch: Array
) -> None:
    """One panel of a matrix for a block of rows, with the bias and whatever follows it."""
    kind = model.stages[stage, KIND]
    depth = model.stages[stage, INPUTS]
    column = panel * PANEL
    weights = model.weights[model.stages[stage, WEIGHTS_START] + column * depth :]
    if len(batch.arranged.clipped):
        many_rows.block_product(scratch, weights, batch.arranged, first, rows, depth, scratch[BLOCK_FLOATS:])
    else:
        for row in range(0, rows, TILE_ROWS):
            tile_rows = min(TILE_ROWS, rows - row)
            tile_product(scratch[row * PANEL :], weights, batch.inputs, first + row, tile_rows, depth)
    scales = model.scales[model.stages[stage, SCALES_START] + column :]
    biases = model.biases[model.stages[stage, SCALES_START] + column :]
    for row in range(rows):
        rescale(scratch[row * PANEL :], batch.input_scales[first + row], scales, biases)
    values = scratch[: rows * PANEL]
    if kind == UP:
        for i in range(len(values)):
            values[i] = gelu(values[i])

    heads = batch.kv.shape[2]
    size = batch.kv.shape[4]
    if kind == QKV and column >= heads * size:
        head = column // size - heads  # counting on through the values
        cache = batch.kv[stage // 4 % len(batch.kv), head // heads, head % heads]
        channel = column % size
        for row in range(rows):
            store_halves(cache, batch.slots[first + row] * size + channel, values[row * PANEL :])
    else:
        target = batch.x if kind in (PROJECT, DOWN) else batch.y
        write_panel(target[first : first + rows], column, values, kind in (PROJECT, DOWN, HEAD_REST))


@shared
def write_panel(target: Array, column: int, values: Array, add: bool) -> None:
    """Stores or adds flat [rows, PANEL] values, from this column on."""
    for row in range(len(target)):
        prefetch(target, (row + ROWS_AHEAD) * target.shape[1] + column, PANEL)
        out = target[row, column : column + PANEL]
        y = values[row * PANEL :]
        if add:
            for i in range(len(out)):
                out[i] += y[i]
        else:
            for i in range(len(out)):
                out[i] = y[i]


@shared
def attend_rows(batch: ForwardBatch, layer: int, head: int, first: int, last: int, scratch: Array) -> None:
    """A head's rows run together, so beams find their shared context in cache."""
    size = batch.kv.shape[4]
    keys = batch.kv[layer, 0, head]
    values = batch.kv[layer, 1, head]
    for row in range(first, last):
        if row + 1 < last:
            upcoming = batch.slot_table[batch.starts[row + 1] :]
            prefetch(batch.y, (row + 1) * batch.y.shape[1] + head * size, size)
            for slot in upcoming[: min(batch.lengths[row + 1], SLOTS_AHEAD)]:
                prefetch(keys, slot * size, size)
                prefetch(values, slot * size, size)
        start = batch.starts[row]
        slots = batch.slot_table[start : start + batch.lengths[row]]
        query = batch.y[row, head * size : (head + 1) * size]
        decode_attention(query, keys, values, slots, scratch)


@shared
def boundary(part: int, parts: int, panels: int) -> int:
    """Parts shrink: long runs of weights first, then short ones that let the threads end together."""
    return panels - panels * (parts - part) ** 2 // parts**2


@shared
def forward(
    model: PackedWeights, batch: ForwardBatch, logits: bool, threads: int, counters: Array, scratch: Array
) -> None:
    """Take part in running the transformer, and return when every task is done.

    Args:
        model: The weights.
        batch: The rows. Their hidden states end up in `normed`, and their logits in `y`.
        logits: Whether to run the head.
        threads: How many threads were asked to take part, which sets the size of a task.
        counters: The counts of claimed and finished tasks, which all the threads share.
        scratch: This thread's own.
    """
    rows = len(batch.x)
    heads = batch.kv.shape[2]
    blocks = (rows + ROW_BLOCK - 1) // ROW_BLOCK
    # Arranged rows share cache lines with the rest of their tile, so one thread prepares them all.
    group = TILE_ROWS if len(batch.arranged.clipped) else 1
    task = claim(counters)
    begin = 0  # the number of the first task of this phase
    for stage in range(len(model.stages)):
        kind = model.stages[stage, KIND]
        panels = model.stages[stage, OUTPUTS] // PANEL
        parts = min(panels, 4 * threads)
        for phase in range(3):
            if phase == PREPARE:
                count = 0 if kind == HEAD_REST else (rows + group - 1) // group
            elif phase == MULTIPLY:
                count = blocks * parts if logits or kind < HEAD else 0
            else:
                count = heads * blocks if kind == QKV else 0
            while task < begin + count:
                wait(counters, begin)
                index = task - begin
                first = index % blocks * ROW_BLOCK
                part = index // blocks
                last = min(rows, first + ROW_BLOCK)
                if phase == PREPARE:
                    for row in range(index * group, min(rows, (index + 1) * group)):
                        prepare(model, batch, stage, row)
                elif phase == MULTIPLY:
                    for panel in range(boundary(part, parts, panels), boundary(part + 1, parts, panels)):
                        multiply(model, batch, stage, panel, first, last - first, scratch)
                else:
                    attend_rows(batch, stage // 4 % len(batch.kv), part, first, last, scratch)
                task = finish(counters)
            begin += count
    wait(counters, begin)
