"""The default decode step of this tree beside another's, at IndexTTS's size with random weights.

    git worktree add ../before COMMIT
    python benchmarks/against.py ../before

Each tree keeps its engine in a process of its own, and the two take turns. Only the public interface is used,
so the other tree may be any release. A step's time is what one more token adds to a call of `generate`.
"""

import argparse
import multiprocessing
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

BATCHES = {"1 row": (1, 1), "3 beams": (1, 3), "8 rows": (8, 1), "32 rows": (32, 1), "128 rows": (128, 1)}
WIDTH = 1280
CODES = 8194
CONTEXT = 8  # short, so that prefill adds little noise


def random_decoder(layer_count: int) -> Any:
    import torch

    from ttsaccel.accel import Decoder, Layer, Linear, Norm

    def linear(inputs: int, outputs: int) -> Any:
        return Linear(torch.randn(outputs, inputs) / (2 * inputs**0.5), torch.zeros(outputs))

    norm = Norm(torch.ones(WIDTH), torch.zeros(WIDTH), eps=1e-5)
    layer = Layer(
        attention_norm=norm,
        qkv=linear(WIDTH, 3 * WIDTH),
        project=linear(WIDTH, WIDTH),
        mlp_norm=norm,
        up=linear(WIDTH, 4 * WIDTH),
        down=linear(4 * WIDTH, WIDTH),
    )
    return Decoder(
        layers=[layer] * layer_count,  # the engine makes its own copy of each
        heads=20,
        final_norms=[norm],
        head=linear(WIDTH, CODES),
        tokens=torch.randn(CODES, WIDTH),
        positions=torch.randn(1024, WIDTH),
        context=1024,
        stop_id=None,
    )


def serve(tree: Path, args: argparse.Namespace, pipe: Any) -> None:
    sys.path.insert(0, str(tree))
    import torch

    import ttsaccel
    from ttsaccel.accel import Engine, Sampling

    if not Path(ttsaccel.__file__).is_relative_to(tree):
        sys.exit(f"{tree} holds no ttsaccel.")
    torch.manual_seed(0)
    engine = Engine(random_decoder(args.layers), device=args.device, precision=args.precision, max_rows=128)

    def seconds(requests: int, beams: int, tokens: int) -> float:
        sampling = Sampling(
            max_new_tokens=tokens, num_beams=beams, temperature=0.8, top_k=30, top_p=0.8, repetition_penalty=10, seed=0
        )
        prompts = list(torch.randn(requests, CONTEXT, WIDTH))
        start = time.perf_counter()
        engine.generate(prompts, sampling)
        return time.perf_counter() - start

    for name in iter(pipe.recv, None):
        extra = seconds(*BATCHES[name], 1 + args.steps) - seconds(*BATCHES[name], 1)
        pipe.send(1000 * extra / args.steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--layers", type=int, default=24, help="fewer magnify the cost of sampling")
    parser.add_argument("--batches", nargs="+", choices=list(BATCHES), default=list(BATCHES)[:3])
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    pipes = {}
    for label, tree in (("other", args.other), ("this", Path(__file__).parents[1])):
        pipes[label], theirs = context.Pipe()
        context.Process(target=serve, args=(tree.resolve(), args, theirs), daemon=True).start()
        theirs.close()
        pipes[label].send("1 row")  # loads and warms up
        pipes[label].recv()

    for name in args.batches:
        times: dict[str, list[float]] = {label: [] for label in pipes}
        for _ in range(args.rounds):
            for label, pipe in pipes.items():
                pipe.send(name)
                times[label].append(pipe.recv())
        this = median(times["this"])
        other = median(times["other"])
        print(f"{name}: {this:.2f} ms here, {other:.2f} ms there, {this / other:.3f} of the time")
    for pipe in pipes.values():
        pipe.send(None)


if __name__ == "__main__":
    main()
