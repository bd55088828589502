"""The optional controls' part in `sample_candidates`. Rows that use none come through unchanged."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.kernels import controls as c
from ttsaccel.kernels.state import RUNNING, SequenceState


class LogitsProcessors:
    """One step's view of each row's settings and tokens so far."""

    def __init__(self, controls: c.Controls, sequences: SequenceState, rows: Tensor) -> None:
        def arange(count: int) -> Tensor:
            return torch.arange(count, device=rows.device)

        self.controls = controls
        self.rows = rows
        self.active = ((sequences.controlled[rows] > 0) & (sequences.status[rows] == RUNNING))[:, None]
        self.settings = torch.where(self.active, controls.settings[rows], 0)[..., None].unbind(1)
        step = sequences.step[rows][:, None]
        prefilled = sequences.prefilled[rows][:, None]
        slot_table = sequences.slot_table[rows]
        index = torch.where(self.active, prefilled + step, 0).long()
        self.slots = torch.where(self.active, slot_table.gather(1, index), 0)[:, 0]
        controls.fed[self.slots] = sequences.token[rows]

        # [rows, context]: the token at each position, how long ago that was, and whether it is output.
        self.tokens = controls.fed[slot_table].long()
        self.age = index - arange(slot_table.shape[1])
        self.length = sequences.forced[rows][:, None] + step
        self.is_output = self.active & (self.age >= 0) & (self.age < self.length)

        # [rows, MAX_RULES]: which rules match the latest tokens, and the token that each would act on.
        back = index - arange(c.RULE_LENGTH - 1)
        latest = torch.where(back >= 0, self.tokens.gather(1, back.clamp_min(0)), -1)
        rules = controls.rules[rows]
        matched = ((rules[..., 1:] < 0) | (rules[..., 1:] == latest[:, None])).all(2)
        matched &= arange(c.MAX_RULES) < self.settings[c.RULES]
        self.rule_tokens = torch.where(matched, rules[..., 0], 0).long()
        self.ending = matched & (arange(c.MAX_RULES) < self.settings[c.ENDINGS])
        self.applies = matched & (~self.ending | (step < self.settings[c.MIN_NEW]))

    def add_biases(self, x: Tensor) -> Tensor:
        """Add the biases of single tokens, and the amounts of the rules that match."""
        x = x + torch.where(self.active, self.controls.bias[self.rows], 0)
        return x.scatter_add(1, self.rule_tokens, torch.where(self.applies, self.controls.amounts[self.rows], 0))

    def discourage_repeats(self, x: Tensor) -> Tensor:
        """Subtract the presence and frequency penalties."""
        output = torch.where(self.is_output, self.tokens, 0)
        counts = torch.zeros_like(x).scatter_add(1, output, self.is_output.float())
        return x - (self.settings[c.FREQUENCY] * counts + self.settings[c.PRESENCE] * (counts > 0))

    def decayed(self, top_p: Tensor) -> Tensor:
        """Return this step's top-p."""
        resets = self.is_output & (self.tokens == self.settings[c.RESET_ID])
        since = torch.where(resets, self.age, self.length).amin(1, keepdim=True)
        decay = (since * self.settings[c.LOG_DECAY]).exp()
        return (top_p * decay).maximum(self.settings[c.TOP_P_MIN])

    def record_masks(self, kept: Tensor) -> None:
        """Store which tokens were kept, [rows, vocab], as bits in each row's slot."""
        bits = F.pad(kept.long(), (0, -kept.shape[1] % 32)).unflatten(1, (-1, 32))
        words = (bits << torch.arange(32, device=kept.device)).sum(2).int()
        wanted = self.settings[c.MASKED][:, 0] > 0
        self.controls.masks[torch.where(wanted, self.slots, 0)] = words

    def ends(self, tokens: Tensor) -> Tensor:
        """Which of these tokens, [rows, candidates], would complete an ending."""
        return (self.ending[:, None] & (self.rule_tokens[:, None] == tokens[..., None])).any(2)
