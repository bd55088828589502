"""llama.cpp for `peers.py`. A process can load only one build, so each build gets a process of its own."""

import functools
import logging
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

CELLS_A_SEQUENCE = 256  # the fewest that llama.cpp allots


class Settings(NamedTuple):
    flash_attention: bool
    unified_cache: bool  # one cache for all sequences, in which beams share their prompt

    def __str__(self) -> str:
        attention = "flash attention" if self.flash_attention else "plain attention"
        cache = "unified cache" if self.unified_cache else "separate caches"
        return f"{attention}, {cache}"


class Case(NamedTuple):
    requests: int
    beams: int
    context: int
    steps: int
    threads: int


def start(build: Path | None) -> ProcessPoolExecutor:
    """A process to submit `step` to.

    Args:
        build: A folder of llama.cpp's shared libraries, or None for those of llama-cpp-python.

    Returns:
        An executor with one process.
    """
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), choose_build, (build,))


def choose_build(build: Path | None) -> None:
    if build is not None:
        os.environ["LLAMA_CPP_LIB_PATH"] = str(build.resolve())


@functools.cache
def load(path: Path) -> tuple[Any, Any]:
    """The bindings and the model."""
    import llama_cpp

    logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
    llama_cpp.llama_backend_init()
    return llama_cpp, llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())


class Sequences:
    """A case's prompts, prefilled once."""

    def __init__(self, path: Path, settings: Settings, case: Case) -> None:
        self.api, model = load(path)
        self.case = case
        self.rows = case.requests * case.beams
        parameters = self.api.llama_context_default_params()
        parameters.n_ctx = self.rows * CELLS_A_SEQUENCE
        parameters.n_seq_max = self.rows
        parameters.kv_unified = settings.unified_cache
        parameters.flash_attn_type = int(settings.flash_attention)
        parameters.n_threads = case.threads
        parameters.n_threads_batch = case.threads
        self.context = self.api.llama_init_from_model(model, parameters)
        self.memory = self.api.llama_get_memory(self.context)
        self.batch = self.api.llama_batch_init(case.context + self.rows, 0, 1)
        for sequence in range(case.requests):
            self.decode([(sequence, position) for position in range(case.context)], False)
        for beam in range(1, case.beams):
            self.api.llama_memory_seq_cp(self.memory, 0, beam, -1, -1)

    def decode(self, places: list[tuple[int, int]], logits: bool) -> None:
        """One token at each (sequence, position)."""
        batch = self.batch
        batch.n_tokens = len(places)
        for i, (sequence, position) in enumerate(places):
            batch.token[i] = 1 + i
            batch.pos[i] = position
            batch.n_seq_id[i] = 1
            batch.seq_id[i][0] = sequence
            batch.logits[i] = logits
        if self.api.llama_decode(self.context, batch):
            raise RuntimeError("llama_decode failed")

    def step(self) -> dict[str, float]:
        times = []
        for position in range(self.case.context, self.case.context + self.case.steps):
            began = time.perf_counter()
            self.decode([(sequence, position) for sequence in range(self.rows)], True)
            times.append(time.perf_counter() - began)
        for sequence in range(self.rows):
            self.api.llama_memory_seq_rm(self.memory, sequence, self.case.context, -1)
        return {"ms": 1000 * median(times)}


prefilled = functools.cache(Sequences)


def step(path: Path, settings: Settings, case: Case) -> dict[str, float]:
    """The median decode step of the model in the GGUF file `path`."""
    return prefilled(path, settings, case).step()
