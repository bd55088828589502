"""What a kind of model must provide. `synthesis` does the rest."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from ttsaccel.accel.devices import SideStream
from ttsaccel.tts.clips import Clip
from ttsaccel.tts.gpt import Runtime, SpeechGPT
from ttsaccel.tts.options import EXPRESSIVE, Options
from ttsaccel.tts.text.frontend import Frontend, Piece

Features = dict[str, Tensor]


@dataclass
class Take:
    """One segment. Decoding fills in the last three fields."""

    text: str
    prompt: Tensor
    voice: Features
    seed: int
    codes: list[int] = field(default_factory=list)  # without the stop token
    finish_reason: str = ""
    hidden_states: Tensor | None = None  # one for each code, if the family asked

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
    render_batch = 1  # takes that `render_all` is given at once
    encoder: str  # identifies the weights behind `encode_voice`
    text: Frontend
    gpt: SpeechGPT

    def __init__(self, runtime: Runtime) -> None:
        self.device, self.side = runtime.device, SideStream(runtime.device)
        self.overlaps = runtime.accel and runtime.device.type != "cpu"  # rendering, with decoding

    def encode_voice(self, clip: Clip) -> Features:
        raise NotImplementedError

    def condition(self, voice: Features, emotion: Features | None, text: str, options: Options) -> Tensor:
        """The vectors that go ahead of every segment's text, on the CPU."""
        return voice["conditioning"]

    def prompt(self, conditioning: Tensor, piece: Piece) -> Tensor:
        return self.gpt.prompt(conditioning, piece.ids)

    def render(self, take: Take) -> Tensor:
        """[samples], in float32."""
        raise NotImplementedError

    def render_all(self, takes: list[Take], options: Options) -> list[Tensor]:
        return [self.render(take) for take in takes]
