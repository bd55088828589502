"""The flow model's linear layers, feed-forward network and WaveNet layers, in int16."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ttsaccel.kernels.numba_ops import vectors as vec
from ttsaccel.kernels.numba_ops.int16_layer import (
    NOTHING,
    Int16Layer,
    empty,
    pack,
    quantise_input,
    row_scratch,
    span_for,
    start_sums,
)
from ttsaccel.kernels.numba_ops.int16_product import PANEL, multiply
from ttsaccel.kernels.numba_ops.jit import Array, shared
from ttsaccel.kernels.numba_ops.threads import claim, finish, together, wait
from ttsaccel.kernels.numba_ops.vectors import LANES

SPAN = 72  # frames
LOG2_E = math.log2(math.e)


class FlowScratch(NamedTuple):
    """One thread's own."""

    rows: Array  # quantised inputs
    normed: Array  # [inputs]
    pair: Array  # [span, PANEL]: a register of values beside a register of their gates
    hidden: Array  # [span, inner]
    hidden_rows: Array  # the same, quantised


def scratch_for(frames: int, inputs: int, inner: int) -> list[FlowScratch]:
    return [
        FlowScratch(
            rows=row_scratch(frames, inputs),
            normed=empty(inputs),
            pair=empty(frames, PANEL),
            hidden=empty(frames, inner + LANES),  # one register more puts its rows in different cache sets
            hidden_rows=row_scratch(frames, inner),
        )
        for _ in range(torch.get_num_threads())
    ]


def interleave(values: Tensor, gates: Tensor, dim: int = 0) -> Tensor:
    """Joins two layers' outputs along `dim`, so that each panel holds values beside their gates."""
    registers = [half.unflatten(dim, (-1, LANES)) for half in (values, gates)]
    return torch.stack(registers, dim + 1).flatten(dim, dim + 2)


def pack_gated(values: Tensor, gates: Tensor) -> Int16Layer:
    return pack(interleave(values, gates))


@shared
def quantise_span(scratch: FlowScratch, x: Array, depth: int, norm: Array, eps: float) -> None:
    """`norm` is empty, or the scale and the shift of an RMS norm that comes first."""
    for frame in range(len(x)):
        source = x[frame]
        if len(norm):
            squares = vec.full(0)
            for i in range(0, depth, LANES):
                squares += vec.load(source, i) * vec.load(source, i)
            factor = 1 / np.sqrt(vec.lane_sum(squares) / depth + eps)
            for i in range(0, depth, LANES):
                vec.store(scratch.normed, i, vec.load(source, i) * factor * vec.load(norm[0], i) + vec.load(norm[1], i))
            source = scratch.normed
        quantise_input(scratch.rows[frame], source, depth)


@shared
def linear_spans(
    out: Array,
    x: Array,
    layer: Int16Layer,
    residual: Array,
    norm: Array,
    eps: float,
    adds: bool,
    span: int,
    counters: Array,
    scratch: FlowScratch,
) -> None:
    tasks = (len(x) + span - 1) // span
    task = claim(counters)
    while task < tasks:
        start = task * span
        target = out[start : start + span]
        quantise_span(scratch, x[start : start + span], layer.inputs, norm, eps)
        if adds:
            start_sums(target, layer.bias, residual[start : start + span])
        multiply(target, scratch.rows, len(target), layer.weights, np.int64(1), adds)
        task = finish(counters)
    wait(counters, tasks)


def linear(
    out: Array, x: Array, layer: Int16Layer, residual: Array = NOTHING, norm: Array = NOTHING, eps: float = 0.0
) -> Array:
    """out = residual + layer(rms_norm(x)), on [frames, width]. `out` may be `residual`."""
    span = span_for(len(x), SPAN)
    adds = bool(len(residual) or layer.bias.any())  # otherwise the product can overwrite `out`, which saves a pass
    together(linear_spans, (out, x, layer, residual, norm, eps, adds, span), scratch_for(span, layer.inputs, 0))
    return out


