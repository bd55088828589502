"""What narrows a row of scores. Each filter comes down to a threshold, so ties are kept."""

from math import inf

import torch
from torch import Tensor


def penalise(x: Tensor, seen: Tensor, penalty: Tensor) -> Tensor:
    """`seen` is [rows, words]. Here and below, a setting is [rows, 1]."""
    ids = torch.arange(x.shape[1], device=x.device)
    repeated = (seen[:, ids >> 5] >> (ids & 31)) & 1 == 1
    return torch.where(repeated, torch.where(x < 0, x * penalty, x / penalty), x)


def keep_top(x: Tensor, top_k: Tensor, top_p: Tensor, fewest: Tensor) -> Tensor:
    vocab, ranked = x.shape[1], x.sort(1, descending=True).values
    top_k = torch.where(top_k > 0, top_k.maximum(fewest), vocab)
    lowest = ranked.gather(1, top_k.clamp_max(vocab) - 1)
    shares = torch.where(ranked >= lowest, ranked, -inf).softmax(1)
    nucleus = (shares.cumsum(1) - shares < top_p).sum(1, keepdim=True).maximum(fewest)
    nucleus = torch.where(top_p < 1, nucleus, vocab)
    lowest = lowest.maximum(ranked.gather(1, nucleus.clamp_max(vocab) - 1))
    return torch.where(x >= lowest, x, -inf)


def keep_typical(x: Tensor, mass: Tensor, fewest: Tensor) -> Tensor:
    """Keeps the scores nearest to the expected one, up to `mass`. A mass of 0 is off."""
    shares, below = x.softmax(1), x - x.amax(1, keepdim=True)
    distance = (below - (shares * below).nansum(1, keepdim=True)).abs()
    ranked, order = distance.sort(1)
    count = ((shares.gather(1, order).cumsum(1) < mass).sum(1, keepdim=True) + 1).maximum(fewest)
    farthest = ranked.gather(1, count.clamp_max(x.shape[1]) - 1)
    return torch.where((mass > 0) & (distance > farthest), -inf, x)
