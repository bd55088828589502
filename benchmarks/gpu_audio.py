"""The flow model and BigVGAN on a GPU, plain and fused, at full size in float16 with random weights.

By default it needs no GPU. It counts launches and bytes for an 8 s reference and 8 s of speech, the share of a
book's solves that replay a graph, and the graphs' memory. With --time it times both paths on a CUDA GPU.
It prints JSON.
"""

import argparse
import copy
import functools
import json
import random
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from tracing import DEVICE, Trace, tracing

from ttsaccel.bench.timing import by_turns, seconds
from ttsaccel.kernels import triton_ops
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts import flow_family, shared
from ttsaccel.models.indextts.folder import BIGVGAN_CONFIG
from ttsaccel.models.indextts.nets.fused_bigvgan import FusedBigVGAN
from ttsaccel.models.indextts.nets.packed_solver import PackedSolver
from ttsaccel.models.indextts.nets.solver import FlowInput, Solver
from ttsaccel.models.indextts.stand_in import RandomModelFiles, RandomWeights

FRAMES_PER_SECOND = 86
PROMPT = 8 * FRAMES_PER_SECOND
SPEECH = 8 * FRAMES_PER_SECOND
LATENTS = 188  # 8 s on 1.5
STEPS = 25


def plain_flow(device: torch.device) -> Any:
    sizes = flow_family.flow_sizes(RandomModelFiles("2.5").config)
    return shared.flow_solver(sizes, RandomWeights(), Runtime(device, "float16", accel=False)).model


def plain_vocoder(version: str, device: torch.device) -> tuple[Any, list[Tensor]]:
    """Return the vocoder, and its arguments for 8 s."""
    runtime = Runtime(device, "float16", accel=False)
    files = RandomModelFiles(version)
    if version == "1.5":
        model = shared.vocoder(files.config, "bigvgan", RandomWeights(), runtime, 1280, 512)
        return model, [torch.randn(1, 1280, LATENTS, device=device), torch.randn(1, 512, 1, device=device)]
    model = shared.vocoder(files.settings(BIGVGAN_CONFIG), "", RandomWeights(), runtime, flow_family.MELS)
    return model, [torch.randn(1, flow_family.MELS, SPEECH, device=device)]


def random_input(prompt: int, new: int, device: torch.device) -> FlowInput:
    shapes = [(1, prompt + new, 512), (1, flow_family.MELS, prompt), (1, 192), (1, flow_family.MELS, new)]
    return FlowInput(*(torch.randn(shape, device=device) for shape in shapes))


def book(calls: int) -> list[list[tuple[int, int]]]:
    """Return prompt and new frames for calls of one to four segments, from three voices, with a median of 8 s."""
    generator = random.Random(0)

    def segment() -> tuple[int, int]:
        prompt_seconds = generator.choice([4, 8, 15])
        speech_seconds = min(40.0, 8 * generator.lognormvariate(0, 0.7))
        return prompt_seconds * FRAMES_PER_SECOND, round(speech_seconds * FRAMES_PER_SECOND)

    return [[segment() for _ in range(generator.randint(1, flow_family.FLOW_BATCH))] for _ in range(calls)]


def cost(trace: Trace, run: Callable[[], object]) -> dict[str, float]:
    trace.launches = 0
    trace.moved = 0
    run()
    return {"launches": trace.launches, "gb": round(trace.moved / 1e9, 3)}


def step_cost(trace: Trace, solver: Solver) -> dict[str, float]:
    """Return what one more step adds to a solve."""
    flow_inputs = [random_input(PROMPT, SPEECH, DEVICE)]
    one, two = (cost(trace, functools.partial(solver, flow_inputs, steps)) for steps in (1, 2))
    return {name: round(two[name] - one[name], 3) for name in two}


def graph_use(solver: PackedSolver) -> dict[str, float]:
    calls = [[random_input(*lengths, DEVICE) for lengths in call] for call in book(200)]
    batches = [batch for call in calls for batch in solver.batches(call)]
    replayed = 0
    frames = 0
    padded_frames = 0
    for batch in batches:
        sizes = solver.graph_sizes(batch)
        if sizes:
            replayed += 1
            frames += solver.totals(batch)[0]
            padded_frames += sizes[0]
    return {
        "solves": len(batches),
        "replayed": replayed / len(batches),
        "padding": round(padded_frames / frames - 1, 3),
    }


