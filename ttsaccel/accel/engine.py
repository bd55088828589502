"""The engine's public interface, and the thread that steps it while there is work."""

import logging
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ttsaccel.accel import device_lock, forks, select_backend
from ttsaccel.accel.backends import Backend
from ttsaccel.accel.decoder import Decoder
from ttsaccel.accel.devices import computing_on, finish_side_work, pick_device, pick_precision, working_on
from ttsaccel.accel.prompts import Prompt, embed_prompt, unpad
from ttsaccel.accel.request import Request, Result
from ttsaccel.accel.sampling import MAX_SEED, Sampling
from ttsaccel.accel.scheduler import Scheduler
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.accel.speculative import check_pair
from ttsaccel.errors import InputError, SynthesisError, UnavailableError
from ttsaccel.kernels.state import LOG_STEPS
from ttsaccel.util import checks

logger = logging.getLogger(__name__)

THREAD = "ttsaccel-engine"
SEED_STEP = 0x9E3779B97F4A7C15  # between a request's samples, so that nearby seeds share none
DEFAULT_DRAFT_TOKENS = 4


class Engine:
    """Decodes many requests at once, by continuous batching over a paged KV cache. Any thread may call it.

    Args:
        decoder: The model.
        device: Where to run. Defaults to a GPU if there is one.
        precision: "float32", "float16", "bfloat16" or "int8". "auto" is half precision on a GPU and int8 on a CPU.
        backend: "triton", "triton-sampler", "numba", "torch" or "flash". "auto" is the fastest that works.
        graphs: Whether decode steps run as CUDA graphs. By default they do on CUDA.
        max_rows: The largest batch, where each beam is a row. Defaults to 32 on a CPU, else 128.
        cache_bytes: The KV cache's budget. Defaults to 35% of free memory on CUDA, else 2 GiB.
        draft: A smaller model for speculative decoding. It changes only the speed.
        draft_tokens: How many tokens the draft model guesses ahead, from 1 to 7. Defaults to 4.

    Attributes:
        device: The device in use.
        precision: The precision in use, never "auto".
        backend: The backend in use, never "auto".
        fallbacks: For each faster backend that was passed over, the reason.
        kernel_choice: With the triton backend, the kernels that the card chose and each candidate's time.
        max_rows: The largest batch.
        buckets: The batch sizes that have CUDA graphs.

    Raises:
        InputError: An option is invalid, or the draft model does not suit the model.
        UnavailableError: The device or the named backend cannot be used, or the engine does not fit in memory.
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
        if max_rows is None:
            max_rows = 32 if self.device.type == "cpu" else 128
        self.max_rows = max_rows
        checks.number("max_rows", self.max_rows, 1, 4096, whole=True)
        if cache_bytes is not None:
            checks.number("cache_bytes", cache_bytes, 1, whole=True)
        if graphs is not None:
            checks.flag("graphs", graphs)
        guesses = DEFAULT_DRAFT_TOKENS if draft_tokens is None else draft_tokens
        checks.number("draft_tokens", guesses, 1, LOG_STEPS - 1, whole=True)
        if draft is not None:
            check_pair(decoder, draft)
        elif draft_tokens is not None:
            raise InputError("draft_tokens needs a draft.")
        with working_on(self.device):
            runner, self.fallbacks, self.kernel_choice = select_backend.start(
                decoder, self.device, self.precision, backend, graphs, self.max_rows, cache_bytes, draft, guesses
            )
            if self.device.type == "cuda":  # `encode` reads the weights from any stream
                torch.cuda.current_stream().synchronize()
        self.backend = runner.model.name
        self.buckets = runner.buckets
        logger.info(
            "The engine runs on %s with the %s backend in %s. Its KV cache has %d pages (%.0f MiB).",
            self.device,
            self.backend,
            self.precision,
            runner.page_count,
            runner.page_count * runner.page_bytes / 2**20,
        )
        self._open: Scheduler | None = Scheduler(runner)  # None once closed
        self._lock = threading.Lock()
        self._rest = threading.Lock()  # no step starts while this is held
        self._worker: threading.Thread | None = None
        self._last_worker: threading.Thread | None = None  # the same, until the next starts
        forks.settle_before_forks(self)

    @classmethod
    def from_transformers(cls, model: Any, **options: Any) -> "Engine":
        """Make an engine for a transformers GPT-2.

        Args:
            model: A `GPT2LMHeadModel`.
            **options: As for `Engine`. `draft` may be a `GPT2LMHeadModel` too, and `device` defaults to the model's.

        Returns:
            An engine with its own copy of the weights.

        Raises:
            InputError: The model is of another kind, or an option is unknown or invalid.
            UnavailableError: As for `Engine`.
        """
        decoder = Decoder.from_transformers(model)
        checks.known_keywords(options, list(cls.__init__.__kwdefaults__ or ()))
        options.setdefault("device", decoder.tokens.device)
        if not isinstance(options.get("draft"), Decoder | None):
            options["draft"] = Decoder.from_transformers(options["draft"])
        return cls(decoder, **options)

    def close(self) -> None:
        """Fail the unfinished requests, and free the weights and the KV cache."""
        if forks.refusal(self.device):  # its locks and its memory are the parent's
            return
        with self._lock:
            self._open = None
            worker = self._worker
        if worker is not None:
            with device_lock.released():
                worker.join()

    def settle(self) -> None:
        """Before a fork: waits for the thread to end, unless a request still needs it."""
        worker = self._last_worker
        while worker and worker.is_alive() and worker is not threading.current_thread():
            scheduler = self._open
            groups = [*scheduler.waiting.copy(), *scheduler.running] if scheduler else []
            if not all(group.request.cancelled for group in groups):
                return
            with device_lock.released():
                worker.join(0.01)

    @property
    def scheduler(self) -> Scheduler:
        """The scheduler, which only the engine's thread may step. Raises `UnavailableError` once closed."""
        scheduler = self._open
        if scheduler is None:
            raise UnavailableError("This engine is closed.")
        return scheduler

    @property
    def model(self) -> Backend:
        """The weights on the device, and the kernels that run them."""
        return self.scheduler.runner.model

    @property
    def overloaded(self) -> bool:
        """Whether more is wanted by its deadline than the engine can decode."""
        return self.scheduler.policy.overloaded

    def resting(self) -> AbstractContextManager[object]:
        """Return a context in which no decode step starts."""
        return self._rest

    @property
    def pages(self) -> tuple[int, int]:
        """How many KV cache pages are free, and how many there are."""
        return self.scheduler.pages.free, self.scheduler.pages.count

    def submit(self, prompt: Prompt, sampling: Sampling | None = None) -> Request:
        """Start a request, and return at once.

        Args:
            prompt: Token ids, or embeddings of [length, width].
            sampling: How to decode. Defaults to `Sampling()`.

        Returns:
            A `Request` to wait for, iterate over or cancel.

        Raises:
            InputError: The prompt or a setting does not suit the model, or the request could never fit in the cache.
            UnavailableError: The engine is closed, or too many requests are waiting.
        """
        return self._enqueue([prompt], [sampling])[0]

    def generate(
        self,
        prompts: Sequence[Prompt] | Tensor,
        sampling: Sampling | Sequence[Sampling] | None = None,
        *,
        attention_mask: Tensor | Sequence[Sequence[int]] | None = None,
    ) -> list[Result]:
        """Decode several prompts together, and wait for them all.

        Args:
            prompts: Token ids or embeddings for each request. They may differ in length.
            sampling: One `Sampling` for all, or one for each prompt.
            attention_mask: For padded prompts, [batch, length] with 0 at the padding.

        Returns:
            A result for each prompt, in order.

        Raises:
            InputError: A prompt, a setting or the mask is invalid. No request is started.
            UnavailableError: The engine is closed, or too many requests are waiting.
            SynthesisError: Decoding failed. The other requests are cancelled.
        """
        samplings = sampling if isinstance(sampling, Sequence) else [sampling] * len(prompts)
        if len(samplings) != len(prompts):
            raise InputError(f"Got {len(prompts)} prompts but {len(samplings)} Sampling values.")
        unpadded = list(prompts) if attention_mask is None else unpad(prompts, attention_mask)
        requests = self._enqueue(unpadded, samplings)
        try:
            return [request.result() for request in requests]
        finally:  # after an error or Ctrl-C, nobody wants the rest
            for request in requests:
                request.cancel()

    def encode(self, prompts: Sequence[Prompt]) -> list[Tensor]:
        """Run the model over whole prompts, without generating. This uses no KV cache pages.

        Args:
            prompts: Token ids or embeddings for each prompt.

        Returns:
            For each prompt, the hidden state at every position, [length, width].

        Raises:
            InputError: A prompt is empty, too long or of the wrong kind.
            UnavailableError: The engine is closed.
        """
        if len(prompts) == 0:
            return []
        runner = self.scheduler.runner
        with computing_on(self.device):  # a render that calls this need not wait for the decode steps that are queued
            vectors = [embed_prompt(prompt, runner.model).vectors for prompt in prompts]
            hidden = runner.encode(vectors)
            finish_side_work(self.device)
        return list(hidden.split([len(x) for x in vectors]))

    def _make_groups(self, prompt: Prompt, sampling: Sampling) -> list[SequenceGroup]:
        """Make a group for each independent sample. The first group's request answers for them all."""
        runner = self.scheduler.runner
        first = SequenceGroup(prompt, sampling, runner.model, runner.draft_model)
        self.scheduler.check(first)
        others = []
        for index in range(1, sample_count(sampling)):
            seed = (first.seed + index * SEED_STEP) & MAX_SEED
            others.append(SequenceGroup(prompt, replace(sampling, seed=seed), runner.model, runner.draft_model))
        first.request.others = [group.request for group in others]
        return [first, *others]

    def _enqueue(self, prompts: Sequence[Prompt], given: Sequence[Sampling | None]) -> list[Request]:
        """Queue all the requests, or none if one is refused."""
        for sampling in given:
            if not isinstance(sampling, Sampling | None):
                raise InputError(f"Expected a Sampling, not {type(sampling).__name__}.")
        default = Sampling()
        samplings = [sampling or default for sampling in given]
        count = sum(sample_count(sampling) for sampling in samplings)
        self.scheduler.check_queue(count)
        requests = []
        groups = []
        with working_on(self.device):
            for prompt, sampling in zip(prompts, samplings, strict=True):
                samples = self._make_groups(prompt, sampling)
                requests.append(samples[0].request)
                groups += samples
            with self._lock:
                self.scheduler.check_queue(count)  # other threads may have added theirs meanwhile
                for group in groups:
                    self.scheduler.add(group)
                self._start_worker()
        return requests

    def _start_worker(self) -> None:
        """Start the engine's thread unless it is running. The caller holds the lock."""
        if self._worker is not None and self._worker.is_alive():
            return
        self._worker = threading.Thread(target=self._work, args=[self.scheduler], name=THREAD, daemon=False)
        self._last_worker = self._worker
        self._worker.start()

    def _work(self, scheduler: Scheduler) -> None:
        """Step the scheduler. The thread ends when idle, so an engine needs no closing and is freed like any object."""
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


def sample_count(sampling: Sampling) -> int:
    """Return how many independent samples a request has. Beam search finds all its sequences in one."""
    return sampling.num_return_sequences if sampling.num_beams == 1 else 1


def exiting() -> bool:
    """Whether the program has ended, by Ctrl-C perhaps, and waits only for engines."""
    if threading.main_thread().is_alive():
        return False
    return all(thread.daemon or thread.name == THREAD or not thread.is_alive() for thread in threading.enumerate())
