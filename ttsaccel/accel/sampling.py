"""How one request is decoded."""

from dataclasses import dataclass

from ttsaccel import checks
from ttsaccel.kernels.state import MAX_BEAMS

MAX_SEED = 2**63 - 1


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """The fields mean what they do in transformers. `top_k=0` and `top_p=1` are off.

    `temperature=0` and `do_sample=False` both mean no sampling: greedy, or beam search with
    `num_beams` above 1. With no seed, one is drawn and comes back in the result.
    """

    max_new_tokens: int = 256
    do_sample: bool = True
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    repetition_penalty: float = 1.0
    num_beams: int = 1
    length_penalty: float = 1.0
    seed: int | None = None
    output_hidden_states: bool = False

    def __post_init__(self) -> None:
        # The outer bounds keep every score finite in float32.
        checks.number("max_new_tokens", self.max_new_tokens, 1, whole=True)
        checks.flag("do_sample", self.do_sample)
        checks.number("temperature", self.temperature, 0, 1000)
        if self.temperature:
            checks.number("temperature, unless 0,", self.temperature, 1e-8, 1000)
        checks.number("top_k", self.top_k, 0, 2**31 - 1, whole=True)
        checks.number("top_p", self.top_p, 0, 1)
        checks.number("repetition_penalty", self.repetition_penalty, 0.001, 1000)
        checks.number("num_beams", self.num_beams, 1, MAX_BEAMS, whole=True)
        checks.number("length_penalty", self.length_penalty, -5, 5)
        if self.seed is not None:
            checks.number("seed", self.seed, 0, MAX_SEED, whole=True)
        checks.flag("output_hidden_states", self.output_hidden_states)

    @property
    def greedy(self) -> bool:
        return not self.do_sample or self.temperature == 0
