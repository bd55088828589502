"""The stages after the GPT on a GPU, at full size in float16 with random weights.

By default it needs no GPU. It counts the launches and bytes of the plain and fused stages, for an 8 s reference and
8 s of speech. Then it loads each version and renders a made-up book, counting plans, host launches, padding and
memory. With --time it times the plain and fused stages on a CUDA GPU, at lengths that they have not seen.
It prints JSON.
"""

import argparse
import copy
import functools
import itertools
import json
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from tracing import DEVICE, Trace, tracing

from ttsaccel.accel.backends import TorchBackend
from ttsaccel.bench.timing import by_turns, seconds
from ttsaccel.kernels import reference, triton_ops
from ttsaccel.models import loader
from ttsaccel.models.family import SegmentState
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts import flow_family, gpu_audio, shared
from ttsaccel.models.indextts.folder import BIGVGAN_CONFIG
from ttsaccel.models.indextts.nets.fused_bigvgan import FusedBigVGAN
from ttsaccel.models.indextts.nets.packed_solver import PackedSolver
from ttsaccel.models.indextts.nets.solver import FlowInput, Solver
from ttsaccel.models.indextts.stand_in import RandomModelFiles, RandomWeights

VERSIONS = ["1.5", "2", "2.5"]
FRAMES_PER_SECOND = 86
PROMPT = 8 * FRAMES_PER_SECOND
SPEECH = 8 * FRAMES_PER_SECOND
LATENTS = 188  # 8 s on 1.5
STEPS = 25
BOOK_CALLS = 200
LONGEST_PROMPT = 1291  # 15 s
# The engine's own tests hold it to these host launches: for a request besides its decode steps, and for a second pass.
REQUEST_LAUNCHES = 21
SECOND_PASS_LAUNCHES = 8


def plain_flow(device: torch.device) -> Any:
    sizes = flow_family.flow_sizes(RandomModelFiles("2.5").config)
    return shared.flow_solver(sizes, RandomWeights(), Runtime(device, "float16", accel=False)).model


def plain_vocoder(version: str, device: torch.device) -> Any:
    runtime = Runtime(device, "float16", accel=False)
    files = RandomModelFiles(version)
    if version == "1.5":
        return shared.vocoder(files.config, "bigvgan", RandomWeights(), runtime, 1280, 512)
    return shared.vocoder(files.settings(BIGVGAN_CONFIG), "", RandomWeights(), runtime, flow_family.MELS)


def vocoder_inputs(version: str, extra_frames: int, device: torch.device) -> list[Tensor]:
    """Return the vocoder's arguments for 8 s and some frames more."""
    if version == "1.5":
        return [torch.randn(1, 1280, LATENTS + extra_frames, device=device), torch.randn(1, 512, 1, device=device)]
    return [torch.randn(1, flow_family.MELS, SPEECH + extra_frames, device=device)]


def random_input(prompt: int, new: int, device: torch.device) -> FlowInput:
    shapes = [(1, prompt + new, 512), (1, flow_family.MELS, prompt), (1, 192), (1, flow_family.MELS, new)]
    return FlowInput(*(torch.randn(shape, device=device) for shape in shapes))


def book(calls: int, seed: int = 0) -> list[list[tuple[int, int]]]:
    """Return prompt and new frames for calls of one to four segments, from three voices, with a median of 8 s."""
    generator = random.Random(seed)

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


def count_stages() -> dict[str, Any]:
    """Return the launches and bytes of each stage, plain and fused. The fused vocoder's include its padding."""
    figures = {}
    with tracing(inside_graphs=True) as trace:
        model = plain_flow(DEVICE)
        plain = step_cost(trace, Solver(model))
        solver = PackedSolver(model, triton_ops, capacity=PROMPT + SPEECH)
        gpu_audio.capture({"the flow model": solver}, Runtime(DEVICE, "float16"))
        figures["flow step"] = {"plain": plain, "fused": step_cost(trace, solver)}
        for version in ("2.5", "1.5"):
            vocoder = plain_vocoder(version, DEVICE)
            inputs = vocoder_inputs(version, 0, DEVICE)
            figures[f"vocoder {version}"] = {
                "plain": cost(trace, functools.partial(vocoder, *inputs)),
                "fused": cost(trace, functools.partial(FusedBigVGAN(vocoder, triton_ops), *inputs)),
            }
    return figures


