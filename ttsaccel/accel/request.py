"""A request as its caller sees it."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Literal

from torch import OutOfMemoryError, Tensor

from ttsaccel.accel import device_lock
from ttsaccel.accel.devices import hand_over
from ttsaccel.errors import SynthesisError, UnavailableError
from ttsaccel.util import cancellation


@dataclass(frozen=True)
class Result:
    tokens: list[int]  # the new ones, with the stop token or sequence if there is one
    logprobs: list[float]  # the model's own, before penalty and filters
    finish_reason: Literal["stop", "length", "cancelled"] | None  # None from `so_far`, while it runs
    seed: int
    score: float | None = None  # what beams are ranked by
    hidden_states: Tensor | None = None  # [tokens, width]: what the head saw for each token
    masks: Tensor | None = None  # [tokens, vocab]: True where a token survived that step's filters
    _others: tuple["Result", ...] = field(default=(), repr=False)

    @property
    def sequences(self) -> list["Result"]:
        """One for each of `num_return_sequences`. The fields here are the first one's."""
        return [replace(self, _others=()), *self._others]

    @property
    def cumulative_logprob(self) -> float:
        return sum(self.logprobs, 0.0)


class Request:
    """Iterate over it for tokens as they become final, or wait for `result()`. Any thread may."""

    def __init__(self, seed: int) -> None:
        self.cancelled = False
        self._final = Result([], [], None, seed)
        self._others: list[Request] = []  # further samples of the same prompt
        self._wanted: list[int] = []  # the counts that callers of `so_far` wait for
        self._outcome: Result | BaseException | None = None
        self._changed = threading.Condition()
        self._ended = threading.Event()
        self._process = os.getpid()

    @property
    def done(self) -> bool:
        return self._ended.is_set() and all(other.done for other in self._others)

    def cancel(self) -> None:
        """Ends the request before the next step. Its result then holds no tokens."""
        self.cancelled = True
        for other in self._others:
            other.cancel()

    def result(self) -> Result:
        while not self._ended.is_set():
            with self._waiting():
                self._ended.wait(0.2)  # an endless wait ignores Ctrl-C on Windows
                cancellation.checkpoint()
        if isinstance(self._outcome, Result):
            for sequence in (self._outcome, *self._outcome._others):
                hand_over(sequence.hidden_states, sequence.masks)
            others = tuple(other.result() for other in self._others)
            return replace(self._outcome, _others=others) if others else self._outcome
        remedy = " Lower cache_bytes." if isinstance(self._outcome, OutOfMemoryError) else ""
        raise SynthesisError(f"Decoding failed: {self._outcome}{remedy}") from self._outcome

    def so_far(self, at_least: int) -> Result:
        """Waits until that many tokens are final, and returns all that are; or the result, if it ends first."""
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
        hand_over(final.hidden_states, final.masks)
        return final

    def __iter__(self) -> Iterator[int]:
        count = 0
        while tokens := self.so_far(count + 1).tokens[count:]:
            count += len(tokens)
            yield from tokens

    def _waiting(self) -> AbstractContextManager[None]:
        """Surrounds a wait for the engine's thread, which may need the device's lock and which a fork leaves behind."""
        if os.getpid() != self._process:
            raise UnavailableError("This request belongs to the process that this one was forked from.")
        return device_lock.released()

    def _awaited(self, count: int) -> bool:
        """For the scheduler: whether this many final tokens would wake anyone."""
        return any(len(self._final.tokens) < wanted <= count for wanted in self._wanted.copy())

    def _publish(self, outcome: Result | BaseException) -> None:
        """For the scheduler: more final tokens, or the end."""
        with self._changed:
            if isinstance(outcome, Result) and outcome.finish_reason is None:
                self._final = outcome
            else:
                self._outcome = outcome
                self._ended.set()
            self._changed.notify_all()
