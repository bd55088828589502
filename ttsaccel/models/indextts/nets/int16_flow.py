"""The flow model on a CPU, with every product of a step in int16. `flow.Flow` is its reference implementation."""

import copy
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ttsaccel.kernels.numba_ops import flow, flow_attention
from ttsaccel.kernels.numba_ops.int16_layer import Int16Layer, empty, pack, to_array
from ttsaccel.kernels.numba_ops.jit import Array
from ttsaccel.models.checkpoint import Mixed
from ttsaccel.models.indextts.nets.flow import DiTBlock, Flow, FlowModel, WaveNet
from ttsaccel.models.indextts.nets.layers import Conv, check_close

RMS_NORM_EPS = 1e-5
LAYER_NORM_EPS = 1e-6
GUIDANCE_ROWS = 2  # with the conditions, and without
TRIAL_PROMPT_FRAMES = 24
TRIAL_NEW_FRAMES = 12
TRIAL_BOUND = 0.02  # far above what rounding costs, and far below what a wrong kernel does


class PackedBlock(NamedTuple):
    skip_merge: tuple[Int16Layer, Int16Layer] | None  # for the block's input, and for the skip connection's
    qkv: Int16Layer
    attention_out: Int16Layer
    up: Int16Layer
    down: Int16Layer


def pack_joined(linear: nn.Linear, width: int) -> tuple[Int16Layer, Int16Layer]:
    """A layer over two inputs side by side, as a layer for each. They then need no copy, and no common scale."""
    return pack(linear.weight[:, :width], linear.bias), pack(linear.weight[:, width:])


def pack_block(block: DiTBlock, width: int) -> PackedBlock:
    merge = getattr(block, "skip_in_linear", None)
    return PackedBlock(
        skip_merge=None if merge is None else pack_joined(merge, width),
        qkv=flow_attention.pack_qkv(block.wqkv.weight, block.heads),
        attention_out=pack(block.wo.weight),
        up=flow.pack_gated(values=block.w3.weight, gates=block.w1.weight),
        down=pack(block.w2.weight),
    )


def pack_wavenet(wavenet: WaveNet, width: int) -> list[tuple[Int16Layer, Int16Layer]]:
    """Each layer's gated convolution, and its mix into the signal and the skip sum."""
    convs = cast(list[Conv], wavenet.in_layers)
    mixes = cast(list[Conv], wavenet.res_skip_layers)
    layers = []
    for conv, mix in zip(convs, mixes, strict=True):
        missing = 2 * width - len(mix.weight)  # the last layer has only the skip output
        weight = F.pad(mix.weight, (0, 0, 0, 0, missing, 0))
        bias = F.pad(cast(Tensor, mix.bias), (missing, 0))
        layers.append((flow.pack_gated(*conv.weight.chunk(2)), pack(weight, bias)))
    return layers


def without_products(model: Flow) -> Flow:
    """A copy of the layers that run once a solve. It keeps neither the large weights nor their mapped file."""
    replacements: dict[int, object] = {}
    for module in model.modules():
        if isinstance(module, Mixed):
            replacements[id(module)] = nn.Identity()
    return copy.deepcopy(model, replacements)


def trial_velocity(model: FlowModel) -> Tensor:
    """One step on a few random frames."""
    sizes = model.sizes
    frames = TRIAL_PROMPT_FRAMES + TRIAL_NEW_FRAMES
    generator = torch.Generator().manual_seed(0)
    content = torch.randn(1, frames, sizes.content, generator=generator)
    prompt = torch.randn(1, sizes.mels, TRIAL_PROMPT_FRAMES, generator=generator)
    style = torch.randn(1, sizes.style, generator=generator)
    state = torch.randn(1, TRIAL_NEW_FRAMES, sizes.mels, generator=generator)
    step = [table[0] for table in model.timetable(torch.tensor([0.5]))]
    return model.velocity(state, model.given(content, prompt, style), model.turns(frames), None, *step)


def rows(x: Array) -> Array:
    """[sequences, frames, width] as [sequences * frames, width]."""
    return x.reshape(-1, x.shape[-1])


