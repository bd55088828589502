"""Closes a step: the beam update. A request with one beam is the case of one candidate."""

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


def beam_step(offers: Candidates, lanes: SequenceState, rows: Tensor) -> None:
    """Every row works out its whole request's step, and keeps its own beam's part."""

    def own(field: Tensor) -> Tensor:
        return field[rows][:, None]

    def count(n: int) -> Tensor:
        return torch.arange(n, device=rows.device)

    beam, beams, step = own(lanes.beam).long(), own(lanes.beams), own(lanes.step)
    group = (count(len(rows))[:, None] - beam + count(MAX_BEAMS)).clamp_max(len(rows) - 1)
    member = count(MAX_BEAMS) < beams  # [rows, MAX_BEAMS], like group

    # Draw the best keys, then rank them by noise-free score. For both, later siblings carry a handicap.
    handicap = own(lanes.diversity)[..., None] * count(CANDIDATES)
    keys = torch.where(member[..., None], offers.key[group] - handicap, -inf).flatten(1)
    key_rank = keys.argsort(dim=1, descending=True, stable=True).argsort(1)
    merits = (offers.score[group] - handicap).flatten(1)
    merits = torch.where((key_rank < own(lanes.draws)) & (keys > -inf), merits, -inf)
    merit, order = (t[:, :CANDIDATES] for t in merits.sort(dim=1, descending=True, stable=True))
    score, token, logprob, stops = (t[group].flatten(1).gather(1, order) for t in offers[1:])
    parent, drawn = order // CANDIDATES, merit > -inf
    divisor = (step + 1).float() ** own(lanes.length_penalty)
    final = torch.where(drawn, score, -inf) / divisor

    ends = drawn & (stops > 0) & (count(CANDIDATES) < beams)
    goes_on = drawn & (stops == 0)
    place = goes_on.cumsum(1) - 1
    goes_on &= place < beams
    becomes_me, ends_me = goes_on & (place == beam), ends & (count(CANDIDATES) == beam)

    def pick(values: Tensor, which: Tensor, otherwise: float = 0) -> Tensor:
        return torch.where(which.any(1), torch.where(which, values, 0).sum(1), otherwise)

    pool = torch.where(member, lanes.pool[rows[group]], -inf)
    pool = torch.cat([pool, torch.where(ends, final, -inf)], 1).sort(1, descending=True).values
    best_live = torch.where(goes_on, score, -inf).amax(1, keepdim=True)
    bound = torch.where(own(lanes.live_bound) > 0, best_live / divisor, final.amax(1, keepdim=True))
    settled = pool.gather(1, (beams.long() - 1).clamp_min(0)) >= bound
    # With no length penalty a score can only fall, so no live beam can catch up.
    settled |= (own(lanes.length_penalty) == 0) & ((pool > best_live).sum(1, keepdim=True) >= own(lanes.enough))
    status = torch.where(step + 1 == own(lanes.limit), AT_LIMIT, RUNNING)
    status = torch.where(settled | (best_live == -inf), STOPPED, status)
    status = torch.where(drawn[:, :1], status, FAILED)

    new_token, new_parent = pick(token, becomes_me), pick(parent, becomes_me)
    new_score = pick(score, becomes_me, -inf)
    source = rows[group.gather(1, new_parent[:, None])[:, 0]]
    words = count(lanes.seen.shape[1])
    bit = torch.where(words == new_token[:, None] >> 5, 1 << (new_token[:, None] & 31), 0)
    fields = [new_token.float(), new_parent.float(), pick(logprob, becomes_me), new_score]
    ending = torch.stack([token.float(), parent.float(), logprob], 2)
    fields += [*torch.where(ends_me[..., None], ending, 0).sum(1).unbind(1), pick(final, ends_me, -inf)]
    entry = torch.stack(fields, 1)[:, None]
    now = (count(LOG_STEPS) == step % LOG_STEPS)[..., None]
    updates = [
        (lanes.log, torch.where(now, entry, lanes.log[rows])),
        (lanes.seen, lanes.seen[source] | bit),
        (lanes.history, lanes.history[source]),
        (lanes.token, new_token),
        (lanes.score, new_score),
        (lanes.pool, pool.gather(1, beam)[:, 0]),
        (lanes.step, step[:, 0] + 1),
        (lanes.status, status[:, 0]),
    ]
    live = lanes.status[rows] == RUNNING
    for field, new in updates:
        field[rows] = torch.where(live.view(-1, *[1] * (new.ndim - 1)), new.to(field.dtype), field[rows])
