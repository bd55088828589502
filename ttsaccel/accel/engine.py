"""The engine's public face, and the thread that steps it while there is work."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any

import torch
from torch import Tensor

from ttsaccel.accel import device_lock, forks, select_backend
from ttsaccel.accel.backends import Backend
from ttsaccel.accel.decoder import Decoder
from ttsaccel.accel.devices import hand_over, pick_device, pick_precision, working_on
from ttsaccel.accel.prompts import Prompt, embed_prompt, unpad
from ttsaccel.accel.request import Request, Result
from ttsaccel.accel.sampling import MAX_SEED, Sampling
from ttsaccel.accel.scheduler import Scheduler
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.accel.speculative import check_pair
from ttsaccel.errors import InputError, SynthesisError, UnavailableError
from ttsaccel.kernels.state import LOG_STEPS
from ttsaccel.util import checks

THREAD = "ttsaccel-engine"
SEED_STEP = 0x9E3779B97F4A7C15  # between a request's samples, so that nearby seeds share none


class Engine:
    """Decodes many requests in one batch. Safe to call from any thread.

    backend: "triton", "triton-sampler", "numba" or "torch"; by default the fastest that works. Or "flash".
    graphs: whether steps are CUDA graphs; by default they are on CUDA.
    max_rows: the largest batch, where each beam is a row; 32 on a CPU, else 128.
    cache_bytes: the paged cache's budget; 35% of free memory on CUDA, else 2 GiB.
    draft: a smaller model that guesses `draft_tokens` ahead, 4 by default. It changes only the speed.
    """

    def __init__(
        self,
        decoder: Decoder,
        *,
        device: str | torch.device | None = None,
        precision: str = "auto",
        backend: str = "auto",
        graphs: bool | None = None,
        max_rows: int | None = None,
        cache_bytes: int | None = None,
        draft: Decoder | None = None,
        draft_tokens: int | None = None,
    ) -> None:
        self.device = pick_device(device)
        self.precision = pick_precision(precision, self.device)
        self.max_rows = (32 if self.device.type == "cpu" else 128) if max_rows is None else max_rows
        checks.number("max_rows", self.max_rows, 1, 4096, whole=True)
        if cache_bytes is not None:
            checks.number("cache_bytes", cache_bytes, 1, whole=True)
        if graphs is not None:
            checks.flag("graphs", graphs)
        guesses = 4 if draft_tokens is None else draft_tokens
        checks.number("draft_tokens", guesses, 1, LOG_STEPS - 1, whole=True)
        if draft is not None:
            check_pair(decoder, draft)
        elif draft_tokens is not None:
            raise InputError("draft_tokens needs a draft.")
        with working_on(self.device):
            runner, self.fallbacks = select_backend.start(
                decoder, self.device, self.precision, backend, graphs, self.max_rows, cache_bytes, draft, guesses
            )
        self.backend, self.buckets = runner.model.name, runner.buckets
        self._open: Scheduler | None = Scheduler(runner)
        self._lock = threading.Lock()
        self._rest = threading.Lock()  # no step starts while this is held
        self._worker: threading.Thread | None = None
        self._last_worker: threading.Thread | None = None  # the same, until the next starts
        forks.settle_before_forks(self)

    @classmethod
    def from_transformers(cls, model: Any, **options: Any) -> "Engine":
        """From a `GPT2LMHeadModel`, as `draft=` may be too. On the model's device unless `device=` is given."""
        decoder = Decoder.from_transformers(model)
        checks.known_keywords(options, list(cls.__init__.__kwdefaults__ or ()))
        options.setdefault("device", decoder.tokens.device)
        if not isinstance(options.get("draft"), Decoder | None):
            options["draft"] = Decoder.from_transformers(options["draft"])
        return cls(decoder, **options)

    def close(self) -> None:
        """Fails what is unfinished, and lets go of the weights and the cache."""
        if forks.refusal(self.device):  # its locks and its memory are the parent's
            return
        with self._lock:
            self._open, worker = None, self._worker
        if worker is not None:
            with device_lock.released():
                worker.join()

    def _settle(self) -> None:
        """Before a fork: waits for the thread to end, unless a request still needs it."""
        worker = self._last_worker
        while worker and worker.is_alive() and worker is not threading.current_thread():
            scheduler = self._open
            jobs = [*scheduler.waiting.copy(), *scheduler.running] if scheduler else []
            if not all(job.request.cancelled for job in jobs):
                return
            with device_lock.released():
                worker.join(0.01)

    @property
    def _scheduler(self) -> Scheduler:
        if (scheduler := self._open) is None:
            raise UnavailableError("This engine is closed.")
        return scheduler

    @property
    def _model(self) -> Backend:
        return self._scheduler.runner.model

    @property
    def pages(self) -> tuple[int, int]:
        """How many cache pages are free, and how many there are."""
        return self._scheduler.pages.free, self._scheduler.pages.count

    def submit(self, prompt: Prompt, sampling: Sampling | None = None) -> Request:
        """Starts a request, and returns at once."""
        return self._enqueue([prompt], [sampling])[0]

    def generate(
        self,
        prompts: Sequence[Prompt] | Tensor,
        sampling: Sampling | Sequence[Sampling] | None = None,
        *,
        attention_mask: Tensor | Sequence[Sequence[int]] | None = None,
    ) -> list[Result]:
        """Decodes the prompts together, with one `Sampling` for all or one each.

        Prompts may differ in length. If they are padded instead, `attention_mask` is 0 at the padding.
        """
        each = sampling if isinstance(sampling, Sequence) else [sampling] * len(prompts)
        if len(each) != len(prompts):
            raise InputError(f"Got {len(prompts)} prompts but {len(each)} Sampling values.")
        requests = self._enqueue(list(prompts) if attention_mask is None else unpad(prompts, attention_mask), each)
        try:
            return [request.result() for request in requests]
        finally:  # after an error or Ctrl-C, nobody wants the rest
            for request in requests:
                request.cancel()

    def encode(self, prompts: Sequence[Prompt]) -> list[Tensor]:
        """The hidden state at every position of each prompt. Uses no cache pages."""
        if len(prompts) == 0:
            return []
        with working_on(self.device):
            vectors = [embed_prompt(prompt, self._model).vectors for prompt in prompts]
            lengths = [len(x) for x in vectors]
            cells = torch.arange(sum(lengths), dtype=torch.int32, device=self.device)
            scratch = self._model.new_cache(1, len(cells))
            hidden = self._model.prefill(torch.cat(vectors), [0, *accumulate(lengths)], scratch, cells)
        hand_over(hidden)
        return list(hidden.split(lengths))

    def _jobs(self, prompt: Prompt, sampling: Sampling, count: int) -> list[SequenceGroup]:
        """The first job's request answers for them all."""
        runner = self._scheduler.runner
        jobs = [SequenceGroup(prompt, sampling, runner.model, runner.small)]
        self._scheduler.check(jobs[0])
        for index in range(1, count):
            seed = (jobs[0].seed + index * SEED_STEP) & MAX_SEED
            jobs.append(SequenceGroup(prompt, replace(sampling, seed=seed), runner.model, runner.small))
        jobs[0].request._others = [job.request for job in jobs[1:]]
        return jobs

    def _enqueue(self, prompts: Sequence[Prompt], given: Sequence[Sampling | None]) -> list[Request]:
        """All, or none if one is refused."""
        if wrong := [sampling for sampling in given if not isinstance(sampling, Sampling | None)]:
            raise InputError(f"Expected a Sampling, not {type(wrong[0]).__name__}.")
        default = Sampling()
        each = [sampling or default for sampling in given]
        counts = [s.num_return_sequences if s.num_beams == 1 else 1 for s in each]  # a job for each sample
        self._scheduler.check_queue(sum(counts))
        with working_on(self.device):
            groups = [self._jobs(*request) for request in zip(prompts, each, counts, strict=True)]
            with self._lock:
                self._scheduler.check_queue(sum(counts))  # other threads have added theirs meanwhile
                for job in chain.from_iterable(groups):
                    self._scheduler.add(job)
                if self._worker is None or not self._worker.is_alive():
                    self._worker = threading.Thread(
                        target=self._work, args=[self._scheduler], name=THREAD, daemon=False
                    )
                    self._last_worker = self._worker
                    self._worker.start()
        return [jobs[0].request for jobs in groups]

    def _work(self, scheduler: Scheduler) -> None:
        """Ends when idle, so an engine needs no closing and is freed like any object."""
        try:
            with working_on(self.device):
                while True:
                    with device_lock.released(), self._rest, self._lock:
                        if self._open is None or exiting():
                            scheduler.fail([*scheduler.running, *scheduler.waiting], RuntimeError("it was closed"))
                        if not scheduler.busy:
                            self._worker = None
                            return
                    scheduler.step()
        except BaseException as error:  # the device is lost; nobody may be left waiting
            with self._lock:
                self._worker = None
                scheduler.fail([*scheduler.running, *scheduler.waiting], SynthesisError(repr(error)))


def exiting() -> bool:
    """Whether the program has ended, by Ctrl-C perhaps, and waits only for engines."""
    if threading.main_thread().is_alive():
        return False
    return all(thread.daemon or thread.name == THREAD or not thread.is_alive() for thread in threading.enumerate())
