"""How one request is decoded."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

from ttsaccel.errors import InputError
from ttsaccel.kernels.controls import RULE_LENGTH
from ttsaccel.kernels.state import MAX_BEAMS
from ttsaccel.util import checks

MAX_SEED = 2**63 - 1
MAX_SEQUENCES = 1024


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How one request is decoded. A field that transformers has means what it does there.

    docs/controls.md gives the order in which they apply. Lists are kept as tuples.

    Args:
        max_new_tokens: The most tokens to generate.
        min_new_tokens: Until there are so many, a token that would end the request is banned.
        on_overflow: Whether a request that exceeds the context is refused or truncated.
        eos_token_id: The id or ids that end the request. Defaults to the model's.
        stop_sequences: Lists of ids that end the request.
        forced_prefix: Ids to continue from. They are not returned.
        bad_words_ids: Lists of ids that never appear.
        sequence_bias: From an id or a sequence of ids to what is added to its score; or a list of such pairs.
        repetition_penalty: Scales down the score of each token that has been seen. 1 is off.
        presence_penalty: Subtracted once from the score of each token in the output.
        frequency_penalty: Subtracted for each time that a token is in the output.
        do_sample: False means greedy decoding, or beam search with `num_beams` above 1.
        seed: Repeats a result. By default one is drawn, and comes back in the result.
        typical_mass: Typical sampling before the temperature, where IndexTTS has it. 1 is off.
        temperature: Divides the scores. 0 is the same as `do_sample=False`.
        top_k: Keeps this many of the best tokens. 0 is off.
        top_p: Keeps the best tokens up to this probability. 1 is off.
        top_p_decay: Multiplies top-p after each token of the output.
        top_p_min: The floor of that decay.
        top_p_reset_id: A token that restores top-p.
        typical_p: Typical sampling after top-p, where transformers has it. 1 is off.
        num_beams: How many beams to keep, up to 16.
        length_penalty: A hypothesis scores its sum over its length to this power.
        diversity_rate: Spreads beams over different parents.
        num_return_sequences: How many samples, or best beams, to put in `Result.sequences`.
        output_hidden_states: Whether to fill in `Result.hidden_states`.
        output_masks: Whether to fill in `Result.masks`.

    Raises:
        InputError: A value is of the wrong type or out of range, or two of them conflict.
    """

    max_new_tokens: int = 256
    min_new_tokens: int = 0
    on_overflow: Literal["error", "truncate"] = "error"
    eos_token_id: int | Sequence[int] | None = None
    stop_sequences: Sequence[Sequence[int]] = ()
    forced_prefix: Sequence[int] = ()

    bad_words_ids: Sequence[Sequence[int]] = ()
    sequence_bias: Mapping[Any, float] | Sequence[Any] = ()
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0

    do_sample: bool = True
    seed: int | None = None
    typical_mass: float = 1.0
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    top_p_decay: float = 1.0
    top_p_min: float = 0.0
    top_p_reset_id: int | None = None
    typical_p: float = 1.0

    num_beams: int = 1
    length_penalty: float = 1.0
    diversity_rate: float = 0.0

    num_return_sequences: int = 1
    output_hidden_states: bool = False
    output_masks: bool = False

    def __post_init__(self) -> None:
        self._check_numbers()
        self._check_pairs()
        tidied: dict[str, Any] = {}
        if self.eos_token_id is not None:
            tidied["eos_token_id"] = token_ids("eos_token_id", self.eos_token_id, or_one=True)
        tidied["stop_sequences"] = phrases("stop_sequences", self.stop_sequences)
        tidied["forced_prefix"] = token_ids("forced_prefix", self.forced_prefix)
        tidied["bad_words_ids"] = phrases("bad_words_ids", self.bad_words_ids)
        tidied["sequence_bias"] = biases(self.sequence_bias)
        for name, value in tidied.items():
            object.__setattr__(self, name, value)

    @property
    def greedy(self) -> bool:
        """Whether tokens are chosen without noise."""
        return not self.do_sample or self.temperature == 0

    def _check_numbers(self) -> None:
        # The outer bounds keep every score finite in float32.
        checks.number("max_new_tokens", self.max_new_tokens, 1, whole=True)
        checks.number("min_new_tokens", self.min_new_tokens, 0, self.max_new_tokens, whole=True)
        checks.one_of("on_overflow", self.on_overflow, ["error", "truncate"])
        checks.number("repetition_penalty", self.repetition_penalty, 0.001, 1000)
        checks.number("presence_penalty", self.presence_penalty, -1000, 1000)
        checks.number("frequency_penalty", self.frequency_penalty, -1000, 1000)
        checks.number("temperature", self.temperature, 0, 1000)
        if self.temperature:
            checks.number("temperature, unless 0,", self.temperature, 1e-8, 1000, param="temperature")
        checks.number("top_k", self.top_k, 0, 2**31 - 1, whole=True)
        checks.number("top_p", self.top_p, 0, 1)
        checks.number("top_p_min", self.top_p_min, 0, self.top_p)
        for name in ("top_p_decay", "typical_mass", "typical_p"):
            checks.number(name, getattr(self, name), 1e-6, 1)
        for name in ("seed", "top_p_reset_id"):
            if getattr(self, name) is not None:
                checks.number(name, getattr(self, name), 0, MAX_SEED, whole=True)
        checks.number("num_beams", self.num_beams, 1, MAX_BEAMS, whole=True)
        checks.number("length_penalty", self.length_penalty, -5, 5)
        checks.number("diversity_rate", self.diversity_rate, 0, 1000)
        checks.number("num_return_sequences", self.num_return_sequences, 1, MAX_SEQUENCES, whole=True)
        for name in ("do_sample", "output_hidden_states", "output_masks"):
            checks.flag(name, getattr(self, name))

    def _check_pairs(self) -> None:
        if self.diversity_rate and self.num_beams == 1:
            raise InputError("diversity_rate needs num_beams above 1.")
        if self.top_p_decay == 1 and (self.top_p_min or self.top_p_reset_id is not None):
            raise InputError("top_p_min and top_p_reset_id need a top_p_decay below 1.")
        if self.num_return_sequences > self.num_beams and (self.greedy or self.num_beams > 1):
            raise InputError(
                f"num_return_sequences={self.num_return_sequences} needs as many beams, or sampling with one beam."
            )


