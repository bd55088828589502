"""The default decode step of this tree beside another's, at IndexTTS's size with random weights.

    git worktree add ../before COMMIT
    python benchmarks/against.py ../before

Each tree keeps its engine in a process of its own, and the two take turns.
"""

import argparse
import functools
import multiprocessing
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

BATCHES = ("1 row", "3 beams", "8 rows", "32 rows", "128 rows")


def serve(tree: Path, args: argparse.Namespace, pipe: Any) -> None:
    sys.path.insert(0, str(tree))
    import torch

    import ttsaccel
    from ttsaccel.accel import Engine
    from ttsaccel.bench import steps
    from ttsaccel.models.gpt import read_decoder
    from ttsaccel.models.indextts.shared import gpt_sizes
    from ttsaccel.models.indextts.stand_in import RandomModelFiles, RandomWeights

    if not Path(ttsaccel.__file__).is_relative_to(tree):
        sys.exit(f"{tree} holds no ttsaccel.")
    weights = RandomWeights()
    decoder = read_decoder(weights, gpt_sizes(RandomModelFiles("1.5").config, weights, 32, 0))
    decoder = replace(decoder, stop_id=None, layers=decoder.layers[: args.layers])
    engine = Engine(decoder, device=args.device, precision=args.precision, max_rows=128)
    while name := pipe.recv():
        requests, beams = steps.BATCHES[name]
        context = min(80, 1024 // requests)  # as in `ttsaccel bench` on a CPU
        pipe.send(steps.engine_step(engine, steps.DecodeCase(torch.randn(requests, context, 1280), beams, args.steps)))


def ask(pipe: Any, name: str) -> dict[str, float]:
    pipe.send(name)
    return pipe.recv()


def main() -> None:
    from ttsaccel.bench.timing import by_turns  # not at the top, or each process would import this tree

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--layers", type=int, default=24, help="fewer magnify the cost of sampling")
    parser.add_argument("--batches", nargs="+", choices=BATCHES, default=BATCHES[:3])
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    args, context, pipes = parser.parse_args(), multiprocessing.get_context("spawn"), {}
    for label, tree in (("other", args.other), ("this", Path(__file__).parents[1])):
        pipes[label], theirs = context.Pipe()
        context.Process(target=serve, args=(tree.resolve(), args, theirs), daemon=True).start()
        theirs.close()
        ask(pipes[label], BATCHES[0])  # loads and warms up
    for name in args.batches:
        results = by_turns({label: functools.partial(ask, pipe, name) for label, pipe in pipes.items()}, args.rounds)
        other, this = (results[label]["ms"] for label in pipes)
        print(f"{name}: {this:.2f} ms here, {other:.2f} ms there, {this / other:.3f} of the time")
    for pipe in pipes.values():
        pipe.send(None)


if __name__ == "__main__":
    main()
