"""The device state that kernels share.

A *lane* holds one beam of one request for the request's life. A *row* is a lane's place in one
step's batch; a request's beams are consecutive rows. A *cell* holds one position's keys and values.
"""

from typing import NamedTuple

import torch
from torch import Tensor

MAX_BEAMS = 16
CANDIDATES = 2 * MAX_BEAMS
LOG_STEPS = 8  # the log is a ring, so the host reads it at least this often

# A lane's status.
IDLE, RUNNING, STOPPED, AT_LIMIT, FAILED = range(5)

# A log entry. The first four describe the beam that the lane holds after the step. The last four, in
# beam b's lane, describe the step's b-th best candidate if it ends a hypothesis; else END_SCORE is -inf.
TOKEN, PARENT, LOGPROB, SCORE, END_TOKEN, END_PARENT, END_LOGPROB, END_SCORE = range(8)
LOG_FIELDS = 8


class SequenceState(NamedTuple):
    """Tensors indexed by lane. A request's settings are repeated in each of its lanes."""

    status: Tensor
    beam: Tensor  # which of its request's beams this is
    beams: Tensor
    draws: Tensor  # candidates a step
    enough: Tensor  # with no length penalty, so many hypotheses ahead of every live beam end the search
    live_bound: Tensor  # 1: a full pool need only beat the live beams, not every candidate
    stop: Tensor  # the stop token; -1: none
    controlled: Tensor  # 1: its part of `Controls` applies
    forced: Tensor  # tokens at the prompt's end that count as output
    step: Tensor  # tokens chosen so far
    limit: Tensor
    prefilled: Tensor  # all of the prompt but its last vector, which the first step takes
    position: Tensor  # the first new token's row in the position table
    token: Tensor  # the latest; at first the prompt's last, or -1 for an embedding
    top_k: Tensor  # 0: off
    seed: Tensor
    temperature: Tensor  # 0: greedy
    top_p: Tensor
    penalty: Tensor
    length_penalty: Tensor
    diversity: Tensor
    score: Tensor  # -inf: a dead beam
    pool: Tensor  # a request's lanes hold the scores of its best finished hypotheses, unordered
    seen: Tensor  # [lanes, words]: a bit for each token
    first_input: Tensor  # [lanes, width]
    pages: Tensor  # [lanes, pages]: where this lane writes
    history: Tensor  # [lanes, context]: the cells that this lane's beam reads
    log: Tensor  # [lanes, LOG_STEPS, LOG_FIELDS]

    @classmethod
    def zeros(
        cls, count: int, vocab: int, width: int, context: int, page: int, device: torch.device
    ) -> "SequenceState":
        pages = -(-context // page)
        shapes = {
            "seen": [-(-vocab // 32)],
            "first_input": [width],
            "pages": [pages],
            "history": [pages * page],
            "log": [LOG_STEPS, LOG_FIELDS],
        }
        floats = "temperature top_p penalty length_penalty diversity score pool first_input log".split()
        dtypes = dict.fromkeys(floats, torch.float32) | {"seed": torch.int64}

        def field(name: str) -> Tensor:
            shape = [count, *shapes.get(name, [])]
            return torch.zeros(shape, dtype=dtypes.get(name, torch.int32), device=device)

        return cls(*map(field, cls._fields))

    def clone(self) -> "SequenceState":
        return SequenceState(*(field.clone() for field in self))


class Candidates(NamedTuple):
    """Each row's offers for the next step, best key first. All are [rows, CANDIDATES]."""

    key: Tensor  # the score with noise; -inf: no offer, and the other fields are undefined
    score: Tensor
    token: Tensor
    logprob: Tensor  # the model's own, before penalty and filters
    ends: Tensor  # 1: the token ends its hypothesis

    @classmethod
    def empty(cls, rows: int, device: torch.device) -> "Candidates":
        key, score, logprob = torch.empty(3, rows, CANDIDATES, device=device)
        token, ends = torch.empty(2, rows, CANDIDATES, dtype=torch.int32, device=device)
        return cls(key, score, token, logprob, ends)
