"""CUDA graphs: of the engine's whole step at start-up, and of any function as its shapes come."""

import functools
import gc
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ttsaccel.accel.backends import Shape

CAPTURING = threading.Lock()  # torch allows one capture at a time
KEPT = 8  # graphs of one function


def buckets(max_rows: int) -> list[int]:
    sizes = [1, 2, 3, 4, 8, 12, 16, 24, 32, 48, 64, 96, *range(128, max_rows, 64)]
    return [size for size in sizes if size < max_rows] + [max_rows]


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


class Recorder:
    """Its graphs share one pool of memory, so their results must land outside it."""

    def __init__(self) -> None:
        self.pool, self.side = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def __call__(self, run: Callable[[], object]) -> torch.cuda.CUDAGraph:
        with CAPTURING:
            # Not on the capture's stream. cuBLAS keeps a workspace for each stream, and torch frees it with any
            # graph captured there: it must come from the pool, which lasts as long as the other graphs do.
            for _ in range(3):  # compiles kernels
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


def capture(step: Callable[[Shape], object], shapes: Iterable[Shape]) -> dict[Shape, torch.cuda.CUDAGraph]:
    """Call this while every row is padding. The largest goes first, and sizes the pool."""
    record = Recorder()
    return {shape: record(functools.partial(step, shape)) for shape in sorted(shapes, reverse=True)}


class Replayed:
    """A function of tensors, with a result like its first, captured once for each set of shapes.

    Each new graph is checked against a plain call. Call it from one thread and stream at a time.
    """

    def __init__(self, function: Callable[..., Tensor], name: str) -> None:
        self.function, self.name, self.failed = function, name, False
        self.graphs: OrderedDict[Any, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = OrderedDict()
        self._record: Recorder | None = None

    def __call__(self, *tensors: Tensor) -> Tensor:
        key = tuple(tensor.shape for tensor in tensors)
        if key not in self.graphs and not self.failed:
            try:
                self.graphs[key] = self._capture(tensors)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                self.failed = True
                warnings.warn(f"ttsaccel cannot use graphs for {self.name}, and will be slower. {error}", stacklevel=2)
        if self.failed:
            return self.function(*tensors)
        self.graphs.move_to_end(key)
        if len(self.graphs) > KEPT:
            self.graphs.popitem(last=False)
        graph, inputs, output = self.graphs[key]
        for fixed, tensor in zip(inputs, tensors, strict=True):
            fixed.copy_(tensor)
        graph.replay()
        return output.clone()

    def _capture(self, tensors: tuple[Tensor, ...]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        if self._record is None or not self.graphs:  # a pool that has lost all its graphs cannot be used again
            self._record = Recorder()
        inputs, output = [tensor.clone() for tensor in tensors], torch.empty_like(tensors[0])
        graph = self._record(lambda: output.copy_(self.function(*inputs)))
        expected = output.clone()  # from the warm-up
        output.zero_()
        graph.replay()
        if not torch.allclose(output, expected, rtol=0.01, atol=0.01, equal_nan=True):
            raise RuntimeError("self-check: the captured step differs from a plain one")
        return graph, inputs, output
