"""Clocks, and the rule that contestants take turns."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping

import torch

Figures = dict[str, float]


def now(device: torch.device) -> float:
    """Once the device has done all that it was given."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def seconds(run: Callable[[], object], device: torch.device) -> float:
    start = now(device)
    run()
    return now(device) - start


def by_turns(contestants: Mapping[str, Callable[[], Figures]], rounds: int) -> dict[str, Figures]:
    """The median of each figure. Turns spread a machine's drift over everyone."""
    results: dict[str, list[Figures]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, measure in contestants.items():
            results[name].append(measure())
    return {
        name: {key: statistics.median(run[key] for run in runs) for key in runs[0]} for name, runs in results.items()
    }


def peak_memory(device: torch.device) -> float | None:
    """In GB so far: torch's pool on CUDA, else the process's resident set. Unknown on Windows."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device) / 1e9
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
