"""CUDA graphs: of the engine's step and of the flow model's."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ttsaccel.kernels.checked import agrees

CAPTURING = threading.Lock()  # torch allows one capture at a time
SIZE_STEP = 64  # padded sizes are multiples of this


def buckets(max_rows: int) -> list[int]:
    """Return the batch sizes that get a graph. A batch is padded to the next of them."""
    sizes = [1, 2, 3, 4, 8, 12, 16, 24, 32, 48, 64, 96, *range(128, max_rows, 64)]
    return [size for size in sizes if size < max_rows] + [max_rows]


def padded_sizes(smallest: int, largest: int) -> list[int]:
    """Return ascending sizes, each at most an eighth or `SIZE_STEP` more than the one before."""
    sizes = []
    size = smallest
    while size < largest:
        sizes.append(size)
        size += SIZE_STEP * max(1, size // 8 // SIZE_STEP)
    return [*sizes, largest]


@contextmanager
def no_collection() -> Iterator[None]:
    """Collecting a dropped model would destroy its graphs, which spoils a capture."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class GraphCapturer:
    """Captures functions as CUDA graphs. They share one pool of memory, so their results must land outside it."""

    def __init__(self) -> None:
        self.pool = torch.cuda.graph_pool_handle()
        self.side = torch.cuda.Stream()

    def __call__(self, run: Callable[[], object], warm_ups: int = 3) -> torch.cuda.CUDAGraph:
        with CAPTURING:
            # Not on the capture's stream. cuBLAS keeps a workspace for each stream, and torch frees it with any
            # graph captured there: it must come from the pool, which lasts as long as the other graphs do.
            for _ in range(warm_ups):  # compiles kernels
                run()
            # thread_local: other threads may use the GPU meanwhile. The outer context restores the
            # stream, which torch does not when a capture fails.
            graph = torch.cuda.CUDAGraph()
            with (
                no_collection(),
                torch.cuda.stream(self.side),
                torch.cuda.graph(graph, self.pool, self.side, capture_error_mode="thread_local"),
            ):
                run()
        return graph


def capture_checked(capturer: GraphCapturer, run: Callable[[], Tensor]) -> torch.cuda.CUDAGraph:
    """Capture a function, and check that a replay gives what a plain call does.

    Args:
        capturer: The owner of the pool.
        run: Reads buffers that it does not change, and returns the buffer that it fills.

    Returns:
        The graph.

    Raises:
        RuntimeError: The capture failed, or the results differ.
    """
    output = run()  # also the warm-up
    expected = output.clone()
    graph = capturer(run, warm_ups=0)
    output.fill_(torch.nan)
    graph.replay()
    if not agrees(output, expected):
        raise RuntimeError("self-check: the captured step differs from a plain one")
    return graph
