"""Which kernels a card has chosen, and the times that it chose by."""

from dataclasses import dataclass, field

from ttsaccel.kernels.step_plan import StepPlan

STANDARD = "standard"  # the kernels that run wherever no plan is chosen


@dataclass
class Trial:
    """One candidate, raced against the standard kernels.

    Attributes:
        rows: The block of rows, one of `ROW_BLOCKS`.
        plan: The candidate.
        microseconds: Its time for a whole step, or None if it has none.
        standard_microseconds: The standard kernels' time in the same race.
        problem: Why it cannot be chosen, whatever its time.
    """

    rows: int
    plan: StepPlan
    microseconds: float | None = None
    standard_microseconds: float | None = None
    problem: str | None = None

    @property
    def name(self) -> str:
        return f"up to {self.rows} rows, {self.plan}"

    @property
    def speedup(self) -> float:
        """How many times as fast as the standard kernels it is, or 0 if it cannot be chosen."""
        if self.problem or not self.microseconds or not self.standard_microseconds:
            return 0.0
        return self.standard_microseconds / self.microseconds

    def __str__(self) -> str:
        parts = []
        if self.microseconds is not None:
            parts.append(f"{self.microseconds:.0f} us a step, against {self.standard_microseconds:.0f} ({STANDARD})")
        if self.problem:
            parts.append(self.problem)
        return f"{self.name}: {'; '.join(parts)}"


@dataclass
class Choice:
    """The kernels of an engine's decode steps.

    Attributes:
        plans: By block of rows. Other steps run the standard kernels.
        trials: Every candidate.
        remark: Why there are no plans.
    """

    plans: dict[int, StepPlan] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    remark: str = "no candidate won"

    def __str__(self) -> str:
        if not self.plans:
            return f"{STANDARD} ({self.remark})"
        return "; ".join(f"up to {rows} rows, {plan}" for rows, plan in self.plans.items())
