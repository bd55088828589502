"""A decode step on a CPU at IndexTTS's size: the engine, llama.cpp and CTranslate2, by turns.

    pip install llama-cpp-python gguf ctranslate2  # pip builds llama.cpp for this processor

llama.cpp's speed depends on its build, and no one build is the best for every batch. So also build it with
`-DBUILD_SHARED_LIBS=ON`, with `-DGGML_LLAMAFILE` on and off, and give the libraries' folders to `--llama-builds`.
Every build runs with each kind of attention and of cache, and the fastest counts in each case.

The weights are random, since a step costs the same whatever they are. The peers get every
advantage: llama.cpp is timed without sampling and its beams never fork; CTranslate2 searches greedily.
"""

import argparse
import functools
import itertools
import json
import sys
import tempfile
import time
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import ctranslate2
import gguf
import llama_process
import numpy as np
import torch
from ctranslate2.converters.transformers import GPT2Loader
from transformers import GPT2Config, GPT2LMHeadModel

from ttsaccel.accel import Decoder, Engine
from ttsaccel.bench import steps
from ttsaccel.bench.timing import Figures, by_turns
from ttsaccel.cli.bench import table

CONTEXT = 80
STEPS = 16
THREADS = torch.get_num_threads()
PRECISIONS = {"engine": "int8", "llama.cpp": "Q8_0", "CTranslate2": "int8"}
LLAMA_SETTINGS = [llama_process.Settings(*choice) for choice in itertools.product((True, False), repeat=2)]
BATCHES = {name: steps.BATCHES[name] for name in ("1 row", "3 beams", "8 rows")}


def write_gguf(decoder: Decoder, path: Path) -> None:
    """Every matrix in Q8_0."""
    vocab, width = decoder.tokens.shape
    out = gguf.GGUFWriter(path, "gpt2")
    out.add_block_count(len(decoder.layers))
    out.add_context_length(decoder.context)
    out.add_embedding_length(width)
    out.add_feed_forward_length(4 * width)
    out.add_head_count(decoder.heads)
    out.add_layer_norm_eps(1e-5)
    out.add_vocab_size(vocab)
    out.add_tokenizer_model("none")
    tensors = {"token_embd.weight": decoder.tokens, "output.weight": decoder.head.weight}
    parts: dict[str, Any] = {"output_norm": decoder.final_norms[0]}
    names = ("attn_norm", "attn_qkv", "attn_output", "ffn_norm", "ffn_up", "ffn_down")
    for index, layer in enumerate(decoder.layers):
        parts |= {f"blk.{index}.{name}": part for name, part in zip(names, layer, strict=True)}
    for name, part in parts.items():
        tensors |= {f"{name}.weight": part.weight, f"{name}.bias": part.bias}
    out.add_tensor("position_embd.weight", decoder.positions.numpy())
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in tensors.items():
        array = tensor.contiguous().numpy()
        if array.ndim == 2:
            out.add_tensor(name, gguf.quantize(array, q8), raw_dtype=q8)
        else:
            out.add_tensor(name, array)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def write_ctranslate(model: GPT2LMHeadModel, folder: Path) -> None:
    """Every matrix in int8."""
    spec = GPT2Loader().get_model_spec(model)
    spec.register_vocabulary([str(i) for i in range(model.config.vocab_size)])
    spec.config.bos_token = spec.config.eos_token = spec.config.unk_token = "0"
    spec.validate()
    spec.optimize("int8")
    spec.save(str(folder))


def convert(model: GPT2LMHeadModel, decoder: Decoder, folder: Path) -> None:
    """Writes both peers' models, unless an earlier run has. The GGUF file appears last, and whole."""
    if (folder / "gpt.gguf").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    write_ctranslate(model, folder)
    write_gguf(decoder, folder / "gpt.partial")
    (folder / "gpt.partial").replace(folder / "gpt.gguf")


def llama_step(process: Executor, path: Path, settings: llama_process.Settings, case: llama_process.Case) -> Figures:
    return process.submit(llama_process.step, path, settings, case).result()


class CTranslate:
    def __init__(self, folder: Path) -> None:
        self.generator = ctranslate2.Generator(str(folder), compute_type="int8", intra_threads=THREADS)

    def step(self, requests: int, beams: int) -> Figures:
        """The difference between a long and a short run, since beams have no callback."""
        prompts = np.random.default_rng(0).integers(1, 8194, (requests, CONTEXT)).astype(str).tolist()
        times = []
        for length in (2, 2 + 2 * STEPS):
            start = time.perf_counter()
            results = self.generator.generate_batch(
                prompts, beam_size=beams, min_length=length, max_length=length, include_prompt_in_result=False
            )
            times.append(time.perf_counter() - start)
            assert len(results[0].sequences_ids[0]) == length
        return {"ms": 1000 * (times[1] - times[0]) / (2 * STEPS)}


def race(
    name: str, engine: Engine, llamas: dict[str, Executor], ctranslate: CTranslate, path: Path, rounds: int
) -> dict[str, Any]:
    """One row of the report, which also lists every way in which llama.cpp ran."""
    requests, beams = BATCHES[name]
    batch = steps.DecodeCase(torch.randn(requests, CONTEXT, 1280), beams, STEPS)
    case = llama_process.Case(requests, beams, CONTEXT, STEPS, THREADS)
    variants = {
        f"{build}, {settings}": functools.partial(llama_step, process, path, settings, case)
        for build, process in llamas.items()
        for settings in LLAMA_SETTINGS
        if settings.unified_cache or requests * beams > 1  # one sequence has one cache either way
    }
    contestants = {
        "engine": functools.partial(steps.engine_step, engine, batch),
        **variants,
        "CTranslate2": functools.partial(ctranslate.step, requests, beams),
    }
    times = {label: found["ms"] for label, found in by_turns(contestants, rounds).items()}
    best = min(variants, key=times.__getitem__)
    print(f"{name}: llama.cpp is fastest with {best}", file=sys.stderr)
    return {
        "name": f"step, {name}, context {CONTEXT}",
        "unit": "ms",
        "values": {"engine": times["engine"], "llama.cpp": times[best], "CTranslate2": times["CTranslate2"]},
        "precisions": PRECISIONS,
        "llama.cpp": {label: times[label] for label in variants},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--llama-builds", type=Path, nargs="+", default=[None], metavar="FOLDER")
    parser.add_argument("--models", type=Path, metavar="FOLDER", help="keeps the converted models for the next run")
    parser.add_argument("--batches", nargs="+", choices=list(BATCHES), default=list(BATCHES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    model = GPT2LMHeadModel(GPT2Config(n_layer=24, n_embd=1280, n_head=20, vocab_size=8194)).requires_grad_(False)
    decoder = replace(Decoder.from_transformers(model), stop_id=None, position_offset=0)
    engine = Engine(decoder, device="cpu")
    with ExitStack() as stack:
        folder = args.models or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        convert(model, decoder, folder)
        ctranslate = CTranslate(folder)
        llamas: dict[str, Executor] = {
            str(build or "pip's build"): stack.enter_context(llama_process.start(build)) for build in args.llama_builds
        }
        rows = [race(name, engine, llamas, ctranslate, folder / "gpt.gguf", args.rounds) for name in args.batches]
    print(json.dumps({"rows": rows}, indent=1) if args.json else table(rows, ["llama.cpp", "CTranslate2"]))


if __name__ == "__main__":
    main()
