"""What a kind of model must provide. `synthesis` and `streaming` do the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ttsaccel.accel.devices import SideStream
from ttsaccel.accel.render_queue import RenderQueue
from ttsaccel.audio.reader import Clip
from ttsaccel.models.gpt import Runtime, SpeechGPT
from ttsaccel.options import EXPRESSIVE, Options
from ttsaccel.text.frontend import Frontend, TextSegment

Features = dict[str, Tensor]


@dataclass(eq=False)
class SegmentState:
    """One segment. Decoding fills in the fields from `codes` on."""

    text: str
    prompt: Tensor
    voice: Features
    seed: int
    options: Options
    speed: float = 1.0
    codes: list[int] = field(default_factory=list)  # without the stop token
    finish_reason: str = ""  # empty while more codes may come
    hidden_states: Tensor | None = None  # one for each code, if the family asked
    retries: int = 0
    opens_stream: bool = False  # a listener waits in silence for its first chunk

    def generator(self) -> torch.Generator:
        """The source of all noise in rendering. On the CPU, so that every device draws the same."""
        return torch.Generator().manual_seed(self.seed)


class Family:
    """A loaded model: its text front end, its speech GPT, and the stages before and after them.

    A subclass sets the attributes that have no default here, and implements `encode_voice` and `parts`.

    Args:
        runtime: Where and how the model runs.
    """

    name: str
    sample_rate: int
    codes_per_second: float
    clip_seconds: float = 30  # of a reference
    defaults = Options()
    refused: tuple[str, ...] = EXPRESSIVE  # the options that it cannot honour
    wants_hidden_states = False
    sets_speed = False  # whether rendering follows `state.speed`; if not, its sound is stretched
    render_batch = 1  # segments that `render_all` is given at once
    first_chunk = 0.2  # seconds, in a stream
    chunk_growth = 2  # how many times longer each chunk is than the last
    lookahead: int  # how many codes `parts` trails by
    encoder: str  # identifies the weights behind `encode_voice`
    weights: str  # identifies the other weights
    text: Frontend
    gpt: SpeechGPT

    def __init__(self, runtime: Runtime) -> None:
        self.device = runtime.device
        self.side = SideStream(runtime.device)  # for voice encoding and rendering
        self.renders = RenderQueue(one_at_a_time=runtime.device.type != "cpu")
        self.overlaps = runtime.accel and runtime.device.type != "cpu"  # whether it renders while it decodes

    def encode_voice(self, clip: Clip) -> Features:
        """Compute what the model needs of a clip that gives the speaker. A saved voice stores these tensors."""
        raise NotImplementedError

    def encode_emotion(self, clip: Clip) -> Features:
        """Compute what the model needs of a clip that gives the emotion. A saved voice stores these tensors too."""
        return {}

    def condition(self, voice: Features, emotion: Features | None, text: str, options: Options) -> Tensor:
        """The vectors that go ahead of every segment's text, on the CPU."""
        return voice["conditioning"]

    def has_emotion_text_model(self) -> bool:
        """Tell whether `emo_text` can be honoured without a download."""
        return False

    def prompt(self, conditioning: Tensor, segment: TextSegment) -> Tensor:
        """Embed the GPT's prompt for one segment, as [length, width]."""
        return self.gpt.prompt(conditioning, segment.ids)

    def length(self, state: SegmentState) -> int:
        """How many samples its codes make at speed 1."""
        return round(len(state.codes) * self.sample_rate / self.codes_per_second)

    def part_work(self, state: SegmentState, seconds: float, opening: bool) -> float:
        """Estimate the work of rendering a part, in any unit that is proportional to its time.

        Args:
            state: The segment.
            seconds: The part's length.
            opening: Whether it is the first part of a segment that `opens_stream`.
        """
        return seconds + self.lookahead / self.codes_per_second

    def parts(self, state: SegmentState) -> Iterator[Tensor]:
        """Render a segment while it is being decoded.

        Args:
            state: The segment. The caller adds codes to it between one part and the next.

        Yields:
            The samples that have become final since the last part, in float32. Once the segment has a
            `finish_reason`, that is all the rest.
        """
        raise NotImplementedError

    def render(self, state: SegmentState) -> Tensor:
        """Render a finished segment."""
        return next(self.parts(state))

    def render_all(self, states: list[SegmentState]) -> list[Tensor]:
        """Render finished segments, as a batch where the model can."""
        return [self.render(state) for state in states]


class ModelConfig(NamedTuple):
    """What is known of a model before its weights are read."""

    family: type[Family]
    text: Frontend
    most_codes: int
