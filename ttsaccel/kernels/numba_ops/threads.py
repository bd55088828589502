"""Helper threads for kernels that share out their own work."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ttsaccel.kernels.numba_ops import intrinsics as op
from ttsaccel.kernels.numba_ops.jit import Array, shared

# Where `counters` keeps its two counts of tasks, on cache lines of their own.
CLAIMED = 0
DONE = 16


@functools.cache
def pool(process: int) -> ThreadPoolExecutor:
    """One for each process, as threads do not survive a fork. They start when first needed."""
    return ThreadPoolExecutor(os.cpu_count(), "ttsaccel-cpu")


def together(kernel: Callable[..., None], arguments: Sequence[Any], scratch: Array | Sequence[Any]) -> None:
    """Runs `kernel(*arguments, counters, own)` on a thread for each item of `scratch`.

    The kernel claims tasks until none is left, then waits for all to be done. A helper that comes
    late therefore finds nothing to do, and nobody waits for it.
    """
    counters = np.zeros(2 * DONE, np.int64)
    try:
        for own in scratch[1:]:
            pool(os.getpid()).submit(kernel, *arguments, counters, own)
    except RuntimeError:  # the main thread has ended, and pools take no more work
        pass
    kernel(*arguments, counters, scratch[0])


@shared
def claim(counters: Array) -> int:
    """The number of a task that no other thread will get."""
    return op.atomic_increment(counters, CLAIMED)


@shared
def finish(counters: Array) -> int:
    """Counts this thread's task as done, and claims another."""
    op.atomic_increment(counters, DONE)
    return claim(counters)


@shared
def wait(counters: Array, tasks: int) -> None:
    """Spin until that many tasks are done."""
    spins = 0
    while op.atomic_read(counters, DONE) < tasks:
        spins += 1
        op.pause(spins > 2000)
