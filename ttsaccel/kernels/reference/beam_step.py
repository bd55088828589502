"""The end of a decode step: beam search's update. A request with one beam is the case of one candidate."""

from math import inf

import torch
from torch import Tensor

from ttsaccel.kernels.state import (
    AT_LIMIT,
    CANDIDATES,
    FAILED,
    LOG_STEPS,
    MAX_BEAMS,
    RUNNING,
    STOPPED,
    Candidates,
    SequenceState,
)


def beam_step(candidates: Candidates, sequences: SequenceState, rows: Tensor) -> None:
    """Choose each request's next beams from its rows' candidates, and update their sequences in place.

    To keep shapes fixed, every row works out its whole request's step, and keeps its own beam's part.

    Args:
        candidates: What `sample_candidates` returned for these rows.
        sequences: The state of all sequences. Those that are not running stay as they are.
        rows: The sequence of each row.
    """

    def per_row(field: Tensor) -> Tensor:
        return field[rows][:, None]

    def arange(count: int) -> Tensor:
        return torch.arange(count, device=rows.device)

    beam = per_row(sequences.beam).long()
    beams = per_row(sequences.beams)
    step = per_row(sequences.step)
    length_penalty = per_row(sequences.length_penalty)
    first_row = arange(len(rows))[:, None] - beam
    group = (first_row + arange(MAX_BEAMS)).clamp_max(len(rows) - 1)  # [rows, MAX_BEAMS]: the request's rows
    member = arange(MAX_BEAMS) < beams  # which of those it really has

    # Draw the best keys, then rank them by noise-free score. In both, a beam's later candidates are penalised.
    diversity_penalty = per_row(sequences.diversity)[..., None] * arange(CANDIDATES)
    keys = torch.where(member[..., None], candidates.key[group] - diversity_penalty, -inf).flatten(1)
    key_rank = keys.argsort(dim=1, descending=True, stable=True).argsort(1)
    rank_scores = (candidates.score[group] - diversity_penalty).flatten(1)
    rank_scores = torch.where((key_rank < per_row(sequences.draws)) & (keys > -inf), rank_scores, -inf)
    ranked = rank_scores.sort(dim=1, descending=True, stable=True)
    order = ranked.indices[:, :CANDIDATES]

    def in_order(field: Tensor) -> Tensor:
        return field[group].flatten(1).gather(1, order)

    # From here on, tensors of [rows, CANDIDATES] hold the request's candidates, best first.
    drawn = ranked.values[:, :CANDIDATES] > -inf
    score = in_order(candidates.score)
    token = in_order(candidates.token)
    logprob = in_order(candidates.logprob)
    stops = in_order(candidates.ends)
    parent = order // CANDIDATES
    divisor = (step + 1).float() ** length_penalty
    final_score = torch.where(drawn, score, -inf) / divisor

    # An ending among the first `beams` finishes a hypothesis, and the first `beams` others go on.
    ends = drawn & (stops > 0) & (arange(CANDIDATES) < beams)
    goes_on = drawn & (stops == 0)
    next_beam = goes_on.cumsum(1) - 1
    goes_on &= next_beam < beams
    own_beam = goes_on & (next_beam == beam)
    own_ending = ends & (arange(CANDIDATES) == beam)

    # The search stops when the pool of finished hypotheses can no longer be improved.
    old_pool = torch.where(member, sequences.pool[rows[group]], -inf)
    pool = torch.cat([old_pool, torch.where(ends, final_score, -inf)], 1).sort(1, descending=True).values
    worst_kept = pool.gather(1, (beams.long() - 1).clamp_min(0))
    best_live = torch.where(goes_on, score, -inf).amax(1, keepdim=True)
    bound = torch.where(per_row(sequences.live_bound) > 0, best_live / divisor, final_score.amax(1, keepdim=True))
    settled = worst_kept >= bound
    # With no length penalty a score can only fall, so no live beam can catch up.
    ahead = (pool > best_live).sum(1, keepdim=True)
    settled |= (length_penalty == 0) & (ahead >= per_row(sequences.enough))
    status = torch.where(step + 1 == per_row(sequences.limit), AT_LIMIT, RUNNING)
    status = torch.where(settled | (best_live == -inf), STOPPED, status)
    status = torch.where(drawn[:, :1], status, FAILED)

    new_token = pick(token, own_beam)
    new_parent = pick(parent, own_beam)
    new_score = pick(score, own_beam, -inf)
    ending = torch.stack([token.float(), parent.float(), logprob], 2)
    end_token, end_parent, end_logprob = torch.where(own_ending[..., None], ending, 0).sum(1).unbind(1)
    log_fields = [  # in the order of state.py
        new_token.float(),
        new_parent.float(),
        pick(logprob, own_beam),
        new_score,
        end_token,
        end_parent,
        end_logprob,
        pick(final_score, own_ending, -inf),
    ]
    entry = torch.stack(log_fields, 1)[:, None]
    is_this_step = (arange(LOG_STEPS) == step % LOG_STEPS)[..., None]

    parent_sequence = rows[group.gather(1, new_parent[:, None])[:, 0]]
    words = arange(sequences.seen.shape[1])
    token_bit = torch.where(words == new_token[:, None] >> 5, 1 << (new_token[:, None] & 31), 0)
    updates = [
        (sequences.log, torch.where(is_this_step, entry, sequences.log[rows])),
        (sequences.seen, sequences.seen[parent_sequence] | token_bit),
        (sequences.slot_table, sequences.slot_table[parent_sequence]),
        (sequences.token, new_token),
        (sequences.score, new_score),
        (sequences.pool, pool.gather(1, beam)[:, 0]),
        (sequences.step, step[:, 0] + 1),
        (sequences.status, status[:, 0]),
    ]
    live = sequences.status[rows] == RUNNING
    for field, new in updates:
        shape = [-1] + [1] * (new.ndim - 1)
        field[rows] = torch.where(live.view(shape), new.to(field.dtype), field[rows])


def pick(values: Tensor, which: Tensor, otherwise: float = 0) -> Tensor:
    """Return the value that `which` marks in each row, or `otherwise` where it marks none."""
    marked = torch.where(which, values, 0).sum(1)
    return torch.where(which.any(1), marked, otherwise)
