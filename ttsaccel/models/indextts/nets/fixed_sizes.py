"""Runs a stage at a few fixed sizes, so that CUDA graphs can hold it whatever the length of its input."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from ttsaccel.accel import cuda_graphs

SMALLEST = 32  # rows
SIZE_STEP = 8  # sizes below the largest are multiples of this


def growing_sizes(largest: int, growth: float) -> list[int]:
    """Return ascending sizes that end at `largest`, each about `growth` times the one before."""
    sizes = []
    size = SMALLEST
    while size < largest:
        sizes.append(size)
        size = SIZE_STEP * max(size // SIZE_STEP + 1, int(size * growth / SIZE_STEP))
    return [*sizes, largest]


class FixedSizes:
    """Pads a stage's input to the next of a few sizes. Call it from one thread and stream at a time.

    Args:
        stage: Takes padded rows and their true number, as an int32 on the device. What it gives for the true rows
            must not depend on the padding, which holds whatever an earlier call left there.
        inputs: The buffer that it reads, [most rows, ...].
        outputs: The buffer for its result, [most rows, values for each row of the input].
        growth: How many times larger each size is than the one before.
    """

    def __init__(
        self, stage: Callable[[Tensor, Tensor], Tensor], inputs: Tensor, outputs: Tensor, growth: float
    ) -> None:
        self.stage = stage
        self.inputs = inputs
        self.outputs = outputs
        self.length = torch.zeros((), dtype=torch.int32, device=inputs.device)
        self.sizes = growing_sizes(len(inputs), growth)
        self.graphs: dict[int, torch.cuda.CUDAGraph] = {}

    def capture(self, capturer: cuda_graphs.GraphCapturer) -> None:
        """Capture every size. The largest goes first, so that the others fit in the memory that it has freed.

        Raises:
            RuntimeError: A capture failed, or its replay differs from a plain call. No graph is kept.
        """
        self.length.fill_(SIZE_STEP)
        graphs = {}
        for size in reversed(self.sizes):
            graphs[size] = cuda_graphs.capture_checked(capturer, functools.partial(self.run, size))
        self.graphs = graphs

    def run(self, size: int) -> Tensor:
        """Run the stage on the start of `inputs`, and return the part of `outputs` that it has filled."""
        result = self.stage(self.inputs[:size], self.length)
        return self.outputs[:size].copy_(result.reshape(size, -1))

    def size_for(self, rows: int) -> int:
        """Return the size to which an input is padded. One that is longer than every size keeps its own."""
        return min((size for size in self.sizes if size >= rows), default=rows)

    @torch.inference_mode()  # the buffers may have been made in it
    def __call__(self, x: Tensor) -> Tensor:
        """[rows, ...] to [rows, values]."""
        rows = len(x)
        self.length.fill_(rows)
        if rows > len(self.inputs):
            return self.stage(x, self.length).reshape(rows, -1)
        self.inputs[:rows].copy_(x)
        size = self.size_for(rows)
        if self.graphs:
            self.graphs[size].replay()
        else:
            self.run(size)
        return self.outputs[:rows].clone()
