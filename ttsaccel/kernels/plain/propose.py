"""Penalty, temperature, top-k, top-p and gumbel-max: a row's logits to its best candidates."""

from math import inf

import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.kernels.plain.noise import gumbel
from ttsaccel.kernels.state import CANDIDATES, Candidates, Lanes


def propose(logits: Tensor, lanes: Lanes, rows: Tensor) -> Candidates:
    """One candidate a row with one beam, 2B with B. A row whose logits hold NaN offers none."""

    def own(field: Tensor) -> Tensor:
        return field[rows][:, None]

    vocab = logits.shape[1]
    ids = torch.arange(vocab, device=logits.device)
    forked, sampled = own(lanes.beams) > 1, own(lanes.temperature) > 0
    logprobs = logits.log_softmax(1)
    x = torch.where(forked, logprobs, logits)
    seen = (lanes.seen[rows][:, ids >> 5] >> (ids & 31)) & 1 == 1
    x = torch.where(seen, torch.where(x < 0, x * own(lanes.penalty), x / own(lanes.penalty)), x)
    x = x / torch.where(sampled, own(lanes.temperature), 1)
    x = torch.where(logprobs.isnan(), -inf, x)

    # Both filters come down to a lowest value that survives, so ties are kept.
    ranked = x.sort(1, descending=True).values
    fewest = 1 + forked.long()
    top_k = torch.where(own(lanes.top_k) > 0, own(lanes.top_k).maximum(fewest), vocab)
    lowest = ranked.gather(1, top_k.clamp_max(vocab) - 1)
    shares = torch.where(ranked >= lowest, ranked, -inf).softmax(1)
    nucleus = (shares.cumsum(1) - shares < own(lanes.top_p)).sum(1, keepdim=True).maximum(fewest)
    nucleus = torch.where(own(lanes.top_p) < 1, nucleus, vocab)
    lowest = lowest.maximum(ranked.gather(1, nucleus.clamp_max(vocab) - 1))
    noisy = x + gumbel(own(lanes.seed), ids, own(lanes.step), own(lanes.beam))
    keys = torch.where(sampled, torch.where(x >= lowest, noisy, -inf), x)

    keys = F.pad(keys, (0, max(0, CANDIDATES - vocab)), value=-inf)
    keys, tokens = (t[:, :CANDIDATES] for t in keys.sort(dim=1, descending=True, stable=True))
    tokens = tokens.clamp_max(vocab - 1)
    wanted = torch.where(forked, 2 * own(lanes.beams), 1)
    keys = torch.where(torch.arange(CANDIDATES, device=x.device) < wanted, keys, -inf)
    scores = torch.where(forked, x, logprobs).gather(1, tokens)
    running = own(lanes.score)
    return Candidates(keys + running, scores + running, tokens.int(), logprobs.gather(1, tokens))
