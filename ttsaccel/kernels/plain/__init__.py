"""The torch twins.

A step's operations have fixed shapes and never sync, so graphs can hold them.
"""

from ttsaccel.kernels.plain.advance import advance
from ttsaccel.kernels.plain.attention import decode_attention, prefill_attention
from ttsaccel.kernels.plain.embed import embed
from ttsaccel.kernels.plain.linear import add_linear, head, norm_gelu, norm_qkv
from ttsaccel.kernels.plain.propose import propose
from ttsaccel.kernels.plain.snake import snake

__all__ = [
    "add_linear",
    "advance",
    "decode_attention",
    "embed",
    "head",
    "norm_gelu",
    "norm_qkv",
    "prefill_attention",
    "propose",
    "snake",
]
