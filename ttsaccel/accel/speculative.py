"""Draft tokens: a small model guesses ahead, and the real one scores all the guesses in one pass.

Both choose by the same controls and the same noise, which is keyed by step. The real model still
makes every choice; a guess only decides whether its logits for the next step are there to be used.
"""

import torch
from torch import Tensor

from ttsaccel.accel.backends import Backend, Shape
from ttsaccel.accel.decoder import Decoder
from ttsaccel.errors import InputError
from ttsaccel.kernels.controls import Controls
from ttsaccel.kernels.state import IDLE, RUNNING, SequenceState


def check_pair(decoder: Decoder, draft: Decoder) -> None:
    if not isinstance(draft, Decoder):
        raise InputError(f"draft must be a Decoder, not {type(draft).__name__}.")
    if len(draft.head.bias) != len(decoder.head.bias) or draft.position_offset != decoder.position_offset:
        raise InputError("The draft must have the model's vocabulary and position_offset.")
    if draft.context < decoder.context or len(draft.positions) < len(decoder.positions):
        raise InputError("The draft's context must be at least as long as the model's.")


class Draft:
    """Its cache has the same cells as the model's, so the two share lanes and pages."""

    def __init__(self, small: Backend, model: Backend, guesses: int, lane_count: int, cells: int) -> None:
        self.small, self.model, self.idle = small, model, lane_count - 1
        self.kv = small.new_cache(small.depth, cells)
        # ahead[0] is the real lanes, and ahead[j] those after j guesses. All lie in one table, so
        # that one pass takes them as rows. A multiple of 4 keeps each part aligned to 16 bytes.
        self.stride = -(-lane_count // 4) * 4
        self.table = model.new_lanes((guesses + 1) * self.stride)
        starts = range(0, len(self.table.status), self.stride)
        self.ahead = [SequenceState(*(field[start : start + lane_count] for field in self.table)) for start in starts]
        self.first_input = self.table.first_input.new_zeros(lane_count, small.width)

    def step(self, shape: Shape, rows: Tensor, kv: Tensor, states: Tensor, controls: Controls | None) -> None:
        """From one token to one more than the guesses for each row. Beams take one."""
        small, model, lanes = self.small, self.model, self.ahead[0]
        for now, then in zip(self.ahead, [*self.ahead[1:], None], strict=True):
            # The last pass only fills the small cache, in case every guess is right.
            logits = small.decode(now._replace(first_input=self.first_input), rows, self.kv, shape)[2]
            if then is not None:
                for source, target in zip(now, then, strict=True):
                    small.keep(target, rows, source.index_select(0, rows))
                then.status.masked_fill_(then.beams > 1, IDLE)
                small.choose(logits, then, rows, controls)

        every = torch.cat([rows + index * self.stride for index in range(len(self.ahead))])
        cells, hidden, logits = model.decode(self.table, every, kv, shape._replace(rows=len(every)))
        model.keep(states, cells, hidden)
        right = rows  # a row turns into padding at its first wrong guess
        for guessed, scores in zip(self.ahead, logits.split(len(rows)), strict=True):
            if guessed is not lanes:
                agree = (lanes.token[right] == guessed.token[right]) & (guessed.status[right] == RUNNING)
                right = torch.where(agree, right, self.idle)
                model.keep(lanes.history, right, guessed.history.index_select(0, right))
            model.choose(scores, lanes, right, controls)
