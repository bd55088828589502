"""Biases, penalties, temperature, filters and gumbel-max: a row's logits to its best candidates."""

from math import inf

import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.kernels.controls import TYPICAL_MASS, TYPICAL_P, Controls
from ttsaccel.kernels.reference.filters import keep_top, keep_typical, penalise
from ttsaccel.kernels.reference.logits_processors import LogitsProcessors
from ttsaccel.kernels.reference.noise import gumbel
from ttsaccel.kernels.state import CANDIDATES, Candidates, SequenceState


def shortlist(x: Tensor, count: int) -> Tensor:
    """The places of at least each row's `count` highest scores and all their ties, in order. It syncs."""
    if count >= x.shape[1]:
        return torch.arange(x.shape[1], device=x.device).expand(x.shape)
    highest, places = x.topk(count)
    with_ties = int((x >= highest[:, -1:]).sum(1).max())
    if with_ties > count:
        places = x.topk(with_ties).indices
    return places.sort(1).values


def sample_candidates(
    logits: Tensor, lanes: SequenceState, rows: Tensor, controls: Controls | None = None, may_sync: bool = False
) -> Candidates:
    """`lanes.draws` candidates a row. A row whose logits hold NaN offers none.

    With `may_sync`, shapes follow the data: only the tokens that top-k could keep are sorted and given noise.
    """

    def own(field: Tensor) -> Tensor:
        return field[rows][:, None]

    vocab, steering = logits.shape[1], LogitsProcessors(controls, lanes, rows) if controls else None
    forked, sampled = own(lanes.beams) > 1, own(lanes.temperature) > 0
    fewest, top_p = 1 + forked.long(), own(lanes.top_p)
    logprobs = logits.log_softmax(1)
    x = torch.where(logprobs.isnan(), -inf, torch.where(forked, logprobs, logits))
    if steering:
        x = steering.add_biases(x)
    x = penalise(x, lanes.seen[rows], own(lanes.penalty))
    if steering:
        x = keep_typical(steering.discourage_repeats(x), steering.settings[TYPICAL_MASS], fewest)
        top_p = steering.decayed(top_p)
    x = x / torch.where(sampled, own(lanes.temperature), 1)
    ids = torch.arange(vocab, device=logits.device).expand(x.shape)
    contenders = x
    if may_sync and not steering:  # a mask records the whole vocabulary
        top_k = torch.where(own(lanes.top_k) > 0, own(lanes.top_k), vocab)
        ids = shortlist(x, max(CANDIDATES, int((top_k * sampled).max())))
        contenders = x.gather(1, ids)
    kept = keep_top(contenders, own(lanes.top_k), top_p, fewest)
    if steering:
        kept = keep_typical(kept, steering.settings[TYPICAL_P], fewest)
        steering.record_masks(torch.where(sampled, kept, x) > -inf)
    noise = gumbel(own(lanes.seed), ids, own(lanes.forced) + own(lanes.step), own(lanes.beam))
    keys = torch.where(sampled, kept + noise, contenders)
    if may_sync:
        best = shortlist(keys, CANDIDATES)
        keys = keys.gather(1, best)
        ids = ids.gather(1, best)

    keys = F.pad(keys, (0, max(0, CANDIDATES - vocab)), value=-inf)
    keys, places = (t[:, :CANDIDATES] for t in keys.sort(dim=1, descending=True, stable=True))
    tokens = ids.gather(1, places.clamp_max(ids.shape[1] - 1))
    keys = torch.where(torch.arange(CANDIDATES, device=x.device) < own(lanes.draws), keys, -inf)
    scores = torch.where(forked, x, logprobs).gather(1, tokens)
    ends = tokens == own(lanes.stop)
    if steering:
        ends |= steering.ends(tokens)
    running = own(lanes.score)
    return Candidates(keys + running, scores + running, tokens.int(), logprobs.gather(1, tokens), ends.int())
