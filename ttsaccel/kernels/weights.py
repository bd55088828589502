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
    weight: Tensor
    bias: Tensor
    eps: float

    def to(self, device: torch.device) -> "Norm":
        weight, bias = (own_copy(t, device, torch.float32) for t in self[:2])
        return Norm(weight, bias, self.eps)


class Linear(NamedTuple):
    weight: Tensor  # [outputs, inputs]
    bias: Tensor
    scale: Tensor | None = None  # [outputs], when the weight is int8

    def to(self, device: torch.device, dtype: torch.dtype, int8: bool = False, place: Place = own_copy) -> "Linear":
        bias = own_copy(self.bias, device, dtype)
        if int8:
            weight, scale = quantise(self.weight.detach().to(device))
            return Linear(weight.contiguous(), bias, scale)
        return Linear(place(self.weight, device, dtype), bias)


class Layer(NamedTuple):
    attention_norm: Norm
    qkv: Linear
    project: Linear
    mlp_norm: Norm
    up: Linear
    down: Linear

    def to(self, device: torch.device, dtype: torch.dtype, int8: bool, place: Place = own_copy) -> "Layer":
        def move(linear: Linear) -> Linear:
            return linear.to(device, dtype, int8, place)

        first, second = self.attention_norm.to(device), self.mlp_norm.to(device)
        return Layer(first, move(self.qkv), move(self.project), second, move(self.up), move(self.down))


def quantise(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Symmetric int8, with one scale an output."""
    scale = weight.abs().amax(1).float().clamp_min(1e-30) / 127
    return (weight / scale[:, None]).round_().to(torch.int8), scale
