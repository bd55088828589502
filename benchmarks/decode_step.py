"""Times a decode step of the engine and of `transformers.generate`, at IndexTTS's size.

The weights are random and never stop. The two take turns, and a step's time is the difference
between a long and a short run, so that prefill cancels out. Run it on a quiet machine.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable

import torch
from transformers import GPT2Config, GPT2LMHeadModel

from ttsaccel.accel import Engine, Sampling
from ttsaccel.accel.devices import activation_dtype

PROMPT, SHORT, LONG = 80, 4, 44
FILTERS = {"top_k": 30, "top_p": 0.8, "temperature": 0.8, "repetition_penalty": 10.0}


def seconds(run: Callable[[int], object], tokens: int) -> float:
    start = time.perf_counter()
    run(tokens)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    config = GPT2Config(
        n_layer=24, n_embd=1280, n_head=20, vocab_size=8194, bos_token_id=None, eos_token_id=None, pad_token_id=0
    )
    model = GPT2LMHeadModel(config).eval()
    engine = Engine.from_transformers(model, device=args.device)
    model.to(engine.device, activation_dtype(engine.precision, engine.device))
    ids = torch.randint(1, 8194, (8, PROMPT))

    def ours(rows: int, beams: int, tokens: int) -> object:
        sampling = Sampling(max_new_tokens=tokens, num_beams=beams, **FILTERS)  # type: ignore[arg-type]
        return engine.generate(ids[:rows].tolist(), sampling)

    def theirs(rows: int, beams: int, tokens: int) -> object:
        prompt = ids[:rows].to(engine.device)
        return model.generate(prompt, max_new_tokens=tokens, num_beams=beams, do_sample=True, **FILTERS).cpu()

    print(
        f"{engine.device}, {torch.get_num_threads()} threads; {engine.backend} {engine.precision} against {model.dtype}"
    )
    print("| Batch | Engine, ms | transformers, ms | Ratio |\n|---|---|---|---|")
    for label, rows, beams in [("1 row", 1, 1), ("3 beams", 1, 3), ("8 rows", 8, 1)]:
        runs = [functools.partial(contestant, rows, beams) for contestant in (ours, theirs)]
        for run in runs:
            run(SHORT)  # warm-up
        rounds = [[seconds(run, LONG) - seconds(run, SHORT) for run in runs] for _ in range(args.rounds)]
        fast, slow = (1000 * statistics.median(times) / (LONG - SHORT) for times in zip(*rounds, strict=True))
        print(f"| {label} | {fast:.1f} | {slow:.1f} | {slow / fast:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
