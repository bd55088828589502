"""A decoder's weights on a device, run by one set of kernels."""

import importlib
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.accel.decoder import Decoder
from ttsaccel.accel.devices import activation_dtype, upload
from ttsaccel.kernels import reference
from ttsaccel.kernels.controls import Controls
from ttsaccel.kernels.reference.linear import normalise
from ttsaccel.kernels.state import SequenceState
from ttsaccel.kernels.weights import Linear, borrow, borrow_contiguous, own_copy

Attend = Callable[[Tensor, Tensor], Tensor]  # from a layer's qkv and cache
SYNC_IS_FREE = {"cpu"}  # device types whose steps are never captured, and whose results the host has at once


class Shape(NamedTuple):
    """What a captured step has fixed."""

    rows: int
    span: int  # no row's context is longer
    forked: bool  # some rows may be beams
    controlled: bool = False  # some rows may use controls


class Backend:
    """What the engine needs from a set of kernels."""

    name: str
    ops: Any  # the module with this backend's embed, propose and beam_step
    page = 16  # cells
    always_controlled = False  # each row skips the controls for itself, so every step is given them
    cache_dtype: torch.dtype
    head_size: int

    def __init__(self, decoder: Decoder, device: torch.device, precision: str) -> None:
        self.device, self.precision = device, precision
        self.depth, self.heads, self.context = len(decoder.layers), decoder.heads, decoder.context
        self.vocab, self.width = decoder.head.weight.shape
        stops = [] if decoder.stop_id is None else np.ravel(decoder.stop_id).tolist()
        self.stop_ids = [stop for stop in stops if 0 <= stop < self.vocab]  # small models keep GPT-2's default
        self.position_offset, self.penalised_ids = decoder.position_offset, decoder.penalised_ids
        self.live_bound = decoder.beam_bound == "live"
        # torch takes a matrix in any layout. Our own kernels need each output's weights in a row.
        self.place = (borrow if self.ops is reference else borrow_contiguous) if decoder.shared else own_copy
        self.tokens, self.positions = (
            self.place(table, device, torch.float32) for table in (decoder.tokens, decoder.positions)
        )

    def variants(self) -> list[tuple[int, bool]]:
        """The (span, forked) pairs that run differently, cheapest first."""
        return [(self.context, True)]

    def new_lanes(self, count: int, device: torch.device | None = None) -> SequenceState:
        return SequenceState.zeros(count, self.vocab, self.width, self.context, self.page, device or self.device)

    @property
    def cell_bytes(self) -> int:
        return 2 * self.depth * self.heads * self.head_size * self.cache_dtype.itemsize

    def new_cache(self, layers: int, cells: int) -> Tensor:
        shape = (layers, 2, self.heads, cells, self.head_size)
        return torch.empty(shape, dtype=self.cache_dtype, device=self.device)

    def prefill(self, x: Tensor, bounds: list[int], kv: Tensor, cells: Tensor) -> Tensor:
        """Packed prompts to hidden states. Overwrites `x`. A `kv` of one layer is scratch."""
        raise NotImplementedError

    def decode(self, lanes: SequenceState, rows: Tensor, kv: Tensor, shape: Shape) -> tuple[Tensor, Tensor, Tensor]:
        """One position of each row: its cell, hidden state and logits."""
        raise NotImplementedError

    def keep(self, table: Tensor, cells: Tensor, hidden: Tensor) -> None:
        table[cells] = hidden

    def choose(self, logits: Tensor, lanes: SequenceState, rows: Tensor, controls: Controls | None) -> None:
        self.ops.beam_step(self.ops.sample_candidates(logits, lanes, rows, controls), lanes, rows)


class TorchBackend(Backend):
    name = "torch"
    ops = reference

    def __init__(self, decoder: Decoder, device: torch.device, precision: str) -> None:
        super().__init__(decoder, device, precision)
        self.cache_dtype = activation_dtype(precision, device)
        self.head_size = self.width // self.heads
        self.layers = [layer.to(device, self.cache_dtype, precision == "int8", self.place) for layer in decoder.layers]
        self.final_norms = [norm.to(device) for norm in decoder.final_norms]
        # torch would round a half-precision head's logits; Triton keeps its sums in float32.
        head = decoder.head.to(device, torch.float32 if self.ops is reference else self.cache_dtype, place=self.place)
        if (extra := -self.vocab % 16) and self.place is not borrow:  # aligns the rows of logits
            head = Linear(F.pad(head.weight, (0, 0, 0, extra)), F.pad(head.bias, (0, extra)))
        self.head = head

    def variants(self) -> list[tuple[int, bool]]:
        """The twin reads its whole span, so short contexts get graphs of their own."""
        return [(span, True) for span in (512, 1024) if span < self.context] + super().variants()

    def forward(self, x: Tensor, kv: Tensor, cells: Tensor, attend: Attend) -> Tensor:
        for index, layer in enumerate(self.layers):
            cache = kv[index % len(kv)]
            qkv = self.ops.norm_qkv(x, layer.attention_norm, layer.qkv, cache, cells)
            self.ops.add_linear(x, attend(qkv, cache), layer.project)
            self.ops.add_linear(x, self.ops.norm_gelu(x, layer.mlp_norm, layer.up), layer.down)
        for norm in self.final_norms:
            x = normalise(x, norm)
        return x

    def prefill_attention(self, qkv: Tensor, starts: Tensor, bounds: list[int]) -> Tensor:
        return self.ops.prefill_attention(qkv, starts, bounds)

    def decode_attention(self, lanes: SequenceState, rows: Tensor, lengths: Tensor, shape: Shape) -> Attend:
        history = lanes.history[:, : shape.span]
        return lambda qkv, kv: self.ops.decode_attention(qkv[:, 0], kv, history, rows, lengths)

    def prefill(self, x: Tensor, bounds: list[int], kv: Tensor, cells: Tensor) -> Tensor:
        starts = upload(torch.tensor(bounds, dtype=torch.int32), self.device)
        return self.forward(x, kv, cells, lambda qkv, _: self.prefill_attention(qkv, starts, bounds))

    def decode(self, lanes: SequenceState, rows: Tensor, kv: Tensor, shape: Shape) -> tuple[Tensor, Tensor, Tensor]:
        x, cells, lengths = self.ops.embed(lanes, rows, self.tokens, self.positions, self.page)
        hidden = self.forward(x, kv, cells, self.decode_attention(lanes, rows, lengths, shape))
        return cells, hidden, self.ops.head(hidden, self.head)[:, : self.vocab]

    def choose(self, logits: Tensor, lanes: SequenceState, rows: Tensor, controls: Controls | None) -> None:
        if self.ops is reference and self.device.type in SYNC_IS_FREE:
            reference.beam_step(reference.sample_candidates(logits, lanes, rows, controls, may_sync=True), lanes, rows)
        else:
            super().choose(logits, lanes, rows, controls)


