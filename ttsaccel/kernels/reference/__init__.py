"""The reference implementation in torch, which defines what each operation means.

A decode step's operations have fixed shapes and never wait for the device, so CUDA graphs can hold them.
"""

from ttsaccel.kernels.reference.attention import decode_attention, prefill_attention
from ttsaccel.kernels.reference.beam_step import beam_step
from ttsaccel.kernels.reference.embed import embed
from ttsaccel.kernels.reference.flow import (
    add_concat,
    add_norm,
    packed_attention,
    rotate,
    swiglu,
    wavenet_add,
    wavenet_gate,
)
from ttsaccel.kernels.reference.linear import add_linear, head, norm_gelu, norm_qkv
from ttsaccel.kernels.reference.sample_candidates import sample_candidates
from ttsaccel.kernels.reference.snake import snake
from ttsaccel.kernels.reference.vocoder import add_snake, add_to_mean, bias_snake

__all__ = [
    "add_concat",
    "add_linear",
    "add_norm",
    "add_snake",
    "add_to_mean",
    "beam_step",
    "bias_snake",
    "decode_attention",
    "embed",
    "head",
    "norm_gelu",
    "norm_qkv",
    "packed_attention",
    "prefill_attention",
    "rotate",
    "sample_candidates",
    "snake",
    "swiglu",
    "wavenet_add",
    "wavenet_gate",
]
