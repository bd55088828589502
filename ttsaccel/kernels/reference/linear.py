"""Matrix products with what surrounds them. The residual stream `x` is always float32."""

from torch import Tensor
from torch.nn import functional as F

from ttsaccel.kernels.reference import cpu_linear
from ttsaccel.kernels.weights import Linear, Norm


def normalise(x: Tensor, norm: Norm) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], norm.weight, norm.bias, norm.eps)


def product(x: Tensor, linear: Linear) -> Tensor:
    dtype, weight = linear.bias.dtype, linear.weight
    if linear.scale is not None:  # scaled first: sums of raw int8 values overflow float16
        weight = (weight * linear.scale[:, None]).to(dtype)
    if cpu_linear.applies(weight):
        return cpu_linear.linear(x.to(dtype), weight, linear.bias)
    return F.linear(x.to(dtype), weight, linear.bias)


def norm_qkv(x: Tensor, norm: Norm, linear: Linear, kv: Tensor, cells: Tensor) -> Tensor:
    """Returns [rows, 3, heads, size], and writes keys and values to kv [2, heads, cells, size]."""
    qkv = product(normalise(x, norm), linear).view(len(x), 3, kv.shape[1], -1)
    kv[:, :, cells] = qkv[:, 1:].permute(1, 2, 0, 3)
    return qkv


def norm_gelu(x: Tensor, norm: Norm, linear: Linear) -> Tensor:
    return F.gelu(product(normalise(x, norm), linear), approximate="tanh")


def add_linear(x: Tensor, y: Tensor, linear: Linear) -> None:
    x += product(y, linear)


def head(x: Tensor, linear: Linear) -> Tensor:
    return product(x, linear).float()