class TritonBackend(TorchBackend):
    name = "triton"
    always_controlled = True

    def __init__(self, decoder: Decoder, device: torch.device, precision: str) -> None:
        self.ops = importlib.import_module("ttsaccel.kernels.triton_ops")
        super().__init__(decoder, device, precision)

    def variants(self) -> list[tuple[int, bool]]:
        return [(self.context, False), (self.context, True)]

    def decode_attention(self, lanes: SequenceState, rows: Tensor, lengths: Tensor, shape: Shape) -> Attend:
        if not shape.forked:
            return super().decode_attention(lanes, rows, lengths, shape)
        tables = (lanes.history, rows, lengths, lanes.beam, lanes.beams)
        return lambda qkv, kv: self.ops.beam_attention(qkv[:, 0], kv, *tables)


class FlashBackend(TritonBackend):
    """flash-attn for prefill, and for steps with no beams. Triton for all the rest."""

    name = "flash"

    def __init__(self, decoder: Decoder, device: torch.device, precision: str) -> None:
        self.flash = importlib.import_module("ttsaccel.kernels.flash")
        self.page = self.flash.PAGE
        super().__init__(decoder, device, precision)

    def prefill_attention(self, qkv: Tensor, starts: Tensor, bounds: list[int]) -> Tensor:
        return self.flash.prefill_attention(qkv, starts, bounds)

    def decode_attention(self, lanes: SequenceState, rows: Tensor, lengths: Tensor, shape: Shape) -> Attend:
        if shape.forked:
            return super().decode_attention(lanes, rows, lengths, shape)
        pages = lanes.pages[rows]
        return lambda qkv, kv: self.flash.decode_attention(qkv[:, 0], kv, pages, lengths)


class NumbaBackend(Backend):
    name = "numba"
    cache_dtype = torch.float16

    def __init__(self, decoder: Decoder, device: torch.device, precision: str) -> None:
        self.ops = importlib.import_module("ttsaccel.kernels.numba_ops")
        super().__init__(decoder, device, precision)
        self.model = self.ops.Transformer(decoder.layers, decoder.final_norms, decoder.head, self.heads)
        self.head_size = self.model.head_size
        self._viewed: tuple[SequenceState | None, Any] = None, None

    def _views(self, lanes: SequenceState) -> Any:
        """Making them for every kernel would cost more than sampling does."""
        if lanes is not self._viewed[0]:
            self._viewed = lanes, self.ops.arrays(lanes)
        return self._viewed[1]

    def prefill(self, x: Tensor, bounds: list[int], kv: Tensor, cells: Tensor) -> Tensor:
        starts = np.concatenate([np.full(end - start, start) for start, end in pairwise(bounds)])
        return self.model(x, kv, cells, cells, starts, np.arange(len(x)) - starts + 1, False)[0]

    def decode(self, lanes: SequenceState, rows: Tensor, kv: Tensor, shape: Shape) -> tuple[Tensor, Tensor, Tensor]:
        x, cells, lengths = self.ops.embed(self._views(lanes), rows, self.tokens, self.positions, self.page)
        starts = rows.numpy() * lanes.history.shape[1]
        return cells, *self.model(x, kv, cells, lanes.history, starts, lengths.numpy(), True)

    def keep(self, table: Tensor, cells: Tensor, hidden: Tensor) -> None:
        """Not by torch: its threads would go on spinning for milliseconds, on the cores that ours need."""
        table.numpy()[cells.numpy()] = hidden.numpy()

    def choose(self, logits: Tensor, lanes: SequenceState, rows: Tensor, controls: Controls | None) -> None:
        super().choose(logits, self._views(lanes), rows, controls)


BACKENDS = {kind.name: kind for kind in (FlashBackend, TritonBackend, NumbaBackend, TorchBackend)}
