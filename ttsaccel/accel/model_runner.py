"""Runs the model on the batch that the scheduler has chosen."""

import functools
import math
import warnings
from itertools import accumulate

import torch
from torch import Tensor

from ttsaccel.accel import cuda_graphs
from ttsaccel.accel.backends import Backend, Shape, TorchBackend, TritonBackend
from ttsaccel.accel.devices import AsyncHostCopy, upload, upload_into
from ttsaccel.accel.kv_cache import affordable
from ttsaccel.accel.sequence_group import SequenceGroup, Swapped
from ttsaccel.accel.speculative import Draft
from ttsaccel.accel.start_graphs import PrefillGraphs, StateWriter
from ttsaccel.errors import FallbackWarning, UnavailableError
from ttsaccel.kernels.controls import Controls
from ttsaccel.kernels.state import LOG_STEPS, SequenceState


def coarse_buckets(max_rows: int) -> list[int]:
    """Batch sizes for a transformer run by torch, whose graphs are slow to capture and come in several spans.

    They fit whole requests of three beams, the default for speech, and at most half of a batch is padding.
    """
    sizes = [1]
    size = 3
    while size < max_rows:
        sizes.append(size)
        size *= 2
    return sorted({*sizes, max_rows})


def page_bytes(model: Backend, draft_model: Backend | None = None) -> int:
    """The memory of one page. Besides keys and values, a slot has a hidden state, a token and a mask."""
    words = model.width + 1 + math.ceil(model.vocab / 32)
    slot_bytes = model.slot_bytes + 4 * words
    if draft_model:
        slot_bytes += draft_model.slot_bytes
    return model.page * slot_bytes


