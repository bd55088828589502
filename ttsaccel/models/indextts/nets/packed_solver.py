"""Integrates the flow model on a GPU, by replaying CUDA graphs that are all captured beforehand."""

import functools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ttsaccel.accel import cuda_graphs
from ttsaccel.accel.interruption import interruptible_steps
from ttsaccel.kernels.audio_ops import FlowOps
from ttsaccel.kernels.checked import CheckedKernels
from ttsaccel.models.indextts.nets.flow import Flow
from ttsaccel.models.indextts.nets.packed_flow import MOST_SEGMENTS, PackedFlow, window
from ttsaccel.models.indextts.nets.solver import MOST_FRAMES, FlowInput, Solver

SMALLEST = 256  # frames. Below this a step costs little but its launches
KEPT_TIMETABLES = 4  # by number of steps. Making one takes over a hundred launches
CHECKED_SEGMENTS = [(70, 61), (3, 2), (40, 24)]  # prompt and new frames: over two blocks of attention, tiny, just one


class PackedSolver(Solver):
    """Gives what `Solver` does. Call it from one thread and stream at a time.

    Args:
        model: The loaded flow model.
        ops: `kernels.triton_ops`, or `kernels.reference` for the reference implementations.
        capacity: The most frames in a batch. A longer segment is solved alone, and without graphs.
    """

    model: Flow

    def __init__(self, model: Flow, ops: FlowOps, capacity: int = MOST_FRAMES) -> None:
        super().__init__(model)
        self.ops = ops
        self.capacity = capacity
        self.flow = PackedFlow(model, ops, capacity)
        self.timetable = functools.lru_cache(KEPT_TIMETABLES)(self.flow.timetable)
        self.transformer_graphs: dict[int, torch.cuda.CUDAGraph] = {}
        self.wavenet_graphs: dict[int, torch.cuda.CUDAGraph] = {}

    @property
    def kernels(self) -> str:
        return "triton with graphs" if self.transformer_graphs else "triton"

    def self_check(self) -> None:
        """Compare every kernel with its reference implementation, at every layer.

        Raises:
            RuntimeError: One differs.
        """
        segments = [self.random_input(known, new) for known, new in CHECKED_SEGMENTS]
        frames, rows = self.totals(segments)
        size = max(frames, rows) + 7  # with padding
        flow = PackedFlow(self.model, CheckedKernels(self.ops), size)
        flow.load(segments, size, size)
        _, *halfway = flow.timetable(2)[1]
        flow.set_time(*halfway)
        flow.transformer(size)
        flow.wavenet(size)

    def capture(self, capturer: cuda_graphs.GraphCapturer) -> None:
        """Capture both halves of the step at every padded size.

        The largest go first, so that the smaller ones fit in what those have freed.

        Raises:
            RuntimeError: A capture failed, or its replay differs from a plain call. No graph is kept.
        """
        flow = self.flow
        transformer_graphs = {}
        wavenet_graphs = {}
        segments = [self.random_input(20, 20)]
        _, *halfway = flow.timetable(2)[1]
        flow.set_time(*halfway)
        for size in reversed(cuda_graphs.padded_sizes(SMALLEST, self.capacity)):
            flow.load(segments, size, size)
            transformer_graphs[size] = cuda_graphs.capture_checked(capturer, functools.partial(flow.transformer, size))
            wavenet_graphs[size] = cuda_graphs.capture_checked(capturer, functools.partial(flow.wavenet, size))
        self.transformer_graphs = transformer_graphs
        self.wavenet_graphs = wavenet_graphs

    def random_input(self, known: int, new: int) -> FlowInput:
        sizes = self.model.sizes
        generator = torch.Generator().manual_seed(known)
        shapes = [(1, known + new, sizes.content), (1, sizes.mels, known), (1, sizes.style), (1, sizes.mels, new)]
        return FlowInput(*(torch.randn(shape, generator=generator).to(self.flow.device) for shape in shapes))

    def totals(self, segments: list[FlowInput]) -> tuple[int, int]:
        """Return the frames that the transformer takes, and the rows that the WaveNet takes."""
        frames = sum(segment.content.shape[1] for segment in segments)
        rows = sum(len(window(self.model, segment)) for segment in segments)
        return frames, rows

    def batches(self, segments: list[FlowInput]) -> Iterator[list[FlowInput]]:
        batch: list[FlowInput] = []
        for segment in segments:
            is_full = len(batch) == MOST_SEGMENTS or max(self.totals([*batch, segment])) > self.capacity
            if batch and is_full:
                yield batch
                batch = []
            batch.append(segment)
        yield batch

    def graph_sizes(self, segments: list[FlowInput]) -> tuple[int, int] | None:
        """Return a batch's totals padded to sizes that have graphs, or None if there are none that large."""
        frames, rows = self.totals(segments)
        if not self.transformer_graphs or max(frames, rows) > self.capacity:
            return None
        padded_frames = min(size for size in self.transformer_graphs if size >= frames)
        padded_rows = min(size for size in self.wavenet_graphs if size >= rows)
        return padded_frames, padded_rows

    @torch.inference_mode()  # the buffers may have been made in it
    def solve(self, segments: list[FlowInput], steps: int) -> list[Tensor]:
        flow = self.flow
        padded = self.graph_sizes(segments)
        halves: list[Callable[[], object]]
        if padded is not None:
            frames, rows = padded
            halves = [self.transformer_graphs[frames].replay, self.wavenet_graphs[rows].replay]
        else:
            frames, rows = self.totals(segments)
            if max(frames, rows) > self.capacity:
                flow = PackedFlow(self.model, self.ops, max(frames, rows))
            halves = [
                functools.partial(flow.transformer, frames),
                functools.partial(flow.wavenet, rows, is_fixed_size=False),
            ]

        new_frames, new_rows = flow.load(segments, frames, rows)
        for span, *tables in interruptible_steps(self.timetable(steps), flow.state.device):
            flow.set_time(*tables)
            for half in halves:
                half()
            flow.state.index_add_(0, new_frames, span * flow.velocity.index_select(0, new_rows))
        mels = flow.state.index_select(0, new_frames).split([segment.noise.shape[2] for segment in segments])
        return [mel.T[None] for mel in mels]
