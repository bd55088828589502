"""Packs a transformer for `forward`, and runs it on several threads."""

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
    return -(-size // CHANNELS) * CHANNELS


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
    def __init__(self, layers: Sequence[Layer], norms: Sequence[Norm], head: Linear, heads: int) -> None:
        (self.vocab, width), inner = head.weight.shape, padded(len(layers[0].up.bias))
        self.head_size = padded(width // heads)
        width, joined, vocab = padded(width), heads * self.head_size, padded(self.vocab)
        shapes = [(width, 3 * joined), (joined, width), (width, inner), (inner, width)] * len(layers)
        inputs, outputs = np.array([*shapes, (width, vocab), (width, vocab)], np.int64).T
        kinds = [fw.QKV, fw.PROJECT, fw.UP, fw.DOWN] * len(layers) + [fw.HEAD, fw.HEAD_REST]
        starts = [np.cumsum(sizes) - sizes for sizes in (inputs * outputs, outputs)]
        every_norm = [*(n for layer in layers for n in (layer.attention_norm, layer.mlp_norm)), *norms]
        self.model = fw.PackedWeights(
            stages=np.column_stack([kinds, inputs, outputs, *starts]),
            weights=aligned(int(inputs @ outputs) + PREFETCH),
            scales=np.empty(outputs.sum(), np.float32),
            biases=np.empty(outputs.sum(), np.float32),
            norms=torch.stack([torch.stack(n.to(torch.device("cpu"))[:2]) for n in every_norm]).numpy(),
            eps=np.array([norm.eps for norm in every_norm]),
        )
        for index, layer in enumerate(layers):
            for kind, linear in enumerate((layer.qkv, layer.project, layer.up, layer.down)):
                self._store(4 * index + kind, linear, heads)
        # An int8 head is the one large loss of quality, so a second matrix holds the remainder.
        head = Linear(head.weight.detach().cpu().float(), head.bias)
        coarse, scale = quantise(head.weight)
        self._store(-2, head, heads)
        self._store(-1, Linear(head.weight - coarse * scale[:, None], torch.zeros(self.vocab)), heads)
        self.threads = torch.get_num_threads()

    def _store(self, stage: int, linear: Linear, heads: int) -> None:
        kind, inputs, outputs, weight_at, scale_at = self.model.stages[stage]
        weight, scale = quantise(linear.weight.detach().cpu())
        bias = linear.bias.detach().cpu().float()
        if kind == fw.QKV:  # fold the softmax's scale into the queries
            width = len(bias) // 3
            factors = torch.where(torch.arange(3 * width) < width, (width // heads) ** -0.5, 1.0)
            scale, bias = scale * factors, bias * factors
        weight = widen(weight, 1, heads if kind == fw.PROJECT else 1)
        weight, scale, bias = (widen(t, 0, 3 * heads if kind == fw.QKV else 1) for t in (weight, scale, bias))
        pack(weight, torch.from_numpy(self.model.weights[weight_at:][: inputs * outputs]))
        self.model.scales[scale_at:][:outputs] = scale.numpy()
        self.model.biases[scale_at:][:outputs] = bias.numpy()

    def __call__(
        self, x: Tensor, kv: Tensor, cells: Tensor, history: Tensor, starts: Array, lengths: Array, logits: bool
    ) -> tuple[Tensor, Tensor]:
        """Hidden states, and logits if asked for. Overwrites `x`. See `forward.Batch`."""
        rows, stages = len(x), self.model.stages
        widest = stages[: len(stages) if logits else 4, 2].max()
        deepest = stages[:4, 1].max()
        arranged_rows = rows if many_rows.GAINS and rows >= many_rows.FEWEST_ROWS else 0
        batch = fw.ForwardBatch(
            x=x.numpy(),
            y=np.empty((rows, widest), np.float32),
            normed=np.empty(x.shape, np.float32),
            inputs=np.zeros((rows, deepest + 32), np.int16),  # 32: rows in other cache sets
            input_scales=np.empty(rows, np.float32),
            arranged=many_rows.new_inputs(arranged_rows, deepest),
            kv=kv.numpy().view(np.int16),
            cells=cells.numpy(),
            history=history.numpy().ravel(),
            starts=starts.astype(np.int64),
            lengths=lengths.astype(np.int64),
        )
        threads = min(self.threads, 1 + rows * len(self.model.weights) // WORK_FOR_A_THREAD)
        floats = padded(max(lengths.max(), fw.BLOCK_FLOATS + many_rows.WIDENED_FLOATS)) + 32
        scratch = aligned(4 * threads * floats).view(np.float32).reshape(threads, floats)
        together(fw.forward, (self.model, batch, logits, threads), scratch)
        return torch.from_numpy(batch.normed), torch.from_numpy(batch.y[:, : self.vocab])
