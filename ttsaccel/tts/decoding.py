"""Gets a segment's codes from the GPT, and retries a take that runs away."""

import hashlib
from dataclasses import replace
from typing import Any

from ttsaccel.accel import Result, Sampling
from ttsaccel.errors import SynthesisError
from ttsaccel.models.family import Family, SegmentState
from ttsaccel.options import SAMPLING, Options
from ttsaccel.util.request_warnings import warn

ATTEMPTS = 3


def derive(*key: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8]) >> 1


def code_budget(family: Family, text: str) -> int:
    """About three times what slow speech needs. A take that outruns this is babbling."""
    seconds = 3 + sum(0.25 if c.isascii() and (c.isalpha() or c == " ") else 0.75 for c in text)
    return min(int(seconds * family.codes_per_second), family.gpt.most_codes)


def sampling_of(options: Options) -> Sampling:
    """The engine's settings for these speech options. Building them checks their values."""
    settings = {name: getattr(options, name) for name in SAMPLING}
    if options.typical_sampling:
        settings["typical_mass"] = options.typical_mass
    return Sampling(seed=options.seed, **settings)


class SegmentDecoder:
    """One take on its way through the engine."""

    def __init__(self, family: Family, take: SegmentState) -> None:
        self.family, self.take, self.cancelled = family, take, False
        self.request = self._submit()

    def cancel(self) -> None:
        self.cancelled = True
        self.request.cancel()

    def advance(self, count: int | None = None, may_retry: bool = True) -> None:
        """Waits until the take has its first `count` tokens, or all."""
        take = self.take
        while True:
            result = self.request.result() if count is None else self.request.so_far(count + 1)
            if not (may_retry and self._went_wrong(result)):
                break
            take.retries += 1
            self.request = self._submit()
            if self.cancelled:  # by another thread, just now
                self.request.cancel()
        # Exactly `count`, so that chunks never depend on how far the engine happens to be.
        tokens = result.tokens[:count]
        take.codes, take.hidden_states = self._codes(tokens), None
        if result.hidden_states is not None and take.codes == tokens[: len(take.codes)]:
            take.hidden_states = result.hidden_states[: len(take.codes)]
        if len(tokens) < len(result.tokens):
            return
        take.finish_reason = str(result.finish_reason)
        if not take.codes:
            raise SynthesisError(f"The model said nothing for {take.text!r}. Try another seed or voice.")
        if take.finish_reason == "length":
            remedy = "Try another seed, a higher max_mel_tokens or a lower max_text_tokens_per_segment."
            warn(f"{take.text[:60]!r} was cut off after {len(take.codes)} codes. {remedy}")

    def _went_wrong(self, result: Result) -> bool:
        options = self.take.options
        if (
            result.finish_reason in (None, "cancelled")
            or sampling_of(options).greedy
            or self.take.retries + 1 == ATTEMPTS
        ):
            return False
        return not self._codes(result.tokens) or (result.finish_reason == "length" and not options.max_mel_tokens)

    def _codes(self, tokens: list[int]) -> list[int]:
        """A start token has no sound, like the stop token, and only a lost model emits it."""
        return [code for code in tokens if code < self.family.gpt.start]

    def _submit(self) -> Any:
        take = self.take
        sampling = replace(
            sampling_of(take.options),
            seed=derive(take.seed, take.retries),
            max_new_tokens=take.options.max_mel_tokens or code_budget(self.family, take.text),
            output_hidden_states=self.family.wants_hidden_states,
        )
        return self.family.gpt.engine.submit(take.prompt, sampling)
