"""What the engine calls in a module of kernels. The functions in `reference` define each operation."""

from typing import Protocol

from torch import Tensor

from ttsaccel.kernels.controls import Controls
from ttsaccel.kernels.state import Candidates, SequenceState
from ttsaccel.kernels.weights import Linear, Norm


class SequenceOps(Protocol):
    """The operations before and after the transformer, which every backend has."""

    def embed(
        self, sequences: SequenceState, rows: Tensor, tokens: Tensor, positions: Tensor, page: int, /
    ) -> tuple[Tensor, Tensor, Tensor]: ...

    def sample_candidates(
        self, logits: Tensor, sequences: SequenceState, rows: Tensor, controls: Controls | None, /
    ) -> Candidates: ...

    def beam_step(self, candidates: Candidates, sequences: SequenceState, rows: Tensor, /) -> None: ...


class ProductOps(Protocol):
    """The matrix products of a layer."""

    def norm_qkv(self, x: Tensor, norm: Norm, linear: Linear, kv: Tensor, slots: Tensor, /) -> Tensor: ...

    def norm_gelu(self, x: Tensor, norm: Norm, linear: Linear, /) -> Tensor: ...

    def add_linear(self, x: Tensor, y: Tensor, linear: Linear, /) -> None: ...


class TransformerOps(SequenceOps, ProductOps, Protocol):
    """A whole decode step, one operation at a time."""

    def prefill_attention(self, qkv: Tensor, starts: Tensor, bounds: list[int], /) -> Tensor: ...

    def decode_attention(
        self, q: Tensor, kv: Tensor, slot_table: Tensor, rows: Tensor, lengths: Tensor, /
    ) -> Tensor: ...

    def head(self, x: Tensor, linear: Linear, /) -> Tensor: ...
