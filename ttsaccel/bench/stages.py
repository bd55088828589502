"""A whole model: each stage, real-time factor and time to first audio."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ttsaccel.accel.devices import working_on
from ttsaccel.bench.timing import Figures, now, seconds
from ttsaccel.errors import Error
from ttsaccel.tts import synthesis
from ttsaccel.tts.clips import Clip
from ttsaccel.tts.family import Family
from ttsaccel.tts.streaming import Chunker, Stream
from ttsaccel.tts.utterance import Timings, Utterance

SENTENCE = "The garden gate was left open again, and the geese got out. "  # about 4 s
REFERENCE_SECONDS = 5


class Speaker:
    """Random weights speak for exactly as long as they are let. Trained ones may stop sooner."""

    def __init__(self, family: Family) -> None:
        self.family, self.timings = family, Timings()
        noise = 0.1 * torch.randn(REFERENCE_SECONDS * family.sample_rate, generator=torch.Generator().manual_seed(0))
        self.clip = Clip(noise.numpy(), family.sample_rate)
        self.encode_voice()
        for stage in ("flow", "vocoder"):
            if isinstance(part := getattr(family, stage, None), torch.nn.Module):
                method = "speak" if hasattr(part, "speak") else "forward"
                setattr(part, method, self._timed(stage, getattr(part, method)))
            elif part is not None:
                setattr(family, stage, self._timed(stage, part))

    def _timed(self, stage: str, run: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            now(self.family.device)
            with self.timings.of(stage):
                result = run(*arguments)
                now(self.family.device)
            return result

        return timed

    def encode_voice(self) -> None:
        with working_on(self.family.device):
            self.voice = {name: t.float().cpu() for name, t in self.family.encode_voice(self.clip).items()}

    def utterance(self, length: float) -> Utterance:
        """One segment of `length` seconds."""
        family = self.family
        options = replace(family.defaults, max_mel_tokens=round(length * family.codes_per_second), seed=0)
        text = (SENTENCE * 10)[: round(length * len(SENTENCE) / 4)]
        utterance = Utterance(family, options, family.text.script(text, "en", False, family.text.longest), self.voice)
        utterance.condition(text)
        return utterance

    def speak(self, length: float) -> tuple[float, float]:
        """Returns the time taken, and the length that came out."""
        self.timings, start = Timings(), now(self.family.device)
        [speech] = synthesis.speak(self.family, [self.utterance(length)])
        if isinstance(speech, Error):
            raise speech
        self.timings["gpt"] = speech.timings["gpt"]
        return now(self.family.device) - start, speech.duration

    def first_audio(self, length: float) -> float:
        start = now(self.family.device)
        with Stream(Chunker(self.utterance(length))) as stream, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*was cut off")
            next(stream)
            return time.perf_counter() - start

    def measure(self, length: float) -> Figures:
        voice, first = seconds(self.encode_voice, self.family.device), self.first_audio(length)
        total, spoken = self.speak(length)
        stages = {"gpt": self.timings["gpt"]} | self.timings
        return {"voice": voice, **stages, "total": total, "real-time factor": total / spoken, "first audio": first}
