"""Reads an array and does nothing else: the ceiling that a decode step is measured against."""

import numpy as np
import torch

from ttsaccel.kernels.numba_ops.jit import Array, shared
from ttsaccel.kernels.numba_ops.threads import claim, finish, together, wait

TASKS = 64
LINE = 8  # elements in a cache line


@shared
def scan_parts(data: Array, streams: int, counters: Array, total: Array) -> None:
    """One load fetches a whole line. Several streams at once can keep more lines on their way."""
    size = len(data) // TASKS // streams
    task = claim(counters)
    found = 0
    while task < TASKS:
        for i in range(0, size, LINE):
            for stream in range(task * streams, (task + 1) * streams):
                found += data[stream * size + i]
        total[0] = found
        task = finish(counters)
    wait(counters, TASKS)


def scan(data: Array, streams: int) -> None:
    together(scan_parts, (data, streams), np.empty((torch.get_num_threads(), 2 * LINE), np.int64))
