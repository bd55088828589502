"""The device state of the optional decoding controls. Only sequences marked `controlled` read it.

Every control is a function of these settings and of the tokens so far. A beam finds its tokens
through the slots that it reads, so beam search never copies anything here.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

MAX_RULES = 512
RULE_LENGTH = 32

# The columns of `Controls.settings`. Zero means off, except for RESET_ID, which acts only with a decay.
PRESENCE = 0
FREQUENCY = 1
TYPICAL_MASS = 2
TYPICAL_P = 3
LOG_DECAY = 4  # the logarithm of top_p_decay
TOP_P_MIN = 5
RESET_ID = 6
MIN_NEW = 7
ENDINGS = 8  # how many of the rules end a hypothesis
RULES = 9  # how many rules there are
MASKED = 10  # whether to record `Controls.masks`
SETTINGS = 11


class Controls(NamedTuple):
    """The settings of each sequence's logits processors, and what they record in each slot.

    A *rule* is a list of tokens, last one first, padded with -1. It matches when all but its last token are a
    beam's latest, and its amount is then added to that token's score. A sequence's first ENDINGS rules end a
    hypothesis, and their amounts apply only before step MIN_NEW.
    """

    settings: Tensor  # [sequences, SETTINGS]
    bias: Tensor  # [sequences, vocab]
    rules: Tensor  # [sequences, MAX_RULES, RULE_LENGTH]
    amounts: Tensor  # [sequences, MAX_RULES]
    fed: Tensor  # [slots]: the token that went in there; -1 for an embedding
    masks: Tensor  # [slots, words]: a bit for each token that survived the filters there

    @classmethod
    def zeros(cls, count: int, vocab: int, slots: int, device: torch.device) -> "Controls":
        return cls(
            settings=torch.zeros(count, SETTINGS, dtype=torch.float32, device=device),
            bias=torch.zeros(count, vocab, dtype=torch.float32, device=device),
            rules=torch.zeros(count, MAX_RULES, RULE_LENGTH, dtype=torch.int32, device=device),
            amounts=torch.zeros(count, MAX_RULES, dtype=torch.float32, device=device),
            fed=torch.zeros(slots, dtype=torch.int32, device=device),
            masks=torch.empty(slots, math.ceil(vocab / 32), dtype=torch.int32, device=device),  # written before read
        )
