"""The Triton kernels. Their settings are fixed, because autotuning would sync inside a graph."""

from ttsaccel.kernels.gpu.advance import advance
from ttsaccel.kernels.gpu.attention import beam_attention, decode_attention, prefill_attention
from ttsaccel.kernels.gpu.embed import embed
from ttsaccel.kernels.gpu.linear import add_linear, head, norm_gelu, norm_qkv
from ttsaccel.kernels.gpu.propose import propose
from ttsaccel.kernels.gpu.snake import snake

__all__ = [
    "add_linear",
    "advance",
    "beam_attention",
    "decode_attention",
    "embed",
    "head",
    "norm_gelu",
    "norm_qkv",
    "prefill_attention",
    "propose",
    "snake",
]
