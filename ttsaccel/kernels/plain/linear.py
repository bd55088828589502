"""Matrix products with what surrounds them. The residual stream `x` is always float32."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.kernels.weights import Linear, Norm

FEW_ROWS = 3  # from here down, a product in slices is the faster
SLICE = 64  # rows of a matrix as it lies in memory
LARGE = 1 << 19  # weights; a smaller matrix is done before its slices are set up


def normalise(x: Tensor, norm: Norm) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], norm.weight, norm.bias, norm.eps)


def gains_from_slices(x: Tensor, weight: Tensor) -> bool:
    """For a few rows MKL repacks the whole matrix, or on AMD's processors uses one thread. Its batches do neither."""
    uses_mkl = x.is_cpu and weight.dtype == torch.float32 and torch.backends.mkl.is_available()
    return uses_mkl and len(x) <= FEW_ROWS and weight.numel() >= LARGE and weight.shape[1] % SLICE == 0


def sliced_product(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.linear` as a batch of products, each of which reads one unbroken stretch of the weights."""
    if weight.stride(1) != 1:  # stored input-first, as GPT-2 has them
        inputs = x.unflatten(1, (-1, SLICE)).transpose(0, 1)  # [slices, rows, SLICE]
        return torch.bmm(inputs, weight.T.unflatten(0, (-1, SLICE))).sum(0).add_(bias)
    slices = len(weight) // SLICE
    whole = slices * SLICE
    outputs = torch.bmm(weight[:whole].unflatten(0, (slices, SLICE)), x.T.expand(slices, -1, -1))
    rest = F.linear(x, weight[whole:])
    return torch.cat([outputs.flatten(0, 1).T, rest], 1).contiguous().add_(bias)


def product(x: Tensor, linear: Linear) -> Tensor:
    dtype, weight = linear.bias.dtype, linear.weight
    if linear.scale is not None:  # scaled first: sums of raw int8 values overflow float16
        weight = (weight * linear.scale[:, None]).to(dtype)
    if gains_from_slices(x, weight):
        return sliced_product(x.to(dtype), weight, linear.bias)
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
