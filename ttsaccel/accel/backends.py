"""A decoder's weights on a device, run by one set of kernels."""

import importlib
from collections.abc import Callable, Mapping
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
from ttsaccel.kernels.protocols import ProductOps, SequenceOps, TransformerOps
from ttsaccel.kernels.reference.linear import normalise
from ttsaccel.kernels.state import SequenceState
from ttsaccel.kernels.step_plan import StepPlan, row_block
from ttsaccel.kernels.weights import Linear, borrow, borrow_contiguous, own_copy

Attend = Callable[[Tensor, Tensor], Tensor]  # from a layer's qkv and cache
SYNC_IS_FREE = {"cpu"}  # device types whose steps are never captured, and whose results the host has at once


class Shape(NamedTuple):
    """What a captured step has fixed."""

    rows: int
    span: int  # no row's context is longer
    has_beams: bool  # some rows may be beams
    controlled: bool = False  # some rows may use controls

    def holds(self, other: "Shape") -> bool:
        """Return whether a graph of this shape can run a step of the other."""
        return all(ours >= theirs for ours, theirs in zip(self, other, strict=True))


class Backend:
    """What the engine needs from a set of kernels.

    Args:
        decoder: The model, whose weights are copied or borrowed.
        device: Where to run.
        precision: A precision other than "auto".
    """

    name: str
    ops: SequenceOps
    page = 16  # slots in a page of the KV cache
    always_controlled = False  # each row skips the controls for itself, so every step is given them
    cache_dtype: torch.dtype
    head_size: int

    def __init__(self, decoder: Decoder, device: torch.device, precision: str) -> None:
        self.device = device
        self.precision = precision
        self.depth = len(decoder.layers)
        self.heads = decoder.heads
        self.context = decoder.context
        self.vocab, self.width = decoder.head.weight.shape
        stops = [] if decoder.stop_id is None else np.ravel(decoder.stop_id).tolist()
        self.stop_ids = [stop for stop in stops if 0 <= stop < self.vocab]  # small models keep GPT-2's default
        self.position_offset = decoder.position_offset
        self.penalised_ids = decoder.penalised_ids
        self.live_bound = decoder.beam_bound == "live"
        # torch takes a matrix in any layout. Our own kernels need each output's weights in a row.
        if not decoder.shared:
            self.place = own_copy
        elif self.ops is reference:
            self.place = borrow
        else:
            self.place = borrow_contiguous
        self.tokens = self.place(decoder.tokens, device, torch.float32)
        self.positions = self.place(decoder.positions, device, torch.float32)

    def variants(self) -> list[tuple[int, bool]]:
        """The (span, has_beams) pairs that run differently, cheapest first."""
        return [(self.context, True)]

    def new_sequences(self, count: int, device: torch.device | None = None) -> SequenceState:
        return SequenceState.zeros(count, self.vocab, self.width, self.context, self.page, device or self.device)

    @property
    def slot_bytes(self) -> int:
        """The size of one position's keys and values."""
        return 2 * self.depth * self.heads * self.head_size * self.cache_dtype.itemsize

    def new_cache(self, layers: int, slots: int) -> Tensor:
        """Allocate an uninitialised KV cache, [layers, 2, heads, slots, head size]."""
        shape = (layers, 2, self.heads, slots, self.head_size)
        return torch.empty(shape, dtype=self.cache_dtype, device=self.device)

    def prefill(self, x: Tensor, bounds: list[int], kv: Tensor, slots: Tensor) -> Tensor:
        """Run the model over packed prompts, and write their keys and values.

        Args:
            x: The prompts end to end, [positions, width]. It is overwritten.
            bounds: Where each prompt starts, and where the last one ends.
            kv: The KV cache. One with a single layer is scratch, which every layer overwrites.
            slots: The slot of each position.

        Returns:
            The hidden states, [positions, width].
        """
        raise NotImplementedError

    def decode(self, sequences: SequenceState, rows: Tensor, kv: Tensor, shape: Shape) -> tuple[Tensor, Tensor, Tensor]:
        """Run the model on one new position of each row.

        Args:
            sequences: The state of all sequences.
            rows: The sequence of each row.
            kv: The KV cache.
            shape: The bounds of this step.

        Returns:
            Each row's slot, hidden state and logits.
        """
        raise NotImplementedError

    def keep(self, table: Tensor, slots: Tensor, hidden: Tensor) -> None:
        """Write rows into a table: `table[slots] = hidden`."""
        table[slots] = hidden

    def choose(self, logits: Tensor, sequences: SequenceState, rows: Tensor, controls: Controls | None) -> None:
        """Sample each row's next token from its logits, and update its sequence."""
        candidates = self.ops.sample_candidates(logits, sequences, rows, controls)
        self.ops.beam_step(candidates, sequences, rows)


