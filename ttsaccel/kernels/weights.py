"""A transformer's weights, as kernels take them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Place = Callable[[Tensor, torch.device, torch.dtype], Tensor]


def own_copy(tensor: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Contiguous, and never a view: one view would keep a whole checkpoint file mapped."""
    return tensor.detach().to(device, dtype, copy=True).contiguous()


def borrow(tensor: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """The same storage, unless the device or the type differs."""
    return tensor.detach().to(device, dtype)


def borrow_contiguous(tensor: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    return borrow(tensor, device, dtype).contiguous()


class Norm(NamedTuple):
    """A layer norm.

    Args:
        weight: The gain, [width].
        bias: The shift, [width].
        eps: Added to the variance.
    """

    weight: Tensor
    bias: Tensor
    eps: float

    def to(self, device: torch.device) -> "Norm":
        """Return a float32 copy on that device."""
        weight = own_copy(self.weight, device, torch.float32)
        bias = own_copy(self.bias, device, torch.float32)
        return Norm(weight, bias, self.eps)


class Linear(NamedTuple):
    """A matrix and its bias, as in `torch.nn.Linear`.

    Args:
        weight: [outputs, inputs].
        bias: [outputs].
        scale: [outputs], when the engine has quantised the weight to int8.
    """

    weight: Tensor
    bias: Tensor
    scale: Tensor | None = None

    def to(self, device: torch.device, dtype: torch.dtype, int8: bool = False, place: Place = own_copy) -> "Linear":
        """Move the weights.

        Args:
            device: Where to put them.
            dtype: The type of the bias, and of the matrix unless it is quantised.
            int8: Whether to quantise the matrix.
            place: Copies or borrows a matrix that is not quantised.

        Returns:
            The moved weights.
        """
        bias = own_copy(self.bias, device, dtype)
        if int8:
            weight, scale = quantise(self.weight.detach().to(device))
            return Linear(weight.contiguous(), bias, scale)
        return Linear(place(self.weight, device, dtype), bias)


class Layer(NamedTuple):
    """A pre-norm transformer layer.

    Args:
        attention_norm: The norm before attention.
        qkv: To queries, keys and values, in that order.
        project: From attention's output back to the residual stream.
        mlp_norm: The norm before the MLP.
        up: The MLP's first matrix, which tanh GELU follows.
        down: The MLP's second matrix.
    """

    attention_norm: Norm
    qkv: Linear
    project: Linear
    mlp_norm: Norm
    up: Linear
    down: Linear

    def to(self, device: torch.device, dtype: torch.dtype, int8: bool, place: Place = own_copy) -> "Layer":
        """Return the layer moved as `Linear.to` describes. Its norms stay in float32."""
        return Layer(
            attention_norm=self.attention_norm.to(device),
            qkv=self.qkv.to(device, dtype, int8, place),
            project=self.project.to(device, dtype, int8, place),
            mlp_norm=self.mlp_norm.to(device),
            up=self.up.to(device, dtype, int8, place),
            down=self.down.to(device, dtype, int8, place),
        )


def quantise(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return a matrix as symmetric int8, and a scale for each of its outputs."""
    scale = weight.abs().amax(1).float().clamp_min(1e-30) / 127
    return (weight / scale[:, None]).round_().to(torch.int8), scale