def items(name: str, value: Any) -> Sequence[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple | range):
        raise InputError(f"{name} needs a list where it has {value!r}.")
    return value


def token_ids(name: str, value: Any, or_one: bool = False) -> tuple[int, ...]:
    """Check a list of token ids.

    Args:
        name: What the message calls the list.
        value: A list, tuple, range, array or tensor.
        or_one: Whether a single id is allowed too.

    Returns:
        The ids, as Python's integers.

    Raises:
        InputError: It is not a list of whole numbers from 0 up.
    """
    value = value.tolist() if hasattr(value, "tolist") else value
    ids = [value] if or_one and isinstance(value, Integral) else items(name, value)
    for token in ids:
        checks.number(f"An id in {name}", token, 0, whole=True)
    return tuple(map(int, ids))


def phrase(name: str, value: Any, or_one: bool = False) -> tuple[int, ...]:
    ids = token_ids(name, value, or_one)
    if not 0 < len(ids) <= RULE_LENGTH:
        raise InputError(f"A sequence in {name} must have 1 to {RULE_LENGTH} ids, not {len(ids)}.")
    return ids


def phrases(name: str, value: Any) -> tuple[tuple[int, ...], ...]:
    return tuple(phrase(name, ids) for ids in items(name, value))


def biases(given: Any) -> tuple[tuple[tuple[int, ...], float], ...]:
    """Check a `sequence_bias`.

    Args:
        given: A mapping from an id or a sequence of ids to a bias, or a list of such pairs.

    Returns:
        Pairs of ids and a bias.

    Raises:
        InputError: An entry is not such a pair, or is out of range.
    """
    pairs = given.items() if isinstance(given, Mapping) else items("sequence_bias", given)
    found = {}
    for pair in pairs:
        if len(items("sequence_bias", pair)) != 2:
            raise InputError(f"sequence_bias takes pairs of ids and a bias, not {pair!r}.")
        ids, bias = pair
        if bias != -math.inf:
            checks.number("A bias in sequence_bias, unless -inf,", bias, -1e9, 1e9)
        found[phrase("sequence_bias", ids, or_one=True)] = float(bias)
    return tuple(found.items())
