"""Numba twin of `plain.propose`, by the method of `gpu.propose`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ttsaccel.kernels.cpu.intrinsics import bits_float, exp, float_bits
from ttsaccel.kernels.cpu.jit import Array, arrays, kernel, shared
from ttsaccel.kernels.plain.noise import KEY_STEPS, MULTIPLIERS, WORD
from ttsaccel.kernels.state import CANDIDATES, RUNNING, Candidates, Lanes

LOWEST = -0x7F7FFFFF  # the ordinal of the lowest finite float


@kernel
def gumbel(seed: int, token: int, step: int, beam: int) -> float:
    k0, k1 = seed & WORD, (seed >> 32) & WORD
    c0, c1, c2, c3 = np.int64(token), np.int64(step), np.int64(beam), np.int64(0)
    for _ in range(10):
        p0 = np.int64(np.uint64(c0) * np.uint64(MULTIPLIERS[0]))
        p1 = np.int64(np.uint64(c2) * np.uint64(MULTIPLIERS[1]))
        c0, c1, c2, c3 = ((p1 >> 32) ^ c1 ^ k0) & WORD, p1, ((p0 >> 32) ^ c3 ^ k1) & WORD, p0
        k0, k1 = k0 + KEY_STEPS[0], k1 + KEY_STEPS[1]
    return -np.log(-np.log(np.float32(((c0 >> 9) + 0.5) * 2.0**-23)))


@shared
def from_ordinal(ordinal: int) -> float:
    return bits_float(np.int32(ordinal if ordinal >= 0 else -ordinal | -0x80000000))


@shared
def highest(x: Array) -> int:
    """As an ordinal: floats as integers in the same order."""
    top = np.int32(LOWEST)
    for i in range(len(x)):
        bits = float_bits(x[i])
        top = max(top, np.int32(-(bits & 0x7FFFFFFF)) if bits < 0 else bits)
    return int(top)


@shared
def weight_from(x: Array, lowest: float, top: float, by_mass: bool) -> np.float32:
    total = np.float32(0)
    if by_mass:
        for i in range(len(x)):
            total += exp(x[i] - top) * np.float32(x[i] >= lowest)
    else:
        for i in range(len(x)):
            total += np.float32(x[i] >= lowest)
    return total


@shared
def threshold(x: Array, need: float, by_mass: bool) -> float:
    """A value that keeps the fewest top values whose number, or mass, reaches `need`."""
    low, high = LOWEST, highest(x)
    top = from_ordinal(high)
    while low < high:
        middle = (low + high + 1) >> 1
        total = weight_from(x, from_ordinal(middle), top, by_mass)
        if total >= need:
            low = middle
        if total <= need:
            high = middle if total == need else middle - 1
    return from_ordinal(low)


@kernel
def propose_rows(offers: Any, logits: Array, lanes: Any, rows: Array) -> None:
    vocab, floor = logits.shape[1], from_ordinal(LOWEST)
    x, keys, ids = (np.empty(vocab, np.float32), np.empty(vocab, np.float32), np.empty(vocab, np.int32))
    for row, lane in enumerate(rows):
        raw, peak = logits[row], from_ordinal(highest(logits[row]))
        log_total = np.log(weight_from(raw, floor, peak, True))
        if lanes.status[lane] != RUNNING or not np.isfinite(log_total):
            continue
        forked, sampled = lanes.beams[lane] > 1, lanes.temperature[lane] > 0
        wanted, fewest = (2 * lanes.beams[lane], 2) if forked else (1, 1)
        penalty, temperature = (lanes.penalty[lane], lanes.temperature[lane] if sampled else np.float32(1))
        for i in range(vocab):
            value = raw[i] - peak - log_total if forked else raw[i]
            if (lanes.seen[lane, i >> 5] >> (i & 31)) & 1:
                value = value * penalty if value < 0 else value / penalty
            x[i] = value / temperature

        top_k = (max(lanes.top_k[lane], fewest) if lanes.top_k[lane] else vocab) if sampled else wanted
        lowest, count = threshold(x, np.float32(top_k), False) if top_k < vocab else floor, 0
        for i in range(vocab):
            if x[i] >= lowest:
                x[count], ids[count] = x[i], i
                count += 1
        if sampled and lanes.top_p[lane] < 1:
            short = x[:count]
            mass = weight_from(short, floor, from_ordinal(highest(short)), True)
            lowest = threshold(short, max(lanes.top_p[lane] * mass, np.float32(0.5)), True)
            lowest = min(lowest, threshold(short, np.float32(fewest), False))
        for i in range(count):
            keys[i] = x[i] if x[i] >= lowest else -np.inf
            if sampled and x[i] >= lowest:
                keys[i] += gumbel(lanes.seed[lane], ids[i], lanes.step[lane], lanes.beam[lane])

        for draw in range(min(wanted, count)):
            best = 0
            for i in range(count):
                best = i if keys[i] > keys[best] else best
            logprob = raw[ids[best]] - peak - log_total
            offers.key[row, draw] = keys[best] + lanes.score[lane]
            offers.score[row, draw] = (x[best] if forked else logprob) + lanes.score[lane]
            offers.token[row, draw], offers.logprob[row, draw] = ids[best], logprob
            keys[best] = -np.inf


def propose(logits: Tensor, lanes: Lanes, rows: Tensor) -> Candidates:
    key, score, logprob = np.full((3, len(rows), CANDIDATES), -np.inf, np.float32)
    offers = [key, score, np.zeros(key.shape, np.int32), logprob]
    propose_rows(Candidates._make(offers), np.ascontiguousarray(logits.numpy()), arrays(lanes), rows.numpy())
    return Candidates._make(map(torch.from_numpy, offers))
