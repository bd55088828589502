"""A request's controls, checked against a model and put in the form that kernels read."""

import math
from typing import Any

import torch

from ttsaccel.accel.backends import Backend
from ttsaccel.accel.devices import upload
from ttsaccel.accel.sampling import Sampling, token_ids
from ttsaccel.errors import InputError
from ttsaccel.kernels import controls as c
from ttsaccel.kernels.state import CANDIDATES


class LogitsConfig:
    """`stop`, `draws`, `enough` and `controlled` are the lanes' fields of those names."""

    def __init__(self, s: Sampling, model: Backend) -> None:
        stops = model.stop_ids if s.eos_token_id is None else token_ids("eos_token_id", s.eos_token_id, True)
        biases: dict[Any, float] = dict(s.sequence_bias)
        named = {
            "eos_token_id": [stops],
            "stop_sequences": s.stop_sequences,
            "bad_words_ids": s.bad_words_ids,
            "sequence_bias": biases,
            "forced_prefix": [s.forced_prefix],
            "top_p_reset_id": [[s.top_p_reset_id or 0]],
        }
        for name, phrases in named.items():
            if bad := [i for ids in phrases for i in ids if i >= model.vocab]:
                raise InputError(f"{name} has the id {bad[0]}, outside the vocabulary of {model.vocab}.")
        # As in transformers, a stop token is never a bad word.
        biases |= {ids: -math.inf for ids in s.bad_words_ids if len(ids) > 1 or ids[0] not in stops}
        endings = dict.fromkeys([*((stop,) for stop in stops), *s.stop_sequences], -math.inf)
        self.bias = {ids[0]: amount for ids, amount in biases.items() if len(ids) == 1}
        self.rules = [*endings.items(), *((ids, amount) for ids, amount in biases.items() if len(ids) > 1)]
        if len(self.rules) > c.MAX_RULES:
            raise InputError(
                f"eos_token_id, stop_sequences and the longer entries of bad_words_ids and sequence_bias "
                f"may number {c.MAX_RULES} together, not {len(self.rules)}."
            )
        self.settings = {
            c.PRESENCE: s.presence_penalty,
            c.FREQUENCY: s.frequency_penalty,
            c.TYPICAL_MASS: s.typical_mass % 1,  # 1 is off
            c.TYPICAL_P: s.typical_p % 1,
            c.LOG_DECAY: math.log(s.top_p_decay),
            c.TOP_P_MIN: s.top_p_min,
            c.MIN_NEW: min(s.min_new_tokens, model.context),
            c.MASKED: s.output_masks,
        }
        self.stop = stops[0] if stops else -1
        self.controlled = bool(any(self.settings.values()) or self.bias or len(self.rules) > len(stops[:1]))
        reset = -1 if s.top_p_reset_id is None else s.top_p_reset_id
        self.settings |= {c.RESET_ID: reset, c.ENDINGS: len(endings), c.RULES: len(self.rules)}

        # Every beam may end in each way at once, and as many must still go on.
        ways = max(1, len({ids[-1] for ids in endings}))
        self.draws = min(CANDIDATES, (1 + ways) * s.num_beams) if s.num_beams > 1 else 1
        rises = min(s.presence_penalty, s.frequency_penalty) < 0 or max(biases.values(), default=0) > 0
        self.enough = s.num_beams + 1 if rises else min(s.num_return_sequences, s.num_beams)

    def write(self, controls: c.Controls, lanes: torch.Tensor) -> None:
        settings, bias = (torch.zeros(field.shape[1], dtype=torch.float32) for field in controls[:2])
        for table, values in ((settings, self.settings), (bias, self.bias)):
            table.numpy()[list(values)] = list(values.values())
        padded = [[*reversed(ids), *[-1] * (c.RULE_LENGTH - len(ids))] for ids, _ in self.rules]
        rules = torch.tensor(padded, dtype=torch.int32).view(-1, c.RULE_LENGTH)
        amounts = torch.tensor([amount for _, amount in self.rules], dtype=torch.float32)
        for field, rows in zip(controls, (settings, bias, rules, amounts), strict=False):
            if len(rows):
                field[lanes, : len(rows)] = upload(rows, field.device)
