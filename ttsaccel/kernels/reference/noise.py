"""Gumbel noise from Philox4x32-10, keyed by the seed and counted by (token, step, beam)."""

import torch
from torch import Tensor

WORD = 0xFFFFFFFF
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def philox(seed: Tensor, token: Tensor, step: Tensor, beam: Tensor) -> Tensor:
    """The first output word. Words live in int64, whose products wrap as uint64's do."""
    k0 = seed & WORD
    k1 = (seed >> 32) & WORD
    c0 = token.long()
    c1 = step.long()
    c2 = beam.long()
    c3 = torch.zeros_like(seed)
    for _ in range(10):
        p0 = c0 * MULTIPLIERS[0]
        p1 = c2 * MULTIPLIERS[1]
        c0 = ((p1 >> 32) ^ c1 ^ k0) & WORD
        c1 = p1
        c2 = ((p0 >> 32) ^ c3 ^ k1) & WORD
        c3 = p0
        k0 = k0 + KEY_STEPS[0]
        k1 = k1 + KEY_STEPS[1]
    return c0


def gumbel(seed: Tensor, token: Tensor, step: Tensor, beam: Tensor) -> Tensor:
    """Return noise whose sum with the scores has its maximum at a sample from their softmax."""
    uniform = ((philox(seed, token, step, beam) >> 9) + 0.5) * 2.0**-23  # never 0 or 1
    return -torch.log(-torch.log(uniform))
