"""Clocks, and the rule that contestants take turns."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from ttsaccel.tts.speech import Speech

Figures = dict[str, float]


@dataclass(frozen=True)
class TimedSpeech:
    """Speech, and the seconds that its caller waited for its first and its last sample."""

    speech: Speech
    first_audio: float
    total: float

    @property
    def real_time_factor(self) -> float:
        """The seconds spent on each second of speech."""
        return self.total / self.speech.duration


def time_speech(speak: Callable[[], Iterable[Speech]]) -> TimedSpeech:
    """Time one request from text to sound. Samples arrive on the host, so no device needs to be waited for.

    Args:
        speak: Starts the request, and gives its speech in one or more chunks.

    Returns:
        The joined chunks, with their times.
    """
    chunks = []
    arrivals = []
    start = time.perf_counter()
    for chunk in speak():
        arrivals.append(time.perf_counter() - start)
        chunks.append(chunk)
    speech = replace(
        chunks[-1],
        audio=np.concatenate([chunk.audio for chunk in chunks]),
        segments=[segment for chunk in chunks for segment in chunk.segments],
        warnings=[warning for chunk in chunks for warning in chunk.warnings],
    )
    return TimedSpeech(speech, first_audio=arrivals[0], total=arrivals[-1])


def now(device: torch.device) -> float:
    """Read the clock, once the device has done all that it was given."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def seconds(run: Callable[[], object], device: torch.device) -> float:
    """Return how long one call of `run` takes, with the work that it queues on the device."""
    start = now(device)
    run()
    return now(device) - start


def by_turns(contestants: Mapping[str, Callable[[], Figures]], rounds: int) -> dict[str, Figures]:
    """Run the contestants in turn, which spreads a machine's drift over all of them.

    Args:
        contestants: By name, functions that each take one measurement.
        rounds: The turns of each.

    Returns:
        For each contestant, the median of each figure.
    """
    results: dict[str, list[Figures]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, measure in contestants.items():
            results[name].append(measure())
    return {name: medians(runs) for name, runs in results.items()}


def medians(runs: list[Figures]) -> Figures:
    """A figure that some run lacks, as when it ran out of memory, is left out."""
    keys = [key for key in runs[0] if all(key in run for run in runs)]
    return {key: statistics.median(run[key] for run in runs) for key in keys}


def peak_memory(device: torch.device) -> float | None:
    """In GB so far: torch's pool on CUDA, else the process's resident set. Unknown on Windows."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device) / 1e9
    if sys.platform == "win32":
        return None
    import resource

    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 1e9
