"""The device state of the optional decoding controls. Only lanes marked `controlled` read it.

Every control is a function of these settings and of the tokens so far. A beam finds its tokens
through the cells that it reads, so a fork copies nothing here.
"""

from typing import NamedTuple

import torch
from torch import Tensor

MAX_RULES, RULE_LENGTH = 512, 32

# A lane's settings. Zero means off, but for RESET_ID, which acts only with a decay.
PRESENCE, FREQUENCY, TYPICAL_MASS, TYPICAL_P, LOG_DECAY, TOP_P_MIN, RESET_ID = range(7)
MIN_NEW, ENDINGS, RULES, MASKED = range(7, 11)
SETTINGS = 11


class Controls(NamedTuple):
    """A *rule* is a sequence of tokens, last one first, padded with -1.

    It matches when all but its last token are a beam's latest; its amount is then added to that
    token's score. A lane's first ENDINGS rules end a hypothesis, and their amounts apply only
    before step MIN_NEW.
    """

    settings: Tensor  # [lanes, SETTINGS]
    bias: Tensor  # [lanes, vocab]
    rules: Tensor  # [lanes, MAX_RULES, RULE_LENGTH]
    amounts: Tensor  # [lanes, MAX_RULES]
    fed: Tensor  # [cells]: the token that went in there; -1 for an embedding
    masks: Tensor  # [cells, words]: a bit for each token that survived the filters there

    @classmethod
    def zeros(cls, count: int, vocab: int, cells: int, device: torch.device) -> "Controls":
        return cls(
            settings=torch.zeros(count, SETTINGS, dtype=torch.float32, device=device),
            bias=torch.zeros(count, vocab, dtype=torch.float32, device=device),
            rules=torch.zeros(count, MAX_RULES, RULE_LENGTH, dtype=torch.int32, device=device),
            amounts=torch.zeros(count, MAX_RULES, dtype=torch.float32, device=device),
            fed=torch.zeros(cells, dtype=torch.int32, device=device),
            masks=torch.empty(cells, -(-vocab // 32), dtype=torch.int32, device=device),  # written before read
        )
