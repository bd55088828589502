"""Keeps a child that was forked after loading from hanging.

A child has only the thread that forked it. torch would wait for ever for its OpenMP threads, so there
it gets one thread. What cannot be mended is refused: a GPU's context, and locks that a lost thread held.
"""

import functools
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch

from ttsaccel.errors import UnavailableError

REMEDY = "Start processes with multiprocessing's 'spawn' method, and load the model in each."
LONGEST_EXIT = 5  # seconds that a fork waits for threads to leave the system


class Settling(Protocol):
    def settle(self) -> None:
        """Waits for a thread that has nothing left to do but end."""


_engines: list[weakref.ref[Settling]] = []  # unlike a WeakSet, it can be copied while another thread adds to it
_at_work: list[int] = []  # a thread's id for each block of device work that it is in
_threads: set[threading.Thread] = set()  # those that have done device work, until they have left the system
_used: set[str] = set()  # device types
_refused: dict[str, str] = {}  # in a child: why each of those cannot be used


def refusal(device: torch.device) -> str | None:
    """Why this process cannot use a device since it was forked, if it cannot."""
    return _refused.get(device.type)


def settle_before_forks(engine: Settling) -> None:
    """An engine's thread outlasts its last result by a moment, which must not count as a call under way."""
    _engines.append(weakref.ref(engine, _engines.remove))


@contextmanager
def guarded(device: torch.device) -> Iterator[None]:
    """Mark a block of work on a device.

    Raises:
        UnavailableError: This is a forked child in which the work could hang or crash.
    """
    _watch_for_forks()
    reason = refusal(device)
    if reason:
        raise UnavailableError(reason)
    if threading.current_thread() not in _threads:
        _threads.difference_update([other for other in _threads.copy() if _has_left(other)])
        _threads.add(threading.current_thread())
    thread = threading.get_ident()
    _used.add(device.type)
    _at_work.append(thread)
    try:
        yield
    finally:
        _at_work.remove(thread)


@functools.cache
def _watch_for_forks() -> None:
    """At first use, since importing us changes nothing."""
    if hasattr(os, "register_at_fork"):  # Windows cannot fork
        os.register_at_fork(before=_before, after_in_child=_in_child)


def _before() -> None:
    for reference in _engines.copy():
        engine = reference()
        if engine is not None:
            engine.settle()
    # After Python counts a thread as ended, it still frees torch's buffers, under locks that a child would inherit.
    give_up_at = time.monotonic() + LONGEST_EXIT
    for thread in _threads.copy():
        while not thread.is_alive() and not _has_left(thread) and time.monotonic() < give_up_at:
            time.sleep(0.001)


def _has_left(thread: threading.Thread) -> bool:
    """Whether a thread has ended in the system too, which only Linux shows."""
    return not thread.is_alive() and not os.path.exists(f"/proc/self/task/{thread.native_id}")


def _in_child() -> None:
    torch.set_num_threads(1)
    if set(_at_work) - {threading.get_ident()}:
        _refused["cpu"] = f"This process was forked while a call was under way, and cannot use a model. {REMEDY}"
    for kind in _used - {"cpu"}:
        _refused[kind] = f"This process was forked after {kind} was first used, and cannot use it. {REMEDY}"
