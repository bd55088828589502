"""One lock for all work on Apple's GPU, where two threads that run torch at once abort the process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

LOCKED_DEVICES = ("mps",)

_lock = threading.Lock()
_next_in_line = threading.Lock()  # or the engine would retake `_lock` after each step, ahead of those who wait
_thread = threading.local()


@contextmanager
def held(device: torch.device) -> Iterator[None]:
    """Excludes other threads, if this device needs that. Blocks may be nested."""
    if device.type not in LOCKED_DEVICES or _holding():
        yield
        return
    try:
        _acquire()
        yield
    finally:
        _release()


@contextmanager
def released() -> Iterator[None]:
    """Lets other threads use the device while this one waits for them. Take no other lock around it."""
    if not _holding():
        yield
        return
    _release()
    try:
        yield
    finally:
        _acquire()


def _holding() -> bool:
    return getattr(_thread, "holding", False)


def _acquire() -> None:
    with _next_in_line:
        _thread.holding = _lock.acquire()


def _release() -> None:
    if _holding():  # not if Ctrl-C came while it waited for the lock
        _thread.holding = False
        _lock.release()
