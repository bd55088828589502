"""Numba kernel for `reference.sample_candidates`, by the method of `triton_ops.sample_candidates`."""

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
from ttsaccel.kernels.numba_ops.logits_processors import mark_ends, process_logits, record_mask
from ttsaccel.kernels.reference.noise import KEY_STEPS, MULTIPLIERS, WORD
from ttsaccel.kernels.state import CANDIDATES, RUNNING, Candidates, SequenceState


@kernel
def gumbel(seed: int, token: int, step: int, beam: int) -> float:
    """As `reference.noise.gumbel`, for one token."""
    k0 = seed & WORD
    k1 = (seed >> 32) & WORD
    c0 = np.int64(token)
    c1 = np.int64(step)
    c2 = np.int64(beam)
    c3 = np.int64(0)
    for _ in range(10):
        p0 = np.int64(np.uint64(c0) * np.uint64(MULTIPLIERS[0]))
        p1 = np.int64(np.uint64(c2) * np.uint64(MULTIPLIERS[1]))
        c0 = ((p1 >> 32) ^ c1 ^ k0) & WORD
        c1 = p1
        c2 = ((p0 >> 32) ^ c3 ^ k1) & WORD
        c3 = p0
        k0 = k0 + KEY_STEPS[0]
        k1 = k1 + KEY_STEPS[1]
    return -np.log(-np.log(np.float32(((c0 >> 9) + 0.5) * 2.0**-23)))


@kernel
def sample_candidates_rows(candidates: Any, logits: Array, sequences: Any, rows: Array, controls: Any) -> None:
    """Numba compiles `controls=None` apart, without the branches that need them."""
    vocab = logits.shape[1]
    floor = from_ordinal(LOWEST)
    x = np.empty(vocab, np.float32)
    keys = np.empty(vocab, np.float32)
    ids = np.empty(vocab, np.int32)
    for row, sequence in enumerate(rows):
        row_logits = logits[row]
        peak = from_ordinal(highest(row_logits))
        log_total = np.log(weight_from(row_logits, row_logits, floor, peak, True))
        if sequences.status[sequence] != RUNNING or not np.isfinite(log_total):
            continue
        has_beams = sequences.beams[sequence] > 1
        sampled = sequences.temperature[sequence] > 0
        wanted = sequences.draws[sequence]
        fewest = 2 if has_beams else 1
        top_p = sequences.top_p[sequence]
        masked = False
        context = sequences.prefilled[sequence] + sequences.step[sequence] + 1
        slots = sequences.slot_table[sequence, :context]

        # Scores: biases, penalties and the temperature.
        for i in range(vocab):
            x[i] = row_logits[i] - peak - log_total if has_beams else row_logits[i]
        if controls is not None and sequences.controlled[sequence]:
            top_p = process_logits(x, controls, sequences, sequence, slots, keys)
            masked = controls.settings[sequence, MASKED] > 0
        else:
            penalise(x, sequences.seen[sequence], sequences.penalty[sequence])
        top_k = vocab if masked else wanted  # a mask needs every survivor on the shortlist
        if sampled:
            top_k = max(sequences.top_k[sequence], fewest) if sequences.top_k[sequence] else vocab
            temperature = sequences.temperature[sequence]
            for i in range(vocab):
                x[i] /= temperature

        # Top-k's survivors move to the front, as a shortlist for the other filters.
        lowest = threshold(x, x, np.float32(top_k), False) if top_k < vocab else floor
        count = 0
        for i in range(vocab):
            if x[i] >= lowest:
                x[count] = x[i]
                ids[count] = i
                count += 1
        shortlist = x[:count]
        if sampled and top_p < 1:
            keep_share(shortlist, shortlist, top_p, fewest)
        if controls is not None and sequences.controlled[sequence]:
            if sampled and controls.settings[sequence, TYPICAL_P] > 0:
                keep_typical(shortlist, controls.settings[sequence, TYPICAL_P], fewest, keys)
            if masked:
                record_mask(controls.masks[slots[-1]], shortlist, ids)

        # The best keys, which are scores with noise, are the draws.
        output_length = sequences.forced[sequence] + sequences.step[sequence]
        for i in range(count):
            keys[i] = x[i]
            if sampled and x[i] > -np.inf:
                keys[i] += gumbel(sequences.seed[sequence], ids[i], output_length, sequences.beam[sequence])

        for draw in range(min(wanted, count)):
            best = 0
            for i in range(count):
                if keys[i] > keys[best]:
                    best = i
            logprob = row_logits[ids[best]] - peak - log_total
            candidates.key[row, draw] = keys[best] + sequences.score[sequence]
            score = x[best] if has_beams else logprob
            candidates.score[row, draw] = score + sequences.score[sequence]
            candidates.token[row, draw] = ids[best]
            candidates.logprob[row, draw] = logprob
            candidates.ends[row, draw] = ids[best] == sequences.stop[sequence]
            keys[best] = -np.inf
        if controls is not None and sequences.controlled[sequence]:
            mark_ends(candidates.ends[row], candidates.token[row], controls, sequence, slots)


def sample_candidates(
    logits: Tensor, sequences: SequenceState, rows: Tensor, controls: Controls | None = None
) -> Candidates:
    key, score, logprob = np.full((3, len(rows), CANDIDATES), -np.inf, np.float32)
    token, ends = np.zeros((2, *key.shape), np.int32)
    candidates = Candidates._make([key, score, token, logprob, ends])
    control_arrays = arrays(controls) if controls else None
    sample_candidates_rows(
        candidates, np.ascontiguousarray(logits.numpy()), arrays(sequences), rows.numpy(), control_arrays
    )
    return Candidates._make(map(torch.from_numpy, candidates))
