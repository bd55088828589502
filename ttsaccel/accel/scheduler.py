"""Continuous batching over a paged KV cache: which requests run, which wait, and which are preempted."""

import logging
from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ttsaccel.accel.beam_history import Hypothesis
from ttsaccel.accel.deadlines import DeadlinePolicy
from ttsaccel.accel.devices import AsyncHostCopy
from ttsaccel.accel.kv_cache import PageAllocator
from ttsaccel.accel.model_runner import ModelRunner
from ttsaccel.accel.request import Result
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.errors import InputError, SynthesisError, UnavailableError
from ttsaccel.kernels import state

logger = logging.getLogger(__name__)

PREFILL_POSITIONS = 2048  # a step's worth of new prompts; more would stall the requests that are running
MAX_WAITING = 10_000  # each holds its prompt on the device
ADMISSION_STEPS = 32  # with pages for fewer steps than this, a newcomer would be preempted at once


def _due_time(group: SequenceGroup) -> float:
    return group.deadline.time


def _due_last(groups: list[SequenceGroup]) -> SequenceGroup:
    """Of groups that are due together, the newest."""
    return max(reversed(groups), key=_due_time)


class Scheduler:
    """Runs sequence groups, the earliest deadline first.

    A preempted group goes back to the queue. It keeps its sequences and pages until another needs them, and only
    then is it swapped out to CPU memory.

    The group that is due first is never preempted, and new deadlines are never in the past, so every group
    finishes. Any thread may call `add`, but only one at a time may call `step`.

    Args:
        runner: Owns the model and the KV cache.
    """

    def __init__(self, runner: ModelRunner) -> None:
        self.runner = runner
        self.pages = PageAllocator(runner.page_count)
        self.free_sequence_ids = list(runner.usable_sequence_ids)
        self.waiting: deque[SequenceGroup] = deque()
        self.running: list[SequenceGroup] = []
        self.preemptions = 0
        self.policy = DeadlinePolicy()
        # The groups and the output of the last burst, until the host has read it.
        self._unread: tuple[list[SequenceGroup], AsyncHostCopy] | None = None

    @property
    def busy(self) -> bool:
        """Whether any group is waiting or running."""
        return bool(self.waiting or self.running)

    def check(self, group: SequenceGroup) -> None:
        """Refuse a group that could not finish even if it ran alone.

        Raises:
            InputError: It has more beams than the batch has rows, or may need more pages than there are.
        """
        if group.beams > self.runner.max_rows:
            raise InputError(f"num_beams={group.beams} exceeds this engine's max_rows={self.runner.max_rows}.")
        pages = sum(group.pages_short(group.limit))
        if pages > self.pages.count:
            raise InputError(
                f"This request may need {pages} cache pages, and there are {self.pages.count}. "
                f"Lower its length or num_beams, or raise cache_bytes to {(pages + 1) * self.runner.page_bytes}."
            )

    def check_queue(self, count: int) -> None:
        """Check that `count` more groups may wait.

        Raises:
            UnavailableError: The queue would be too long.
        """
        total = len(self.waiting) + count
        if total > MAX_WAITING:
            raise UnavailableError(f"At most {MAX_WAITING} sequences may wait, not {total}. Submit fewer at a time.")

    def add(self, group: SequenceGroup) -> None:
        """Put a group in the queue."""
        self.waiting.append(group)

    def step(self) -> None:
        """Schedule and run one burst of decode steps. An error fails the groups involved and no others."""
        for group in [*self.running, *self.waiting.copy()]:
            if group.request.cancelled:
                self._finish(group, Result([], [], "cancelled", group.seed))
        try:
            first_waiting = self._first_waiting()
            self.policy.begin_step(first_waiting.deadline if first_waiting else None)
            self._make_room()
            self._admit()
            groups = self._batch()
            burst = None
            if groups:
                burst = (groups, self.runner.launch(groups))
            self._read()  # the previous burst's output, while the device works on this one
            self._unread = burst
            if not self.runner.runs_ahead:
                self._read()
        except Exception as error:
            self._unread = None
            self.fail(self.running, error)

    def fail(self, groups: Iterable[SequenceGroup], error: BaseException) -> None:
        """End these groups, and pass the error to whoever waits for them."""
        for group in list(groups):
            self._finish(group, error)

    def _first_waiting(self) -> SequenceGroup | None:
        """The waiting group that is due first."""
        return min(self.waiting.copy(), key=_due_time, default=None)

    def _batch(self) -> list[SequenceGroup]:
        """The running groups that take part in this burst. Off a CPU more rows cost little, so there they all do."""
        groups = [group for group in self.running if group.launched < group.limit]
        if self.runner.device.type != "cpu":
            return groups
        deadlines = [group.deadline for group in groups]
        rows = [group.beams for group in groups]
        return [groups[index] for index in self.policy.choose_batch(deadlines, rows)]

    def _fits(self, groups: Iterable[SequenceGroup], steps: int) -> bool:
        """Whether there are enough free pages for these groups to take that many more steps."""
        needed = sum(sum(group.pages_short(steps)) for group in groups)
        return needed <= self.pages.free

    def _make_room(self) -> None:
        """Give the running groups pages for the next burst, preempting those due last if pages are short."""
        burst = self.runner.burst
        while not self._fits(self.running, burst):
            if self._unread is not None:
                self._read()  # some may have finished, and a group must be up to date to be swapped out
            elif self._resident_waiting():
                self._swap_out(_due_last(self._resident_waiting()))
            else:
                self._preempt(_due_last(self.running))
        for group in self.running:
            self._grow(group, burst)

    def _resident_waiting(self) -> list[SequenceGroup]:
        """The preempted groups that still hold their sequences and pages."""
        return [group for group in self.waiting.copy() if group.sequence_ids]

    def _preempt(self, group: SequenceGroup) -> None:
        """Move a group from the batch back to the queue."""
        logger.debug("Preempted a request after %d steps", group.launched)
        self.waiting.appendleft(group)
        self.running.remove(group)
        self.preemptions += 1

    def _swap_out(self, group: SequenceGroup) -> None:
        """Copy a preempted group's state and pages to CPU memory, and free them."""
        logger.debug("Swapped out a request, which frees %d pages", len(group.held))
        try:
            self.runner.swap_out(group)
        except Exception as error:  # left as it is, it would fail again at every step
            self._finish(group, error)
        else:
            self._release(group)

    def _has_rows_for(self, group: SequenceGroup) -> bool:
        rows = sum(running.beams for running in self.running)
        return rows + group.beams <= self.runner.max_rows

    def _has_memory_for(self, group: SequenceGroup) -> bool:
        if not group.sequence_ids and group.beams > len(self.free_sequence_ids):
            return False
        return self._fits([*self.running, group], ADMISSION_STEPS)

    def _make_way_for(self, group: SequenceGroup, unstarted: list[SequenceGroup]) -> bool:
        """Swap out and preempt others until a waiting group fits, as far as the policy allows.

        Args:
            group: The waiting group that is due first.
            unstarted: Groups that have been admitted and not yet prefilled, and so cannot be preempted.

        Returns:
            Whether it now fits.
        """
        while True:
            if self._has_rows_for(group):
                if self._has_memory_for(group):
                    return True
                resident = [other for other in self._resident_waiting() if other is not group]
                if resident:
                    self._swap_out(_due_last(resident))
                    continue

            deadline = group.request.deadline
            started = [other for other in self.running if other not in unstarted]
            if deadline is None or not started:
                return False
            victim = _due_last(started)
            if not self.policy.may_preempt(deadline, victim.deadline):
                return False
            if self._unread is not None:
                self._read()  # as in `_make_room`
            else:
                self._preempt(victim)

    def _admit(self) -> None:
        """Move groups from the queue to the batch. New ones are prefilled together, and preempted ones resume."""
        new_groups: list[SequenceGroup] = []
        prefill_positions = 0
        while prefill_positions < PREFILL_POSITIONS:
            group = self._first_waiting()
            if group is None or not self._make_way_for(group, new_groups):
                break
            self.waiting.remove(group)
            self.running.append(group)
            if group.sequence_ids:
                logger.debug("Resumed a request at step %d", group.launched)
            elif group.swapped:
                logger.debug("Resumed a request at step %d, from CPU memory", group.launched)
                self._take_sequences(group)
                self._grow(group, 0)
                self.runner.swap_in(group)
            else:
                logger.debug("Admitted a request: %d prompt positions, num_beams=%d", len(group.prompt), group.beams)
                self._take_sequences(group)
                new_groups.append(group)
                prefill_positions += group.prefilled
            self._grow(group, self.runner.burst)
        if not new_groups:
            return
        try:
            self.runner.start(new_groups)
        except Exception as error:
            self.fail(new_groups, error)

    def _take_sequences(self, group: SequenceGroup) -> None:
        group.sequence_ids = [self.free_sequence_ids.pop() for _ in range(group.beams)]

    def _grow(self, group: SequenceGroup, steps: int) -> None:
        """Allocate the pages that a group lacks for that many more steps."""
        missing = group.pages_short(steps)
        if not any(missing):
            return
        for pages, count in zip(group.pages, missing, strict=True):
            pages.extend(self.pages.take() for _ in range(count))
        self.runner.map_pages(group)

    def _read(self) -> None:
        """Wait for the unread burst, if there is one, and pass its output to its groups."""
        if self._unread is None:
            return
        groups, output = self._unread
        self._unread = None
        statuses, steps, log = (tensor.numpy() for tensor in output.wait())
        for group in groups:
            if not group.sequence_ids:  # it ended while this burst was under way
                continue
            first = group.sequence_ids[0]
            try:
                self._update(group, statuses[first], int(steps[first]), log[group.sequence_ids])
            except Exception as error:
                self._finish(group, error)

    def _update(self, group: SequenceGroup, status: int, steps: int, log: np.ndarray) -> None:
        if status == state.FAILED:
            cause = "the model's logits hold NaN or infinity; check the prompt, or try precision='float32'"
            if group.logits_config.controlled:
                cause = f"the controls leave no token to choose, or {cause}"
            raise SynthesisError(cause)
        group.beam_history.extend(log, steps)
        if not self.runner.runs_ahead:
            group.launched = steps  # fewer than were sent, if a draft model guessed wrong
        if status != state.RUNNING:
            self._finish(group, self._best_result(group, at_limit=status == state.AT_LIMIT))
        elif group.request.is_awaited(steps):
            self._publish_final_tokens(group)

    def _best_result(self, group: SequenceGroup, at_limit: bool) -> Result:
        """The best hypothesis of a finished group, which carries the others that were asked for."""
        count = min(group.sampling.num_return_sequences, group.beams)
        winners = group.beam_history.winners(count, at_limit, group.sampling.length_penalty)
        best, *others = (self._result(group, hypothesis) for hypothesis in winners)
        return replace(best, others=tuple(others))

    def _publish_final_tokens(self, group: SequenceGroup) -> None:
        """Stream the tokens that all beams agree on, if a caller waits for that many."""
        agreed = group.beam_history.final()
        if group.request.is_awaited(len(agreed.tokens)):
            group.request.publish(self._result(group, agreed))

    def _result(self, group: SequenceGroup, hypothesis: Hypothesis) -> Result:
        hidden_states = None
        if group.sampling.output_hidden_states:
            hidden_states = self.runner.hidden_states(group, hypothesis.beams)
        masks = None
        if group.sampling.output_masks:
            masks = self.runner.masks(group, hypothesis.beams)
        return Result(
            tokens=hypothesis.tokens,
            logprobs=hypothesis.logprobs,
            finish_reason=hypothesis.reason,
            seed=group.seed,
            score=hypothesis.score,
            hidden_states=hidden_states,
            masks=masks,
        )

    def _release(self, group: SequenceGroup) -> None:
        """Free a group's sequences and pages.

        A burst under way may still write to them, but any new owner's work comes after it.
        """
        self.pages.give_back(group.held)
        self.free_sequence_ids += group.sequence_ids
        group.sequence_ids = []
        group.pages = [[] for _ in range(group.beams)]

    def _finish(self, group: SequenceGroup, outcome: Result | BaseException) -> None:
        self._release(group)
        if group in self.running:
            self.running.remove(group)
        else:
            self.waiting.remove(group)
        group.request.publish(outcome)
