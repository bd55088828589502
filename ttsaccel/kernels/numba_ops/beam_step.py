"""Numba kernel for `reference.beam_step`."""

from typing import Any

import numpy as np
from torch import Tensor

from ttsaccel.kernels import state
from ttsaccel.kernels.numba_ops.jit import Array, arrays, kernel


@kernel
def take_best(values: Array) -> tuple[int, int, float]:
    """Removes the first highest of [beams, candidates], and returns its place and value."""
    beam = 0
    candidate = 0
    for b in range(values.shape[0]):
        for c in range(values.shape[1]):
            if values[b, c] > values[beam, candidate]:
                beam = b
                candidate = c
    value = values[beam, candidate]
    values[beam, candidate] = -np.inf
    return beam, candidate, value


@kernel
def inherit(table: Array, group: Array, parents: Array, start: int, end: int) -> None:
    """Give each sequence of a group its parent's columns `start` to `end` of a table."""
    old = np.empty((len(group), end - start), np.int32)
    for beam, sequence in enumerate(group):
        for i in range(start, end):
            old[beam, i - start] = table[sequence, i]
    for beam, sequence in enumerate(group):
        for i in range(start, end):
            table[sequence, i] = old[parents[beam], i - start]


@kernel
def draw(candidates: Any, row: int, beams: int, draws: int, diversity: float) -> Array:
    """Draw the best keys of a request's rows, which start at `row`.

    Returns what the drawn candidates are ranked by, [beams, draws], with -inf for the others.
    """
    keys = candidates.key[row : row + beams].copy()
    rank_scores = np.full((beams, draws), -np.inf, np.float32)
    for beam in range(beams):
        for candidate in range(draws):
            keys[beam, candidate] -= diversity * np.float32(candidate)
    for _ in range(draws):
        beam, candidate, key = take_best(keys)
        if key > -np.inf:
            rank_scores[beam, candidate] = candidates.score[row + beam, candidate] - diversity * np.float32(candidate)
    return rank_scores


@kernel
def add_to_pool(pool: Array, group: Array, final_score: float) -> None:
    """Replace the worst of a request's finished hypotheses, if this one is better."""
    worst = group[0]
    for sequence in group:
        if pool[sequence] < pool[worst]:
            worst = sequence
    pool[worst] = max(pool[worst], final_score)


@kernel
def is_settled(sequences: Any, group: Array, best: float, best_live: float, divisor: float) -> bool:
    """Return whether a request's pool of finished hypotheses can no longer be improved."""
    leader = group[0]
    bound = best_live if sequences.live_bound[leader] else best
    all_beat_bound = True
    ahead = 0
    for sequence in group:
        all_beat_bound &= sequences.pool[sequence] >= bound / divisor
        ahead += sequences.pool[sequence] > best_live
    # With no length penalty a score can only fall, so no live beam can catch up.
    return all_beat_bound or (ahead >= sequences.enough[leader] and sequences.length_penalty[leader] == 0)


@kernel
def beam_step_rows(candidates: Any, sequences: Any, rows: Array) -> None:
    """A request's first sequence, its leader, does the work for all its beams."""
    for row, leader in enumerate(rows):
        if sequences.beam[leader] != 0 or sequences.status[leader] != state.RUNNING:
            continue
        beams = sequences.beams[leader]
        step = sequences.step[leader]
        draws = sequences.draws[leader]
        group = rows[row : row + beams]
        divisor = np.float32(step + 1) ** sequences.length_penalty[leader]
        rank_scores = draw(candidates, row, beams, draws, sequences.diversity[leader])

        log = sequences.log[:, step % state.LOG_STEPS]
        for sequence in group:
            log[sequence] = 0
            log[sequence, state.SCORE] = -np.inf
            log[sequence, state.END_SCORE] = -np.inf

        # An ending among the first `beams` finishes a hypothesis, and the first `beams` others go on.
        parents = np.zeros(beams, np.int64)
        filled = 0
        best = np.float32(-np.inf)
        best_live = np.float32(-np.inf)
        for rank in range(draws):
            beam, candidate, rank_score = take_best(rank_scores)
            if rank_score == -np.inf:
                break
            token = candidates.token[row + beam, candidate]
            logprob = candidates.logprob[row + beam, candidate]
            score = candidates.score[row + beam, candidate]
            ends = candidates.ends[row + beam, candidate]
            best = max(best, score)
            if ends and rank < beams:
                entry = log[group[rank]]
                entry[state.END_TOKEN] = token
                entry[state.END_PARENT] = beam
                entry[state.END_LOGPROB] = logprob
                entry[state.END_SCORE] = score / divisor
                add_to_pool(sequences.pool, group, score / divisor)
            elif not ends and filled < beams:
                entry = log[group[filled]]
                entry[state.TOKEN] = token
                entry[state.PARENT] = beam
                entry[state.LOGPROB] = logprob
                entry[state.SCORE] = score
                parents[filled] = beam
                filled += 1
                best_live = max(best_live, score)

        status = state.AT_LIMIT if step + 1 == sequences.limit[leader] else state.RUNNING
        if filled == 0 or is_settled(sequences, group, best, best_live, divisor):
            status = state.STOPPED if best > -np.inf else state.FAILED
        if beams > 1:
            prefilled = np.int64(sequences.prefilled[leader])
            inherit(sequences.slot_table, group, parents, prefilled, prefilled + step + 1)
            inherit(sequences.seen, group, parents, np.int64(0), sequences.seen.shape[1])
        for sequence in group:
            token = np.int32(log[sequence, state.TOKEN])
            sequences.seen[sequence, token >> 5] |= np.int32(1 << (token & 31))
            sequences.token[sequence] = token
            sequences.score[sequence] = log[sequence, state.SCORE]
            sequences.step[sequence] = step + 1
            sequences.status[sequence] = status


def beam_step(candidates: state.Candidates, sequences: state.SequenceState, rows: Tensor) -> None:
    beam_step_rows(arrays(candidates), arrays(sequences), rows.numpy())
