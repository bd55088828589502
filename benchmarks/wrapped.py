"""`generate` of a GPT-2 model before and after `ttsaccel.accelerate`, on a CPU, by turns.

The weights are random, since a step costs the same whatever they are. Prefill is included.
"""

import argparse
import copy
import functools
from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel

import ttsaccel
from ttsaccel.bench.timing import Figures, by_turns, seconds

PROMPT_TOKENS = 30
NEW_TOKENS = 24
SIZES = {
    "gpt2": {"n_layer": 12, "n_embd": 768, "n_head": 12, "vocab_size": 50257},
    "xtts": {"n_layer": 30, "n_embd": 1024, "n_head": 16, "vocab_size": 1026},
    "indextts": {"n_layer": 24, "n_embd": 1280, "n_head": 20, "vocab_size": 8194},
}
SAMPLED = {"do_sample": True, "temperature": 0.8, "top_k": 30, "top_p": 0.8, "repetition_penalty": 10.0}
SETTINGS: dict[str, dict[str, Any]] = {
    "greedy": {"do_sample": False},
    "sampled": SAMPLED,
    "3 beams": SAMPLED | {"num_beams": 3},
}
THEIRS = "transformers"


def generate(model: Any, prompt: torch.Tensor, settings: dict[str, Any], tokens: int = NEW_TOKENS) -> Figures:
    def run() -> None:
        output = model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=tokens, **settings)
        assert output.shape[1] == PROMPT_TOKENS + tokens

    return {"s": seconds(run, prompt.device)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=list(SIZES), default="gpt2", help="whose shape the model has")
    parser.add_argument("--precision", nargs="+", choices=["float32", "int8"], default=["float32", "int8"])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    config = GPT2Config(**SIZES[args.size], bos_token_id=None, eos_token_id=None)
    original = GPT2LMHeadModel(config).eval().requires_grad_(False)
    models = {THEIRS: original}
    for precision in args.precision:
        models[precision] = copy.copy(original)  # the same weights
        ttsaccel.accelerate(models[precision], precision=precision)
    prompt = torch.randint(config.vocab_size, (1, PROMPT_TOKENS))
    for name, settings in SETTINGS.items():
        contestants = {label: functools.partial(generate, model, prompt, settings) for label, model in models.items()}
        for contestant in contestants.values():
            contestant(2)  # warms up
        times = {label: figures["s"] for label, figures in by_turns(contestants, args.rounds).items()}
        theirs = times.pop(THEIRS)
        ours = ", ".join(f"{label} {time:.2f} s ({theirs / time:.2f}x)" for label, time in times.items())
        print(f"{args.size}, {name}: {THEIRS} in float32 {theirs:.2f} s, {ours}")


if __name__ == "__main__":
    main()
