"""The repetition penalty, top-k, top-p and typical sampling.

Scores are [rows, vocab], and each setting is [rows, 1]. A filter sets what it drops to -inf, and keeps at least
`fewest` scores. Each comes down to a threshold, so ties are kept.
"""

from math import inf

import torch
from torch import Tensor


def penalise(x: Tensor, seen: Tensor, penalty: Tensor) -> Tensor:
    """Apply the repetition penalty to the tokens whose bits are set in `seen`, [rows, words]."""
    ids = torch.arange(x.shape[1], device=x.device)
    repeated = (seen[:, ids >> 5] >> (ids & 31)) & 1 == 1
    penalised = torch.where(x < 0, x * penalty, x / penalty)
    return torch.where(repeated, penalised, x)


def keep_top(x: Tensor, top_k: Tensor, top_p: Tensor, fewest: Tensor) -> Tensor:
    """Apply top-k, which is off at 0, and then top-p, which is off at 1."""
    vocab = x.shape[1]
    ranked = x.sort(1, descending=True).values
    top_k = torch.where(top_k > 0, top_k.maximum(fewest), vocab)
    lowest = ranked.gather(1, top_k.clamp_max(vocab) - 1)
    probabilities = torch.where(ranked >= lowest, ranked, -inf).softmax(1)
    mass_before = probabilities.cumsum(1) - probabilities
    nucleus = (mass_before < top_p).sum(1, keepdim=True).maximum(fewest)
    nucleus = torch.where(top_p < 1, nucleus, vocab)
    lowest = lowest.maximum(ranked.gather(1, nucleus.clamp_max(vocab) - 1))
    return torch.where(x >= lowest, x, -inf)


def keep_typical(x: Tensor, mass: Tensor, fewest: Tensor) -> Tensor:
    """Keeps the scores nearest to the expected one, up to `mass`. A mass of 0 is off."""
    probabilities = x.softmax(1)
    below = x - x.amax(1, keepdim=True)
    expected = (probabilities * below).nansum(1, keepdim=True)
    distance = (below - expected).abs()
    ranked, order = distance.sort(1)
    cumulative = probabilities.gather(1, order).cumsum(1)
    count = ((cumulative < mass).sum(1, keepdim=True) + 1).maximum(fewest)
    farthest = ranked.gather(1, count.clamp_max(x.shape[1]) - 1)
    return torch.where((mass > 0) & (distance > farthest), -inf, x)
