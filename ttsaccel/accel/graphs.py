"""CUDA graphs of the whole step, one for each shape."""

from collections.abc import Callable, Iterable

import torch

from ttsaccel.accel.backends import Shape


def buckets(max_rows: int) -> list[int]:
    sizes = [1, 2, 3, 4, 8, 12, 16, 24, 32, 48, 64, 96, *range(128, max_rows, 64)]
    return [size for size in sizes if size < max_rows] + [max_rows]


def capture(step: Callable[[Shape], object], shapes: Iterable[Shape]) -> dict[Shape, torch.cuda.CUDAGraph]:
    """Call this while every row is padding. A step's results all land outside the shared pool."""
    pool, side, graphs = torch.cuda.graph_pool_handle(), torch.cuda.Stream(), {}
    for shape in sorted(shapes, reverse=True):  # the largest sizes the pool
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):  # compiles kernels and makes cuBLAS's workspace
                step(shape)
        torch.cuda.current_stream().wait_stream(side)
        graphs[shape] = torch.cuda.CUDAGraph()
        # thread_local: other threads may use the GPU meanwhile.
        with torch.cuda.graph(graphs[shape], pool, side, capture_error_mode="thread_local"):
            step(shape)
    return graphs