def load_traced(version: str, trace: Trace) -> Any:
    """Load a version as a GPU does. Of the engine there are only the weights."""

    def second_pass(prompt: Tensor, codes: list[int]) -> Tensor:
        trace.launches += SECOND_PASS_LAUNCHES
        return torch.empty(len(codes), 1280, device=DEVICE)

    def weights_alone(decoder: Any, **settings: Any) -> TorchBackend:
        return TorchBackend(decoder, DEVICE, "float16")

    with mock.patch("ttsaccel.models.gpt.Engine", weights_alone), torch.inference_mode(False), torch.no_grad():
        family: Any = loader.build(RandomModelFiles(version), Runtime(DEVICE, "float16"))
    family.gpt.latents = second_pass
    return family


def decoded(family: Any, prompt_frames: int, codes: int) -> SegmentState:
    """Return a segment that is ready to render, in one flow step."""
    voice = {
        "content": torch.zeros(1, prompt_frames, 512),
        "mel": torch.zeros(1, flow_family.MELS, prompt_frames),
        "style": torch.zeros(1, 192),
        "speaker": torch.zeros(1, 512, 1),
    }
    state = SegmentState("", torch.zeros(0), voice, 0, replace(family.defaults, flow_steps=1))
    state.codes = [0] * codes
    state.finish_reason = "stop"
    return state


def host_launches(trace: Trace, family: Any, states: list[SegmentState]) -> int:
    """Render segments together, and return the host's launches, the engine's included."""
    if family.wants_hidden_states:
        for state in states:
            state.hidden_states = torch.empty(len(state.codes), 1280, device=DEVICE)
    trace.launches = REQUEST_LAUNCHES * len(states)
    for sound in family.render_all(states):
        sound.cpu()
    return trace.launches


def step_launches(trace: Trace, family: Any) -> int:
    """Return the host's launches for one flow step."""
    if not hasattr(family, "flow"):
        return 0
    counts = []
    for steps in (2, 2, 1, 1):  # the first solve with a number of steps makes its timetable
        state = decoded(family, PROMPT, 100)
        state.options = replace(state.options, flow_steps=steps)
        counts.append(host_launches(trace, family, [state]))
    return counts[1] - counts[3]


def flow_padding(solver: PackedSolver) -> float:
    """Return the share that padding adds to the frames of a book's solves."""
    frames = 0
    padded_frames = 0
    for call in book(BOOK_CALLS):
        for batch in solver.batches([random_input(*lengths, torch.device("meta")) for lengths in call]):
            sizes = solver.graph_sizes(batch)
            assert sizes is not None, "a solve has no graph"
            frames += solver.totals(batch)[0]
            padded_frames += sizes[0]
    return round(padded_frames / frames - 1, 3)


def book_codes(family: Any, frames: int) -> int:
    return min(round(frames / FRAMES_PER_SECOND * family.codes_per_second), family.gpt.most_codes)


def vocoder_padding(family: Any) -> float:
    """Return the share that padding, and the overlap of a long segment's parts, add to a book's vocoded frames."""
    vocoder = family.vocoder
    hop = math.prod(vocoder.sizes.rates)
    windows = []

    def note_window(x: Tensor, speaker: Tensor | None) -> Tensor:
        windows.append(x.shape[2])
        return x.new_zeros(0)

    frames = 0
    with mock.patch.object(vocoder, "part", note_window):
        for _, book_frames in itertools.chain(*book(BOOK_CALLS)):
            length = family.length(decoded(family, 0, book_codes(family, book_frames))) // hop
            vocoder(torch.empty(1, 0, length))
            frames += length
    return round(sum(map(vocoder.padded.size_for, windows)) / frames - 1, 3)


def count_book(version: str, calls: int) -> dict[str, Any]:
    """Load a version, and count what it then does for a book, and for the longest segments that it can make."""
    with tracing() as trace:
        family = load_traced(version, trace)
        weights = trace.live
        plans = len(trace.plans)
        graphs = trace.captures
        step = step_launches(trace, family)

        most_launches = 0.0
        for call in [[(PROMPT, 40 * FRAMES_PER_SECOND)], *book(calls)]:  # the book's worst: alone, and vocoded in parts
            states = [decoded(family, prompt, book_codes(family, frames)) for prompt, frames in call]
            launches = host_launches(trace, family, states) - step
            most_launches = max(most_launches, launches / len(states))

        longest = decoded(family, LONGEST_PROMPT, family.gpt.most_codes)
        host_launches(trace, family, [longest] * flow_family.FLOW_BATCH)
        peak = trace.peak
        longest.speed = 0.25  # it outgrows every graph of the flow model
        host_launches(trace, family, [longest])
    padding = {"vocoder padding": vocoder_padding(family)}
    if hasattr(family, "flow"):
        padding["flow padding"] = flow_padding(family.flow)
    return {
        "graphs": graphs,
        "later plans": len(trace.plans) - plans,
        "later captures": trace.captures - graphs,
        "most host launches a segment": most_launches,
        "host launches a flow step": step,
        **padding,
        "weights_mb": round(weights / 1e6),  # with the graphs' buffers
        "activations_mb": round((peak - weights) / 1e6),
        "pool_mb": round(trace.pool.reserved / 1e6),
    }