class TorchBackend(Backend):
    """The reference implementation, which runs on any device."""

    name = "torch"
    ops: TransformerOps = reference
    prefills_in_graphs = True
    packs_in_graphs = False  # whether prefill's attention reads the prompts' bounds on the device alone

    def __init__(self, decoder: Decoder, device: torch.device, precision: str) -> None:
        super().__init__(decoder, device, precision)
        self.cache_dtype = activation_dtype(precision, device)
        self.head_size = self.width // self.heads
        self.layers = [layer.to(device, self.cache_dtype, precision == "int8", self.place) for layer in decoder.layers]
        self.final_norms = [norm.to(device) for norm in decoder.final_norms]
        # torch would round a half-precision head's logits; Triton keeps its sums in float32.
        head_dtype = torch.float32 if self.ops is reference else self.cache_dtype
        head = decoder.head.to(device, head_dtype, place=self.place)
        extra = -self.vocab % 16
        if extra and self.place is not borrow:  # aligns the rows of logits
            head = Linear(F.pad(head.weight, (0, 0, 0, extra)), F.pad(head.bias, (0, extra)))
        self.head = head

    def variants(self) -> list[tuple[int, bool]]:
        """The reference attention reads its whole span, so short contexts get graphs of their own."""
        return [(span, True) for span in (512, 1024) if span < self.context] + super().variants()

    def forward(self, x: Tensor, kv: Tensor, slots: Tensor, attend: Attend, products: ProductOps) -> Tensor:
        for index, layer in enumerate(self.layers):
            cache = kv[index % len(kv)]
            qkv = products.norm_qkv(x, layer.attention_norm, layer.qkv, cache, slots)
            products.add_linear(x, attend(qkv, cache), layer.project)
            activated = products.norm_gelu(x, layer.mlp_norm, layer.up)
            products.add_linear(x, activated, layer.down)
        for norm in self.final_norms:
            x = normalise(x, norm)
        return x

    def decode_products(self, shape: Shape) -> ProductOps:
        return self.ops

    def prefill_attention(self, qkv: Tensor, starts: Tensor, bounds: list[int]) -> Tensor:
        return self.ops.prefill_attention(qkv, starts, bounds)

    def decode_attention(self, sequences: SequenceState, rows: Tensor, lengths: Tensor, shape: Shape) -> Attend:
        slot_table = sequences.slot_table[:, : shape.span]
        return lambda qkv, kv: self.ops.decode_attention(qkv[:, 0], kv, slot_table, rows, lengths)

    def prefill(self, x: Tensor, bounds: list[int], kv: Tensor, slots: Tensor) -> Tensor:
        starts = upload(torch.tensor(bounds, dtype=torch.int32), self.device)
        return self.prefill_on_device(x, starts, bounds, kv, slots)

    def prefill_on_device(self, x: Tensor, starts: Tensor, bounds: list[int], kv: Tensor, slots: Tensor) -> Tensor:
        """As `prefill`, given the bounds on the device too. A graph can hold it."""
        return self.forward(x, kv, slots, lambda qkv, _: self.prefill_attention(qkv, starts, bounds), self.ops)

    def decode(self, sequences: SequenceState, rows: Tensor, kv: Tensor, shape: Shape) -> tuple[Tensor, Tensor, Tensor]:
        x, slots, lengths = self.ops.embed(sequences, rows, self.tokens, self.positions, self.page)
        attend = self.decode_attention(sequences, rows, lengths, shape)
        hidden = self.forward(x, kv, slots, attend, self.decode_products(shape))
        return slots, hidden, self.ops.head(hidden, self.head)[:, : self.vocab]

    def choose(self, logits: Tensor, sequences: SequenceState, rows: Tensor, controls: Controls | None) -> None:
        if self.ops is reference and self.device.type in SYNC_IS_FREE:
            candidates = reference.sample_candidates(logits, sequences, rows, controls, may_sync=True)
            reference.beam_step(candidates, sequences, rows)
        else:
            super().choose(logits, sequences, rows, controls)


