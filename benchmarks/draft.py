"""Speculative decoding: how many guesses are accepted, and the speed beside the same engine with no draft model.

Requests run one at a time, with no stop token, and prefill is included. The output must be the same.
"""

import argparse
import functools
import time
from dataclasses import replace

from transformers import AutoTokenizer, GPT2LMHeadModel

from ttsaccel.accel import Engine, Sampling
from ttsaccel.bench.timing import Figures, by_turns

TEXTS = [
    "The history of the printing press begins",
    "She opened the door and saw",
    "To make bread at home, you will need",
    "The committee said on Tuesday that",
]
MODES = {"greedy": Sampling(temperature=0), "sampled": Sampling(temperature=0.8, top_k=30, top_p=0.8, seed=0)}


def measure(engine: Engine, prompts: list[list[int]], sampling: Sampling, expected: list[list[int]]) -> Figures:
    runner = engine.scheduler.runner
    launch = runner.launch
    starts = []  # for each step, the tokens made before it

    def counted(groups: list) -> object:
        starts.append(groups[0].launched)
        return launch(groups)

    vars(runner)["launch"] = counted
    start = time.perf_counter()
    outputs = [engine.submit(prompt, sampling).result().tokens for prompt in prompts]
    elapsed = time.perf_counter() - start
    del vars(runner)["launch"]
    tokens = sum(len(output) for output in outputs)
    # Each step makes one token of its own. Near the limit, only some of its guesses have room.
    guesses = sum(min(runner.burst, sampling.max_new_tokens - made) - 1 for made in starts)
    return {
        "ms": 1000 * elapsed / tokens,
        "tokens a step": tokens / len(starts),
        "accepted": (tokens - len(starts)) / max(guesses, 1),
        "same": sum(ours == theirs for ours, theirs in zip(outputs, expected, strict=True)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--draft", default="distilbert/distilgpt2")
    parser.add_argument("--guesses", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()
    model = GPT2LMHeadModel.from_pretrained(args.model)
    draft = GPT2LMHeadModel.from_pretrained(args.draft)
    prompts = AutoTokenizer.from_pretrained(args.model)(TEXTS).input_ids
    build = functools.partial(Engine.from_transformers, model, device=args.device, precision=args.precision, max_rows=1)
    alone = build()
    engines = {f"guessing {count}": build(draft=draft, draft_tokens=count) for count in args.guesses}
    print(f"{args.draft} drafts for {args.model}: {alone.backend}, {alone.precision}, {args.tokens} tokens")
    for mode, settings in MODES.items():
        sampling = replace(settings, max_new_tokens=args.tokens, eos_token_id=[])
        expected = [result.tokens for result in alone.generate(prompts, sampling)]  # which also warms up
        contestants = {
            name: functools.partial(measure, engine, prompts, sampling, expected)
            for name, engine in ({"alone": alone} | engines).items()
        }
        results = by_turns(contestants, args.rounds)
        base = results.pop("alone")["ms"]
        print(f"{mode}, no draft: {base:.2f} ms a token")
        for name, row in results.items():
            print(
                f"{mode}, {name}: {row['ms']:.2f} ms a token, {base / row['ms']:.2f}x the speed; "
                f"{row['accepted']:.0%} of guesses accepted, {row['tokens a step']:.2f} tokens a step; "
                f"{row['same']:.0f} of {len(prompts)} outputs the same"
            )


if __name__ == "__main__":
    main()
