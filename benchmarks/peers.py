"""A decode step on a CPU at IndexTTS's size: the engine, llama.cpp and CTranslate2, by turns.

    pip install llama-cpp-python gguf ctranslate2  # pip builds llama.cpp for this processor

The weights are random, since a step costs the same whatever they are. The peers get every
advantage: llama.cpp is timed without sampling and its beams never fork; CTranslate2 searches greedily.
"""

import argparse
import functools
import json
import logging
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import ctranslate2
import gguf
import llama_cpp
import numpy as np
import torch
from ctranslate2.converters.transformers import GPT2Loader
from transformers import GPT2Config, GPT2LMHeadModel

from ttsaccel.accel import Decoder, Engine
from ttsaccel.bench import steps
from ttsaccel.bench.timing import Figures, by_turns
from ttsaccel.cli.bench import table

CONTEXT, STEPS, THREADS = 80, 24, torch.get_num_threads()
BATCHES = {name: steps.BATCHES[name] for name in ("1 row", "3 beams", "8 rows")}


def write_gguf(decoder: Decoder, path: Path) -> None:
    """Every matrix in Q8_0."""
    (vocab, width), out = decoder.tokens.shape, gguf.GGUFWriter(path, "gpt2")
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
        out.add_tensor(name, gguf.quantize(array, q8), raw_dtype=q8) if array.ndim == 2 else out.add_tensor(name, array)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


class Llama:
    def __init__(self, path: Path) -> None:
        logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_seq_max, settings.kv_unified = 1024, 8, True
        settings.n_threads = settings.n_threads_batch = THREADS
        self.context = llama_cpp.llama_init_from_model(model, settings)
        self.memory, self.batch = llama_cpp.llama_get_memory(self.context), llama_cpp.llama_batch_init(1024, 0, 1)

    def decode(self, places: list[tuple[int, int]], logits: bool) -> None:
        """One token at each (sequence, position)."""
        batch = self.batch
        batch.n_tokens = len(places)
        for i, (sequence, position) in enumerate(places):
            batch.token[i], batch.pos[i], batch.n_seq_id[i], batch.logits[i] = 1 + i, position, 1, logits
            batch.seq_id[i][0] = sequence
        if llama_cpp.llama_decode(self.context, batch):
            raise RuntimeError("llama_decode failed")

    def step(self, requests: int, beams: int) -> Figures:
        llama_cpp.llama_memory_clear(self.memory, True)
        self.decode([(sequence, position) for sequence in range(requests) for position in range(CONTEXT)], False)
        for beam in range(1, beams):
            llama_cpp.llama_memory_seq_cp(self.memory, 0, beam, -1, -1)
        times = []
        for step in range(STEPS):
            start = time.perf_counter()
            self.decode([(sequence, CONTEXT + step) for sequence in range(requests * beams)], True)
            times.append(time.perf_counter() - start)
        return {"ms": 1000 * median(times)}


class CTranslate:
    def __init__(self, model: GPT2LMHeadModel, folder: Path) -> None:
        spec = GPT2Loader().get_model_spec(model)
        spec.register_vocabulary([str(i) for i in range(model.config.vocab_size)])
        spec.config.bos_token = spec.config.eos_token = spec.config.unk_token = "0"
        spec.validate()
        spec.optimize("int8")
        spec.save(str(folder))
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    model = GPT2LMHeadModel(GPT2Config(n_layer=24, n_embd=1280, n_head=20, vocab_size=8194)).requires_grad_(False)
    decoder = replace(Decoder.from_transformers(model), stop_id=None, position_offset=0)
    engine, rows = Engine(decoder, device="cpu"), []
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(decoder, Path(folder, "gpt.gguf"))
        llama, ctranslate = Llama(Path(folder, "gpt.gguf")), CTranslate(model, Path(folder))
        for name, (requests, beams) in BATCHES.items():
            batch = steps.Batch(torch.randn(requests, CONTEXT, 1280), beams, STEPS)
            contestants = {
                "engine": functools.partial(steps.engine_step, engine, batch),
                "llama.cpp": functools.partial(llama.step, requests, beams),
                "CTranslate2": functools.partial(ctranslate.step, requests, beams),
            }
            values = {label: found["ms"] for label, found in by_turns(contestants, args.rounds).items()}
            rows.append({"name": f"step, {name}, context {CONTEXT}", "unit": "ms", "values": values})
    print(json.dumps({"rows": rows}, indent=1) if args.json else table(rows, ["llama.cpp", "CTranslate2"]))


if __name__ == "__main__":
    main()
