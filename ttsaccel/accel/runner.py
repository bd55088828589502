"""Owns the device's state, and does to it what the scheduler decides."""

from itertools import accumulate

import torch
from torch import Tensor

from ttsaccel.accel import graphs
from ttsaccel.accel.backends import Backend, Shape
from ttsaccel.accel.devices import Download, upload
from ttsaccel.accel.job import Job
from ttsaccel.errors import InputError
from ttsaccel.kernels.state import LOG_STEPS, Lanes

CPU_CACHE_BYTES = 2 << 30
GPU_CACHE_SHARE = 0.35  # of free memory; the rest is for activations and the caller's other models


class Runner:
    def __init__(self, model: Backend, max_rows: int, cache_bytes: int | None, use_graphs: bool) -> None:
        self.model, self.device, self.max_rows = model, model.device, max_rows
        # Off a CPU, the host sends steps in bursts and reads their results one burst late.
        self.runs_ahead = use_graphs or self.device.type != "cpu"
        self.burst = LOG_STEPS if self.runs_ahead else 1
        # The last lane stays idle; padding rows point at it.
        self.lanes = Lanes.zeros(max_rows + 1, model.vocab, model.width, model.context, model.page, self.device)
        self.rows = torch.full((max_rows,), max_rows, dtype=torch.int32, device=self.device)
        self.page_table = torch.zeros(self.lanes.pages.shape, dtype=torch.int32)
        self._listed: list[int] = []
        self._table_changed = False

        kv_bytes = 2 * model.depth * model.heads * model.head_size * model.cache_dtype.itemsize
        self.page_bytes = model.page * (kv_bytes + 4 * model.width)
        if cache_bytes is None:
            cache_bytes = CPU_CACHE_BYTES
            if self.device.type == "cuda":
                torch.cuda.empty_cache()  # what loading left in torch's pool is free too
                cache_bytes = int(GPU_CACHE_SHARE * torch.cuda.mem_get_info(self.device)[0])
        self.page_count = min(cache_bytes // self.page_bytes - 1, max_rows * self.page_table.shape[1])
        if self.page_count < 1:
            raise InputError(f"cache_bytes={cache_bytes} is too little: give {2 * self.page_bytes} or more.")
        cells = (self.page_count + 1) * model.page
        self.kv = model.new_cache(model.depth, cells)
        self.kv[:, :, :, : model.page] = 0
        self.hidden = torch.empty(cells, model.width, dtype=torch.float32, device=self.device)

        self.buckets = graphs.buckets(max_rows) if use_graphs else []
        shapes = [Shape(rows, *variant) for rows in self.buckets for variant in model.variants()]
        self.graphs = graphs.capture(self.step, shapes) if use_graphs else {}

    def step(self, shape: Shape) -> Tensor:
        """One token for every row, with no word from the host. Returns the logits."""
        rows = self.rows[: shape.rows]
        cells, hidden, logits = self.model.decode(self.lanes, rows, self.kv, shape)
        self.model.keep(self.hidden, cells, hidden)
        self.model.choose(logits, self.lanes, rows)
        return logits

    def line_up(self, jobs: list[Job]) -> Shape:
        """Makes these jobs the batch."""
        listed = [lane for job in jobs for lane in job.lanes]
        if listed != self._listed:
            self.rows.copy_(self._upload(listed + [self.max_rows] * (self.max_rows - len(listed))))
            self._listed = listed
        if self._table_changed:
            self.lanes.pages.copy_(upload(self.page_table, self.device))
            self._table_changed = False
        span = max(job.prefilled + min(job.launched + self.burst, job.limit) for job in jobs)
        forked = len(listed) > len(jobs)
        if not self.graphs:
            return Shape(len(listed), span, forked)
        return min(s for s in self.graphs if s.rows >= len(listed) and s.span >= span and s.forked >= forked)

    def launch(self, jobs: list[Job]) -> Download:
        """Starts a burst. Its status, step counts and log can be read later."""
        shape = self.line_up(jobs)
        for _ in range(min(self.burst, max(job.limit - job.launched for job in jobs))):
            self.graphs[shape].replay() if self.graphs else self.step(shape)
        for job in jobs:
            job.launched = min(job.launched + self.burst, job.limit)
        return Download(self.lanes.status, self.lanes.step, self.lanes.log)

    def map_pages(self, job: Job) -> None:
        table = self.page_table.numpy()
        for beam, (lane, pages) in enumerate(zip(job.lanes, job.pages, strict=True)):
            table[lane, job.first_page(beam) :][: len(pages)] = pages
        self._table_changed = True

    def start(self, jobs: list[Job]) -> None:
        """Prefills the prompts, packed, and sets up their lanes."""
        states = [job.opening_state(self.model) for job in jobs]
        lanes = self._upload([lane for job in jobs for lane in job.lanes])
        self._write(lanes, Lanes(*map(torch.cat, zip(*states, strict=True))))
        self.lanes.first_input[lanes] = torch.cat([job.prompt[-1].expand(job.beams, -1) for job in jobs])
        if bounds := list(accumulate(job.prefilled for job in jobs if job.prefilled)):
            x = torch.cat([job.prompt[:-1] for job in jobs])
            cells = torch.cat([s.history[0, : job.prefilled] for s, job in zip(states, jobs, strict=True)])
            self.model.prefill(x, [0, *bounds], self.kv, upload(cells, self.device))

    def swap_out(self, job: Job) -> None:
        """Moves a job to the host. Recomputing it could round differently and change its tokens."""
        lanes, cells = self._upload(job.lanes), self._cells_of(job.held)
        state = Lanes(*(field[lanes].cpu() for field in self.lanes))
        kv = torch.stack([layer[:, :, cells].cpu() for layer in self.kv])  # memory is short
        job.swapped = (state, job.held, kv, self.hidden[cells].cpu())

    def swap_in(self, job: Job) -> None:
        """The job must hold as many pages as when it left."""
        assert job.swapped is not None
        (state, old_pages, kv, hidden), page = job.swapped, self.model.page
        cells, moved = self._cells_of(job.held), torch.zeros(self.page_count + 1, dtype=torch.int32)
        moved[old_pages] = torch.tensor(job.held, dtype=torch.int32)
        state = state._replace(history=moved[state.history // page] * page + state.history % page)
        self._write(self._upload(job.lanes), state)
        for layer, saved in zip(self.kv, kv, strict=True):
            layer[:, :, cells] = saved.to(self.device)
        self.hidden[cells] = hidden.to(self.device)
        job.swapped = None

    def hidden_states(self, job: Job, beams: list[int]) -> Tensor:
        return self.hidden[upload(job.cells(beams, job.prefilled), self.device)]

    def _write(self, lanes: Tensor, state: Lanes) -> None:
        for field, values in zip(self.lanes, state, strict=True):
            field[lanes] = upload(values, self.device)
        self._table_changed = True  # `state` overwrote these lanes' pages

    def _cells_of(self, pages: list[int]) -> Tensor:
        page = self.model.page
        return self._upload([first * page + offset for first in pages for offset in range(page)])

    def _upload(self, values: list[int]) -> Tensor:
        return upload(torch.tensor(values, dtype=torch.int32), self.device)
