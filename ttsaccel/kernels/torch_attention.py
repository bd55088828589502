"""torch's own attention, kept away from cuDNN, which would build a plan for every new length."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional as F

# torch's switch is one for the process, so the first thread in turns it off and the last one out restores it.
_lock = threading.Lock()
_users = 0
_was_enabled = False


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """Within the block, `scaled_dot_product_attention` chooses among its other kernels."""
    global _users, _was_enabled
    with _lock:
        if _users == 0:
            _was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
            torch.backends.cuda.enable_cudnn_sdp(False)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                torch.backends.cuda.enable_cudnn_sdp(_was_enabled)


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, is_causal: bool = False) -> Tensor:
    """As `scaled_dot_product_attention`, for lengths that vary."""
    if not q.is_cuda:
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal)
    with without_cudnn_attention():
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal)
