"""What a kind of model must provide. `synthesis` does the rest."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ttsaccel.tts.clips import Clip
from ttsaccel.tts.gpt import SpeechGPT
from ttsaccel.tts.options import EXPRESSIVE, Options
from ttsaccel.tts.text.frontend import Frontend, Piece

Features = dict[str, Tensor]


@dataclass
class Take:
    """One decoded segment."""

    prompt: Tensor
    codes: list[int]  # never empty, and without the stop token
    hidden_states: Tensor | None = None  # one for each code, if the family asked


class Family:
    name: str
    sample_rate: int
    codes_per_second: float
    usual_most_codes: int  # the cap on a segment when max_mel_tokens is not given
    clip_seconds: float = 30  # of a reference
    defaults = Options()
    refused: tuple[str, ...] = EXPRESSIVE
    wants_hidden_states = False
    encoder: str  # identifies the weights behind `encode_voice`
    text: Frontend
    gpt: SpeechGPT

    def encode_voice(self, clip: Clip) -> Features:
        raise NotImplementedError

    def condition(self, voice: Features, emotion: Features | None, text: str, options: Options) -> Tensor:
        """The vectors that go ahead of every segment's text, on the CPU."""
        return voice["conditioning"]

    def prompt(self, conditioning: Tensor, piece: Piece) -> Tensor:
        return self.gpt.prompt(conditioning, piece.ids)

    def render(self, take: Take, voice: Features, options: Options, generator: torch.Generator) -> Tensor:
        """[samples]. All noise comes from `generator`, which is on the CPU."""
        raise NotImplementedError
