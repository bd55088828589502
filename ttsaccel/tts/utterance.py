"""One call's text, voice and settings, and what has come of them so far."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ttsaccel.accel.devices import working_on
from ttsaccel.errors import Error, SynthesisError
from ttsaccel.models.family import Family, Features, SegmentState
from ttsaccel.options import Options
from ttsaccel.text.frontend import Script, TextSegment
from ttsaccel.tts.decoding import derive
from ttsaccel.util import request_warnings

STAGES = {"text": "Reading the text", "voice": "Encoding the voice", "gpt": "Decoding", "audio": "Rendering"}


class Timings(dict[str, float]):
    @contextmanager
    def of(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[stage] = self.get(stage, 0) + time.perf_counter() - start


@dataclass(eq=False)
class Utterance:
    family: Family
    options: Options  # with a seed
    script: Script = field(default_factory=lambda: Script([], 0))
    voice: Features = field(default_factory=dict)
    emotion: Features | None = None
    conditioning: Tensor = field(init=False)
    timings: Timings = field(default_factory=Timings)
    warnings: list[str] = field(default_factory=list)

    @property
    def seed(self) -> int:
        return int(self.options.seed or 0)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Times the work, collects its warnings and names its failures. Never yield inside it."""
        with (
            stage_errors(STAGES[name], self.family.gpt.memory_advice),
            request_warnings.collect(self.warnings),
            self.timings.of(name),
            working_on(self.family.device),
        ):
            yield

    def condition(self, text: str) -> None:
        with self.stage("voice"):
            self.conditioning = self.family.condition(self.voice, self.emotion, text, self.options)

    def take(self, index: int, piece: TextSegment) -> SegmentState:
        prompt = self.family.prompt(self.conditioning, piece)
        return SegmentState(piece.text, prompt, self.voice, derive(self.seed, index), self.options, self.options.speed)

    def gap(self, index: int, piece: TextSegment) -> int:
        """The samples of silence ahead of a piece."""
        usual = self.options.interval_silence / 1000 if index else 0
        return int(self.family.sample_rate * (usual if piece.pause is None else piece.pause))


@contextmanager
def stage_errors(stage: str, memory_advice: Callable[[], str]) -> Iterator[None]:
    """`memory_advice` says what would help this model, should the device run out of memory."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # or its tensors would live as long as the error does
        if isinstance(error, torch.OutOfMemoryError):
            cause = f"The device ran out of memory. {memory_advice()}"
        else:
            cause = f"{type(error).__name__}: {error}"
        raise SynthesisError(f"{stage} failed. {cause}") from error
