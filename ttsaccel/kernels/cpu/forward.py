"""The whole transformer in one call, which any number of threads may join.

The work is a numbered list of tasks in phases. A thread claims the next task and waits until the
earlier phases are done. So one thread alone can finish, and there is no pool to fight torch's.
"""

from typing import NamedTuple

from ttsaccel.kernels.cpu import intrinsics as op
from ttsaccel.kernels.cpu.attention import attend
from ttsaccel.kernels.cpu.jit import Array, shared
from ttsaccel.kernels.cpu.linear import PANEL, TILE_ROWS, gelu, normalise, quantise, tile_product
from ttsaccel.kernels.cpu.threads import CLAIMED, DONE, wait

# A stage is one matrix. The head is two: its int8 weights, then what they lost to rounding.
QKV, PROJECT, UP, DOWN, HEAD, HEAD_REST = range(6)
PREPARE, MULTIPLY, ATTEND = range(3)  # a stage's phases
ROW_BLOCK = 64  # rows whose inputs stay in cache while panels go by


class Model(NamedTuple):
    stages: Array  # [stages, 5]: kind, inputs, outputs, start in `weights`, start in `scales`
    weights: Array
    scales: Array
    biases: Array
    norms: Array  # [2 a layer, then the final ones; gain and shift; width]
    eps: Array


class Batch(NamedTuple):
    x: Array  # [rows, width]: the residual stream
    y: Array  # [rows, widest]: a stage's output; in the end the logits
    normed: Array  # [rows, width]: a stage's normalised input; in the end the hidden states
    inputs: Array  # [rows, widest], int16
    input_scales: Array
    kv: Array  # [layers or 1, 2, heads, cells, size]
    cells: Array
    history: Array  # row r reads the cells history[starts[r]:][:lengths[r]]
    starts: Array
    lengths: Array


@shared
def prepare(model: Model, batch: Batch, stage: int, row: int) -> None:
    kind, source = model.stages[stage, 0], batch.y[row, : model.stages[stage, 1]]
    if kind not in (PROJECT, DOWN):
        source = batch.x[row]
        for n in range(stage // 2, len(model.norms) if kind == HEAD else stage // 2 + 1):
            normalise(batch.normed[row], source, model.norms[n, 0], model.norms[n, 1], model.eps[n])
            source = batch.normed[row]
    batch.input_scales[row] = quantise(batch.inputs[row], source)


@shared
def multiply(model: Model, batch: Batch, stage: int, panel: int, first: int, tile: Array) -> None:
    plan, column = model.stages[stage], panel * PANEL
    kind, depth, rows = plan[0], plan[1], min(TILE_ROWS, len(batch.x) - first)
    tile_product(tile, model.weights[plan[3] + column * depth :], batch.inputs, first, rows, depth)
    scales, biases = model.scales[plan[4] + column :], model.biases[plan[4] + column :]
    heads, size = batch.kv.shape[2], batch.kv.shape[4]
    for row in range(first, first + rows):
        y, scale = tile[(row - first) * PANEL :], batch.input_scales[row]
        out = (batch.x if kind in (PROJECT, DOWN) else batch.y)[row, column : column + PANEL]
        for i in range(PANEL):
            y[i] = y[i] * scale * scales[i] + biases[i]
        if kind == QKV and column >= heads * size:
            head = column // size - heads  # counting on through the values
            layer = stage // 4 % len(batch.kv)
            cell = batch.kv[layer, head // heads, head % heads, batch.cells[row], column % size :]
            for i in range(PANEL):
                cell[i] = op.half_bits(y[i])
        elif kind == UP:
            for i in range(PANEL):
                out[i] = gelu(y[i])
        elif kind in (QKV, HEAD):
            for i in range(PANEL):
                out[i] = y[i]
        else:
            for i in range(len(out)):
                out[i] += y[i]


@shared
def boundary(part: int, parts: int, panels: int) -> int:
    """Parts shrink: long runs of weights first, then short ones that let the threads end together."""
    return panels - panels * (parts - part) ** 2 // parts**2


@shared
def forward(model: Model, batch: Batch, logits: bool, threads: int, counters: Array, scratch: Array) -> None:
    """Returns when all is done. `scratch` is this thread's own."""
    rows, heads, size = len(batch.x), batch.kv.shape[2], batch.kv.shape[4]
    blocks = (rows + ROW_BLOCK - 1) // ROW_BLOCK
    task, begin = op.atomic_increment(counters, CLAIMED), 0
    for stage in range(len(model.stages)):
        kind, panels = model.stages[stage, 0], model.stages[stage, 2] // PANEL
        parts = min(panels, 4 * threads)
        for phase in range(3):
            if phase == PREPARE:
                count = 0 if kind == HEAD_REST else rows
            elif phase == MULTIPLY:
                count = blocks * parts if logits or kind < HEAD else 0
            else:
                count = heads * blocks if kind == QKV else 0
            while task < begin + count:
                wait(counters, begin)
                index = task - begin
                first, part = index % blocks * ROW_BLOCK, index // blocks
                last = min(rows, first + ROW_BLOCK)
                if phase == PREPARE:
                    prepare(model, batch, stage, index)
                elif phase == MULTIPLY:
                    for panel in range(boundary(part, parts, panels), boundary(part + 1, parts, panels)):
                        for row in range(first, last, TILE_ROWS):
                            multiply(model, batch, stage, panel, row, scratch)
                else:  # a head's rows run together, so beams find their shared history in cache
                    kv = batch.kv[stage // 4 % len(batch.kv)]
                    for row in range(first, last):
                        start = batch.starts[row]
                        cells = batch.history[start : start + batch.lengths[row]]
                        q = batch.y[row, part * size : (part + 1) * size]
                        attend(q, kv[0, part], kv[1, part], cells, scratch)
                op.atomic_increment(counters, DONE)
                task = op.atomic_increment(counters, CLAIMED)
            begin += count
    wait(counters, begin)
