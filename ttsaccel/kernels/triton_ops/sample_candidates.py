"""Triton twin of `plain.sample_candidates`. One program a row, and no sort: thresholds come by bisection.

Top-k's survivors move to a short list, so top-p, the noise and the draws cost little. A row that
uses no controls branches around them, so one kernel and one graph serve any batch.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels import controls as c
from ttsaccel.kernels import state
from ttsaccel.kernels.triton_ops.filters import LOWEST, NONE, keep_typical, ordinal, penalise, threshold
from ttsaccel.kernels.triton_ops.logits_processors import add_rules, count_output, mark_ends, narrow, record_mask

RUNNING, CANDIDATES = tl.constexpr(state.RUNNING), tl.constexpr(state.CANDIDATES)
TYPICAL_P, MASKED, SETTINGS = tl.constexpr(c.TYPICAL_P), tl.constexpr(c.MASKED), tl.constexpr(c.SETTINGS)
MAX_RULES, RULE_LENGTH = tl.constexpr(c.MAX_RULES), tl.constexpr(c.RULE_LENGTH)


@triton.jit
def gumbel(seed: tl.tensor, token: tl.tensor, step: tl.tensor, beam: tl.tensor) -> tl.tensor:
    zero = (token * 0).to(tl.uint32)
    bits, _, _, _ = tl.philox(seed, token.to(tl.uint32), zero + step.to(tl.uint32), zero + beam.to(tl.uint32), zero)
    uniform = ((bits >> 9).to(tl.float32) + 0.5) * 2.0**-23
    return -tl.log(-tl.log(uniform))


@triton.jit
def sample_candidates_kernel(
    Key: tl.tensor, Score: tl.tensor, Token: tl.tensor, Logprob: tl.tensor, Ends: tl.tensor,
    Settings: tl.tensor, Bias: tl.tensor, Rules: tl.tensor, Amounts: tl.tensor, Fed: tl.tensor,
    Masks: tl.tensor, Logits: tl.tensor, Scratch: tl.tensor, Ids: tl.tensor, Rows: tl.tensor,
    Status: tl.tensor, Beam: tl.tensor, Beams: tl.tensor, Draws: tl.tensor, Stop: tl.tensor,
    Controlled: tl.tensor, Forced: tl.tensor, Step: tl.tensor, Prefilled: tl.tensor,
    Latest: tl.tensor, TopK: tl.tensor, Seed: tl.tensor, Temperature: tl.tensor, TopP: tl.tensor,
    Penalty: tl.tensor, Running: tl.tensor, Seen: tl.tensor, History: tl.tensor,
    logits_stride: tl.tensor, VOCAB: tl.constexpr, WORDS: tl.constexpr, CONTEXT: tl.constexpr,
    STRIDE: tl.constexpr, BLOCK: tl.constexpr, SHORT: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0)
    lane = tl.load(Rows + row)
    place = tl.arange(0, CANDIDATES)
    keys = tl.full((CANDIDATES,), NONE, tl.float32)
    if tl.load(Status + lane) == RUNNING:
        logits, ids = Logits + row * logits_stride, Ids + row * STRIDE
        values = Scratch + row * 2 * STRIDE  # every token's; later the short list's keys
        short = values + STRIDE
        beams, temperature = tl.load(Beams + lane), tl.load(Temperature + lane)
        forked, sampled = beams > 1, temperature > 0
        wanted, fewest = tl.load(Draws + lane), tl.where(forked, 2, 1)
        step, controlled = tl.load(Step + lane), tl.load(Controlled + lane) != 0
        at, length = tl.load(Prefilled + lane) + step, tl.load(Forced + lane) + step
        settings, history = Settings + lane * SETTINGS, History + lane * CONTEXT
        rules = Rules + lane * (MAX_RULES * RULE_LENGTH)

        tops, sums = tl.full((BLOCK,), -1e30, tl.float32), tl.zeros((BLOCK,), tl.float32)
        for start in range(0, VOCAB, BLOCK):
            i = start + tl.arange(0, BLOCK)
            x = tl.load(logits + i, i < VOCAB, NONE)
            new_tops = tl.maximum(tops, x)
            sums, tops = sums * tl.exp(tops - new_tops) + tl.exp(x - new_tops), new_tops
        peak = tl.max(tops, 0)
        log_total = tl.log(tl.sum(sums * tl.exp(tops - peak), 0))
        healthy = tl.abs(log_total) < float("inf")  # false for NaN

        penalty, top_p, seen = tl.load(Penalty + lane), tl.load(TopP + lane), Seen + lane * WORDS
        temperature = tl.where(sampled, temperature, 1.0)
        if controlled:  # `ids` holds each token's count for now
            tl.store(Fed + tl.load(history + at), tl.load(Latest + lane))
            for start in range(0, STRIDE, BLOCK):
                i = start + tl.arange(0, BLOCK)
                x = tl.load(logits + i, i < VOCAB, NONE)
                x = tl.where(forked, x - peak - log_total, x) + tl.load(Bias + lane * VOCAB + i, i < VOCAB, 0.0)
                tl.store(values + i, tl.where(healthy, x, NONE), i < STRIDE)
                tl.store(ids + i, 0, i < STRIDE)
            tl.debug_barrier()
            add_rules(values, settings, rules, Amounts + lane * MAX_RULES, Fed, history, at, step)
            top_p = count_output(ids, settings, Fed, history, at, length, top_p, SHORT)
            tl.debug_barrier()
            top = narrow(values, ids, settings, seen, penalty, temperature, forked, VOCAB, STRIDE, BLOCK)
        else:
            tops = tl.full((BLOCK,), NONE, tl.float32)
            for start in range(0, VOCAB, BLOCK):
                i = start + tl.arange(0, BLOCK)
                x = tl.load(logits + i, i < VOCAB, NONE)
                x = penalise(tl.where(forked, x - peak - log_total, x), i, seen, penalty, VOCAB)
                x = tl.where(healthy, x / temperature, NONE)
                tops = tl.maximum(tops, x)
                tl.store(values + i, x, i < STRIDE)
            top = tl.max(tops, 0)
        tl.debug_barrier()  # threads go on to read what others wrote

        top_k, masked = tl.load(TopK + lane), tl.load(settings + MASKED, controlled, 0.0) > 0
        top_k = tl.where(top_k > 0, tl.maximum(top_k, fewest), VOCAB)
        top_k = tl.where(sampled, top_k, tl.where(masked, VOCAB, wanted))  # a mask needs every survivor listed
        lowest = tl.full((), LOWEST, tl.int32)
        if top_k == 1:
            lowest = tl.maximum(ordinal(top), lowest)
        elif top_k < VOCAB:
            lowest = threshold(values, STRIDE, top, top_k.to(tl.float32), None, False, BLOCK)
        count, masses = tl.zeros((), tl.int32), tl.zeros((BLOCK,), tl.float32)
        for start in range(0, STRIDE, BLOCK):
            i = start + tl.arange(0, BLOCK)
            x = tl.load(values + i, i < STRIDE, NONE)
            kept = ordinal(x) >= lowest
            to = count + tl.cumsum(kept.to(tl.int32), 0) - 1
            tl.store(short + to, x, kept)
            tl.store(ids + to, i, kept)
            count += tl.sum(kept.to(tl.int32), 0)
            masses += tl.where(kept, tl.exp(x - top), 0.0)
        tl.debug_barrier()

        if sampled & (top_p < 1):
            need = tl.maximum(top_p * tl.sum(masses, 0), 0.5)  # the top value's mass is 1
            lowest = threshold(short, count, top, need, None, True, SHORT)
            if forked:
                lowest = tl.minimum(lowest, threshold(short, count, top, 2.0, None, False, SHORT))
        typical_p = tl.load(settings + TYPICAL_P, controlled, 0.0)
        if sampled & (typical_p > 0) & (count > 0):
            tl.debug_barrier()
            keep_typical(short, count, top, lowest, typical_p, forked, SHORT)
        seed, beam = tl.load(Seed + lane), tl.load(Beam + lane)
        for start in range(0, count, SHORT):
            j = start + tl.arange(0, SHORT)
            key = tl.load(short + j, j < count, NONE)
            noise = tl.where(sampled, gumbel(seed, tl.load(ids + j, j < count, 0), length, beam), 0.0)
            tl.store(values + j, tl.where(ordinal(key) >= lowest, key + noise, NONE), j < count)
        tl.debug_barrier()
        if masked:
            record_mask(Masks + tl.load(history + at).to(tl.int64) * WORDS, values, ids, count, WORDS, SHORT)

        # Each draw is the best key that ranks after the one before; ties go to the lower id.
        chosen = tl.zeros((CANDIDATES,), tl.int32)
        last, last_at = tl.full((), float("inf"), tl.float32), tl.zeros((), tl.int32)
        for draw in range(0, wanted):
            best, best_at = tl.full((), NONE, tl.float32), tl.zeros((), tl.int32)
            for start in range(0, count, SHORT):
                j = start + tl.arange(0, SHORT)
                key = tl.load(values + j, j < count, NONE)
                key = tl.where((key < last) | ((key == last) & (j > last_at)), key, NONE)
                here, here_at = tl.max(key, 0, return_indices=True)
                best_at = tl.where(here > best, start + here_at, best_at)
                best = tl.maximum(best, here)
            keys = tl.where(place == draw, best, keys)
            chosen = tl.where(place == draw, best_at, chosen)
            last, last_at = best, best_at

        offered, running = keys > NONE, tl.load(Running + lane)
        token = tl.load(ids + chosen, offered, 0)
        logprob = tl.load(logits + token) - peak - log_total
        score = tl.where(forked, tl.load(short + chosen, offered, NONE), logprob)
        tl.store(Score + row * CANDIDATES + place, score + running)
        tl.store(Token + row * CANDIDATES + place, token)
        tl.store(Logprob + row * CANDIDATES + place, logprob)
        ends = (token == tl.load(Stop + lane)).to(tl.int32)
        if controlled:
            ends = mark_ends(ends, token, settings, rules, Fed, history, at)
        tl.store(Ends + row * CANDIDATES + place, ends)
        keys += running
    tl.store(Key + row * CANDIDATES + place, keys)


def sample_candidates(
    logits: Tensor, lanes: state.SequenceState, rows: Tensor, controls: c.Controls
) -> state.Candidates:
    count, vocab = logits.shape
    stride = 16 * triton.cdiv(vocab, 16)  # for wide loads
    offers = state.Candidates.empty(count, logits.device)
    scratch = logits.new_empty(count, 2, stride)
    ids = logits.new_empty(count, stride, dtype=torch.int32)
    block = min(2048, triton.next_power_of_2(stride))
    sample_candidates_kernel[(count,)](
        *offers, *controls, logits, scratch, ids, rows, lanes.status, lanes.beam, lanes.beams,
        lanes.draws, lanes.stop, lanes.controlled, lanes.forced, lanes.step, lanes.prefilled,
        lanes.token, lanes.top_k, lanes.seed, lanes.temperature, lanes.top_p, lanes.penalty,
        lanes.score, lanes.seen, lanes.history, logits.stride(0), vocab, lanes.seen.shape[1],
        lanes.history.shape[1], stride, block, min(block, 256), num_warps=8, enable_fp_fusion=False,
    )  # fmt: skip
    return offers
