"""The whole benchmark, as a list of results."""

import functools
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from ttsaccel.accel import Decoder, Engine
from ttsaccel.accel.startup import obstacle
from ttsaccel.bench import steps
from ttsaccel.bench.bandwidth import bandwidth_test
from ttsaccel.bench.stages import Speaker
from ttsaccel.bench.timing import Figures, by_turns, peak_memory
from ttsaccel.tts.baseline import Baseline
from ttsaccel.tts.family import Family
from ttsaccel.tts.gpt import Runtime

OURS, THEIRS = "engine", "accel=False"


@dataclass
class Row:
    name: str
    unit: str
    values: dict[str, float]  # by contestant


def describe(runtime: Runtime) -> dict[str, Any]:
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


def whole_model(load: Callable[[Runtime], Family], runtime: Runtime, rounds: int, length: float) -> Iterator[Row]:
    warm_up = length if runtime.device.type == "cuda" else 0.2  # a GPU prepares for each length
    speakers = {OURS: Speaker(load(runtime))}
    speakers[OURS].speak(length)
    if (peak := peak_memory(runtime.device)) is not None:  # before the baseline adds its own
        yield Row("peak memory", "GB", {OURS: peak})
    speakers[THEIRS] = Speaker(load(baseline_of(runtime)))
    for speaker in speakers.values():
        speaker.speak(min(1, warm_up))
        speaker.speak(warm_up)
    results = by_turns({name: functools.partial(s.measure, length) for name, s in speakers.items()}, rounds)
    for key in results[OURS]:
        yield Row(key, "" if key == "real-time factor" else "s", {name: found[key] for name, found in results.items()})


def engines(decoder: Decoder, runtime: Runtime) -> dict[str, Engine]:
    """Ours as users get it; and on CUDA also without graphs, and with each other backend."""
    device, precision = runtime.device, runtime.precision
    cuda = device.type == "cuda"
    budget = min(torch.cuda.mem_get_info(device)[0] // 8, 11 << 30) if cuda else None
    build = functools.partial(Engine, decoder, device=device, precision=precision, max_rows=128, cache_bytes=budget)
    built = {OURS: build()}
    if cuda:
        built["no graphs"] = build(graphs=False)
        for name in ("flash", "triton", "torch"):
            usable = (
                not obstacle(name, decoder, device, precision) and f"{name} with graphs" not in built[OURS].fallbacks
            )
            if usable and name != built[OURS].backend:
                built[name] = build(backend=name)
    return built


def bandwidth_share(decoder: Decoder, engine: Engine, batch: steps.Batch, rounds: int) -> Iterator[Row]:
    """The two take many short turns, since a shared machine's bandwidth changes by the second."""
    contestants: dict[str, Any] = {
        "read": bandwidth_test(engine.device),
        "step": functools.partial(steps.engine_step, engine, batch),
    }
    results = by_turns(contestants, 3 * rounds)
    best, gigabytes = results["read"]["GB/s"], steps.bytes_read(decoder, engine, batch.prompts.shape[1]) / 1e9
    yield Row("best read bandwidth", "GB/s", {OURS: best})
    if results["step"]:
        yield Row("share of it at 1 row", "%", {OURS: 100 * gigabytes / (results["step"]["ms"] / 1000) / best})


def gpt_alone(decoder: Decoder, runtime: Runtime, rounds: int) -> Iterator[Row]:
    decoder, on_cpu = replace(decoder, stop_id=None), runtime.device.type == "cpu"
    ours, baseline = engines(decoder, runtime), Baseline(decoder, runtime.device, runtime.dtype)
    noise = functools.partial(torch.randn, generator=torch.Generator().manual_seed(0))
    width = decoder.tokens.shape[1]

    def race(name: str, measure: Callable[[Any], Figures], their_measure: Callable[[Any], Figures]) -> Row:
        runs = {label: functools.partial(measure, engine) for label, engine in ours.items()}
        results = by_turns(runs | {THEIRS: functools.partial(their_measure, baseline)}, rounds)
        return Row(name, "ms", {label: found["ms"] for label, found in results.items() if found})

    for label, (requests, beams) in steps.BATCHES.items():
        # A CPU would spend minutes on the prompts of a wide batch, so there they are shorter.
        context = min(80, 1024 // requests) if on_cpu else min(400, decoder.context // 2)
        batch = steps.Batch(noise(requests, context, width), beams, (16 if requests <= 8 else 4) if on_cpu else 32)
        step, their_step = (functools.partial(f, batch=batch) for f in (steps.engine_step, steps.baseline_step))
        yield race(f"step, {label}, context {context}", step, their_step)
        if label == "1 row":
            yield from bandwidth_share(decoder, ours[OURS], batch, rounds)
    prefill = functools.partial(steps.prefill, prompt=noise(steps.PREFILL, width))
    yield race(f"prefill, {steps.PREFILL} vectors", prefill, prefill)
