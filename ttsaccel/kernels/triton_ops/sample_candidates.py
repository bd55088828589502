"""Triton kernel for `reference.sample_candidates`. One program a row, and no sort: thresholds come by bisection.

Top-k's survivors move to a shortlist, so top-p, the noise and the draws cost little. A row that
uses no controls branches around them, so one kernel and one graph serve any batch.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels import controls as c
from ttsaccel.kernels import state
from ttsaccel.kernels.triton_ops.filters import LOWEST, NONE, keep_typical, ordinal, penalise, threshold
from ttsaccel.kernels.triton_ops.logits_processors import (
    add_rules,
    count_output,
    mark_ends,
    process_logits,
    record_mask,
)

RUNNING = tl.constexpr(state.RUNNING)
CANDIDATES = tl.constexpr(state.CANDIDATES)
TYPICAL_P = tl.constexpr(c.TYPICAL_P)
MASKED = tl.constexpr(c.MASKED)
SETTINGS = tl.constexpr(c.SETTINGS)
MAX_RULES = tl.constexpr(c.MAX_RULES)
RULE_LENGTH = tl.constexpr(c.RULE_LENGTH)


@triton.jit
def gumbel(seed: tl.tensor, token: tl.tensor, step: tl.tensor, beam: tl.tensor) -> tl.tensor:
    zero = (token * 0).to(tl.uint32)
    bits, _, _, _ = tl.philox(seed, token.to(tl.uint32), zero + step.to(tl.uint32), zero + beam.to(tl.uint32), zero)
    uniform = ((bits >> 9).to(tl.float32) + 0.5) * 2.0**-23
    return -tl.log(-tl.log(uniform))


@triton.jit
def log_sum_exp(Logits: tl.tensor, VOCAB: tl.constexpr, BLOCK: tl.constexpr) -> tl.tuple:
    """Return the highest logit, and the logarithm of the sum of exp(logit - highest)."""
    tops = tl.full((BLOCK,), -1e30, tl.float32)
    sums = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, VOCAB, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(Logits + i, i < VOCAB, NONE)
        new_tops = tl.maximum(tops, x)
        sums = sums * tl.exp(tops - new_tops) + tl.exp(x - new_tops)
        tops = new_tops
    peak = tl.max(tops, 0)
    return peak, tl.log(tl.sum(sums * tl.exp(tops - peak), 0))


@triton.jit
def fill_shortlist(
    Shortlist: tl.tensor,
    Ids: tl.tensor,
    Values: tl.tensor,
    lowest: tl.tensor,
    top: tl.tensor,
    STRIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tuple:
    """List the values from the ordinal `lowest` up, with their ids. Return their count, and their mass in parts."""
    count = tl.zeros((), tl.int32)
    masses = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, STRIDE, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(Values + i, i < STRIDE, NONE)
        kept = ordinal(x) >= lowest
        place = count + tl.cumsum(kept.to(tl.int32), 0) - 1
        tl.store(Shortlist + place, x, kept)
        tl.store(Ids + place, i, kept)
        count += tl.sum(kept.to(tl.int32), 0)
        masses += tl.where(kept, tl.exp(x - top), 0.0)
    return count, masses


@triton.jit
def best_keys(Keys: tl.tensor, count: tl.tensor, wanted: tl.tensor, BLOCK: tl.constexpr) -> tl.tuple:
    """Return the `wanted` best of `count` keys, and their places. Ties go to the lower place."""
    rank = tl.arange(0, CANDIDATES)
    keys = tl.full((CANDIDATES,), NONE, tl.float32)
    places = tl.zeros((CANDIDATES,), tl.int32)
    last = tl.full((), float("inf"), tl.float32)
    last_place = tl.zeros((), tl.int32)
    for draw in range(0, wanted):  # each is the best key that ranks after the one before
        best = tl.full((), NONE, tl.float32)
        best_place = tl.zeros((), tl.int32)
        for start in range(0, count, BLOCK):
            j = start + tl.arange(0, BLOCK)
            key = tl.load(Keys + j, j < count, NONE)
            key = tl.where((key < last) | ((key == last) & (j > last_place)), key, NONE)
            block_best, offset = tl.max(key, 0, return_indices=True)
            best_place = tl.where(block_best > best, start + offset, best_place)
            best = tl.maximum(best, block_best)
        keys = tl.where(rank == draw, best, keys)
        places = tl.where(rank == draw, best_place, places)
        last = best
        last_place = best_place
    return keys, places


@triton.jit
def sample_candidates_kernel(
    Key: tl.tensor,
    Score: tl.tensor,
    Token: tl.tensor,
    Logprob: tl.tensor,
    Ends: tl.tensor,
    Settings: tl.tensor,
    Bias: tl.tensor,
    Rules: tl.tensor,
    Amounts: tl.tensor,
    Fed: tl.tensor,
    Masks: tl.tensor,
    Logits: tl.tensor,
    Scratch: tl.tensor,
    Ids: tl.tensor,
    Rows: tl.tensor,
    Status: tl.tensor,
    Beam: tl.tensor,
    Beams: tl.tensor,
    Draws: tl.tensor,
    Stop: tl.tensor,
    Controlled: tl.tensor,
    Forced: tl.tensor,
    Step: tl.tensor,
    Prefilled: tl.tensor,
    Latest: tl.tensor,
    TopK: tl.tensor,
    Seed: tl.tensor,
    Temperature: tl.tensor,
    TopP: tl.tensor,
    Penalty: tl.tensor,
    BeamScore: tl.tensor,
    Seen: tl.tensor,
    SlotTable: tl.tensor,
    logits_stride: tl.tensor,
    VOCAB: tl.constexpr,
    WORDS: tl.constexpr,
    CONTEXT: tl.constexpr,
    STRIDE: tl.constexpr,
    BLOCK: tl.constexpr,
    SHORT: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    sequence = tl.load(Rows + row)
    place = tl.arange(0, CANDIDATES)
    keys = tl.full((CANDIDATES,), NONE, tl.float32)
    if tl.load(Status + sequence) == RUNNING:
        logits = Logits + row * logits_stride
        ids = Ids + row * STRIDE
        values = Scratch + row * 2 * STRIDE  # every token's; later the shortlist's keys
        shortlist = values + STRIDE
        beams = tl.load(Beams + sequence)
        temperature = tl.load(Temperature + sequence)
        has_beams = beams > 1
        sampled = temperature > 0
        wanted = tl.load(Draws + sequence)
        fewest = tl.where(has_beams, 2, 1)
        step = tl.load(Step + sequence)
        controlled = tl.load(Controlled + sequence) != 0
        index = tl.load(Prefilled + sequence) + step
        output_length = tl.load(Forced + sequence) + step
        settings = Settings + sequence * SETTINGS
        slot_table = SlotTable + sequence * CONTEXT
        rules = Rules + sequence * (MAX_RULES * RULE_LENGTH)

        peak, log_total = log_sum_exp(logits, VOCAB, BLOCK)
        healthy = tl.abs(log_total) < float("inf")  # false for NaN

        # Scores: biases, penalties and the temperature.
        penalty = tl.load(Penalty + sequence)
        top_p = tl.load(TopP + sequence)
        seen = Seen + sequence * WORDS
        temperature = tl.where(sampled, temperature, 1.0)
        if controlled:  # `ids` holds each token's count for now
            tl.store(Fed + tl.load(slot_table + index), tl.load(Latest + sequence))
            for start in range(0, STRIDE, BLOCK):
                i = start + tl.arange(0, BLOCK)
                x = tl.load(logits + i, i < VOCAB, NONE)
                x = tl.where(has_beams, x - peak - log_total, x)
                x += tl.load(Bias + sequence * VOCAB + i, i < VOCAB, 0.0)
                tl.store(values + i, tl.where(healthy, x, NONE), i < STRIDE)
                tl.store(ids + i, 0, i < STRIDE)
            tl.debug_barrier()
            add_rules(values, settings, rules, Amounts + sequence * MAX_RULES, Fed, slot_table, index, step)
            top_p = count_output(ids, settings, Fed, slot_table, index, output_length, top_p, SHORT)
            tl.debug_barrier()
            top = process_logits(values, ids, settings, seen, penalty, temperature, has_beams, VOCAB, STRIDE, BLOCK)
        else:
            tops = tl.full((BLOCK,), NONE, tl.float32)
            for start in range(0, VOCAB, BLOCK):
                i = start + tl.arange(0, BLOCK)
                x = tl.load(logits + i, i < VOCAB, NONE)
                x = tl.where(has_beams, x - peak - log_total, x)
                x = penalise(x, i, seen, penalty, VOCAB)
                x = tl.where(healthy, x / temperature, NONE)
                tops = tl.maximum(tops, x)
                tl.store(values + i, x, i < STRIDE)
            top = tl.max(tops, 0)
        tl.debug_barrier()  # threads go on to read what others wrote

        # Top-k makes the shortlist. Without sampling, it only has to hold the draws.
        top_k = tl.load(TopK + sequence)
        masked = tl.load(settings + MASKED, controlled, 0.0) > 0
        top_k = tl.where(top_k > 0, tl.maximum(top_k, fewest), VOCAB)
        greedy_k = tl.where(masked, VOCAB, wanted)  # a mask needs every survivor listed
        top_k = tl.where(sampled, top_k, greedy_k)
        lowest = tl.full((), LOWEST, tl.int32)
        if top_k == 1:
            lowest = tl.maximum(ordinal(top), lowest)
        elif top_k < VOCAB:
            lowest = threshold(values, STRIDE, top, top_k.to(tl.float32), None, False, BLOCK)
        count, masses = fill_shortlist(shortlist, ids, values, lowest, top, STRIDE, BLOCK)
        tl.debug_barrier()

        # Top-p and typical sampling, and then noise on what they keep.
        if sampled & (top_p < 1):
            need = tl.maximum(top_p * tl.sum(masses, 0), 0.5)  # the top value's mass is 1
            lowest = threshold(shortlist, count, top, need, None, True, SHORT)
            if has_beams:
                lowest = tl.minimum(lowest, threshold(shortlist, count, top, 2.0, None, False, SHORT))
        typical_p = tl.load(settings + TYPICAL_P, controlled, 0.0)
        if sampled & (typical_p > 0) & (count > 0):
            tl.debug_barrier()
            keep_typical(shortlist, count, top, lowest, typical_p, has_beams, SHORT)
        seed = tl.load(Seed + sequence)
        beam = tl.load(Beam + sequence)
        for start in range(0, count, SHORT):
            j = start + tl.arange(0, SHORT)
            key = tl.load(shortlist + j, j < count, NONE)
            listed = tl.load(ids + j, j < count, 0)
            noise = tl.where(sampled, gumbel(seed, listed, output_length, beam), 0.0)
            tl.store(values + j, tl.where(ordinal(key) >= lowest, key + noise, NONE), j < count)
        tl.debug_barrier()
        if masked:
            slot = tl.load(slot_table + index).to(tl.int64)
            record_mask(Masks + slot * WORDS, values, ids, count, WORDS, SHORT)

        keys, chosen = best_keys(values, count, wanted, SHORT)
        drawn = keys > NONE
        beam_score = tl.load(BeamScore + sequence)
        token = tl.load(ids + chosen, drawn, 0)
        logprob = tl.load(logits + token) - peak - log_total
        score = tl.where(has_beams, tl.load(shortlist + chosen, drawn, NONE), logprob)
        tl.store(Score + row * CANDIDATES + place, score + beam_score)
        tl.store(Token + row * CANDIDATES + place, token)
        tl.store(Logprob + row * CANDIDATES + place, logprob)
        ends = (token == tl.load(Stop + sequence)).to(tl.int32)
        if controlled:
            ends = mark_ends(ends, token, settings, rules, Fed, slot_table, index)
        tl.store(Ends + row * CANDIDATES + place, ends)
        keys += beam_score
    tl.store(Key + row * CANDIDATES + place, keys)


def sample_candidates(
    logits: Tensor, sequences: state.SequenceState, rows: Tensor, controls: c.Controls | None
) -> state.Candidates:
    assert controls is not None  # each row skips them for itself, so Triton's backends always pass them
    count, vocab = logits.shape
    stride = 16 * triton.cdiv(vocab, 16)  # for wide loads
    candidates = state.Candidates.empty(count, logits.device)
    scratch = logits.new_empty(count, 2, stride)
    ids = logits.new_empty(count, stride, dtype=torch.int32)
    block = min(2048, triton.next_power_of_2(stride))
    sample_candidates_kernel[(count,)](
        *candidates,
        *controls,
        logits,
        scratch,
        ids,
        rows,
        sequences.status,
        sequences.beam,
        sequences.beams,
        sequences.draws,
        sequences.stop,
        sequences.controlled,
        sequences.forced,
        sequences.step,
        sequences.prefilled,
        sequences.token,
        sequences.top_k,
        sequences.seed,
        sequences.temperature,
        sequences.top_p,
        sequences.penalty,
        sequences.score,
        sequences.seen,
        sequences.slot_table,
        logits.stride(0),
        vocab,
        sequences.seen.shape[1],
        sequences.slot_table.shape[1],
        stride,
        block,
        min(block, 256),
        num_warps=8,
        enable_fp_fusion=False,
    )
    return candidates
