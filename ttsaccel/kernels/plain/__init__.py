"""The torch twins.

A step's operations have fixed shapes and never sync, so graphs can hold them.
"""

from ttsaccel.kernels.plain.advance import advance
from ttsaccel.kernels.plain.attention import decode_attention, prefill_attention
from ttsaccel.kernels.plain.embed import embed
from ttsaccel.kernels.plain.flow import (
    add_concat,
    add_norm,
    packed_attention,
    rotate,
    swiglu,
    wavenet_add,
    wavenet_gate,
)
from ttsaccel.kernels.plain.linear import add_linear, head, norm_gelu, norm_qkv
from ttsaccel.kernels.plain.propose import propose
from ttsaccel.kernels.plain.snake import snake
from ttsaccel.kernels.plain.vocoder import add_snake, add_to_mean, bias_snake

__all__ = [
    "add_concat",
    "add_linear",
    "add_norm",
    "add_snake",
    "add_to_mean",
    "advance",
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
