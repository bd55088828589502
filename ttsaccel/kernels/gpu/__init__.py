"""The Triton kernels. Their settings are fixed, because autotuning would sync inside a graph."""

from ttsaccel.kernels.gpu.advance import advance
from ttsaccel.kernels.gpu.attention import beam_attention, decode_attention, prefill_attention
from ttsaccel.kernels.gpu.embed import embed
from ttsaccel.kernels.gpu.flow import add_concat, add_norm, rotate, swiglu, wavenet_add, wavenet_gate
from ttsaccel.kernels.gpu.linear import add_linear, head, norm_gelu, norm_qkv
from ttsaccel.kernels.gpu.packed_attention import packed_attention
from ttsaccel.kernels.gpu.propose import propose
from ttsaccel.kernels.gpu.snake import snake
from ttsaccel.kernels.gpu.vocoder import add_snake, add_to_mean, bias_snake

__all__ = [
    "add_concat",
    "add_linear",
    "add_norm",
    "add_snake",
    "add_to_mean",
    "advance",
    "beam_attention",
    "bias_snake",
    "decode_attention",
    "embed",
    "head",
    "norm_gelu",
    "norm_qkv",
    "packed_attention",
    "prefill_attention",
    "propose",
    "rotate",
    "snake",
    "swiglu",
    "wavenet_add",
    "wavenet_gate",
]
