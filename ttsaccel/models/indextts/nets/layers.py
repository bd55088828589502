"""Mixed precision: products run in the weights' type, and everything between them in float32."""

import platform
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ttsaccel.models.checkpoint import Mixed

ONEDNN = platform.machine().lower() in ("x86_64", "amd64") and hasattr(torch.ops.mkldnn, "_linear_pointwise")
QUERIES_AT_ONCE = 512  # their scores stay in cache


def takes_onednn(x: Tensor) -> bool:
    """torch gives float32 products to MKL, which leaves an AMD processor's wide vectors unused."""
    return ONEDNN and x.is_cpu and x.dtype == torch.float32 and x.numel() >= 16 * x.shape[-1] and not x.requires_grad


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if takes_onednn(x):
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight.contiguous(), bias, "none", [], "")
    return F.linear(x, weight, bias)


class MixedLinear(nn.Linear, Mixed):
    def forward(self, input: Tensor) -> Tensor:
        return product(input.to(self.weight.dtype), self.weight, self.bias).float()


class Conv(nn.Conv1d, Mixed):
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
        super().__init__(inputs, outputs, size, 1, dilation * (size // 2), dilation, groups, True, mode)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.to(self.weight.dtype)).float()


class Upsample(nn.ConvTranspose1d, Mixed):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return super().forward(input.to(self.weight.dtype)).float()


class BatchNorm(nn.Module):
    """With stored statistics, over dimension 1."""

    def __init__(self, channels: int, affine: bool = True) -> None:
        super().__init__()
        self.running_mean, self.running_var = parameter(channels), parameter(channels)
        self.weight, self.bias = (parameter(channels) if affine else None for _ in range(2))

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
    """On [batch, length, width], with every position looking both ways."""
    q, k, v = (t.to(dtype).unflatten(2, (heads, -1)).transpose(1, 2) for t in (q, k, v))
    if mask is None and takes_onednn(q) and q.shape[2] > QUERIES_AT_ONCE:
        q, out = q * (scale or q.shape[3] ** -0.5), v.new_empty(len(q), q.shape[2], heads, v.shape[3])
        for row, head in np.ndindex(len(q), heads):
            keys, values = k[row, head].contiguous(), v[row, head].T.contiguous()
            parts = [product(product(part, keys).softmax(1), values) for part in q[row, head].split(QUERIES_AT_ONCE)]
            out[row, :, head] = torch.cat(parts)
        return out.flatten(2)
    return F.scaled_dot_product_attention(q, k, v, mask, scale=scale).transpose(1, 2).flatten(2)


def check_close(what: str, ours: Tensor, expected: Tensor, bound: float) -> None:
    """For a self-check: raises unless the relative error is within the bound."""
    distance = torch.linalg.vector_norm(ours - expected)
    size = torch.linalg.vector_norm(expected)
    if not distance <= bound * size:
        raise RuntimeError(f"{what} differs from its reference implementation by {distance / size:.1%}.")
