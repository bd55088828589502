"""Gets each segment's codes from the GPT, and retries the takes that run away."""

import hashlib
import warnings
from collections import deque
from collections.abc import Generator, Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

from ttsaccel.errors import SynthesisError
from ttsaccel.tts.family import Family, Take
from ttsaccel.tts.options import Options

ATTEMPTS = 3


def derive(*key: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8]) >> 1


def code_budget(family: Family, text: str) -> int:
    """About three times what slow speech needs. A take that outruns this is babbling."""
    seconds = 3 + sum(0.25 if c.isascii() and (c.isalpha() or c == " ") else 0.75 for c in text)
    return min(int(seconds * family.codes_per_second), family.gpt.most_codes)


class Decoding:
    """One take on its way through the engine."""

    def __init__(self, family: Family, take: Take, options: Options) -> None:
        self.family, self.take, self.options = family, take, options
        self.request = self._submit(0)

    def _submit(self, attempt: int) -> Any:
        sampling = replace(
            self.options.sampling(),
            seed=derive(self.take.seed, attempt),
            max_new_tokens=self.options.max_mel_tokens or code_budget(self.family, self.take.text),
            output_hidden_states=self.family.wants_hidden_states,
        )
        return self.family.gpt.engine.submit(self.take.prompt, sampling)

    def finish(self) -> Take:
        take, attempts = self.take, 1 if self.options.sampling().greedy else ATTEMPTS
        for attempt in range(1, attempts + 1):
            result = self.request.result()
            # A start token has no sound, like the stop token, and only a lost model emits it.
            codes = [code for code in result.tokens if code < self.family.gpt.start]
            if attempt == attempts or (codes and (result.finish_reason == "stop" or self.options.max_mel_tokens)):
                break
            self.request = self._submit(attempt)
        if not codes:
            raise SynthesisError(f"The model said nothing for {take.text!r}. Try another seed or voice.")
        if result.finish_reason == "length":
            remedy = "Try another seed, a higher max_mel_tokens or a lower max_text_tokens_per_segment."
            warnings.warn(f"{take.text[:60]!r} was cut off after {len(codes)} codes. {remedy}", stacklevel=2)
        take.codes, take.finish_reason = codes, result.finish_reason
        if result.hidden_states is not None and codes == result.tokens[: len(codes)]:
            take.hidden_states = result.hidden_states[: len(codes)]
        return take


def decode(family: Family, takes: Iterable[Take], options: Options) -> Generator[list[Take], None, None]:
    """Yields the takes in order, in groups to render together. Closing it cancels the rest.

    Off a CPU, decoding goes on while the caller renders. On a CPU the two would only share the
    cores, so each window of takes is decoded to its end first.
    """
    # Enough to keep the batch full, yet a book's prompts are never all in memory.
    window = max(family.render_batch, 2 * family.gpt.engine.max_rows // options.num_beams)
    source, started = iter(takes), deque[Decoding]()
    try:
        while True:
            started.extend(Decoding(family, take, options) for take in islice(source, window - len(started)))
            if not started:
                return
            done = [job.finish() for job in islice(started, family.render_batch if family.overlaps else window)]
            for _ in done:
                started.popleft()
            for first in range(0, len(done), family.render_batch):
                yield done[first : first + family.render_batch]
    finally:
        for job in started:
            job.request.cancel()
