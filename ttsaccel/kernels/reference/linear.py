"""Matrix products with what surrounds them. The residual stream `x` is always float32."""

from torch import Tensor
from torch.nn import functional as F

from ttsaccel.kernels.reference import cpu_linear
from ttsaccel.kernels.weights import Linear, Norm


def normalise(x: Tensor, norm: Norm) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], norm.weight, norm.bias, norm.eps)


def product(x: Tensor, linear: Linear) -> Tensor:
    dtype = linear.bias.dtype
    weight = linear.weight
    if linear.scale is not None:  # scaled first: sums of raw int8 values overflow float16
        weight = (weight * linear.scale[:, None]).to(dtype)
    if cpu_linear.applies(weight):
        return cpu_linear.linear(x.to(dtype), weight, linear.bias)
    return F.linear(x.to(dtype), weight, linear.bias)


def norm_qkv(x: Tensor, norm: Norm, linear: Linear, kv: Tensor, slots: Tensor) -> Tensor:
    """Normalise, project to queries, keys and values, and write the last two to the KV cache.

    Args:
        x: The residual stream, [rows, width].
        norm: The norm before attention.
        linear: The projection.
        kv: One layer's cache, [2, heads, slots, size].
        slots: The slot of each row.

    Returns:
        [rows, 3, heads, size].
    """
    qkv = product(normalise(x, norm), linear).view(len(x), 3, kv.shape[1], -1)
    kv[:, :, slots] = qkv[:, 1:].permute(1, 2, 0, 3)
    return qkv


def norm_gelu(x: Tensor, norm: Norm, linear: Linear) -> Tensor:
    """Return the MLP's activations: a norm, a product and tanh GELU."""
    return F.gelu(product(normalise(x, norm), linear), approximate="tanh")


def add_linear(x: Tensor, y: Tensor, linear: Linear) -> None:
    """Add the projection of `y` to the residual stream `x`, in place."""
    x += product(y, linear)


def head(x: Tensor, linear: Linear) -> Tensor:
    """Return float32 logits."""
    return product(x, linear).float()