class Int16Flow:
    """A `FlowModel`."""

    kernels = "numba int16"

    def __init__(self, model: Flow) -> None:
        self.sizes = model.sizes
        width = model.sizes.width
        self.reach = model.wavenet.reach
        self.state_in = pack(model.cond_x_merge_linear.weight[:, : model.sizes.mels])
        self.blocks = [pack_block(block, width) for block in cast(list[DiTBlock], model.layers)]
        self.long_skip = pack_joined(model.skip_linear, width)
        self.wavenet = pack_wavenet(model.wavenet, width)
        self.wavenet_biases = torch.cat([cast(Tensor, conv.bias) for conv in model.wavenet.in_layers])
        # The WaveNet's signal, and beside it the start of its skip sum.
        entries = (model.conv1, model.res_projection)
        self.wavenet_in = pack(torch.cat([e.weight for e in entries]), torch.cat([e.bias for e in entries]))
        # Nothing lies between the last two layers, so they are one.
        last_weight = model.conv2.weight.double() @ model.final_linear.weight.double()
        last_bias = model.conv2.weight.double() @ model.final_linear.bias.double() + model.conv2.bias
        self.state_out = pack(last_weight.float(), last_bias.float())
        self.conditioning = without_products(model)
        self.trial_result = trial_velocity(model)

    def self_check(self) -> None:
        """Against what the float32 weights gave before they were dropped."""
        check_close("The flow model", trial_velocity(self), self.trial_result, TRIAL_BOUND)

    def given(self, content: Tensor, prompt: Tensor, style: Tensor) -> Tensor:
        return self.conditioning.given(content, prompt, style)

    def timetable(self, times: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As `Flow.timetable`, laid out for the kernels."""
        norms, biases, modulation = self.conditioning.timetable(times)
        biases = (biases + self.wavenet_biases).unflatten(1, (len(self.wavenet), -1))
        value_biases, gate_biases = biases.chunk(2, 2)
        shift, scale = modulation.chunk(2, 1)
        return norms, flow.interleave(value_biases, gate_biases, dim=2), torch.stack([1 + scale, shift], 1)

    def turns(self, frames: int) -> Tensor:
        """[frames, head size]: each position's cosines, then its sines."""
        turns = self.conditioning.turns(frames)
        return torch.cat([turns.real, turns.imag], 1)

    def velocity(
        self,
        x: Tensor,
        given: Tensor,
        turns: Tensor,
        mask: Tensor | None,
        norms: Tensor,
        biases: Tensor,
        modulation: Tensor,
    ) -> Tensor:
        """As `Flow.velocity`. Each segment runs alone and without its padding, so the batch cannot change it."""
        batch, new, mels = x.shape
        tables = [table.numpy() for table in (norms, biases, modulation)]
        out = np.zeros((GUIDANCE_ROWS, batch, new, mels), np.float32)
        for index in range(batch):
            frames = given.shape[1] if mask is None else int(mask[index].sum())
            conditions = given[index::batch, -frames:].numpy()
            state = to_array(x[index, -frames:])
            velocity = self.segment_velocity(state, conditions, turns[:frames].numpy(), *tables)
            out[:, index, -len(state) :] = velocity[..., :mels]
        return torch.from_numpy(out).flatten(0, 1)

    def segment_velocity(
        self, state: Array, conditions: Array, rotations: Array, norms: Array, biases: Array, modulation: Array
    ) -> Array:
        """From the state of the new frames, [new, mels], and the conditions, [2, frames, width]."""
        new = len(state)
        width = self.sizes.width
        y = empty(*conditions.shape)
        y[:] = conditions
        y[:, -new:] += flow.linear(empty(new, width), state, self.state_in)

        # After the last attention, nothing looks further than the WaveNet reaches.
        kept = min(new + self.reach, y.shape[1])
        y = self.transformer(y, rotations, norms, kept)
        hidden = empty(*y.shape)
        flow.linear(rows(hidden), rows(y), self.long_skip[0], norm=norms[-1], eps=RMS_NORM_EPS)
        hidden[:, -new:] += flow.linear(empty(new, width), state, self.long_skip[1])

        signal = empty(GUIDANCE_ROWS, kept, 2 * width)
        following = empty(*signal.shape)
        flow.linear(rows(signal), rows(hidden), self.wavenet_in)
        for (conv, mix), bias in zip(self.wavenet, biases, strict=True):
            flow.wavenet_layer(following, signal, conv, bias, mix)
            signal, following = following, signal

        skip_sum = signal[:, -new:, width:]
        centred = skip_sum - skip_sum.mean(2, keepdims=True)  # which makes an RMS norm a layer norm
        out = empty(GUIDANCE_ROWS, new, len(self.state_out.bias))
        flow.linear(rows(out), rows(centred), self.state_out, norm=modulation, eps=LAYER_NORM_EPS)
        return out

    def transformer(self, y: Array, rotations: Array, norms: Array, kept: int) -> Array:
        """The last `kept` frames of the blocks' output. Overwrites y, [2, frames, width]."""
        _, frames, width = y.shape
        qkv = empty(GUIDANCE_ROWS, frames, 3 * width)
        skips: list[Array] = []
        for index, block in enumerate(self.blocks):
            if block.skip_merge is not None:
                flow.linear(rows(y), rows(y), block.skip_merge[0])
                flow.linear(rows(y), rows(skips.pop()), block.skip_merge[1], residual=rows(y))
            flow.linear(rows(qkv), rows(y), block.qkv, norm=norms[2 * index], eps=RMS_NORM_EPS)
            if block is self.blocks[-1]:
                y = np.ascontiguousarray(y[:, -kept:])
            attended = flow_attention.attend(empty(*y.shape), qkv, rotations, self.sizes.heads)
            # In place of `attended`, since a skip connection may hold y.
            flow.linear(rows(attended), rows(attended), block.attention_out, residual=rows(y))
            y = attended
            flow.add_feed_forward(rows(y), norms[2 * index + 1], RMS_NORM_EPS, block.up, block.down)
            if index < len(self.blocks) // 2:
                skips.append(y)
        return y
