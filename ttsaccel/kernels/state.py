"""The device state that kernels share.

A *sequence* is one beam of one request, and keeps its index for as long as the request runs. A *row* is a
sequence's place in one step's batch; a request's beams are consecutive rows. A *slot* of the KV cache holds one
position's keys and values, and a *page* is a run of slots.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

MAX_BEAMS = 16
CANDIDATES = 2 * MAX_BEAMS
LOG_STEPS = 8  # the log is a ring, so the host reads it at least this often

# A sequence's status.
IDLE = 0
RUNNING = 1
STOPPED = 2
AT_LIMIT = 3
FAILED = 4

# The fields of a log entry. These describe the beam that the sequence holds after the step.
TOKEN = 0
PARENT = 1
LOGPROB = 2
SCORE = 3
# In beam b's entry, these describe the step's b-th best candidate if it ends a hypothesis. If not, END_SCORE is -inf.
END_TOKEN = 4
END_PARENT = 5
END_LOGPROB = 6
END_SCORE = 7
LOG_FIELDS = 8


class SequenceState(NamedTuple):
    """Tensors indexed by sequence. A request's settings are repeated in each of its sequences."""

    status: Tensor
    beam: Tensor  # which of its request's beams this is
    beams: Tensor  # how many its request has
    draws: Tensor  # how many candidates a step draws
    enough: Tensor  # with no length penalty, so many hypotheses ahead of every live beam end the search
    live_bound: Tensor  # 1: a full pool need only beat the live beams, not every candidate
    stop: Tensor  # the stop token; -1: none
    controlled: Tensor  # 1: its part of `Controls` applies
    forced: Tensor  # tokens at the prompt's end that count as output
    step: Tensor  # tokens chosen so far
    limit: Tensor  # the most steps
    prefilled: Tensor  # all of the prompt but its last vector, which the first step takes
    position: Tensor  # the first new token's row in the position table
    token: Tensor  # the latest; at first the prompt's last, or -1 for an embedding
    top_k: Tensor  # 0: off
    seed: Tensor
    temperature: Tensor  # 0: greedy
    top_p: Tensor
    penalty: Tensor  # the repetition penalty
    length_penalty: Tensor
    diversity: Tensor
    score: Tensor  # -inf: a dead beam
    pool: Tensor  # a request's sequences hold the scores of its best finished hypotheses, unordered
    seen: Tensor  # [sequences, words]: a bit for each token that the repetition penalty applies to
    first_input: Tensor  # [sequences, width]: the prompt's last vector
    page_table: Tensor  # [sequences, pages]: where this sequence writes
    slot_table: Tensor  # [sequences, context]: the slots that this sequence's beam reads
    log: Tensor  # [sequences, LOG_STEPS, LOG_FIELDS]

    @classmethod
    def zeros(
        cls, count: int, vocab: int, width: int, context: int, page: int, device: torch.device
    ) -> "SequenceState":
        """Allocate `count` idle sequences, for a KV cache with `page` slots in a page."""
        pages = math.ceil(context / page)
        shapes = {
            "seen": [math.ceil(vocab / 32)],
            "first_input": [width],
            "page_table": [pages],
            "slot_table": [pages * page],
            "log": [LOG_STEPS, LOG_FIELDS],
        }
        floats = "temperature top_p penalty length_penalty diversity score pool first_input log".split()
        dtypes = dict.fromkeys(floats, torch.float32) | {"seed": torch.int64}

        fields = []
        for name in cls._fields:
            shape = [count, *shapes.get(name, [])]
            fields.append(torch.zeros(shape, dtype=dtypes.get(name, torch.int32), device=device))
        return cls(*fields)

    def clone(self) -> "SequenceState":
        return SequenceState(*(field.clone() for field in self))


class Candidates(NamedTuple):
    """Each row's candidates for its next token, best key first. All are [rows, CANDIDATES]."""

    key: Tensor  # the score with noise; -inf: no candidate, and the other fields are undefined
    score: Tensor
    token: Tensor
    logprob: Tensor  # the model's own, before penalty and filters
    ends: Tensor  # 1: the token ends its hypothesis

    @classmethod
    def empty(cls, rows: int, device: torch.device) -> "Candidates":
        key, score, logprob = torch.empty(3, rows, CANDIDATES, device=device)
        token, ends = torch.empty(2, rows, CANDIDATES, dtype=torch.int32, device=device)
        return cls(key, score, token, logprob, ends)
