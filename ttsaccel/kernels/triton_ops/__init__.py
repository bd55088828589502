"""The Triton kernels. Their settings are fixed, because autotuning would sync inside a graph."""

from ttsaccel.kernels.triton_ops.attention import beam_attention, decode_attention, prefill_attention
from ttsaccel.kernels.triton_ops.beam_step import beam_step
from ttsaccel.kernels.triton_ops.embed import embed
from ttsaccel.kernels.triton_ops.flow import add_concat, add_norm, rotate, swiglu, wavenet_add, wavenet_gate
from ttsaccel.kernels.triton_ops.flow_attention import packed_attention
from ttsaccel.kernels.triton_ops.linear import add_linear, head, norm_gelu, norm_qkv
from ttsaccel.kernels.triton_ops.sample_candidates import sample_candidates
from ttsaccel.kernels.triton_ops.vocoder import add_snake, add_to_mean, bias_snake

__all__ = [
    "add_concat",
    "add_linear",
    "add_norm",
    "add_snake",
    "add_to_mean",
    "beam_attention",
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
    "swiglu",
    "wavenet_add",
    "wavenet_gate",
]
