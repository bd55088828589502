"""The benchmark's contestants, and a row of its results."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ttsaccel.accel import Engine
from ttsaccel.models.baseline import Baseline
from ttsaccel.models.gpt import Runtime

OURS = "engine"
FAST = "engine, fast"
THEIRS = "accel=False"


@dataclass
class Measurement:
    """One figure. Each dict is by contestant."""

    name: str
    unit: str
    values: dict[str, float]
    precisions: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # why a contestant has no value
    notes: list[str] = field(default_factory=list)


def kernel_rows(engine: Engine | Baseline) -> Iterator[Measurement]:
    """The kernels that an engine's card chose, and each candidate's time when it did. These are not timed anew."""
    if not isinstance(engine, Engine) or engine.kernel_choice is None:
        return
    choice = engine.kernel_choice
    yield Measurement("step kernels", "", {}, notes=[str(choice), *map(str, choice.trials)])


def describe(runtime: Runtime) -> dict[str, Any]:
    """What a reader needs to know of the machine, with nothing that names its user."""
    import transformers

    cuda = runtime.device.type == "cuda"
    return {
        "device": torch.cuda.get_device_name(runtime.device) if cuda else f"{runtime.device} ({platform.machine()})",
        "threads": torch.get_num_threads(),
        "precision": runtime.precision,
        "torch": torch.__version__,
        "transformers": transformers.__version__,
    }


def baseline_of(runtime: Runtime) -> Runtime:
    """int8 is ours alone. Its baseline gets the type that the device is otherwise best at."""
    return replace(runtime, accel=False, precision=str(runtime.dtype).removeprefix("torch."))
