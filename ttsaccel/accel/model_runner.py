"""Owns the device's state, and does to it what the scheduler decides."""

import functools
import operator
import warnings
from itertools import accumulate

import torch
from torch import Tensor

from ttsaccel.accel import cuda_graphs
from ttsaccel.accel.backends import Backend, Shape, TritonBackend
from ttsaccel.accel.devices import AsyncHostCopy, upload
from ttsaccel.accel.kv_cache import affordable
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.accel.speculative import Draft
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


class ModelRunner:
    def __init__(
        self,
        model: Backend,
        max_rows: int,
        cache_bytes: int | None,
        use_graphs: bool,
        small: Backend | None = None,
        guesses: int = 0,
    ) -> None:
        """`small` is a draft model, which makes that many guesses a step."""
        self.model, self.small, self.device, self.max_rows = model, small, model.device, max_rows
        # Off a CPU, the host sends steps in bursts and reads their results one burst late. With a
        # draft a burst is one step, and only its result tells how far it went.
        self.runs_ahead = not small and (use_graphs or self.device.type != "cpu")
        self.burst = guesses + 1 if small else LOG_STEPS if self.runs_ahead else 1

        kept = 4 * (model.width + 1 + -(-model.vocab // 32))  # a cell's hidden state, token and mask
        self.page_bytes = model.page * (model.cell_bytes + kept + (small.cell_bytes if small else 0))
        most = max_rows * -(-model.context // model.page)
        self.page_count = min(affordable(cache_bytes, self.page_bytes, self.device), most)
        cells = (self.page_count + 1) * model.page
        self.kv = model.new_cache(model.depth, cells)
        self.hidden = torch.empty(cells, model.width, dtype=torch.float32, device=self.device)
        # The last lane stays idle; padding rows point at it.
        self.controls = Controls.zeros(max_rows + 1, model.vocab, cells, self.device)
        self.draft = Draft(small, model, guesses, max_rows + 1, cells) if small else None
        self.lanes = self.draft.ahead[0] if self.draft else model.new_lanes(max_rows + 1)
        self.caches = [self.kv, self.draft.kv] if self.draft else [self.kv]
        for kv in self.caches:
            kv[:, :, :, : model.page] = 0
        self.rows = torch.full((max_rows,), max_rows, dtype=torch.int32, device=self.device)
        self.page_table = torch.zeros(self.lanes.pages.shape, dtype=torch.int32)
        self._listed: list[int] = []
        self._table_changed = False

        self.buckets: list[int] = []
        self.shapes: list[Shape] = []  # the steps that may be graphs
        self.graphs: dict[Shape, torch.cuda.CUDAGraph] = {}
        self._can_capture = use_graphs
        if use_graphs:
            self._capture_common_shapes()

    def _capture_common_shapes(self) -> None:
        """Where controls need graphs of their own, those wait for a request that uses them."""
        model = self.model
        sizes = cuda_graphs.buckets if isinstance(model, TritonBackend) else coarse_buckets
        self.buckets = sizes(self.max_rows)
        common = [
            Shape(rows, *variant, model.always_controlled) for rows in self.buckets for variant in model.variants()
        ]
        self.shapes = sorted({*common, *(shape._replace(controlled=True) for shape in common)})
        self._record = cuda_graphs.GraphCapturer()
        for shape in sorted(common, reverse=True):  # the largest sizes the shared pool
            self._capture(shape)

    def _capture(self, shape: Shape) -> None:
        """A capture first runs the step, so every row becomes padding and no request moves on."""
        self.rows.fill_(self.max_rows)
        self._listed = []
        self.graphs[shape] = self._record(functools.partial(self.step, shape))

    def _prepare(self, needed: Shape) -> Shape:
        """The smallest bucket that holds this step, with its graph captured if it can be."""
        if not self.shapes:
            return needed
        shape = next(shape for shape in self.shapes if all(map(operator.ge, shape, needed)))
        if shape not in self.graphs and self._can_capture:
            try:
                self._capture(shape)
            except RuntimeError as error:  # lack of memory too; the requests under way must not pay for it
                self._can_capture = False
                warnings.warn(f"ttsaccel cannot use graphs for controls, and will be slower. {error}", stacklevel=2)
        return shape if shape in self.graphs else needed

    def step(self, shape: Shape) -> None:
        """What a graph holds. It needs no word from the host."""
        if self.draft:
            controls = self.controls if shape.controlled else None
            self.draft.step(shape, self.rows[: shape.rows], self.kv, self.hidden, controls)
        else:
            self.single_step(shape)

    def single_step(self, shape: Shape) -> Tensor:
        """One token for every row. Returns the logits."""
        rows = self.rows[: shape.rows]
        cells, hidden, logits = self.model.decode(self.lanes, rows, self.kv, shape)
        self.model.keep(self.hidden, cells, hidden)
        self.model.choose(logits, self.lanes, rows, self.controls if shape.controlled else None)
        return logits

    def line_up(self, jobs: list[SequenceGroup]) -> Shape:
        """Makes these jobs the batch."""
        listed = [lane for job in jobs for lane in job.lanes]
        span = max(job.prefilled + min(job.launched + self.burst, job.limit) for job in jobs)
        controlled = self.model.always_controlled or any(job.plan.controlled for job in jobs)
        shape = self._prepare(Shape(len(listed), span, len(listed) > len(jobs), controlled))
        if listed != self._listed:
            self.rows.copy_(self._upload(listed + [self.max_rows] * (self.max_rows - len(listed))))
            self._listed = listed
        if self._table_changed:
            self.lanes.pages.copy_(upload(self.page_table, self.device))
            self._table_changed = False
        return shape

    def launch(self, jobs: list[SequenceGroup]) -> AsyncHostCopy:
        """Starts a burst. Its status, step counts and log can be read later."""
        shape = self.line_up(jobs)
        for _ in range(1 if self.draft else min(self.burst, max(job.limit - job.launched for job in jobs))):
            self.graphs[shape].replay() if shape in self.graphs else self.step(shape)
        for job in jobs:
            job.launched = min(job.launched + self.burst, job.limit)
        return AsyncHostCopy(self.lanes.status, self.lanes.step, self.lanes.log)

    def map_pages(self, job: SequenceGroup) -> None:
        table = self.page_table.numpy()
        for beam, (lane, pages) in enumerate(zip(job.lanes, job.pages, strict=True)):
            table[lane, job.first_page(beam) :][: len(pages)] = pages
        self._table_changed = True

    def start(self, jobs: list[SequenceGroup]) -> None:
        """Prefills the prompts, packed, and sets up their lanes."""
        states = [job.opening_state(self.model) for job in jobs]
        lanes = self._upload([lane for job in jobs for lane in job.lanes])
        self._write(lanes, SequenceState(*map(torch.cat, zip(*states, strict=True))))
        for job, state in zip(jobs, states, strict=True):
            self._write_controls(job)
            if job.plan.controlled and job.prefilled:  # the first step adds the prompt's last token
                ids = [-1] * (len(job.prompt) - len(job.ids)) + job.ids
                self.controls.fed[upload(state.history[0, : job.prefilled], self.device)] = self._upload(ids[:-1])
        cells = torch.cat([state.history[0, : job.prefilled] for state, job in zip(states, jobs, strict=True)])
        bounds = [0, *accumulate(job.prefilled for job in jobs if job.prefilled)]
        readers = [(self.model, self.kv, self.lanes.first_input)]
        readers += [(self.draft.small, self.draft.kv, self.draft.first_input)] if self.draft else []
        for index, (model, kv, first_input) in enumerate(readers):
            first_input[lanes] = torch.cat([job.prompts[index][-1].expand(job.beams, -1) for job in jobs])
            if len(cells):
                model.prefill(
                    torch.cat([job.prompts[index][:-1] for job in jobs]), bounds, kv, upload(cells, self.device)
                )

    def swap_out(self, job: SequenceGroup) -> None:
        """Moves a job to the host. Recomputing it could round differently and change its tokens."""
        pages = [page for own, count in zip(job.pages, job.pages_needed(0), strict=True) for page in own[:count]]
        lanes, cells = self._upload(job.lanes), self._cells_of(pages)
        state = SequenceState(*(field[lanes].cpu() for field in self.lanes))
        job.swapped = (state, pages, [table[cells].cpu() for table in self._by_cell()])

    def swap_in(self, job: SequenceGroup) -> None:
        """The job must hold just the pages that its steps so far need."""
        assert job.swapped is not None
        (state, old_pages, contents), page = job.swapped, self.model.page
        cells, moved = self._cells_of(job.held), torch.zeros(self.page_count + 1, dtype=torch.int32)
        moved[old_pages] = torch.tensor(job.held, dtype=torch.int32)
        state = state._replace(history=moved[state.history // page] * page + state.history % page)
        self._write(self._upload(job.lanes), state)
        self._write_controls(job)
        for table, saved in zip(self._by_cell(), contents, strict=True):
            table[cells] = saved.to(self.device)
        job.swapped = None

    def hidden_states(self, job: SequenceGroup, beams: list[int]) -> Tensor:
        return self.hidden[upload(job.cells(beams, job.prefilled), self.device)]

    def masks(self, job: SequenceGroup, beams: list[int]) -> Tensor:
        words = self.controls.masks[upload(job.cells(beams, job.prefilled), self.device)]
        bits = (words[..., None] >> torch.arange(32, dtype=torch.int32, device=self.device)) & 1
        return bits.flatten(1)[:, : self.model.vocab].bool()

    def _by_cell(self) -> list[Tensor]:
        """All that cells hold. The caches come a layer at a time, as a swap means that memory is short."""
        layers = [layer.movedim(2, 0) for kv in self.caches for layer in kv]
        return [*layers, self.hidden, self.controls.fed, self.controls.masks]

    def _write_controls(self, job: SequenceGroup) -> None:
        if job.plan.controlled:
            job.plan.write(self.controls, self._upload(job.lanes))

    def _write(self, lanes: Tensor, state: SequenceState) -> None:
        for field, values in zip(self.lanes, state, strict=True):
            field[lanes] = upload(values, self.device)
        self._table_changed = True  # `state` overwrote these lanes' pages

    def _cells_of(self, pages: list[int]) -> Tensor:
        page = self.model.page
        return self._upload([first * page + offset for first in pages for offset in range(page)])

    def _upload(self, values: list[int]) -> Tensor:
        return upload(torch.tensor(values, dtype=torch.int32), self.device)
