"""Packs a transformer for `forward`, and runs it on several threads."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.kernels.numba_ops import forward as fw
from ttsaccel.kernels.numba_ops import many_rows
from ttsaccel.kernels.numba_ops.intrinsics import CHANNELS
from ttsaccel.kernels.numba_ops.jit import Array
from ttsaccel.kernels.numba_ops.linear import PREFETCH, pack
from ttsaccel.kernels.numba_ops.threads import together
from ttsaccel.kernels.weights import Layer, Linear, Norm, quantise

WORK_FOR_A_THREAD = 8_000_000  # multiplications; for fewer, waking it costs more than it saves


def padded(size: int) -> int:
    return math.ceil(size / CHANNELS) * CHANNELS


def aligned(size: int) -> Array:
    """From numpy, which asks for huge pages, and starting on a cache line."""
    block = np.empty(size + 64, np.int8)
    return block[-block.ctypes.data % 64 :][:size]


def widen(tensor: Tensor, dim: int, groups: int = 1) -> Tensor:
    """Pads each of `groups` equal parts of a dimension with zeros to a multiple of CHANNELS."""
    size = tensor.shape[dim] // groups
    if size == padded(size):
        return tensor
    parts = tensor.movedim(dim, -1).unflatten(-1, (groups, size))
    return F.pad(parts, (0, padded(size) - size)).flatten(-2).movedim(-1, dim)


class Transformer:
    """A transformer with int8 weights, packed for the Numba kernels.

    Args:
        layers: Its layers, in a float type.
        norms: The norms before the head.
        head: From a hidden state to logits.
        heads: How many attention heads a layer has.
    """

    def __init__(self, layers: Sequence[Layer], norms: Sequence[Norm], head: Linear, heads: int) -> None:
        self.vocab, width = head.weight.shape
        self.head_size = padded(width // heads)
        width = padded(width)
        inner = padded(len(layers[0].up.bias))
        all_heads = heads * self.head_size
        vocab = padded(self.vocab)
        # Each stage's kind, inputs and outputs.
        layer_stages = [
            (fw.QKV, width, 3 * all_heads),
            (fw.PROJECT, all_heads, width),
            (fw.UP, width, inner),
            (fw.DOWN, inner, width),
        ]
        head_stages = [(fw.HEAD, width, vocab), (fw.HEAD_REST, width, vocab)]
        kinds, inputs, outputs = np.array(layer_stages * len(layers) + head_stages, np.int64).T
        sizes = inputs * outputs
        weight_starts = np.cumsum(sizes) - sizes
        scale_starts = np.cumsum(outputs) - outputs

        all_norms = []
        for layer in layers:
            all_norms += [layer.attention_norm, layer.mlp_norm]
        all_norms = [norm.to(torch.device("cpu")) for norm in [*all_norms, *norms]]
        self.model = fw.PackedWeights(
            stages=np.column_stack([kinds, inputs, outputs, weight_starts, scale_starts]),
            weights=aligned(int(sizes.sum()) + PREFETCH),
            scales=np.empty(outputs.sum(), np.float32),
            biases=np.empty(outputs.sum(), np.float32),
            norms=torch.stack([torch.stack([norm.weight, norm.bias]) for norm in all_norms]).numpy(),
            eps=np.array([norm.eps for norm in all_norms]),
        )
        for index, layer in enumerate(layers):
            for kind, linear in enumerate((layer.qkv, layer.project, layer.up, layer.down)):
                self._store(4 * index + kind, linear, heads)
        # An int8 head is the one large loss of quality, so a second matrix holds the remainder.
        head = Linear(head.weight.detach().cpu().float(), head.bias)
        coarse, scale = quantise(head.weight)
        self._store(-2, head, heads)
        remainder = head.weight - coarse * scale[:, None]
        self._store(-1, Linear(remainder, torch.zeros(self.vocab)), heads)
        self.threads = torch.get_num_threads()

    def _store(self, stage: int, linear: Linear, heads: int) -> None:
        """Quantise and pack one matrix."""
        kind, inputs, outputs, weight_at, scale_at = self.model.stages[stage]
        weight, scale = quantise(linear.weight.detach().cpu())
        bias = linear.bias.detach().cpu().float()
        if kind == fw.QKV:  # fold the softmax's scale into the queries
            width = len(bias) // 3
            factors = torch.where(torch.arange(3 * width) < width, (width // heads) ** -0.5, 1.0)
            scale = scale * factors
            bias = bias * factors
        input_groups = heads if kind == fw.PROJECT else 1
        output_groups = 3 * heads if kind == fw.QKV else 1
        weight = widen(widen(weight, 1, input_groups), 0, output_groups)
        scale = widen(scale, 0, output_groups)
        bias = widen(bias, 0, output_groups)
        pack(weight, torch.from_numpy(self.model.weights[weight_at:][: inputs * outputs]))
        self.model.scales[scale_at:][:outputs] = scale.numpy()
        self.model.biases[scale_at:][:outputs] = bias.numpy()

    def __call__(
        self, x: Tensor, kv: Tensor, slots: Tensor, slot_table: Tensor, starts: Array, lengths: Array, logits: bool
    ) -> tuple[Tensor, Tensor]:
        """Run the transformer on some rows, each of which is one position of a sequence.

        Args:
            x: The inputs, [rows, width]. It is overwritten.
            kv: The KV cache.
            slots: The slot that each row writes.
            slot_table: Read flat: row r attends to the slots `slot_table[starts[r]:][:lengths[r]]`.
            starts: [rows].
            lengths: [rows].
            logits: Whether to run the head.

        Returns:
            The hidden states, and the logits if they were asked for.
        """
        rows = len(x)
        stages = self.model.stages
        used_stages = stages if logits else stages[:4]  # all layers are alike
        widest = used_stages[:, fw.OUTPUTS].max()
        deepest = stages[:4, fw.INPUTS].max()
        arranged_rows = rows if many_rows.GAINS and rows >= many_rows.FEWEST_ROWS else 0
        batch = fw.ForwardBatch(
            x=x.numpy(),
            y=np.empty((rows, widest), np.float32),
            normed=np.empty(x.shape, np.float32),
            inputs=np.zeros((rows, deepest + 32), np.int16),  # 32: rows in other cache sets
            input_scales=np.empty(rows, np.float32),
            arranged=many_rows.new_inputs(arranged_rows, deepest),
            kv=kv.numpy().view(np.int16),
            slots=slots.numpy(),
            slot_table=slot_table.numpy().ravel(),
            starts=starts.astype(np.int64),
            lengths=lengths.astype(np.int64),
        )
        threads = min(self.threads, 1 + rows * len(self.model.weights) // WORK_FOR_A_THREAD)
        floats = padded(max(lengths.max(), fw.BLOCK_FLOATS + many_rows.WIDENED_FLOATS)) + 32
        scratch = aligned(4 * threads * floats).view(np.float32).reshape(threads, floats)
        together(fw.forward, (self.model, batch, logits, threads), scratch)
        return torch.from_numpy(batch.normed), torch.from_numpy(batch.y[:, : self.vocab])
