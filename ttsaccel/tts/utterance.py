"""One call's text, voice and options, with the timings and warnings that it has gathered."""

import hashlib
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from ttsaccel.accel.devices import working_on
from ttsaccel.audio.postprocess import PostProcessor
from ttsaccel.errors import Error, SynthesisError
from ttsaccel.models.aligner import Aligner
from ttsaccel.models.family import Family, Features, SegmentState
from ttsaccel.options import Options
from ttsaccel.text.frontend import Script, TextSegment
from ttsaccel.text.reasoning import ReasoningFilter
from ttsaccel.util import request_warnings

# Each stage's key in `Speech.timings`, and its name in an error message.
STAGES = {"text": "Reading the text", "voice": "Encoding the voice", "gpt": "Decoding", "audio": "Rendering"}


def derive_seed(*key: object) -> int:
    """Hash a seed and a counter into a new 63-bit seed. Stored takes depend on this formula."""
    digest = hashlib.sha256(repr(key).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


class Timings(dict[str, float]):
    """The seconds spent in each stage."""

    @contextmanager
    def of(self, stage: str) -> Iterator[None]:
        """Add the block's running time to `stage`."""
        start = time.perf_counter()
        yield
        elapsed = time.perf_counter() - start
        self[stage] = self.get(stage, 0) + elapsed


@dataclass(eq=False)
class Utterance:
    """One text to speak. Call `condition` before decoding it.

    Attributes:
        family: The loaded model.
        options: The checked options, with a seed.
        script: The text's segments. It stays empty if the text arrives in parts.
        voice: The features of the speaker's reference clip.
        emotion: The features of a separate emotion clip, if there is one.
        conditioning: The vectors that go ahead of each segment's text in the GPT's prompt.
        aligner: What times its words, if they are wanted.
        input_files: The files that it was made from, which its speech must not be saved over.
        timings: The seconds spent in each stage so far.
        warnings: The warnings raised by its stages.
    """

    family: Family
    options: Options
    script: Script = field(default_factory=lambda: Script([], 0))
    voice: Features = field(default_factory=dict)
    emotion: Features | None = None
    conditioning: Tensor = field(init=False)
    aligner: Aligner | None = None
    input_files: tuple[Path, ...] = ()
    timings: Timings = field(default_factory=Timings)
    warnings: list[str] = field(default_factory=list)

    @property
    def seed(self) -> int:
        return int(self.options.seed or 0)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, collect its warnings and name its failures.

        A generator must not yield inside it, or its caller would run in inference mode.
        """
        with (
            stage_errors(STAGES[name], self.family.gpt.memory_advice),
            request_warnings.collect(self.warnings),
            self.timings.of(name),
            working_on(self.family.device),
        ):
            yield

    def condition(self, text: str) -> None:
        """Compute `conditioning`. The text matters only when the emotion is read from it."""
        with self.stage("voice"):
            if self.options.use_emo_text:
                answer = ReasoningFilter().blank(text)
                text = text if answer == text else answer.strip()
            self.conditioning = self.family.condition(self.voice, self.emotion, text, self.options)

    def segment_state(self, index: int, segment: TextSegment) -> SegmentState:
        """Build the prompt and the seed of the segment at `index`."""
        return SegmentState(
            text=segment.text,
            prompt=self.family.prompt(self.conditioning, segment),
            voice=self.voice,
            seed=derive_seed(self.seed, index),
            options=self.options,
            speed=self.options.speed,
        )


def post_processor(family: Family, state: SegmentState) -> PostProcessor:
    """Make a segment's post-processor. It stretches the sound only if the model cannot set the speed itself."""
    stretch = 1 if family.sets_speed else state.speed
    return PostProcessor(family.sample_rate, stretch)


@contextmanager
def stage_errors(stage: str, memory_advice: Callable[[], str]) -> Iterator[None]:
    """Turn an unexpected exception into an error that names the stage.

    Args:
        stage: What the block does, such as "Rendering".
        memory_advice: Says which settings would help, should the device run out of memory.

    Raises:
        SynthesisError: The block raised an exception that is not one of ours.
    """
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
