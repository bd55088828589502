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

    def generator(self) -> torch.Generator:
        """The source of all noise in rendering. On the CPU, so that every device draws the same."""
        return torch.Generator().manual_seed(self.seed)


class Family:
    name: str
    sample_rate: int
    codes_per_second: float
    clip_seconds: float = 30  # of a reference
    defaults = Options()
    refused: tuple[str, ...] = EXPRESSIVE
    wants_hidden_states = False
    sets_speed = False  # whether rendering follows `take.speed`; if not, its sound is stretched
    render_batch = 1  # takes that `render_all` is given at once
    first_chunk = 0.2  # seconds, in a stream
    chunk_growth = 2  # how many times longer each chunk is than the last
    lookahead: int  # how many codes `parts` trails by
    encoder: str  # identifies the weights behind `encode_voice`
    weights: str  # and the others
    text: Frontend
    gpt: SpeechGPT

    def __init__(self, runtime: Runtime) -> None:
        self.device, self.side = runtime.device, SideStream(runtime.device)
        self.renders = RenderQueue(one_at_a_time=runtime.device.type != "cpu")
        self.overlaps = runtime.accel and runtime.device.type != "cpu"  # rendering, with decoding

    def encode_voice(self, clip: Clip) -> Features:
        raise NotImplementedError

    def condition(self, voice: Features, emotion: Features | None, text: str, options: Options) -> Tensor:
        """The vectors that go ahead of every segment's text, on the CPU."""
        return voice["conditioning"]

    def prompt(self, conditioning: Tensor, piece: TextSegment) -> Tensor:
        return self.gpt.prompt(conditioning, piece.ids)

    def length(self, take: SegmentState) -> int:
        """How many samples its codes make at speed 1."""
        return round(len(take.codes) * self.sample_rate / self.codes_per_second)

    def parts(self, take: SegmentState) -> Iterator[Tensor]:
        """[samples] in float32: each time, what the codes that `take` has gained have made final."""
        raise NotImplementedError

    def render(self, take: SegmentState) -> Tensor:
        return next(self.parts(take))

    def render_all(self, takes: list[SegmentState]) -> list[Tensor]:
        return [self.render(take) for take in takes]


class ModelConfig(NamedTuple):
    """What is known of a model before its weights are read."""

    family: type[Family]
    text: Frontend
    most_codes: int
