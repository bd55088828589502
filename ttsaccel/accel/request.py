"""A request as its caller sees it."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from torch import OutOfMemoryError, Tensor

from ttsaccel.accel.trellis import Trellis
from ttsaccel.errors import SynthesisError


@dataclass(frozen=True)
class Result:
    tokens: list[int]  # with the stop token, if there is one
    logprobs: list[float]  # the model's own, before penalty and filters
    finish_reason: Literal["stop", "length", "cancelled"]
    seed: int
    score: float | None = None  # what beams are ranked by
    hidden_states: Tensor | None = None  # [tokens, width]: what the head saw for each token


class Request:
    """Iterate over it for tokens as they become final, or wait for `result()`. Any thread may."""

    def __init__(self, trellis: Trellis) -> None:
        self.cancelled = False
        self._trellis = trellis
        self._outcome: Result | BaseException | None = None
        self._changed = threading.Condition()
        self._ended = threading.Event()

    @property
    def done(self) -> bool:
        return self._ended.is_set()

    def cancel(self) -> None:
        """Ends the request before the next step. Its result then holds no tokens."""
        self.cancelled = True

    def result(self) -> Result:
        while not self._ended.wait(0.2):  # an endless wait ignores Ctrl-C on Windows
            pass
        if isinstance(self._outcome, Result):
            return self._outcome
        remedy = " Lower cache_bytes." if isinstance(self._outcome, OutOfMemoryError) else ""
        raise SynthesisError(f"Decoding failed: {self._outcome}{remedy}") from self._outcome

    def __iter__(self) -> Iterator[int]:
        count = steps = 0
        while True:
            with self._changed:
                while not self.done and self._trellis.steps == steps:
                    self._changed.wait(0.2)
            if self.done:
                yield from self.result().tokens[count:]
                return
            steps = self._trellis.steps
            tokens = self._trellis.final_tokens(count)
            count += len(tokens)
            yield from tokens

    def _publish(self, outcome: Result | BaseException | None = None) -> None:
        """For the scheduler: there are new steps, or an outcome."""
        with self._changed:
            if outcome is not None:
                self._outcome = outcome
                self._ended.set()
            self._changed.notify_all()
