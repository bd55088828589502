"""The benchmark of the GPT alone, as a list of results."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from ttsaccel.accel import Decoder, Engine
from ttsaccel.accel.backends import Backend
from ttsaccel.accel.select_backend import obstacle
from ttsaccel.bench import steps
from ttsaccel.bench.bandwidth import bandwidth_test
from ttsaccel.bench.rows import OURS, THEIRS, Measurement, baseline_of, kernel_rows
from ttsaccel.bench.timing import Figures, by_turns
from ttsaccel.errors import UnavailableError
from ttsaccel.kernels.state import LOG_STEPS
from ttsaccel.models.baseline import Baseline
from ttsaccel.models.gpt import Runtime

FLASH_PAGE = 256  # slots. `kernels.flash` cannot be imported without flash-attn
BASELINE_SHARES = 2  # of a GPU's free memory, where each engine's KV cache may have one


def step_batches(decoder: Decoder, on_cpu: bool) -> dict[str, steps.DecodeCase]:
    """The batches whose steps are timed, by label."""
    generator = torch.Generator().manual_seed(0)
    batches = {}
    for label, (requests, beams) in steps.BATCHES.items():
        if on_cpu:  # it would spend minutes on the prompts of a wide batch, so they are shorter
            context = min(80, 1024 // requests)
            timed_steps = 16 if requests <= 8 else 4
        else:
            context = min(400, decoder.context // 2)
            timed_steps = 32
        prompts = torch.randn(requests, context, decoder.tokens.shape[1], generator=generator)
        batches[label] = steps.DecodeCase(prompts, beams, timed_steps)
    return batches


def cache_budget(decoder: Decoder, runtime: Runtime, batches: list[steps.DecodeCase], backend: str) -> int:
    """The bytes of KV cache in which any one of the batches runs whole."""
    page = FLASH_PAGE if backend == "flash" else Backend.page
    burst = 1 if runtime.device.type == "cpu" else LOG_STEPS
    return max(steps.cache_bytes(decoder, batch, runtime.dtype, page, burst) for batch in batches)


def engines(
    decoder: Decoder, runtime: Runtime, batches: list[steps.DecodeCase]
) -> tuple[dict[str, Engine], dict[str, str]]:
    """Build ours as users get it; and on CUDA also without graphs, and with each other backend.

    Returns:
        The engines by label, and for each that could not start, the reason.
    """
    device = runtime.device
    cuda = device.type == "cuda"
    backends = [name for name in ("flash", "triton", "torch") if not obstacle(name, decoder, device, runtime.precision)]
    most_bytes = torch.cuda.mem_get_info(device)[0] // (len(backends) + 1 + BASELINE_SHARES) if cuda else None

    def build(backend: str = "auto", graphs: bool | None = None) -> Engine:
        wanted = cache_budget(decoder, runtime, batches, backend)
        return Engine(
            decoder,
            device=device,
            precision=runtime.precision,
            backend=backend,
            graphs=graphs,
            max_rows=128,
            cache_bytes=wanted if most_bytes is None else min(wanted, most_bytes),
        )

    built = {OURS: build()}
    unusable = {}
    if cuda:
        others = {name: functools.partial(build, name) for name in backends if name != built[OURS].backend}
        for label, start in {"no graphs": functools.partial(build, graphs=False), **others}.items():
            try:
                built[label] = start()
            except UnavailableError as error:
                unusable[label] = str(error)
    return built, unusable


def bandwidth_share(decoder: Decoder, engine: Engine, batch: steps.DecodeCase, rounds: int) -> Iterator[Measurement]:
    """Compare a step's reading with the device's best. They take many short turns, as bandwidth drifts quickly."""
    contestants: dict[str, Any] = {
        "read": bandwidth_test(engine.device),
        "step": functools.partial(steps.engine_step, engine, batch),
    }
    results = by_turns(contestants, 3 * rounds)
    best = results["read"]["GB/s"]
    yield Measurement("best read bandwidth", "GB/s", {OURS: best})
    if results["step"]:
        gigabytes = steps.bytes_read(decoder, engine, batch.prompts.shape[1]) / 1e9
        step_seconds = results["step"]["ms"] / 1000
        yield Measurement("share of it at 1 row", "%", {OURS: 100 * gigabytes / step_seconds / best})


def gpt_alone(decoder: Decoder, runtime: Runtime, rounds: int) -> Iterator[Measurement]:
    """Measure decode steps and prefill against transformers.

    Args:
        decoder: The GPT's weights.
        runtime: Where and how our side runs.
        rounds: The turns of each contestant.

    Yields:
        Each row as soon as all its rounds have run.
    """
    decoder = replace(decoder, stop_id=None)
    batches = step_batches(decoder, runtime.device.type == "cpu")
    ours, unusable = engines(decoder, runtime, list(batches.values()))
    yield from kernel_rows(ours[OURS])
    if unusable:
        yield Measurement("start-up", "", {}, skipped=unusable)
    baseline = Baseline(decoder, runtime.device, runtime.dtype)
    precisions = dict.fromkeys(ours, runtime.precision) | {THEIRS: baseline_of(runtime).precision}
    reasons = dict.fromkeys(ours, "the device has too little free memory for this batch's KV cache")
    reasons[THEIRS] = "it ran out of memory"

    def race(name: str, measure: Callable[[Any], Figures], their_measure: Callable[[Any], Figures]) -> Measurement:
        runs = {label: functools.partial(measure, engine) for label, engine in ours.items()}
        results = by_turns(runs | {THEIRS: functools.partial(their_measure, baseline)}, rounds)
        values = {label: found["ms"] for label, found in results.items() if found}
        skipped = {label: reasons[label] for label in results if label not in values}
        return Measurement(name, "ms", values, precisions, skipped)

    for label, batch in batches.items():
        step = functools.partial(steps.engine_step, batch=batch)
        their_step = functools.partial(steps.baseline_step, batch=batch)
        yield race(f"step, {label}, context {batch.prompts.shape[1]}", step, their_step)
        if label == "1 row":
            yield from bandwidth_share(decoder, ours[OURS], batch, rounds)
    prompt = torch.randn(steps.PREFILL, decoder.tokens.shape[1], generator=torch.Generator().manual_seed(0))
    prefill = functools.partial(steps.prefill, prompt=prompt)
    yield race(f"prefill, {steps.PREFILL} vectors", prefill, prefill)
