"""Races candidates against the standard kernels, and picks the fastest that proves right."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import torch

from ttsaccel.accel import cuda_graphs
from ttsaccel.accel.deadlines import Clock
from ttsaccel.accel.tuning import candidates
from ttsaccel.accel.tuning.choice import Choice, Trial
from ttsaccel.accel.tuning.record import TuningRecord
from ttsaccel.kernels.step_plan import ROW_BLOCKS, StepPlan
from ttsaccel.kernels.weights import Layer

LEAST_SPEEDUP = 1.05  # a smaller gain may be noise, and is not worth leaving the standard kernels for
# In a first start, no race begins after the first of these times, and no check after the second.
RACING_SECONDS = 18
CHECKING_SECONDS = 26
MOST_FATAL = 2  # after so many candidates have killed a process, only a wide search tries others


class Probe(Protocol):
    """See `StepProbe`."""

    def prepare(self, block: int) -> None: ...

    def race(self, block: int, plan: StepPlan) -> tuple[float, float]: ...

    def verify(self, block: int, plan: StepPlan) -> None: ...


class Search:
    """One search for one model on one card.

    Args:
        probe: Times and checks a plan.
        record: Where each candidate is noted while it is tried. The caller holds its lock.
        layer: One of the model's layers, for its shapes.
        dependent_launches: Whether the card has them.
        wide: Whether to try every plan on every block of rows, and other tiles, with no limit on the time.
        clock: Gives the time in seconds.
        show: Is given each trial as it ends.
    """

    def __init__(
        self,
        probe: Probe,
        record: TuningRecord,
        layer: Layer,
        dependent_launches: bool,
        wide: bool,
        clock: Clock,
        show: Callable[[Trial], object],
    ) -> None:
        self._probe = probe
        self._record = record
        self._layer = layer
        self._dependent_launches = dependent_launches
        self._wide = wide
        self._clock = clock
        self._show = show
        self._started = math.inf

    def run(self) -> Choice:
        """Choose a plan, or none, for each block of rows.

        Raises:
            RecordError: A note could not be written.
            OutOfMemoryError: The card has too little free memory for the search.
            UnavailableError: A candidate left the device unusable.
            Exception: The standard kernels failed.
        """
        choice = Choice()
        for block in ROW_BLOCKS:
            plans = candidates.usual_plans(self._layer, block, self._dependent_launches)
            if not self._wide and block != ROW_BLOCKS[0]:
                # More rows favour the standard kernels, so only the way that has won with fewer is tried.
                if not choice.plans:
                    break
                plans = [choice.plans[ROW_BLOCKS[0]]._replace(fused_norm=False)]
            if not self._is_past(RACING_SECONDS):
                self._probe.prepare(block)
            self._started = min(self._started, self._clock())  # the engine would compile those kernels anyway
            trials = [self._race(block, plan) for plan in plans]
            if self._wide:
                self._race_other_tiles(block, trials)
            choice.trials += trials
            winner = self._fastest_verified(trials)
            if winner is not None:
                choice.plans[block] = winner.plan
        return choice

    def _is_past(self, seconds: float) -> bool:
        return not self._wide and self._clock() - self._started > seconds

    def _race(self, block: int, plan: StepPlan) -> Trial:
        trial = Trial(block, plan)
        if trial.name in self._record.fatal:
            trial.problem = "not tried, since a process ended while trying it"
        elif not self._wide and len(self._record.fatal) >= MOST_FATAL:
            trial.problem = "not tried, since processes ended while trying others"
        elif self._is_past(RACING_SECONDS):
            trial.problem = "not tried, for lack of time"
        else:
            with self._trying(trial):
                trial.microseconds, trial.standard_microseconds = self._probe.race(block, plan)
        self._show(trial)
        return trial

    def _race_other_tiles(self, block: int, trials: list[Trial]) -> None:
        """Vary the tile of each product in turn, in the best plan so far. The new trials are added to the list."""
        for product in range(len(trials[0].plan.tiles)):
            best = max(trials, key=lambda trial: trial.speedup)
            trials += [self._race(block, plan) for plan in candidates.with_other_tiles(best.plan, self._layer, product)]

    def _fastest_verified(self, trials: list[Trial]) -> Trial | None:
        for trial in sorted(trials, key=lambda trial: trial.speedup, reverse=True):
            if trial.speedup < LEAST_SPEEDUP:
                break
            if self._is_past(CHECKING_SECONDS):
                trial.problem = "not checked, for lack of time"
                continue
            with self._trying(trial):
                self._probe.verify(trial.rows, trial.plan)
            if trial.problem is None:
                return trial
            self._show(trial)
        return None

    @contextmanager
    def _trying(self, trial: Trial) -> Iterator[None]:
        """Surround work on a candidate. It counts as fatal until the block ends, and an error is its `problem`."""
        self._record.fatal.append(trial.name)
        self._record.save()
        device_works = True
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # compilers and drivers raise anything
            cause = str(error).strip().partition("\n")[0]
            trial.problem = f"{type(error).__name__}: {cause}"
            device_works = False  # unless the next line returns
            remedy = "Start again: they will not be tried again."
            cuda_graphs.require_recovery(error, f"a trial of the kernels '{trial.name}'", remedy)
            device_works = True
        finally:  # after Ctrl-C too, which is no fault of the candidate
            if device_works:
                self._record.fatal.remove(trial.name)
                self._record.save()