def compare(runs: dict[str, Callable[..., Tensor]], turns: list[list[Any]], device: torch.device) -> dict[str, Any]:
    """Return each contestant's median time, and its speed and relative error against the first.

    `turns` holds the arguments of the warm-up, and then those of each round. Their lengths all differ, because
    real segments' do, and a repeated length would hide what a new one costs.
    """
    warm_up, *rounds = turns
    results = {name: run(*warm_up) for name, run in runs.items()}
    contestants = {name: functools.partial(milliseconds, run, iter(rounds), device) for name, run in runs.items()}
    figures = by_turns(contestants, len(rounds))
    first = next(iter(runs))
    for name, row in figures.items():
        row["speed"] = figures[first]["ms"] / row["ms"]
        row["error"] = float((results[name] - results[first]).norm() / results[first].norm())
    return figures


def milliseconds(run: Callable[..., object], rounds: Iterator[list[Any]], device: torch.device) -> dict[str, float]:
    return {"ms": 1000 * seconds(functools.partial(run, *next(rounds)), device)}


def solve_all(solver: Solver, *calls: list[FlowInput]) -> Tensor:
    return torch.cat([mel for call in calls for mel in solver(call, STEPS)], 2)


def timed_capture(stage: object, device: torch.device) -> dict[str, float]:
    """Capture a stage in a pool of its own, and return what that costs."""
    torch.cuda.empty_cache()
    reserved = torch.cuda.memory_reserved(device)
    capture = functools.partial(gpu_audio.capture, {"this stage": stage}, Runtime(device, "float16"))
    capture_seconds = seconds(capture, device)
    torch.cuda.empty_cache()
    return {"seconds": capture_seconds, "pool_mb": (torch.cuda.memory_reserved(device) - reserved) / 1e6}


def time_flow(device: torch.device, rounds: int) -> dict[str, Any]:
    model = plain_flow(device)
    plain = Solver(copy.deepcopy(model))  # the fused paths reorder the weights in memory
    graphed = PackedSolver(model, triton_ops)
    graphed.self_check()
    figures = {"flow, capture": timed_capture(graphed, device)}
    solvers = {"plain": plain, "fused": PackedSolver(model, triton_ops), "fused with graphs": graphed}
    runs: dict[str, Any] = {name: functools.partial(solve_all, solver) for name, solver in solvers.items()}
    workloads = {
        "flow, one segment": [[[(PROMPT, SPEECH + turn)]] for turn in range(rounds + 1)],
        "flow, a book": [book(4, seed=turn) for turn in range(rounds + 1)],
    }
    for title, lengths in workloads.items():
        turns = []
        for calls in lengths:
            turns.append([[random_input(*segment, device) for segment in call] for call in calls])
        figures[title] = compare(runs, turns, device)
    return figures


def time_vocoder(version: str, device: torch.device, rounds: int) -> dict[str, Any]:
    plain = plain_vocoder(version, device)
    without_triton = FusedBigVGAN(copy.deepcopy(plain), reference)
    fused = FusedBigVGAN(copy.deepcopy(plain), triton_ops)
    fused.self_check()
    captures = {"torch": timed_capture(without_triton, device), "fused": timed_capture(fused, device)}
    runs = {"plain": plain, "torch with graphs": without_triton, "fused with graphs": fused}
    turns = [vocoder_inputs(version, turn, device) for turn in range(rounds + 1)]
    return {f"vocoder {version}, capture": captures, f"vocoder {version}": compare(runs, turns, device)}


@torch.inference_mode()
def time_on(device: torch.device, rounds: int) -> dict[str, Any]:
    return time_flow(device, rounds) | time_vocoder("2.5", device, rounds) | time_vocoder("1.5", device, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=8, help="of the book, to trace. Padding is counted on all")
    parser.add_argument("--time", action="store_true", help="time the stages on a CUDA GPU")
    parser.add_argument("--rounds", type=int, default=5, help="with --time")
    args = parser.parse_args()
    if not args.time:
        figures = count_stages()
        for version in VERSIONS:
            figures[f"book {version}"] = count_book(version, args.calls)
    elif torch.cuda.is_available():
        figures = {"gpu": torch.cuda.get_device_name(), **time_on(torch.device("cuda", 0), args.rounds)}
    else:
        parser.error("--time needs a CUDA GPU, and torch sees none.")
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
