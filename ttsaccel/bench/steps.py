"""The GPT alone: a decode step at several batch sizes, and prefill."""

import math
import time
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import torch
from torch import Tensor

from ttsaccel.accel import Decoder, Engine, Sampling
from ttsaccel.accel.devices import working_on
from ttsaccel.accel.scheduler import PREFILL_POSITIONS
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.bench.timing import Figures, now, seconds
from ttsaccel.models.baseline import Baseline

BATCHES = {"1 row": (1, 1), "3 beams": (1, 3), "8 rows": (8, 1), "32 rows": (32, 1), "128 rows": (128, 1)}
PREFILL = 80  # vectors
SPARE_PAGES = 2  # for each row: the scheduler admits a request only if all have room to grow


@dataclass(frozen=True)
class DecodeCase:
    prompts: Tensor  # [requests, context, width]
    beams: int
    steps: int  # that are timed

    @property
    def joining(self) -> int:
        """The scheduler's steps until every request runs."""
        requests, context, _ = self.prompts.shape
        return requests * context // PREFILL_POSITIONS + 2

    def tokens(self, burst: int) -> int:
        """Enough that no request ends while it is timed, when each of the scheduler's steps decodes `burst`."""
        return (self.joining + math.ceil(self.steps / burst) + 1) * burst

    def sampling(self, tokens: int) -> Sampling:
        """IndexTTS's defaults."""
        return Sampling(
            max_new_tokens=tokens,
            num_beams=self.beams,
            temperature=0.8,
            top_k=30,
            top_p=0.8,
            repetition_penalty=10,
            length_penalty=0,
            seed=0,
        )


def cache_bytes(decoder: Decoder, batch: DecodeCase, dtype: torch.dtype, page: int, burst: int) -> int:
    """Size a KV cache in which the whole batch runs at once.

    Args:
        decoder: The model.
        batch: The requests.
        dtype: The type of the keys and values.
        page: The slots in a page.
        burst: The tokens that each of the scheduler's steps decodes.

    Returns:
        The engine's `cache_bytes`.
    """
    requests, context, width = batch.prompts.shape
    pages_per_row = math.ceil((context + batch.tokens(burst)) / page) + SPARE_PAGES
    pages = requests * batch.beams * pages_per_row + 1  # page 0 is never handed out
    keys_and_values = 2 * len(decoder.layers) * width * dtype.itemsize
    state_token_and_mask = 4 * (width + 1 + math.ceil(len(decoder.tokens) / 32))
    return pages * page * (keys_and_values + state_token_and_mask)


def engine_step(engine: Engine, batch: DecodeCase) -> Figures:
    """Time the engine's decode step. This drives the scheduler itself, and starts the clock once all requests run.

    Args:
        engine: An idle engine.
        batch: The requests.

    Returns:
        The milliseconds of a step under "ms", or nothing if the KV cache cannot hold the whole batch.

    Raises:
        RuntimeError: A request ended while it was being timed.
    """
    scheduler = engine.scheduler
    burst = scheduler.runner.burst
    bursts = math.ceil(batch.steps / burst)
    sampling = batch.sampling(batch.tokens(burst))
    with working_on(engine.device):
        groups = [SequenceGroup(prompt, sampling, engine.model) for prompt in batch.prompts]
        pages_needed = sum(sum(group.pages_short(group.limit)) + SPARE_PAGES * group.beams for group in groups)
        if pages_needed > scheduler.pages.count:
            return {}
        for group in groups:
            scheduler.add(group)
        for _ in range(batch.joining):
            scheduler.step()
        # A CPU's steps are timed singly, and the median counts, as for the baseline. A GPU's overlap the host's work.
        times = [now(engine.device)]
        for index in range(bursts):
            scheduler.step()
            if burst == 1 or index == bursts - 1:
                times.append(now(engine.device))
        finished = len(groups) - len(scheduler.running)
        for group in groups:
            group.request.cancel()
        scheduler.step()
    if finished:
        groups[0].request.result()  # raises the cause, if it was an error
        raise RuntimeError("a request ended while it was being timed")
    elapsed = median(later - earlier for earlier, later in pairwise(times))
    steps_per_interval = 1 if burst == 1 else bursts * burst
    return {"ms": 1000 * elapsed / steps_per_interval}


def baseline_step(baseline: Baseline, batch: DecodeCase) -> Figures:
    """Time transformers' decode step. It waits for the device at every token, so the host's clock is the step's."""
    times = []

    def note(ids: Tensor, scores: Tensor) -> Tensor:
        times.append(time.perf_counter())
        return scores

    try:
        baseline.generate(batch.prompts, batch.sampling(min(batch.steps, 16) + 2), logits_processor=[note])
    except torch.OutOfMemoryError:
        return {}
    return {"ms": 1000 * median(later - earlier for earlier, later in pairwise(times[1:]))}


def prefill(contestant: Engine | Baseline, prompt: Tensor) -> Figures:
    return {"ms": 1000 * seconds(lambda: contestant.encode([prompt]), contestant.device)}


def bytes_read(decoder: Decoder, engine: Engine, context: int) -> int:
    """Count the bytes that a step of one row reads: the layers, the head in at least 16 bits, and the KV cache."""
    weight_size = 1 if engine.precision == "int8" else getattr(torch, engine.precision).itemsize
    layer_bytes = 0
    for layer in decoder.layers:
        for linear in (layer.qkv, layer.project, layer.up, layer.down):
            layer_bytes += linear.weight.numel() * weight_size
    head_bytes = decoder.head.weight.numel() * max(weight_size, 2)
    slot_bytes = 2 * len(decoder.layers) * decoder.tokens.shape[1] * engine.model.cache_dtype.itemsize
    return layer_bytes + head_bytes + context * slot_bytes
