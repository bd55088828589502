"""flash-attn 2.8.3's two calls in torch: the same leading parameters, and its documented limits."""

import importlib.metadata
import sys
from itertools import pairwise

import torch
from torch.nn import functional as F

calls = []


def check(floats, integers):
    assert {t.dtype for t in floats} in ({torch.float16}, {torch.bfloat16})
    assert all(t.stride(-1) == 1 and t.shape[-1] <= 256 and t.shape[-1] % 8 == 0 for t in floats)
    assert all(t.dtype == torch.int32 and t.is_contiguous() for t in integers)


def attend(q, k, v, **options):  # [..., length, heads, size]
    q, k, v = (t.transpose(-2, -3) for t in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, **options).transpose(-2, -3).contiguous()


def flash_attn_varlen_func(
    q,
    k,
    v,
    cu_seqlens_q,
    cu_seqlens_k,
    max_seqlen_q,
    max_seqlen_k,
    dropout_p=0.0,
    softmax_scale=None,
    causal=False,
):
    calls.append("prefill")
    check([q, k, v], [cu_seqlens_q, cu_seqlens_k])
    assert q.ndim == 3 and dropout_p == 0 and torch.equal(cu_seqlens_q, cu_seqlens_k)
    assert type(max_seqlen_q) is int and max_seqlen_q == max_seqlen_k >= cu_seqlens_q.diff().max()
    parts = [slice(*pair) for pair in pairwise(cu_seqlens_q.tolist())]
    return torch.cat([attend(q[p], k[p], v[p], is_causal=causal, scale=softmax_scale) for p in parts])


def flash_attn_with_kvcache(
    q,
    k_cache,
    v_cache,
    k=None,
    v=None,
    rotary_cos=None,
    rotary_sin=None,
    cache_seqlens=None,
    cache_batch_idx=None,
    cache_leftpad=None,
    block_table=None,
    softmax_scale=None,
    causal=False,
):
    calls.append("decode")
    check([q, k_cache, v_cache], [cache_seqlens, block_table])
    assert k is None and v is None and cache_batch_idx is None and cache_leftpad is None
    assert k_cache.shape[1] % 256 == 0 and k_cache.shape[2:] == q.shape[2:] and q.shape[1] == 1
    assert cache_seqlens.shape == (len(q),) and len(block_table) == len(q)
    k, v = (cache[block_table].flatten(1, 2) for cache in (k_cache, v_cache))
    real = torch.arange(k.shape[1], device=q.device) < cache_seqlens[:, None]
    k, v = (torch.where(real[..., None, None], t, 0) for t in (k, v))
    return attend(q, k, v, attn_mask=real[:, None, None], scale=softmax_scale)


def install(monkeypatch, version="2.8.3"):
    real_version = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata, "version", lambda name: version if name == "flash-attn" else real_version(name)
    )
    monkeypatch.setitem(sys.modules, "flash_attn", sys.modules[__name__])
    calls.clear()
