"""The flow model for a GPU: segments packed end to end, with one fused kernel between each two products.

A step has two halves, and the shapes of each depend on one number alone. The transformer takes every frame.
The WaveNet takes only each segment's *window*: its new frames, as much of the prompt as can reach them, and the
convolutions' reflected padding on both sides. Where segments begin and end is data on the device.
"""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.accel.devices import upload
from ttsaccel.kernels.audio_ops import FlowOps
from ttsaccel.models.indextts.nets.channels_last import convolve, convolve_unplanned, store_channels_last
from ttsaccel.models.indextts.nets.flow import Flow
from ttsaccel.models.indextts.nets.solver import GUIDANCE, FlowInput, schedule

MOST_SEGMENTS = 7  # in a batch. The padding after them is an eighth segment


def window(model: Flow, segment: FlowInput) -> np.ndarray:
    """Return the frame of the segment that each row of its window holds."""
    frames = segment.content.shape[1]
    first = max(0, frames - segment.noise.shape[2] - model.wavenet.reach)
    return np.pad(np.arange(first, frames), model.sizes.wavenet_kernel // 2, mode="reflect")


class PackedFlow:
    """A flow model's step, and the buffers that it reads and writes. They never move, so graphs can hold them.

    Args:
        model: The loaded flow model, whose layers it shares.
        ops: `kernels.triton_ops`, or `kernels.reference` for the reference implementations.
        capacity: The most frames, and the most rows of windows, in a batch.
    """

    def __init__(self, model: Flow, ops: FlowOps, capacity: int) -> None:
        self.model: Any = model
        self.ops = ops
        self.dtype = model.skip_linear.weight.dtype
        self.device = model.skip_linear.weight.device
        convs = cast(list[Any], self.model.wavenet.in_layers)
        for layer in convs:
            store_channels_last(layer)
        self.conv_biases = torch.stack([layer.bias for layer in convs]).float()

        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(shape, dtype=dtype, device=self.device)

        sizes = model.sizes
        # By frame. The 2 is for the frame with its conditions, and then without.
        self.state = zeros(capacity, sizes.mels)  # zero in the prompts
        no_conditions = model.project_conditions(
            zeros(1, 1, sizes.content), zeros(1, sizes.mels, 1), zeros(1, sizes.style)
        )
        self.given = no_conditions.repeat(capacity, 2, 1)  # `load` fills only the first of the two
        self.turns_by_position = torch.view_as_real(model.turns(capacity)).to(self.device)
        self.turns = torch.zeros_like(self.turns_by_position)
        self.hidden = zeros(capacity, 2, sizes.width, dtype=self.dtype)  # the result of `transformer`
        self.bounds = zeros(MOST_SEGMENTS + 2, dtype=torch.int32)
        # By row of the windows.
        self.window_frames = zeros(capacity, dtype=torch.int64)
        self.window_sources = zeros(capacity, dtype=torch.int64)  # the row that it reflects, or itself
        self.velocity = zeros(capacity, sizes.mels)  # the result of `wavenet`
        # The current step's rows of `timetable`.
        self.norms = zeros(2 * sizes.depth + 1, 2, sizes.width)
        self.gate_biases = zeros(sizes.wavenet_depth, 2 * sizes.width)
        self.last_norm = zeros(2, sizes.width)

    def load(self, segments: list[FlowInput], frames: int, rows: int) -> tuple[Tensor, Tensor]:
        """Fill the buffers with a batch.

        Args:
            segments: At most `MOST_SEGMENTS`.
            frames: Their frames in all, or more for padding.
            rows: The rows of their windows in all, or more for padding.

        Returns:
            Where the new frames are in `state`, and where they are in `velocity`, in order.
        """
        bounds = np.full(len(self.bounds), frames, np.int64)
        window_frames = np.zeros(rows, np.int64)
        window_sources = np.arange(rows, dtype=np.int64)
        new_frames = []
        new_rows = []
        margin = self.model.sizes.wavenet_kernel // 2
        self.state[:frames].zero_()
        start = 0
        first_row = 0
        for index, segment in enumerate(segments):
            end = start + segment.content.shape[1]
            new = segment.noise.shape[2]
            bounds[index] = start
            self.state[end - new : end].copy_(segment.noise[0].T)
            self.given[start:end, 0].copy_(self.model.project_conditions(*segment[:3])[0])
            self.turns[start:end].copy_(self.turns_by_position[: end - start])

            held = window(self.model, segment)
            end_row = first_row + len(held)
            window_frames[first_row:end_row] = start + held
            window_sources[first_row:end_row] = first_row + margin + held - held[margin]
            new_frames.append(np.arange(end - new, end))
            new_rows.append(np.arange(end_row - margin - new, end_row - margin))
            start = end
            first_row = end_row
        bounds[len(segments)] = start
        self.given[start:frames, 0].zero_()

        tables = [bounds, window_frames, window_sources, np.concatenate(new_frames), np.concatenate(new_rows)]
        together = upload(torch.from_numpy(np.concatenate(tables)), self.device)
        uploaded = together.split([len(table) for table in tables])
        self.bounds.copy_(uploaded[0])
        self.window_frames[:rows].copy_(uploaded[1])
        self.window_sources[:rows].copy_(uploaded[2])
        return uploaded[3], uploaded[4]

    def timetable(self, steps: int) -> list[tuple[Tensor, ...]]:
        """Return how long each step is, and then its arguments for `set_time`."""
        times, spans = schedule(steps)
        norms, biases, modulation = self.model.timetable(upload(times, self.device))
        gate_biases = biases.view(-1, *self.conv_biases.shape) + self.conv_biases
        shift, scale = modulation.chunk(2, 1)
        last_norm = torch.stack([1 + scale, shift], 1)
        return list(zip(spans, norms, gate_biases, last_norm, strict=True))

    def set_time(self, norms: Tensor, gate_biases: Tensor, last_norm: Tensor) -> None:
        self.norms.copy_(norms)
        self.gate_biases.copy_(gate_biases)
        self.last_norm.copy_(last_norm)

    def transformer(self, frames: int) -> Tensor:
        """Run the first half of a step, and return the part of `hidden` that it has filled."""
        model = self.model
        ops = self.ops
        state_weight = model.cond_x_merge_linear.weight[:, : model.sizes.mels]
        # A product joins the residual stream in the kernel that follows it.
        residual = self.given[:frames] + F.linear(self.state[:frames], state_weight)[:, None]
        product = None
        skips: list[Tensor] = []
        for index, block in enumerate(model.layers):
            if hasattr(block, "skip_in_linear"):
                assert product is not None
                product = linear(block.skip_in_linear, ops.add_concat(residual, product, skips.pop()))
                residual, normed = ops.add_norm(None, product, self.norms[2 * index], self.dtype)
            else:
                residual, normed = ops.add_norm(residual, product, self.norms[2 * index], self.dtype)
                if index > 0:
                    skips.append(residual)  # the output of the block before
            product = self.attention(block, normed)
            residual, normed = ops.add_norm(residual, product, self.norms[2 * index + 1], self.dtype)
            product = linear(block.w2, ops.swiglu(linear(block.w1, normed), linear(block.w3, normed)))
        _, normed = ops.add_norm(residual, product, self.norms[-1], self.dtype)
        return self.hidden[:frames].copy_(normed)

    def attention(self, block: Any, normed: Tensor) -> Tensor:
        frames = len(normed)
        qkv = linear(block.wqkv, normed).view(frames, 2, 3, block.heads, -1)
        qk = self.ops.rotate(qkv, self.turns[:frames])
        return linear(block.wo, self.ops.packed_attention(qk, qkv, self.bounds))

    def wavenet(self, rows: int, is_fixed_size: bool = True) -> Tensor:
        """Run the second half of a step, with guidance, and return the part of `velocity` that it has filled."""
        model = self.model
        apply_conv = convolve if is_fixed_size else convolve_unplanned
        frames = self.window_frames[:rows]
        hidden = self.hidden.index_select(0, frames).transpose(0, 1)  # [2, rows, width]
        state = self.state.index_select(0, frames).to(self.dtype).expand(2, -1, -1)
        merged = linear(model.skip_linear, torch.cat([hidden, state], 2))
        narrowed = linear(model.conv1, merged)
        residual = narrowed.float()
        skips = linear(model.res_projection, merged).float()
        layers = zip(model.wavenet.in_layers, model.wavenet.res_skip_layers, self.gate_biases, strict=True)
        for conv, mix, bias in layers:
            gated = self.ops.wavenet_gate(apply_conv(conv, narrowed), bias, self.window_sources[:rows])
            product = F.linear(gated, mix.weight[:, :, 0], mix.bias)
            if product.shape == skips.shape:  # the last layer has only a skip connection
                skips = skips + product
            else:
                residual, skips, narrowed = self.ops.wavenet_add(residual, skips, product)
        scale, shift = self.last_norm
        normed = F.layer_norm(skips, scale.shape, scale, shift, 1e-6)
        guided, free = model.conv2(model.final_linear(normed))
        return torch.lerp(free, guided, 1 + GUIDANCE, out=self.velocity[:rows])


def linear(layer: Any, x: Tensor) -> Tensor:
    """Apply a layer without the casts that its own `forward` puts around the product."""
    return F.linear(x, layer.weight, layer.bias)
