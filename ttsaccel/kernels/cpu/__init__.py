"""The Numba kernels. A row's result never depends on the other rows in its batch."""

from ttsaccel.kernels.cpu.advance import advance
from ttsaccel.kernels.cpu.embed import embed
from ttsaccel.kernels.cpu.jit import arrays
from ttsaccel.kernels.cpu.propose import propose
from ttsaccel.kernels.cpu.snake import snake
from ttsaccel.kernels.cpu.transformer import Transformer

__all__ = ["Transformer", "advance", "arrays", "embed", "propose", "snake"]
