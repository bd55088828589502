"""Numba twin of `plain.sample_candidates`, by the method of `gpu.sample_candidates`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ttsaccel.kernels.controls import MASKED, TYPICAL_P, Controls
from ttsaccel.kernels.numba_ops.filters import (
    LOWEST,
    from_ordinal,
    highest,
    keep_share,
    keep_typical,
    penalise,
    threshold,
    weight_from,
)
from ttsaccel.kernels.numba_ops.jit import Array, arrays, kernel
from ttsaccel.kernels.numba_ops.logits_processors import mark_ends, record_mask, steer
from ttsaccel.kernels.reference.noise import KEY_STEPS, MULTIPLIERS, WORD
from ttsaccel.kernels.state import CANDIDATES, RUNNING, Candidates, SequenceState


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


@kernel
def sample_candidates_rows(offers: Any, logits: Array, lanes: Any, rows: Array, controls: Any) -> None:
    """Numba compiles `controls=None` apart, without the branches that need them."""
    vocab, floor = logits.shape[1], from_ordinal(LOWEST)
    x, keys, ids = (np.empty(vocab, np.float32), np.empty(vocab, np.float32), np.empty(vocab, np.int32))
    for row, lane in enumerate(rows):
        raw, peak = logits[row], from_ordinal(highest(logits[row]))
        log_total = np.log(weight_from(raw, raw, floor, peak, True))
        if lanes.status[lane] != RUNNING or not np.isfinite(log_total):
            continue
        forked, sampled, wanted = lanes.beams[lane] > 1, lanes.temperature[lane] > 0, lanes.draws[lane]
        fewest, top_p, masked = 2 if forked else 1, lanes.top_p[lane], False
        cells = lanes.history[lane, : lanes.prefilled[lane] + lanes.step[lane] + 1]
        for i in range(vocab):
            x[i] = raw[i] - peak - log_total if forked else raw[i]
        if controls is not None and lanes.controlled[lane]:
            top_p, masked = steer(x, controls, lanes, lane, cells, keys), controls.settings[lane, MASKED] > 0
        else:
            penalise(x, lanes.seen[lane], lanes.penalty[lane])
        top_k = vocab if masked else wanted  # a mask needs every survivor on the short list
        if sampled:
            top_k, temperature = max(lanes.top_k[lane], fewest) if lanes.top_k[lane] else vocab, lanes.temperature[lane]
            for i in range(vocab):
                x[i] /= temperature

        lowest, count = threshold(x, x, np.float32(top_k), False) if top_k < vocab else floor, 0
        for i in range(vocab):
            if x[i] >= lowest:
                x[count], ids[count] = x[i], i
                count += 1
        short = x[:count]
        if sampled and top_p < 1:
            keep_share(short, short, top_p, fewest)
        if controls is not None and lanes.controlled[lane]:
            if sampled and controls.settings[lane, TYPICAL_P] > 0:
                keep_typical(short, controls.settings[lane, TYPICAL_P], fewest, keys)
            if masked:
                record_mask(controls.masks[cells[-1]], short, ids)
        for i in range(count):
            keys[i] = x[i]
            if sampled and x[i] > -np.inf:
                keys[i] += gumbel(lanes.seed[lane], ids[i], lanes.forced[lane] + lanes.step[lane], lanes.beam[lane])

        for draw in range(min(wanted, count)):
            best = 0
            for i in range(count):
                best = i if keys[i] > keys[best] else best
            logprob = raw[ids[best]] - peak - log_total
            offers.key[row, draw] = keys[best] + lanes.score[lane]
            offers.score[row, draw] = (x[best] if forked else logprob) + lanes.score[lane]
            offers.token[row, draw], offers.logprob[row, draw] = ids[best], logprob
            offers.ends[row, draw] = ids[best] == lanes.stop[lane]
            keys[best] = -np.inf
        if controls is not None and lanes.controlled[lane]:
            mark_ends(offers.ends[row], offers.token[row], controls, lane, cells)


def sample_candidates(
    logits: Tensor, lanes: SequenceState, rows: Tensor, controls: Controls | None = None
) -> Candidates:
    key, score, logprob = np.full((3, len(rows), CANDIDATES), -np.inf, np.float32)
    token, ends = np.zeros((2, *key.shape), np.int32)
    offers = Candidates._make([key, score, token, logprob, ends])
    tables = arrays(lanes), rows.numpy(), arrays(controls) if controls else None
    sample_candidates_rows(offers, np.ascontiguousarray(logits.numpy()), *tables)
    return Candidates._make(map(torch.from_numpy, offers))
