"""A request's controls, checked against a model and put in the form that kernels read."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ttsaccel.accel.backends import Backend
from ttsaccel.accel.devices import upload
from ttsaccel.accel.sampling import Sampling, token_ids
from ttsaccel.errors import InputError
from ttsaccel.kernels import controls as c
from ttsaccel.kernels.state import CANDIDATES


class LogitsConfig:
    """The settings of one request's logits processors.

    `stop`, `draws`, `enough` and `controlled` become the fields of those names in `SequenceState`. `settings`,
    `bias` and `rules` are written to `Controls`.

    Args:
        sampling: The request's settings.
        model: The model that will run it.

    Raises:
        InputError: An id is outside the vocabulary, or there are too many rules.
    """

    def __init__(self, sampling: Sampling, model: Backend) -> None:
        stops: Sequence[int] = model.stop_ids
        if sampling.eos_token_id is not None:
            stops = token_ids("eos_token_id", sampling.eos_token_id, or_one=True)
        check_vocabulary(sampling, stops, model.vocab)

        biases: dict[Any, float] = dict(sampling.sequence_bias)
        for ids in sampling.bad_words_ids:
            if len(ids) > 1 or ids[0] not in stops:  # as in transformers, a stop token is never a bad word
                biases[ids] = -math.inf
        stop_tokens = [(stop,) for stop in stops]
        endings = dict.fromkeys([*stop_tokens, *sampling.stop_sequences], -math.inf)
        self.bias = {ids[0]: amount for ids, amount in biases.items() if len(ids) == 1}
        longer_biases = [(ids, amount) for ids, amount in biases.items() if len(ids) > 1]
        self.rules = [*endings.items(), *longer_biases]
        if len(self.rules) > c.MAX_RULES:
            raise InputError(
                f"eos_token_id, stop_sequences and the longer entries of bad_words_ids and sequence_bias "
                f"may number {c.MAX_RULES} together, not {len(self.rules)}."
            )
        self.settings = {
            c.PRESENCE: sampling.presence_penalty,
            c.FREQUENCY: sampling.frequency_penalty,
            c.TYPICAL_MASS: sampling.typical_mass % 1,  # 1 is off
            c.TYPICAL_P: sampling.typical_p % 1,
            c.LOG_DECAY: math.log(sampling.top_p_decay),
            c.TOP_P_MIN: sampling.top_p_min,
            c.MIN_NEW: min(sampling.min_new_tokens, model.context),
            c.MASKED: sampling.output_masks,
        }
        self.stop = stops[0] if stops else -1
        # The kernels handle one stop token without the controls.
        has_rules = len(self.rules) > (1 if stops else 0)
        self.controlled = any(self.settings.values()) or bool(self.bias) or has_rules
        self.settings[c.RESET_ID] = -1 if sampling.top_p_reset_id is None else sampling.top_p_reset_id
        self.settings[c.ENDINGS] = len(endings)
        self.settings[c.RULES] = len(self.rules)

        self.draws = 1
        if sampling.num_beams > 1:
            # Every beam may end in each way at once, and as many must still go on.
            ways_to_end = max(1, len({ids[-1] for ids in endings}))
            self.draws = min(CANDIDATES, (1 + ways_to_end) * sampling.num_beams)

        rewards_repeats = min(sampling.presence_penalty, sampling.frequency_penalty) < 0
        if rewards_repeats or max(biases.values(), default=0) > 0:
            self.enough = sampling.num_beams + 1  # scores can rise, so no number of hypotheses ends the search early
        else:
            self.enough = min(sampling.num_return_sequences, sampling.num_beams)

    def write(self, controls: c.Controls, sequence_ids: torch.Tensor) -> None:
        """Copy the settings to these sequences' part of the device's tables."""
        device = controls.settings.device
        controls.settings[sequence_ids] = upload(dense(self.settings, c.SETTINGS), device)
        controls.bias[sequence_ids] = upload(dense(self.bias, controls.bias.shape[1]), device)
        if not self.rules:
            return
        rules = []
        for ids, _ in self.rules:
            padding = [-1] * (c.RULE_LENGTH - len(ids))
            rules.append([*reversed(ids), *padding])
        amounts = [amount for _, amount in self.rules]
        controls.rules[sequence_ids, : len(rules)] = upload(torch.tensor(rules, dtype=torch.int32), device)
        controls.amounts[sequence_ids, : len(rules)] = upload(torch.tensor(amounts, dtype=torch.float32), device)


def dense(values: dict[int, float], size: int) -> torch.Tensor:
    """Return a float32 vector that is zero except at the given indices."""
    vector = torch.zeros(size, dtype=torch.float32)
    vector.numpy()[list(values)] = list(values.values())
    return vector


def check_vocabulary(sampling: Sampling, stops: Sequence[int], vocab: int) -> None:
    phrases_by_field: dict[str, Any] = {
        "eos_token_id": [stops],
        "stop_sequences": sampling.stop_sequences,
        "bad_words_ids": sampling.bad_words_ids,
        "sequence_bias": dict(sampling.sequence_bias).keys(),
        "forced_prefix": [sampling.forced_prefix],
        "top_p_reset_id": [[sampling.top_p_reset_id or 0]],
    }
    for name, phrases in phrases_by_field.items():
        unknown = [token for ids in phrases for token in ids if token >= vocab]
        if unknown:
            raise InputError(f"{name} has the id {unknown[0]}, outside the vocabulary of {vocab}.")