class TritonBackend(TorchBackend):
    """Fused Triton kernels for the whole step."""

    name = "triton"
    always_controlled = True
    packs_in_graphs = True

    def __init__(self, decoder: Decoder, device: torch.device, precision: str) -> None:
        from ttsaccel.kernels import triton_ops

        self.ops = triton_ops
        super().__init__(decoder, device, precision)
        self.use_plans({})

    def use_plans(self, plans: Mapping[int, StepPlan]) -> None:
        """Split the products of steps of few rows. Graphs that are already captured stay as they are.

        Args:
            plans: By `row_block`. Other steps keep the standard kernels.
        """
        from ttsaccel.kernels.triton_ops.split_linear import SplitProducts

        self._split: dict[int | None, SplitProducts] = {
            block: SplitProducts(plan, self.layers) for block, plan in plans.items()
        }

    def variants(self) -> list[tuple[int, bool]]:
        return [(self.context, False), (self.context, True)]

    def decode_products(self, shape: Shape) -> ProductOps:
        return self._split.get(row_block(shape.rows)) or self.ops

    def decode_attention(self, sequences: SequenceState, rows: Tensor, lengths: Tensor, shape: Shape) -> Attend:
        from ttsaccel.kernels import triton_ops

        split = self._split.get(row_block(shape.rows))
        dependent = split is not None and split.plan.dependent
        tables = (sequences.slot_table, rows, lengths)
        if not shape.has_beams:
            return lambda qkv, kv: triton_ops.decode_attention(qkv[:, 0], kv, *tables, dependent)
        beam = sequences.beam
        beams = sequences.beams
        return lambda qkv, kv: triton_ops.beam_attention(qkv[:, 0], kv, *tables, beam, beams, dependent)


class FlashBackend(TritonBackend):
    """flash-attn for prefill, and for steps with no beams. Triton for all the rest."""

    name = "flash"
    prefills_in_graphs = False

    def __init__(self, decoder: Decoder, device: torch.device, precision: str) -> None:
        self.flash = importlib.import_module("ttsaccel.kernels.flash")
        self.page = self.flash.PAGE
        super().__init__(decoder, device, precision)

    def prefill_attention(self, qkv: Tensor, starts: Tensor, bounds: list[int]) -> Tensor:
        return self.flash.prefill_attention(qkv, starts, bounds)

    def decode_attention(self, sequences: SequenceState, rows: Tensor, lengths: Tensor, shape: Shape) -> Attend:
        if shape.has_beams:
            return super().decode_attention(sequences, rows, lengths, shape)
        pages = sequences.page_table[rows]
        return lambda qkv, kv: self.flash.decode_attention(qkv[:, 0], kv, pages, lengths)


class NumbaBackend(Backend):
    """int8 kernels for a CPU, which run the whole transformer in one threaded call."""

    name = "numba"
    cache_dtype = torch.float16

    def __init__(self, decoder: Decoder, device: torch.device, precision: str) -> None:
        from ttsaccel.kernels import numba_ops

        self.ops = numba_ops
        self._arrays_of = numba_ops.arrays
        super().__init__(decoder, device, precision)
        self.model = numba_ops.Transformer(decoder.layers, decoder.final_norms, decoder.head, self.heads)
        self.head_size = self.model.head_size
        self._viewed: SequenceState | None = None
        self._arrays: Any = None

    def _views(self, sequences: SequenceState) -> Any:
        """The state as numpy views. Making them for every kernel would cost more than sampling does."""
        if sequences is not self._viewed:
            self._arrays = self._arrays_of(sequences)
            self._viewed = sequences
        return self._arrays

    def prefill(self, x: Tensor, bounds: list[int], kv: Tensor, slots: Tensor) -> Tensor:
        starts = np.concatenate([np.full(end - start, start) for start, end in pairwise(bounds)])
        lengths = np.arange(len(x)) - starts + 1
        hidden, _ = self.model(x, kv, slots, slots, starts, lengths, logits=False)
        return hidden

    def decode(self, sequences: SequenceState, rows: Tensor, kv: Tensor, shape: Shape) -> tuple[Tensor, Tensor, Tensor]:
        x, slots, lengths = self.ops.embed(self._views(sequences), rows, self.tokens, self.positions, self.page)
        starts = rows.numpy() * sequences.slot_table.shape[1]
        hidden, logits = self.model(x, kv, slots, sequences.slot_table, starts, lengths.numpy(), logits=True)
        return slots, hidden, logits

    def keep(self, table: Tensor, slots: Tensor, hidden: Tensor) -> None:
        """Not by torch: its threads would go on spinning for milliseconds, on the cores that ours need."""
        table.numpy()[slots.numpy()] = hidden.numpy()

    def choose(self, logits: Tensor, sequences: SequenceState, rows: Tensor, controls: Controls | None) -> None:
        super().choose(logits, self._views(sequences), rows, controls)


BACKENDS = {kind.name: kind for kind in (FlashBackend, TritonBackend, NumbaBackend, TorchBackend)}