def count() -> dict[str, Any]:
    figures: dict[str, Any] = {}
    with tracing() as trace:
        model = plain_flow(DEVICE)
        plain = step_cost(trace, Solver(model))
        weights = trace.live
        solver = PackedSolver(model, triton_ops)
        solver.prepare()
        figures["graphs"] = {
            "count": len(solver.transformer_graphs) + len(solver.wavenet_graphs),
            "pool_mb": round(trace.pool.reserved / 1e6),
            "buffers_mb": round((trace.live - weights) / 1e6),
            **graph_use(solver),
        }
        figures["flow step"] = {"plain": plain, "fused": step_cost(trace, solver)}
        for version in ("2.5", "1.5"):
            vocoder, inputs = plain_vocoder(version, DEVICE)
            costs = {"plain": cost(trace, functools.partial(vocoder, *inputs))}
            vocoder.use(triton_ops.snake)
            costs["only the snake fused"] = cost(trace, functools.partial(vocoder, *inputs))
            costs["fused"] = cost(trace, functools.partial(FusedBigVGAN(vocoder, triton_ops), *inputs))
            figures[f"vocoder {version}"] = costs
    return figures


def compare(runs: dict[str, Callable[[], Tensor]], device: torch.device, rounds: int) -> dict[str, Any]:
    """Return each contestant's median time, and its speed and relative error against the first."""
    results = {name: run() for name, run in runs.items()}  # also the warm-up
    contestants = {name: functools.partial(milliseconds, run, device) for name, run in runs.items()}
    figures = by_turns(contestants, rounds)
    first = next(iter(runs))
    for name, row in figures.items():
        row["speed"] = figures[first]["ms"] / row["ms"]
        row["error"] = float((results[name] - results[first]).norm() / results[first].norm())
    return figures


def milliseconds(run: Callable[[], object], device: torch.device) -> dict[str, float]:
    return {"ms": 1000 * seconds(run, device)}


def solve_all(solver: Solver, calls: list[list[FlowInput]]) -> Tensor:
    return torch.cat([mel for call in calls for mel in solver(call, STEPS)], 2)


@torch.inference_mode()
def time_on(device: torch.device, rounds: int) -> dict[str, Any]:
    model = plain_flow(device)
    eager = Solver(copy.deepcopy(model))  # the fused paths reorder the weights in memory
    graphed = PackedSolver(model, triton_ops)
    graphed.self_check()
    torch.cuda.empty_cache()
    reserved = torch.cuda.memory_reserved(device)
    capture_seconds = seconds(graphed.prepare, device)
    torch.cuda.empty_cache()
    pool_mb = (torch.cuda.memory_reserved(device) - reserved) / 1e6
    figures: dict[str, Any] = {"graphs": {"capture_seconds": capture_seconds, "pool_mb": pool_mb}}

    solvers = {"plain": eager, "fused": PackedSolver(model, triton_ops, graphs=False), "fused with graphs": graphed}
    for title, lengths in {"flow, one segment": [[(PROMPT, SPEECH)]], "flow, a book": book(4)}.items():
        calls = [[random_input(*segment, device) for segment in call] for call in lengths]
        runs: dict[str, Any] = {name: functools.partial(solve_all, solver, calls) for name, solver in solvers.items()}
        figures[title] = compare(runs, device, rounds)
    for version in ("2.5", "1.5"):
        plain, inputs = plain_vocoder(version, device)
        with_snake = copy.deepcopy(plain)
        with_snake.use(triton_ops.snake)
        vocoders = {
            "plain": plain,
            "only the snake fused": with_snake,
            "fused": FusedBigVGAN(copy.deepcopy(plain), triton_ops),
        }
        runs = {name: functools.partial(vocoder, *inputs) for name, vocoder in vocoders.items()}
        figures[f"vocoder {version}"] = compare(runs, device, rounds)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", action="store_true", help="time both paths on a CUDA GPU")
    parser.add_argument("--rounds", type=int, default=5, help="with --time")
    args = parser.parse_args()
    if not args.time:
        figures = count()
    elif torch.cuda.is_available():
        figures = {"gpu": torch.cuda.get_device_name(), **time_on(torch.device("cuda", 0), args.rounds)}
    else:
        parser.error("--time needs a CUDA GPU, and torch sees none.")
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
