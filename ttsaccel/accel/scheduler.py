"""Continuous batching: who runs, who waits, and who gives up pages."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ttsaccel.accel.beam_history import Hypothesis
from ttsaccel.accel.devices import AsyncHostCopy
from ttsaccel.accel.kv_cache import PageAllocator
from ttsaccel.accel.model_runner import ModelRunner
from ttsaccel.accel.request import Result
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.errors import InputError, SynthesisError, UnavailableError
from ttsaccel.kernels import state

PREFILL_POSITIONS = 2048  # a step's worth of new prompts; more would stall those that run
MAX_WAITING = 10_000  # each holds its prompt on the device


class Scheduler:
    """First come, first served. The oldest job is never preempted, so every job finishes.

    Any thread may `add`. Only one at a time may `step`.
    """

    def __init__(self, runner: ModelRunner) -> None:
        self.runner = runner
        self.pages = PageAllocator(runner.page_count)
        self.free_lanes = list(range(runner.max_rows))
        self.waiting: deque[SequenceGroup] = deque()
        self.running: list[SequenceGroup] = []
        self.preemptions = 0
        self._unread: tuple[list[SequenceGroup], AsyncHostCopy] | None = None

    @property
    def busy(self) -> bool:
        return bool(self.waiting or self.running)

    def check(self, job: SequenceGroup) -> None:
        """Refuses a job that could not finish even alone."""
        if job.beams > self.runner.max_rows:
            raise InputError(f"num_beams={job.beams} exceeds this engine's max_rows={self.runner.max_rows}.")
        if (pages := sum(job.pages_short(job.limit))) > self.pages.count:
            raise InputError(
                f"This request may need {pages} cache pages, and there are {self.pages.count}. "
                f"Lower its length or num_beams, or raise cache_bytes to {(pages + 1) * self.runner.page_bytes}."
            )

    def check_queue(self, count: int) -> None:
        if (total := len(self.waiting) + count) > MAX_WAITING:
            raise UnavailableError(f"At most {MAX_WAITING} sequences may wait, not {total}. Submit fewer at a time.")

    def add(self, job: SequenceGroup) -> None:
        self.waiting.append(job)

    def step(self) -> None:
        """One burst. An error fails the jobs involved and no others."""
        for job in [*self.running, *self.waiting.copy()]:
            if job.request.cancelled:
                self._finish(job, Result([], [], "cancelled", job.seed))
        try:
            self._make_room()
            self._admit()
            jobs = [job for job in self.running if job.launched < job.limit]
            launched = (jobs, self.runner.launch(jobs)) if jobs else None
            self._read()
            self._unread = launched
            if not self.runner.runs_ahead:
                self._read()
        except Exception as error:
            self._unread = None
            self.fail(self.running, error)

    def fail(self, jobs: Iterable[SequenceGroup], error: BaseException) -> None:
        for job in list(jobs):
            self._finish(job, error)

    def _short(self, jobs: Iterable[SequenceGroup], steps: int) -> int:
        return sum(sum(job.pages_short(steps)) for job in jobs)

    def _make_room(self) -> None:
        burst = self.runner.burst
        if self._short(self.running, burst) > self.pages.free:
            self._read()  # some may have finished, and a job must be up to date to be swapped out
        while self._short(self.running, burst) > self.pages.free:
            job = self.running[-1]
            self.runner.swap_out(job)
            self._release(job)
            self.waiting.appendleft(job)
            self.preemptions += 1
        for job in self.running:
            self._grow(job, burst)

    def _admit(self) -> None:
        new: list[SequenceGroup] = []
        # Room for everyone's next page or two, or the newcomer would be preempted at once.
        ahead = 32
        while self.waiting and sum(job.prefilled for job in new) < PREFILL_POSITIONS:
            job = self.waiting[0]
            if job.beams > len(self.free_lanes) or self._short([*self.running, job], ahead) > self.pages.free:
                break
            self.running.append(self.waiting.popleft())
            job.lanes = [self.free_lanes.pop() for _ in range(job.beams)]
            if job.swapped:
                self._grow(job, 0)
                self.runner.swap_in(job)
            else:
                new.append(job)
            self._grow(job, self.runner.burst)
        try:
            if new:
                self.runner.start(new)
        except Exception as error:
            self.fail(new, error)

    def _grow(self, job: SequenceGroup, steps: int) -> None:
        if any(short := job.pages_short(steps)):
            for pages, count in zip(job.pages, short, strict=True):
                pages += [self.pages.take() for _ in range(count)]
            self.runner.map_pages(job)

    def _read(self) -> None:
        if self._unread is None:
            return
        (jobs, download), self._unread = self._unread, None
        statuses, steps, log = (tensor.numpy() for tensor in download.wait())
        for job in jobs:
            if not job.lanes:  # it ended while this burst was under way
                continue
            try:
                self._update(job, statuses[job.lanes[0]], int(steps[job.lanes[0]]), log[job.lanes])
            except Exception as error:
                self._finish(job, error)

    def _update(self, job: SequenceGroup, status: int, steps: int, log: np.ndarray) -> None:
        if status == state.FAILED:
            cause = "the model's logits hold NaN or infinity; check the prompt, or try precision='float32'"
            raise SynthesisError(f"the controls leave no token to choose, or {cause}" if job.plan.controlled else cause)
        job.trellis.extend(log, steps)
        if not self.runner.runs_ahead:
            job.launched = steps  # fewer than were sent, if a draft guessed wrong
        if status != state.RUNNING:
            count, penalty = min(job.sampling.num_return_sequences, job.beams), job.sampling.length_penalty
            best, *rest = (self._result(job, p) for p in job.trellis.winners(count, status == state.AT_LIMIT, penalty))
            self._finish(job, replace(best, _others=tuple(rest)))
        elif job.request._awaited(steps):
            self._share(job)

    def _share(self, job: SequenceGroup) -> None:
        path = job.trellis.final()
        if job.request._awaited(len(path.tokens)):
            job.request._publish(self._result(job, path))

    def _result(self, job: SequenceGroup, path: Hypothesis) -> Result:
        hidden = self.runner.hidden_states(job, path.beams) if job.sampling.output_hidden_states else None
        masks = self.runner.masks(job, path.beams) if job.sampling.output_masks else None
        return Result(path.tokens, path.logprobs, path.reason, job.seed, path.score, hidden, masks)

    def _release(self, job: SequenceGroup) -> None:
        """A burst under way may still write here, but any new owner's work comes after it."""
        self.running.remove(job)
        self.pages.give_back(job.held)
        self.free_lanes += job.lanes
        job.lanes, job.pages = [], [[] for _ in job.pages]

    def _finish(self, job: SequenceGroup, outcome: Result | BaseException) -> None:
        if job.lanes:
            self._release(job)
        else:
            self.waiting.remove(job)
        job.request._publish(outcome)
