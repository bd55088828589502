"""Speculative decoding: a small model guesses ahead, and the real one scores all the guesses in one pass.

Both choose by the same controls and the same noise, which is keyed by step. The real model still
makes every choice; a guess only decides whether its logits for the next step are there to be used.
"""

import math

import torch
from torch import Tensor

from ttsaccel.accel.backends import Backend, Shape
from ttsaccel.accel.decoder import Decoder
from ttsaccel.errors import InputError
from ttsaccel.kernels.controls import Controls
from ttsaccel.kernels.state import IDLE, RUNNING, SequenceState


def check_pair(decoder: Decoder, draft: Decoder) -> None:
    """Raise `InputError` unless the draft model can guess for this model."""
    if not isinstance(draft, Decoder):
        raise InputError(f"draft must be a Decoder, not {type(draft).__name__}.")
    if len(draft.head.bias) != len(decoder.head.bias) or draft.position_offset != decoder.position_offset:
        raise InputError("The draft must have the model's vocabulary and position_offset.")
    if draft.context < decoder.context or len(draft.positions) < len(decoder.positions):
        raise InputError("The draft's context must be at least as long as the model's.")


class Draft:
    """A draft model and its state. Its KV cache has the same slots as the model's, so the two share pages.

    Args:
        draft_model: The model that guesses.
        model: The model that decides.
        guesses: How many tokens to guess in a step.
        sequence_count: How many sequences the runner has.
        idle: The one among them that never runs, at which padding rows point.
        slot_count: How many slots the KV cache has.
    """

    def __init__(
        self, draft_model: Backend, model: Backend, guesses: int, sequence_count: int, idle: int, slot_count: int
    ) -> None:
        self.draft_model = draft_model
        self.model = model
        self.idle = idle
        self.kv = draft_model.new_cache(draft_model.depth, slot_count)
        # ahead[0] is the real sequences, and ahead[j] those after j guesses. All lie in one table, so
        # that one pass takes them as rows. A multiple of 4 keeps each part aligned to 16 bytes.
        self.stride = 4 * math.ceil(sequence_count / 4)
        self.table = model.new_sequences((guesses + 1) * self.stride)
        self.ahead: list[SequenceState] = []
        for start in range(0, len(self.table.status), self.stride):
            fields = [field[start : start + sequence_count] for field in self.table]
            self.ahead.append(SequenceState(*fields))
        self.first_input = self.table.first_input.new_zeros(sequence_count, draft_model.width)

    def step(self, shape: Shape, rows: Tensor, kv: Tensor, states: Tensor, controls: Controls | None) -> None:
        """Advance each row by its right guesses and one token more. A row of a beam search gains one token."""
        self._guess(shape, rows, controls)
        self._verify(shape, rows, kv, states, controls)

    def _guess(self, shape: Shape, rows: Tensor, controls: Controls | None) -> None:
        draft_model = self.draft_model
        for current, following in zip(self.ahead, [*self.ahead[1:], None], strict=True):
            _, _, logits = draft_model.decode(current._replace(first_input=self.first_input), rows, self.kv, shape)
            if following is None:
                break  # the last pass only fills the draft's KV cache, in case every guess is right
            for source, target in zip(current, following, strict=True):
                draft_model.keep(target, rows, source.index_select(0, rows))
            following.status.masked_fill_(following.beams > 1, IDLE)
            draft_model.choose(logits, following, rows, controls)

    def _verify(self, shape: Shape, rows: Tensor, kv: Tensor, states: Tensor, controls: Controls | None) -> None:
        model = self.model
        sequences = self.ahead[0]
        all_rows = torch.cat([rows + index * self.stride for index in range(len(self.ahead))])
        slots, hidden, all_logits = model.decode(self.table, all_rows, kv, shape._replace(rows=len(all_rows)))
        model.keep(states, slots, hidden)
        accepted = rows  # a row turns into padding at its first wrong guess
        for guessed, logits in zip(self.ahead, all_logits.split(len(rows)), strict=True):
            if guessed is not sequences:
                same_token = sequences.token[accepted] == guessed.token[accepted]
                still_running = guessed.status[accepted] == RUNNING
                accepted = torch.where(same_token & still_running, accepted, self.idle)
                model.keep(sequences.slot_table, accepted, guessed.slot_table.index_select(0, accepted))
            model.choose(logits, sequences, accepted, controls)
