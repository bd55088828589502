"""CUDA graphs of fixed sizes for a request's start, which would otherwise take some 350 launches from Python."""

import functools
import math
import threading
from itertools import accumulate

import torch
from torch import Tensor

from ttsaccel.accel import cuda_graphs
from ttsaccel.accel.backends import TorchBackend
from ttsaccel.accel.devices import event_after, upload_into
from ttsaccel.kernels.state import MAX_BEAMS, SequenceState

PREFILL_SIZES = (64, 96, 128, 192, 256, 384, 512, 768, 1024, 1280, 1536, 2048)  # and the model's whole context
POSITIONS_PER_PROMPT = 32  # a graph has room for prompts of this mean length. Each unused one costs idle programs


class PrefillGraphs:
    """Runs packed prompts at the next of a few sizes. Any thread may call it, on any stream.

    The padding is zeros that continue the last prompt. Attention is causal, so they change nothing before them,
    and their keys and values go to slot 0, which belongs to no request.

    Args:
        model: The model.
        kv: Its KV cache.

    Raises:
        RuntimeError: A capture failed, or its replay differs from a plain call.
    """

    def __init__(self, model: TorchBackend, kv: Tensor) -> None:
        self._model = model
        self._kv = kv
        capacity = model.context
        self.sizes = [size for size in PREFILL_SIZES if size < capacity] + [capacity]
        self._inputs = torch.zeros(capacity, model.width, dtype=torch.float32, device=model.device)
        self._hidden = torch.zeros_like(self._inputs)
        # Each position's slot, then where each prompt starts. One table, so that one copy fills it.
        self._starts_at = 16 * math.ceil(capacity / 16)  # aligned, as Triton compiles anew for a pointer that is not
        self._table = self._inputs.new_zeros(self._starts_at + self._most_prompts(capacity) + 1, dtype=torch.int32)
        self._lock = threading.Lock()
        self._released: torch.cuda.Event | None = None  # passes once the last caller's stream is done with the buffers

        capturer = cuda_graphs.GraphCapturer()  # a pool of their own, as they may run beside decode steps
        self._graphs = {}
        for size in reversed(self.sizes):  # the largest sizes the pool
            self._load(model.tokens[:1], [1], None, size)
            self._graphs[size] = cuda_graphs.capture_checked(capturer, functools.partial(self._forward, size))

    def size_for(self, lengths: list[int]) -> int | None:
        """Return the smallest size that holds prompts of these lengths, if any does."""
        fitting = (size for size in self.sizes if sum(lengths) <= size and len(lengths) <= self._most_prompts(size))
        return next(fitting, None)

    def run(self, x: Tensor, lengths: list[int], slots: Tensor | None) -> Tensor:
        """Run the model over packed prompts, for which `size_for` has a size.

        Args:
            x: The prompts end to end, [positions, width].
            lengths: The length of each.
            slots: On the CPU, the slot of each position. With None, no keys and values are kept.

        Returns:
            The hidden states, [positions, width].
        """
        size = self.size_for(lengths)
        assert size is not None
        with self._lock:
            if self._released is not None:
                self._released.wait()  # the current stream waits, and the host does not
            try:
                self._load(x, lengths, slots, size)
                self._graphs[size].replay()
                return self._hidden[: len(x)].clone()
            finally:
                self._released = event_after(self._hidden)

    def _most_prompts(self, size: int) -> int:
        return max(1, size // POSITIONS_PER_PROMPT) if self._model.packs_in_graphs else 1

    def _load(self, x: Tensor, lengths: list[int], slots: Tensor | None, size: int) -> None:
        table = torch.zeros(len(self._table), dtype=torch.int32, device="cpu")
        if slots is not None:
            table[: len(slots)] = slots
        starts = table[self._starts_at :]
        starts.fill_(size)  # the last prompt runs to the end, and those after it are empty
        starts[: len(lengths)] = torch.tensor([0, *accumulate(lengths[:-1])])
        upload_into(self._table, table)
        self._inputs[: len(x)] = x
        self._inputs[len(x) : size].zero_()

    def _forward(self, size: int) -> Tensor:
        prompts = self._most_prompts(size)
        starts = self._table[self._starts_at :][: prompts + 1]
        widest_bounds = [0] + [size] * prompts
        x = self._inputs[:size].clone()
        hidden = self._model.prefill_on_device(x, starts, widest_bounds, self._kv, self._table[:size])
        return self._hidden[:size].copy_(hidden)


class StateWriter:
    """Writes sequences' state from the CPU with one copy and one graph, where each field would take two launches.

    Args:
        sequences: The state on the device.
        idle: The sequence that never runs. It gets the zeros with which a write is padded.

    Raises:
        RuntimeError: The capture failed.
    """

    def __init__(self, sequences: SequenceState, idle: int) -> None:
        self._sequences = sequences
        self._idle = idle
        # The sequence ids, then each field. With MAX_BEAMS rows, every part is aligned for its type.
        self._parts = [sequences.status, *sequences]
        self._part_bytes = [MAX_BEAMS * part[0].nbytes for part in self._parts]
        self._staged = torch.zeros(sum(self._part_bytes), dtype=torch.uint8, device=sequences.status.device)
        self._unpack(self._staged)[0].fill_(idle)
        self._graph = cuda_graphs.GraphCapturer()(self._scatter, warm_ups=1)

    def write(self, sequence_ids: list[int], state: SequenceState) -> None:
        """Overwrite these sequences with the rows of `state`, which is on the CPU."""
        columns = [torch.tensor(sequence_ids, dtype=torch.int32), *state]
        for start in range(0, len(sequence_ids), MAX_BEAMS):
            packed = torch.zeros(len(self._staged), dtype=torch.uint8, device="cpu")
            parts = self._unpack(packed)
            parts[0].fill_(self._idle)
            for part, column in zip(parts, columns, strict=True):
                rows = column[start : start + MAX_BEAMS]
                part[: len(rows)] = rows
            upload_into(self._staged, packed)
            self._graph.replay()

    def _unpack(self, packed: Tensor) -> list[Tensor]:
        pieces = zip(packed.split(self._part_bytes), self._parts, strict=True)
        return [piece.view(like.dtype).view(MAX_BEAMS, *like.shape[1:]) for piece, like in pieces]

    def _scatter(self) -> None:
        sequence_ids, *columns = self._unpack(self._staged)
        for field, column in zip(self._sequences, columns, strict=True):
            field[sequence_ids] = column
