"""A request as its caller sees it."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

import torch
from torch import OutOfMemoryError, Tensor

from ttsaccel.accel import device_lock
from ttsaccel.accel.deadlines import Deadline
from ttsaccel.accel.devices import event_after, hand_over
from ttsaccel.errors import SynthesisError, UnavailableError
from ttsaccel.util import cancellation


@dataclass(frozen=True)
class Result:
    """What a request generated.

    Attributes:
        tokens: The new tokens, with the stop token or stop sequence if there is one.
        logprobs: The model's own log-probability of each token, before penalties and filters.
        finish_reason: Why it ended. It is None in what `Request.so_far` returns while the request runs.
        seed: The seed that was given or drawn, which repeats this result.
        score: What beams are ranked by.
        hidden_states: With `output_hidden_states`, what the head saw for each token, [tokens, width].
        masks: With `output_masks`, True where a token survived that step's filters, [tokens, vocab].
        others: The further results that `num_return_sequences` asked for.
    """

    tokens: list[int]
    logprobs: list[float]
    finish_reason: Literal["stop", "length", "cancelled"] | None
    seed: int
    score: float | None = None
    hidden_states: Tensor | None = None
    masks: Tensor | None = None
    others: tuple["Result", ...] = field(default=(), repr=False)

    @property
    def sequences(self) -> list["Result"]:
        """One result for each of `num_return_sequences`. This result's own fields are the first one's."""
        return [replace(self, others=()), *self.others]

    @property
    def cumulative_logprob(self) -> float:
        """The sum of `logprobs`."""
        return sum(self.logprobs, 0.0)


class PendingResult(Protocol):
    """What the speech pipeline needs of a `Request`. The baseline's requests have it too."""

    deadline: Deadline | None

    def cancel(self) -> None: ...

    def result(self) -> Result: ...

    def so_far(self, at_least: int) -> Result: ...


class Request:
    """A running request, as `Engine.submit` returns it.

    Iterate over it for tokens as they become final, or wait for `result()`. Any thread may do either.

    Attributes:
        cancelled: Whether `cancel` has been called.
        deadline: When its next tokens are due. The speech pipeline sets it, and moves it as sound is delivered.
        others: The requests for further samples of the same prompt.
    """

    def __init__(self, seed: int) -> None:
        self.cancelled = False
        self.deadline: Deadline | None = None
        self.others: list[Request] = []
        self._final = Result([], [], None, seed)
        self._written: torch.cuda.Event | None = None  # passes once the GPU has written the latest result's tensors
        self._wanted: list[int] = []  # the counts that callers of `so_far` wait for
        self._outcome: Result | BaseException | None = None
        self._changed = threading.Condition()
        self._ended = threading.Event()
        self._process = os.getpid()

    @property
    def done(self) -> bool:
        """Whether it has finished, failed or been cancelled, so that `result()` returns or raises at once."""
        return self._ended.is_set() and all(other.done for other in self.others)

    def cancel(self) -> None:
        """End the request before the next step. Its result then holds no tokens."""
        self.cancelled = True
        for other in self.others:
            other.cancel()

    def result(self) -> Result:
        """Wait for the request to end.

        Returns:
            What it generated.

        Raises:
            SynthesisError: Decoding failed, or the engine was closed.
            UnavailableError: The request belongs to the parent of this forked process.
        """
        while not self._ended.is_set():
            with self._waiting():
                self._ended.wait(0.2)  # an endless wait ignores Ctrl-C on Windows
                cancellation.checkpoint()
        outcome = self._outcome
        if not isinstance(outcome, Result):
            remedy = " Lower cache_bytes." if isinstance(outcome, OutOfMemoryError) else ""
            raise SynthesisError(f"Decoding failed: {outcome}{remedy}") from outcome
        self._receive(outcome)
        if not self.others:
            return outcome
        return replace(outcome, others=tuple(other.result() for other in self.others))

    def so_far(self, at_least: int) -> Result:
        """Wait until some number of tokens are final, which means that beam search can no longer change them.

        Args:
            at_least: How many tokens to wait for.

        Returns:
            All the tokens that are final, with a `finish_reason` of None; or `result()`, if the request ends first.

        Raises:
            SynthesisError: Decoding failed, or the engine was closed.
            UnavailableError: The request belongs to the parent of this forked process.
        """
        if not self.done:
            with self._waiting(), self._changed:
                self._wanted.append(at_least)
                try:
                    while not self.done and len(self._final.tokens) < at_least:
                        self._changed.wait(0.2)
                        cancellation.checkpoint()
                finally:
                    self._wanted.remove(at_least)
        if self.done:
            return self.result()
        final = self._final
        self._receive(final)
        return final

    def __iter__(self) -> Iterator[int]:
        """Yield each token as it becomes final. Raises as `so_far` does."""
        count = 0
        while True:
            tokens = self.so_far(count + 1).tokens[count:]
            if not tokens:
                return
            count += len(tokens)
            yield from tokens

    def _receive(self, result: Result) -> None:
        """Wait for a result's tensors, and for none of the steps queued behind them. Any stream may then read them."""
        written = self._written  # read after the result, so it is that result's event or a later one
        if written is not None:
            written.synchronize()
        for sequence in (result, *result.others):
            hand_over(sequence.hidden_states, sequence.masks)

    def _waiting(self) -> AbstractContextManager[None]:
        """Surrounds a wait for the engine's thread, which may need the device's lock and which a fork leaves behind."""
        if os.getpid() != self._process:
            raise UnavailableError("This request belongs to the process that this one was forked from.")
        return device_lock.released()

    def is_awaited(self, count: int) -> bool:
        """For the scheduler: whether this many final tokens would wake anyone."""
        return any(len(self._final.tokens) < wanted <= count for wanted in self._wanted.copy())

    def publish(self, outcome: Result | BaseException) -> None:
        """For the scheduler: more final tokens, or the end."""
        written = event_after(outcome.hidden_states, outcome.masks) if isinstance(outcome, Result) else None
        with self._changed:
            if written is not None:
                self._written = written
            if isinstance(outcome, Result) and outcome.finish_reason is None:
                self._final = outcome
            else:
                self._outcome = outcome
                self._ended.set()
            self._changed.notify_all()
