"""The optional controls' part in `sample_candidates`. Rows that use none come through unchanged."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.kernels import controls as c
from ttsaccel.kernels.state import RUNNING, SequenceState


class LogitsProcessors:
    """One step's view of each row's settings and tokens so far."""

    def __init__(self, controls: c.Controls, lanes: SequenceState, rows: Tensor) -> None:
        def count(n: int) -> Tensor:
            return torch.arange(n, device=rows.device)

        self.controls, self.rows = controls, rows
        self.active = ((lanes.controlled[rows] > 0) & (lanes.status[rows] == RUNNING))[:, None]
        self.settings = torch.where(self.active, controls.settings[rows], 0)[..., None].unbind(1)
        step, prefilled, history = lanes.step[rows][:, None], lanes.prefilled[rows][:, None], lanes.history[rows]
        at = torch.where(self.active, prefilled + step, 0).long()
        self.cells = torch.where(self.active, history.gather(1, at), 0)[:, 0]
        controls.fed[self.cells] = lanes.token[rows]

        # [rows, context]: the token at each position, how long ago that was, and whether it is output.
        self.trail, self.age = controls.fed[history].long(), at - count(history.shape[1])
        self.length = lanes.forced[rows][:, None] + step
        self.is_output = self.active & (self.age >= 0) & (self.age < self.length)

        back = at - count(c.RULE_LENGTH - 1)
        latest = torch.where(back >= 0, self.trail.gather(1, back.clamp_min(0)), -1)
        rules = controls.rules[rows]
        matched = ((rules[..., 1:] < 0) | (rules[..., 1:] == latest[:, None])).all(2)
        matched &= count(c.MAX_RULES) < self.settings[c.RULES]
        self.last = torch.where(matched, rules[..., 0], 0).long()
        self.ending = matched & (count(c.MAX_RULES) < self.settings[c.ENDINGS])
        self.applies = matched & (~self.ending | (step < self.settings[c.MIN_NEW]))

    def add_biases(self, x: Tensor) -> Tensor:
        x = x + torch.where(self.active, self.controls.bias[self.rows], 0)
        return x.scatter_add(1, self.last, torch.where(self.applies, self.controls.amounts[self.rows], 0))

    def discourage_repeats(self, x: Tensor) -> Tensor:
        counts = torch.zeros_like(x).scatter_add(1, torch.where(self.is_output, self.trail, 0), self.is_output.float())
        return x - (self.settings[c.FREQUENCY] * counts + self.settings[c.PRESENCE] * (counts > 0))

    def decayed(self, top_p: Tensor) -> Tensor:
        resets = self.is_output & (self.trail == self.settings[c.RESET_ID])
        since = torch.where(resets, self.age, self.length).amin(1, keepdim=True)
        return (top_p * (since * self.settings[c.LOG_DECAY]).exp()).maximum(self.settings[c.TOP_P_MIN])

    def record_masks(self, kept: Tensor) -> None:
        bits = F.pad(kept.long(), (0, -kept.shape[1] % 32)).unflatten(1, (-1, 32))
        words = (bits << torch.arange(32, device=kept.device)).sum(2).int()
        self.controls.masks[torch.where(self.settings[c.MASKED][:, 0] > 0, self.cells, 0)] = words

    def ends(self, tokens: Tensor) -> Tensor:
        """Which of these tokens, [rows, offers], would complete an ending."""
        return (self.ending[:, None] & (self.last[:, None] == tokens[..., None])).any(2)