class ModelRunner:
    """Owns the KV cache, the sequences' state on the device, and the CUDA graphs of a decode step.

    Args:
        model: The model, on its device.
        max_rows: The largest batch.
        cache_bytes: The KV cache's budget, or None for the device's default.
        use_graphs: Whether to capture decode steps as CUDA graphs.
        draft_model: A smaller model for speculative decoding.
        draft_tokens: How many tokens it guesses in a step.
        spare_sequences: Sequences beyond the batch's own, in which preempted requests wait without being copied.

    Raises:
        InputError: `cache_bytes` is too little.
    """

    def __init__(
        self,
        model: Backend,
        max_rows: int,
        cache_bytes: int | None,
        use_graphs: bool,
        draft_model: Backend | None = None,
        draft_tokens: int = 0,
        spare_sequences: int = 0,
    ) -> None:
        self.model = model
        self.draft_model = draft_model
        self.device = model.device
        self.max_rows = max_rows
        # Off a CPU, the host sends steps in bursts and reads their results one burst late. With a
        # draft model a burst is one step, and only its result tells how far it went.
        self.runs_ahead = not draft_model and (use_graphs or self.device.type != "cpu")
        self.burst = 1  # the most tokens that a sequence gains in one launch
        if draft_model:
            self.burst = draft_tokens + 1
        elif self.runs_ahead:
            self.burst = LOG_STEPS

        self.page_bytes = page_bytes(model, draft_model)
        most_pages = max_rows * math.ceil(model.context / model.page)
        self.page_count = min(affordable(cache_bytes, self.page_bytes, self.device), most_pages)
        slot_count = (self.page_count + 1) * model.page
        sequence_count = max_rows + 1 + spare_sequences
        # Sequence `max_rows` stays idle, and padding rows point at it.
        self.usable_sequence_ids = [*range(max_rows + 1, sequence_count), *range(max_rows)]

        self.kv = model.new_cache(model.depth, slot_count)
        self.hidden = torch.empty(slot_count, model.width, dtype=torch.float32, device=self.device)
        self.controls = Controls.zeros(sequence_count, model.vocab, slot_count, self.device)
        self.caches = [self.kv]
        self.draft: Draft | None = None
        if draft_model:
            self.draft = Draft(draft_model, model, draft_tokens, sequence_count, max_rows, slot_count)
            self.sequences = self.draft.ahead[0]
            self.caches.append(self.draft.kv)
        else:
            self.sequences = model.new_sequences(sequence_count)
        for kv in self.caches:
            kv[:, :, :, : model.page] = 0  # padding rows read page 0
        self.rows = torch.full((max_rows,), max_rows, dtype=torch.int32, device=self.device)  # each row's sequence
        self.page_table = torch.zeros(self.sequences.page_table.shape, dtype=torch.int32)  # the host's copy
        self._listed: list[int] = []  # what `rows` holds, without its padding
        self._table_changed = False

        self.buckets: list[int] = []
        self.shapes: list[Shape] = []  # the steps that may be graphs
        self.graphs: dict[Shape, torch.cuda.CUDAGraph] = {}
        self._can_capture = use_graphs
        if use_graphs:
            self._capture_common_shapes()
        self.prefill_graphs: PrefillGraphs | None = None
        self._state_writer: StateWriter | None = None

    def capture_starts(self) -> None:
        """Capture the graphs that start a request. If that fails, warn and go on without them."""
        if not (isinstance(self.model, TorchBackend) and self.model.prefills_in_graphs):
            return
        try:
            self.prefill_graphs = PrefillGraphs(self.model, self.kv)
            self._state_writer = StateWriter(self.sequences, self.max_rows)
        except UnavailableError:
            raise
        except RuntimeError as error:  # lack of memory too
            cuda_graphs.require_recovery(error, "the graphs for prefill", cuda_graphs.WITHOUT_GRAPHS)
            warnings.warn(FallbackWarning("graphs for prefill", str(error)), stacklevel=2)

    def _capture_common_shapes(self) -> None:
        """Where controls need graphs of their own, those wait for a request that uses them."""
        model = self.model
        sizes = cuda_graphs.buckets if isinstance(model, TritonBackend) else coarse_buckets
        self.buckets = sizes(self.max_rows)
        common = []
        for rows in self.buckets:
            for span, has_beams in model.variants():
                common.append(Shape(rows, span, has_beams, model.always_controlled))
        controlled = [shape._replace(controlled=True) for shape in common]
        self.shapes = sorted({*common, *controlled})
        self._record = cuda_graphs.GraphCapturer()
        for shape in sorted(common, reverse=True):  # the largest sizes the shared pool
            self._capture(shape)

    def _capture(self, shape: Shape) -> None:
        """A capture first runs the step, so every row becomes padding and no request moves on."""
        self.rows.fill_(self.max_rows)
        self._listed = []
        graph = self._record(functools.partial(self.step, shape))
        # A first replay uploads the graph. With the cudaMallocAsync allocator, which ComfyUI chooses, it also makes
        # the memory that cuBLAS asked for during the capture, and which the graphs captured later use too.
        graph.replay()
        self.graphs[shape] = graph

    def _prepare(self, needed: Shape) -> Shape:
        """The smallest bucket that holds this step, with its graph captured if it can be."""
        if not self.shapes:
            return needed
        shape = next(shape for shape in self.shapes if shape.holds(needed))
        if shape not in self.graphs and self._can_capture:
            try:
                self._capture(shape)
            except UnavailableError:
                raise
            except RuntimeError as error:  # lack of memory too; the requests under way must not pay for it
                self._can_capture = False
                warnings.warn(FallbackWarning("graphs for controls", str(error)), stacklevel=2)
        return shape if shape in self.graphs else needed

    def step(self, shape: Shape) -> None:
        """Run one decode step, which needs nothing from the host. This is what a CUDA graph holds."""
        if self.draft:
            controls = self.controls if shape.controlled else None
            self.draft.step(shape, self.rows[: shape.rows], self.kv, self.hidden, controls)
        else:
            self.single_step(shape)

    def single_step(self, shape: Shape) -> Tensor:
        """Decode one token for every row, and return the logits."""
        rows = self.rows[: shape.rows]
        slots, hidden, logits = self.model.decode(self.sequences, rows, self.kv, shape)
        self.model.keep(self.hidden, slots, hidden)
        self.model.choose(logits, self.sequences, rows, self.controls if shape.controlled else None)
        return logits

    def line_up(self, groups: list[SequenceGroup]) -> Shape:
        """Make these groups the batch, and return the shape of its steps."""
        sequence_ids = all_sequence_ids(groups)
        needed = Shape(
            rows=len(sequence_ids),
            span=max(group.length_after(self.burst) for group in groups),
            has_beams=len(sequence_ids) > len(groups),
            controlled=self.model.always_controlled or any(group.logits_config.controlled for group in groups),
        )
        shape = self._prepare(needed)
        if sequence_ids != self._listed:
            padding = [self.max_rows] * (self.max_rows - len(sequence_ids))
            self.rows.copy_(self._upload(sequence_ids + padding))
            self._listed = sequence_ids
        if self._table_changed:
            upload_into(self.sequences.page_table, self.page_table)
            self._table_changed = False
        return shape

    def launch(self, groups: list[SequenceGroup]) -> AsyncHostCopy:
        """Start a burst of decode steps.

        Args:
            groups: The batch. Each must hold the pages for a whole burst.

        Returns:
            Every sequence's status, step count and log after the burst, to be read later.
        """
        shape = self.line_up(groups)
        steps_left = max(group.limit - group.launched for group in groups)
        steps = 1 if self.draft else min(self.burst, steps_left)
        for _ in range(steps):
            if shape in self.graphs:
                self.graphs[shape].replay()
            else:
                self.step(shape)
        for group in groups:
            group.launched = min(group.launched + self.burst, group.limit)
        return AsyncHostCopy(self.sequences.status, self.sequences.step, self.sequences.log)

    def map_pages(self, group: SequenceGroup) -> None:
        """Enter a group's pages in the page table. The device gets the table before the next step."""
        table = self.page_table.numpy()
        for beam, sequence in enumerate(group.sequence_ids):
            pages = group.pages[beam]
            first = group.first_page(beam)
            table[sequence, first : first + len(pages)] = pages
        self._table_changed = True

    def start(self, groups: list[SequenceGroup]) -> None:
        """Set up the sequences of new groups, and prefill their prompts in one packed batch."""
        states = [group.opening_state(self.model) for group in groups]
        sequence_ids = self._upload(all_sequence_ids(groups))
        fields = [torch.cat(parts) for parts in zip(*states, strict=True)]
        self._write(all_sequence_ids(groups), SequenceState(*fields))

        prompt_slots = []
        for group, state in zip(groups, states, strict=True):
            slots = state.slot_table[0, : group.prefilled]
            prompt_slots.append(slots)
            self._write_controls(group)
            if group.logits_config.controlled and group.prefilled:
                ids = [-1] * (len(group.prompt) - len(group.ids)) + group.ids  # -1 stands for an embedding
                self.controls.fed[upload(slots, self.device)] = self._upload(ids[:-1])  # the first step adds the last
        slots = torch.cat(prompt_slots)
        lengths = [group.prefilled for group in groups if group.prefilled]

        models = [(self.model, self.kv, self.sequences.first_input)]
        if self.draft:
            models.append((self.draft.draft_model, self.draft.kv, self.draft.first_input))
        for index, (model, kv, first_input) in enumerate(models):
            last_vectors = [group.prompts[index][-1].expand(group.beams, -1) for group in groups]
            first_input[sequence_ids] = torch.cat(last_vectors)
            if not lengths:
                continue
            packed = torch.cat([group.prompts[index][:-1] for group in groups])
            if model is self.model and self.prefill_graphs and self.prefill_graphs.size_for(lengths):
                self.prefill_graphs.run(packed, lengths, slots)
            else:
                model.prefill(packed, [0, *accumulate(lengths)], kv, upload(slots, self.device))

    def encode(self, prompts: list[Tensor]) -> Tensor:
        """Return the hidden states of packed prompts. It uses no pages, so any thread may call it, on any stream."""
        packed = torch.cat(prompts)
        lengths = [len(prompt) for prompt in prompts]
        if self.prefill_graphs and self.prefill_graphs.size_for(lengths):
            return self.prefill_graphs.run(packed, lengths, None)
        slots = torch.arange(len(packed), dtype=torch.int32, device=self.device)
        scratch = self.model.new_cache(1, len(packed))
        return self.model.prefill(packed, [0, *accumulate(lengths)], scratch, slots)

    def swap_out(self, group: SequenceGroup) -> None:
        """Copy a group to CPU memory. Recomputing it later could round differently and change its tokens."""
        written_pages = []
        for pages, count in zip(group.pages, group.pages_needed(0), strict=True):
            written_pages += pages[:count]
        sequence_ids = self._upload(group.sequence_ids)
        slots = self._slots_of(written_pages)
        state = SequenceState(*(field[sequence_ids].cpu() for field in self.sequences))
        contents = [table[slots].cpu() for table in self._slot_indexed_tables()]
        group.swapped = Swapped(state, written_pages, contents)

    def swap_in(self, group: SequenceGroup) -> None:
        """Copy a preempted group back. It must hold just the pages that its steps so far need."""
        assert group.swapped is not None
        state, old_pages, contents = group.swapped
        page_size = self.model.page
        new_page = torch.zeros(self.page_count + 1, dtype=torch.int32)  # indexed by old page
        new_page[old_pages] = torch.tensor(group.held, dtype=torch.int32)
        slot_table = new_page[state.slot_table // page_size] * page_size + state.slot_table % page_size
        self._write(group.sequence_ids, state._replace(slot_table=slot_table))
        self._write_controls(group)
        slots = self._slots_of(group.held)
        for table, saved in zip(self._slot_indexed_tables(), contents, strict=True):
            table[slots] = saved.to(self.device)
        group.swapped = None

    def hidden_states(self, group: SequenceGroup, beams: list[int]) -> Tensor:
        """Return [tokens, width] for a hypothesis, given the beam that predicted each of its tokens."""
        slots = upload(group.slots(beams, group.prefilled), self.device)
        return self.hidden[slots]

    def masks(self, group: SequenceGroup, beams: list[int]) -> Tensor:
        """Return booleans of [tokens, vocab] for a hypothesis: which tokens survived each step's filters."""
        slots = upload(group.slots(beams, group.prefilled), self.device)
        words = self.controls.masks[slots]
        bits = (words[..., None] >> torch.arange(32, dtype=torch.int32, device=self.device)) & 1
        return bits.flatten(1)[:, : self.model.vocab].bool()

    def _slot_indexed_tables(self) -> list[Tensor]:
        """All that slots hold. The KV caches come a layer at a time, because a swap means that memory is short."""
        layers = [layer.movedim(2, 0) for kv in self.caches for layer in kv]
        return [*layers, self.hidden, self.controls.fed, self.controls.masks]

    def _write_controls(self, group: SequenceGroup) -> None:
        if group.logits_config.controlled:
            group.logits_config.write(self.controls, self._upload(group.sequence_ids))

    def _write(self, sequence_ids: list[int], state: SequenceState) -> None:
        if self._state_writer:
            self._state_writer.write(sequence_ids, state)
        else:
            indices = self._upload(sequence_ids)
            for field, values in zip(self.sequences, state, strict=True):
                field[indices] = upload(values, self.device)
        self._table_changed = True  # `state` overwrote these sequences' page tables

    def _slots_of(self, pages: list[int]) -> Tensor:
        page_size = self.model.page
        return self._upload([page * page_size + offset for page in pages for offset in range(page_size)])

    def _upload(self, values: list[int]) -> Tensor:
        return upload(torch.tensor(values, dtype=torch.int32), self.device)


def all_sequence_ids(groups: list[SequenceGroup]) -> list[int]:
    return [sequence for group in groups for sequence in group.sequence_ids]