@shared
def over_sigmoid(x: float) -> float:
    """1 / sigmoid(x), for a register."""
    return 1 + vec.exp2(vec.minimum(60, x * -LOG2_E))


@shared
def gated_product(scratch: FlowScratch, count: int, layer: Int16Layer, bias: Array, tanh: bool) -> None:
    """From `scratch.rows` to `scratch.hidden_rows`: tanh(value) * sigmoid(gate), or else value * silu(gate)."""
    panels = len(layer.weights)
    for panel in range(panels):
        multiply(scratch.pair, scratch.rows, count, layer.weights[panel : panel + 1], np.int64(1), np.bool_(False))
        value_bias = vec.load(bias, panel * PANEL)
        gate_bias = vec.load(bias, panel * PANEL + LANES)
        for frame in range(count):
            value = vec.load(scratch.pair[frame], 0) + value_bias
            gate = vec.load(scratch.pair[frame], LANES) + gate_bias
            numerator = 2 / over_sigmoid(2 * value) - 1 if tanh else value * gate
            vec.store(scratch.hidden[frame], panel * LANES, numerator / over_sigmoid(gate))
    for frame in range(count):
        quantise_input(scratch.hidden_rows[frame], scratch.hidden[frame], panels * LANES)


@shared
def feed_forward_spans(
    x: Array,
    norm: Array,
    eps: float,
    up: Int16Layer,
    down: Int16Layer,
    span: int,
    counters: Array,
    scratch: FlowScratch,
) -> None:
    tasks = (len(x) + span - 1) // span
    task = claim(counters)
    while task < tasks:
        frames = x[task * span : (task + 1) * span]
        quantise_span(scratch, frames, up.inputs, norm, eps)
        gated_product(scratch, len(frames), up, up.bias, np.bool_(False))
        multiply(frames, scratch.hidden_rows, len(frames), down.weights, np.int64(1), np.bool_(True))
        task = finish(counters)
    wait(counters, tasks)


def add_feed_forward(x: Array, norm: Array, eps: float, up: Int16Layer, down: Int16Layer) -> None:
    """x += down(SwiGLU(up(rms_norm(x)))), on [frames, width]. `up` is from `pack_gated`, and `down` has no bias."""
    span = span_for(len(x), SPAN)
    together(feed_forward_spans, (x, norm, eps, up, down, span), scratch_for(span, up.inputs, down.inputs))


@shared
def wavenet_spans(
    out: Array,
    x: Array,
    conv: Int16Layer,
    bias: Array,
    mix: Int16Layer,
    span: int,
    counters: Array,
    scratch: FlowScratch,
) -> None:
    frames = x.shape[1]
    reach = conv.weights.shape[1] // 2
    spans = (frames + span - 1) // span
    task = claim(counters)
    while task < len(x) * spans:
        sequence = task // spans
        start = task % spans * span
        target = out[sequence, start : start + span]
        for row in range(len(target) + 2 * reach):
            frame = abs(start - reach + row)  # reflected at both ends
            frame = max(0, min(frame, 2 * (frames - 1) - frame))
            quantise_input(scratch.rows[row], x[sequence, frame], conv.inputs)
        gated_product(scratch, len(target), conv, bias, np.bool_(True))
        start_sums(target, mix.bias, x[sequence, start : start + span])
        multiply(target, scratch.hidden_rows, len(target), mix.weights, np.int64(1), np.bool_(True))
        task = finish(counters)
    wait(counters, len(x) * spans)


def wavenet_layer(out: Array, x: Array, conv: Int16Layer, bias: Array, mix: Int16Layer) -> None:
    """out = x + mix(gated(conv(x) + bias)), on [sequences, frames, 2 width].

    The first half of a frame is the signal, which alone is convolved. The second is the sum of the skip outputs.
    `conv` is from `pack_gated`, and `bias` is interleaved like it.
    """
    sequences, frames, _ = x.shape
    span = span_for(sequences * frames, SPAN)
    taps = conv.weights.shape[1]
    together(wavenet_spans, (out, x, conv, bias, mix, span), scratch_for(span + taps, conv.inputs, mix.inputs))
