"""Mixed precision: products run in the weights' type, and everything between them in float32."""

import platform
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ttsaccel.kernels.torch_attention import without_cudnn_attention
from ttsaccel.models.checkpoint import Mixed
from ttsaccel.models.indextts.nets.any_length import AnyLengthConv1d

ONEDNN_LINEAR: Any = getattr(torch.ops.mkldnn, "_linear_pointwise", None)  # not every build of torch has it
ONEDNN = platform.machine().lower() in ("x86_64", "amd64") and ONEDNN_LINEAR is not None
FEWEST_ROWS = 16  # in a product that goes to oneDNN
QUERIES_AT_ONCE = 512  # their scores stay in cache


def takes_onednn(x: Tensor) -> bool:
    """torch gives float32 products to MKL, which leaves an AMD processor's wide vectors unused."""
    has_enough_rows = x.numel() >= FEWEST_ROWS * x.shape[-1]
    return ONEDNN and x.is_cpu and x.dtype == torch.float32 and has_enough_rows and not x.requires_grad


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if takes_onednn(x):
        return ONEDNN_LINEAR(x.contiguous(), weight.contiguous(), bias, "none", [], "")
    return F.linear(x, weight, bias)


class MixedLinear(nn.Linear, Mixed):
    def forward(self, input: Tensor) -> Tensor:
        return product(input.to(self.weight.dtype), self.weight, self.bias).float()


class Conv(AnyLengthConv1d, Mixed):
    """Keeps the length."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        dilation: int = 1,
        groups: int = 1,
        mode: Literal["zeros", "reflect"] = "zeros",
    ) -> None:
        padding = dilation * (size // 2)
        super().__init__(inputs, outputs, size, padding=padding, dilation=dilation, groups=groups, padding_mode=mode)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.to(self.weight.dtype)).float()


class Upsample(nn.ConvTranspose1d, Mixed):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return super().forward(input.to(self.weight.dtype)).float()


class BatchNorm(nn.Module):
    """With stored statistics, over dimension 1."""

    def __init__(self, channels: int, affine: bool = True) -> None:
        super().__init__()
        self.running_mean = parameter(channels)
        self.running_var = parameter(channels)
        self.weight = parameter(channels) if affine else None
        self.bias = parameter(channels) if affine else None

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)


def parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))


class Table(nn.Module):
    """An embedding's weight, without the slow initialisation."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.weight = parameter(*shape)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    heads: int,
    dtype: torch.dtype,
    scale: float | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """Multi-head attention on [batch, length, width], with every position looking both ways."""
    q = split_heads(q.to(dtype), heads)
    k = split_heads(k.to(dtype), heads)
    v = split_heads(v.to(dtype), heads)
    if mask is None and takes_onednn(q) and q.shape[2] > QUERIES_AT_ONCE:
        return attend_in_blocks(q, k, v, scale)
    with without_cudnn_attention():
        attended = F.scaled_dot_product_attention(q, k, v, mask, scale=scale)
    return attended.transpose(1, 2).flatten(2)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[batch, length, width] to [batch, heads, length, head size]."""
    return x.unflatten(2, (heads, -1)).transpose(1, 2)


def attend_in_blocks(q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
    """Attend with oneDNN's products, one head and one block of queries at a time."""
    batch, heads, length, head_size = q.shape
    q = q * (scale or head_size**-0.5)
    out = v.new_empty(batch, length, heads, v.shape[3])
    for row, head in np.ndindex(batch, heads):
        keys = k[row, head].contiguous()
        values = v[row, head].T.contiguous()
        blocks = []
        for queries in q[row, head].split(QUERIES_AT_ONCE):
            weights = product(queries, keys).softmax(1)
            blocks.append(product(weights, values))
        out[row, :, head] = torch.cat(blocks)
    return out.flatten(2)


def check_close(what: str, ours: Tensor, expected: Tensor, bound: float) -> None:
    """For a self-check: raises unless the relative error is within the bound."""
    distance = torch.linalg.vector_norm(ours - expected)
    size = torch.linalg.vector_norm(expected)
    if not distance <= bound * size:
        raise RuntimeError(f"{what} differs from its reference implementation by {distance / size:.1%}.")
