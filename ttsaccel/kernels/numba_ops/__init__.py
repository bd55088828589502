"""The Numba kernels. A row's result never depends on the other rows in its batch."""

from ttsaccel.kernels.numba_ops.beam_step import beam_step
from ttsaccel.kernels.numba_ops.embed import embed
from ttsaccel.kernels.numba_ops.jit import arrays
from ttsaccel.kernels.numba_ops.sample_candidates import sample_candidates
from ttsaccel.kernels.numba_ops.snake import snake
from ttsaccel.kernels.numba_ops.transformer import Transformer

__all__ = ["Transformer", "arrays", "beam_step", "embed", "sample_candidates", "snake"]
