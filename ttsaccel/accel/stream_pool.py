"""Gives out CUDA streams that no other part of a loaded model is using.

torch makes no new streams: it hands out 32 for each device in turn, so a model that is loaded late could get one of
an earlier model's. A capture there would record the other's render. And graphs that were captured on one stream share
cuBLAS's workspace, so that freeing one model would leave the other's graphs writing to freed memory.
"""

import threading
import weakref

import torch

POOLED_STREAMS = 32

_held: weakref.WeakKeyDictionary[object, torch.cuda.Stream] = weakref.WeakKeyDictionary()  # by holder
_lock = threading.RLock()


def take(holder: object, device: torch.device | None = None) -> torch.cuda.Stream:
    """Return a stream that is `holder`'s while it lives. It is shared only if every stream is held."""
    with _lock:
        held = list(_held.values())
        for _ in range(POOLED_STREAMS):
            stream = torch.cuda.Stream(device)
            if stream not in held:
                break
        hold(holder, stream)
    return stream


def hold(holder: object, stream: torch.cuda.Stream) -> None:
    """Keep `take` from giving out a stream while `holder` lives."""
    with _lock:
        _held[holder] = stream
