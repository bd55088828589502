"""Numba twin of `plain.beam_step`."""

from typing import Any

import numpy as np
from torch import Tensor

from ttsaccel.kernels import state
from ttsaccel.kernels.numba_ops.jit import Array, arrays, kernel


@kernel
def take_best(values: Array) -> tuple[int, int, float]:
    """Removes the first highest of [beams, candidates], and returns its place and value."""
    beam, offer = 0, 0
    for b in range(values.shape[0]):
        for c in range(values.shape[1]):
            if values[b, c] > values[beam, offer]:
                beam, offer = b, c
    value, values[beam, offer] = values[beam, offer], -np.inf
    return beam, offer, value


@kernel
def inherit(table: Array, group: Array, parents: Array, start: int, end: int) -> None:
    old = np.empty((len(group), end - start), np.int32)
    for beam, lane in enumerate(group):
        for i in range(start, end):
            old[beam, i - start] = table[lane, i]
    for beam, lane in enumerate(group):
        for i in range(start, end):
            table[lane, i] = old[parents[beam], i - start]


@kernel
def beam_step_rows(offers: Any, lanes: Any, rows: Array) -> None:
    for row, leader in enumerate(rows):
        if lanes.beam[leader] != 0 or lanes.status[leader] != state.RUNNING:
            continue
        beams, step = lanes.beams[leader], lanes.step[leader]
        group, draws = rows[row : row + beams], lanes.draws[leader]
        divisor = np.float32(step + 1) ** lanes.length_penalty[leader]
        keys, scores = (offers.key[row : row + beams].copy(), np.full((beams, draws), -np.inf, np.float32))
        for beam in range(beams):
            for offer in range(draws):
                keys[beam, offer] -= lanes.diversity[leader] * np.float32(offer)
        for _ in range(draws):
            beam, offer, key = take_best(keys)
            if key > -np.inf:
                scores[beam, offer] = offers.score[row + beam, offer] - lanes.diversity[leader] * np.float32(offer)

        log = lanes.log[:, step % state.LOG_STEPS]
        for lane in group:
            log[lane] = 0
            log[lane, state.SCORE] = log[lane, state.END_SCORE] = -np.inf
        parents, filled = np.zeros(beams, np.int64), 0
        best = best_live = np.float32(-np.inf)
        for rank in range(draws):
            beam, offer, merit = take_best(scores)
            if merit == -np.inf:
                break
            token, logprob = offers.token[row + beam, offer], offers.logprob[row + beam, offer]
            score, ends = offers.score[row + beam, offer], offers.ends[row + beam, offer]
            best = max(best, score)
            if ends and rank < beams:
                entry = log[group[rank]]
                entry[state.END_TOKEN], entry[state.END_PARENT] = token, beam
                entry[state.END_LOGPROB], entry[state.END_SCORE] = logprob, score / divisor
                worst = leader
                for lane in group:
                    worst = lane if lanes.pool[lane] < lanes.pool[worst] else worst
                lanes.pool[worst] = max(lanes.pool[worst], score / divisor)
            elif not ends and filled < beams:
                entry, parents[filled] = log[group[filled]], beam
                entry[state.TOKEN], entry[state.PARENT] = token, beam
                entry[state.LOGPROB], entry[state.SCORE] = logprob, score
                filled, best_live = filled + 1, max(best_live, score)

        full, ahead = True, 0
        for lane in group:
            full &= lanes.pool[lane] >= (best_live if lanes.live_bound[leader] else best) / divisor
            ahead += lanes.pool[lane] > best_live
        status = state.AT_LIMIT if step + 1 == lanes.limit[leader] else state.RUNNING
        if full or filled == 0 or (ahead >= lanes.enough[leader] and lanes.length_penalty[leader] == 0):
            status = state.STOPPED if best > -np.inf else state.FAILED
        if beams > 1:
            prefilled = np.int64(lanes.prefilled[leader])
            inherit(lanes.history, group, parents, prefilled, prefilled + step + 1)
            inherit(lanes.seen, group, parents, np.int64(0), lanes.seen.shape[1])
        for lane in group:
            token = np.int32(log[lane, state.TOKEN])
            lanes.seen[lane, token >> 5] |= np.int32(1 << (token & 31))
            lanes.token[lane], lanes.score[lane] = token, log[lane, state.SCORE]
            lanes.step[lane], lanes.status[lane] = step + 1, status


def beam_step(offers: state.Candidates, lanes: state.SequenceState, rows: Tensor) -> None:
    beam_step_rows(arrays(offers), arrays(lanes), rows.numpy())
