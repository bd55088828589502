"""Captures CUDA graphs, for the engine and for the audio stages."""

import gc
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ttsaccel.accel import stream_pool
from ttsaccel.errors import UnavailableError
from ttsaccel.kernels.checked import agrees

CAPTURING = threading.Lock()  # torch allows one capture at a time
WITHOUT_GRAPHS = "To run without graphs, start again with the environment variable TTSACCEL_GRAPHS=0."
SIZE_STEP = 64  # padded sizes are multiples of this


def enabled() -> bool:
    """Whether graphs are used by default. TTSACCEL_GRAPHS=0 starts every stage without them."""
    return os.environ.get("TTSACCEL_GRAPHS") != "0"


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
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def has_recovered() -> bool:
    """After a failure: whether the device still works, and torch's allocator has left capture mode.

    A failed capture can leave it in that mode for good. It then frees no cached memory, and does not wait for any
    stream when asked to, which its statistics show. The caller holds `CAPTURING`.
    """
    if not torch.cuda.is_initialized():
        return True
    try:
        torch.cuda.synchronize()
        if torch.cuda.get_allocator_backend() != "native":
            return True
        waits = torch.cuda.memory_stats()["num_sync_all_streams"]
        torch.cuda.empty_cache()
        return torch.cuda.memory_stats()["num_sync_all_streams"] > waits
    except RuntimeError:
        return False


def require_recovery(error: Exception, what: str, remedy: str) -> None:
    """Call this before falling back from an error. A kernel's illegal access fails all of a process's later CUDA calls.

    Args:
        error: The error.
        what: The part that failed, such as "the vocoder's fused kernels".
        remedy: A sentence that says how to start without that part.

    Raises:
        UnavailableError: The device no longer works, so no fallback could.
    """
    with CAPTURING:
        if has_recovered():
            return
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    raise UnavailableError(f"The GPU failed in {what}, and torch did not recover: {cause}. {remedy}") from error


class GraphCapturer:
    """Captures functions as CUDA graphs. They share one pool of memory, so their results must land outside it."""

    def __init__(self) -> None:
        self.pool = torch.cuda.graph_pool_handle()
        self.side = stream_pool.take(self)

    def __call__(self, run: Callable[[], object], warm_ups: int = 2) -> torch.cuda.CUDAGraph:
        """Capture `run`.

        Raises:
            RuntimeError: The capture failed. The caller may go on without graphs.
            UnavailableError: It failed, and left the device unusable. This is a `RuntimeError` too: catch it first.
        """
        # Not on the capture's stream. cuBLAS keeps a workspace for each stream, and torch frees it with any
        # graph captured there: it must come from the pool, which lasts as long as the other graphs do.
        for _ in range(warm_ups):  # compiles kernels
            run()
        torch.cuda.current_stream().synchronize()  # so that a kernel's own fault is not blamed on the capture
        try:
            return self._capture(run)
        except Exception as error:
            require_recovery(error, "the capture of a CUDA graph", WITHOUT_GRAPHS)
            raise

    def _capture(self, run: Callable[[], object]) -> torch.cuda.CUDAGraph:
        # thread_local: other threads may use the GPU meanwhile. The outer context restores the
        # stream, which torch does not when a capture fails.
        graph = torch.cuda.CUDAGraph()
        with (
            CAPTURING,
            no_collection(),
            torch.cuda.stream(self.side),
            torch.cuda.graph(graph, self.pool, self.side, capture_error_mode="thread_local"),
        ):
            run()
        stream_pool.hold(graph, self.side)  # the graph may outlive this object
        return graph


def capture_checked(capturer: GraphCapturer, run: Callable[[], Tensor]) -> torch.cuda.CUDAGraph:
    """Capture a function, and check that a replay gives what a plain call does.

    Args:
        capturer: The owner of the pool.
        run: Reads buffers that it does not change, and returns the buffer that it fills.

    Returns:
        The graph.

    Raises:
        RuntimeError: The capture failed, or the results differ. The caller may go on without graphs.
        UnavailableError: The capture failed, and left the device unusable.
    """
    output = run()  # also the warm-up
    expected = output.clone()
    graph = capturer(run, warm_ups=0)
    output.fill_(torch.nan)
    graph.replay()
    if not agrees(output, expected):
        raise RuntimeError("self-check: the captured step differs from a plain one")
    return graph
