"""What the fused flow model and vocoder need of a module of kernels. `reference` documents each function."""

from typing import Protocol

import torch
from torch import Tensor

from ttsaccel.kernels.reference.vocoder import SnakeWeights


class FlowOps(Protocol):
    def add_norm(
        self, residual: Tensor | None, product: Tensor | None, modulation: Tensor, dtype: torch.dtype, /
    ) -> tuple[Tensor, Tensor]: ...

    def add_concat(self, residual: Tensor, product: Tensor, skip: Tensor, /) -> Tensor: ...

    def rotate(self, qkv: Tensor, turns: Tensor, /) -> Tensor: ...

    def packed_attention(self, qk: Tensor, qkv: Tensor, bounds: Tensor, /) -> Tensor: ...

    def swiglu(self, gate: Tensor, value: Tensor, /) -> Tensor: ...

    def wavenet_gate(self, product: Tensor, bias: Tensor, sources: Tensor, /) -> Tensor: ...

    def wavenet_add(self, residual: Tensor, skips: Tensor, product: Tensor, /) -> tuple[Tensor, Tensor, Tensor]: ...


class VocoderOps(Protocol):
    def add_snake(
        self, residual: Tensor | None, product: Tensor, bias: Tensor, weights: SnakeWeights, length: Tensor, /
    ) -> tuple[Tensor, Tensor]: ...

    def bias_snake(self, product: Tensor, bias: Tensor, weights: SnakeWeights, length: Tensor, /) -> Tensor: ...

    def add_to_mean(
        self,
        mean: Tensor | None,
        residual: Tensor,
        product: Tensor,
        bias: Tensor,
        share: float,
        dtype: torch.dtype,
        length: Tensor,
        /,
    ) -> Tensor: ...


class AudioOps(FlowOps, VocoderOps, Protocol):
    """Both."""
