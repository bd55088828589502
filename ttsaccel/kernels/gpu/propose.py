"""Triton twin of `plain.propose`. One program a row, and no sort: thresholds come by bisection.

Top-k's survivors move to a short list, so top-p, the noise and the draws cost little.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels import state

RUNNING, CANDIDATES = tl.constexpr(state.RUNNING), tl.constexpr(state.CANDIDATES)
NONE = tl.constexpr(-float("inf"))


@triton.jit
def ordinal(x: tl.tensor) -> tl.tensor:
    """Floats as int32 in the same order."""
    bits = x.to(tl.int32, bitcast=True)
    return tl.where(bits < 0, -(bits & 0x7FFFFFFF), bits)


@triton.jit
def threshold(
    Values: tl.tensor, count: tl.tensor, top: tl.tensor, need: tl.tensor, BY_MASS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """An ordinal that keeps the fewest top values whose number, or mass, reaches `need`."""
    low, high = tl.full((), -0x7F7FFFFF, tl.int64), ordinal(top).to(tl.int64)
    while low < high:
        middle = (low + high + 1) >> 1
        found = tl.zeros((BLOCK,), tl.float32)
        for start in range(0, count, BLOCK):
            i = start + tl.arange(0, BLOCK)
            x = tl.load(Values + i, i < count, NONE)
            if BY_MASS:
                found += tl.where(ordinal(x) >= middle.to(tl.int32), tl.exp(x - top), 0.0)
            else:
                found += tl.where(ordinal(x) >= middle.to(tl.int32), 1.0, 0.0)
        total = tl.sum(found, 0)
        low = tl.where(total >= need, middle, low)
        high = tl.where(total > need, high, tl.where(total == need, middle, middle - 1))
    return low.to(tl.int32)


@triton.jit
def gumbel(seed: tl.tensor, token: tl.tensor, step: tl.tensor, beam: tl.tensor) -> tl.tensor:
    zero = (token * 0).to(tl.uint32)
    bits, _, _, _ = tl.philox(seed, token.to(tl.uint32), zero + step.to(tl.uint32), zero + beam.to(tl.uint32), zero)
    uniform = ((bits >> 9).to(tl.float32) + 0.5) * 2.0**-23
    return -tl.log(-tl.log(uniform))


@triton.jit
def propose_kernel(
    Key: tl.tensor, Score: tl.tensor, Token: tl.tensor, Logprob: tl.tensor, Logits: tl.tensor,
    Scratch: tl.tensor, Ids: tl.tensor, Rows: tl.tensor, Status: tl.tensor, Beam: tl.tensor,
    Beams: tl.tensor, Step: tl.tensor, TopK: tl.tensor, Seed: tl.tensor, Temperature: tl.tensor,
    TopP: tl.tensor, Penalty: tl.tensor, Running: tl.tensor, Seen: tl.tensor,
    logits_stride: tl.tensor, VOCAB: tl.constexpr, STRIDE: tl.constexpr, BLOCK: tl.constexpr,
    SHORT: tl.constexpr,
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
        wanted, fewest = tl.where(forked, 2 * beams, 1), tl.where(forked, 2, 1)

        tops, sums = tl.full((BLOCK,), -1e30, tl.float32), tl.zeros((BLOCK,), tl.float32)
        for start in range(0, VOCAB, BLOCK):
            i = start + tl.arange(0, BLOCK)
            x = tl.load(logits + i, i < VOCAB, NONE)
            new_tops = tl.maximum(tops, x)
            sums, tops = sums * tl.exp(tops - new_tops) + tl.exp(x - new_tops), new_tops
        peak = tl.max(tops, 0)
        log_total = tl.log(tl.sum(sums * tl.exp(tops - peak), 0))
        healthy = tl.abs(log_total) < float("inf")  # false for NaN

        penalty, tops = tl.load(Penalty + lane), tl.full((BLOCK,), NONE, tl.float32)
        for start in range(0, VOCAB, BLOCK):
            i = start + tl.arange(0, BLOCK)
            x = tl.load(logits + i, i < VOCAB, NONE)
            x = tl.where(forked, x - peak - log_total, x)
            word = tl.load(Seen + lane * ((VOCAB + 31) // 32) + (i >> 5), i < VOCAB, 0)
            x = tl.where((word >> (i & 31)) & 1 == 1, tl.where(x < 0, x * penalty, x / penalty), x)
            x = tl.where(healthy, x / tl.where(sampled, temperature, 1.0), NONE)
            tops = tl.maximum(tops, x)
            tl.store(values + i, x, i < STRIDE)
        top = tl.max(tops, 0)
        tl.debug_barrier()  # threads go on to read what others wrote

        top_k = tl.load(TopK + lane)
        top_k = tl.where(sampled, tl.where(top_k > 0, tl.maximum(top_k, fewest), VOCAB), wanted)
        lowest = tl.full((), -0x7F7FFFFF, tl.int32)
        if top_k == 1:
            lowest = tl.maximum(ordinal(top), lowest)
        elif top_k < VOCAB:
            lowest = threshold(values, STRIDE, top, top_k.to(tl.float32), False, BLOCK)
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

        top_p = tl.load(TopP + lane)
        if sampled & (top_p < 1):
            need = tl.maximum(top_p * tl.sum(masses, 0), 0.5)  # the top value's mass is 1
            lowest = threshold(short, count, top, need, True, SHORT)
            if forked:
                lowest = tl.minimum(lowest, threshold(short, count, top, 2.0, False, SHORT))
        seed, step, beam = tl.load(Seed + lane), tl.load(Step + lane), tl.load(Beam + lane)
        for start in range(0, count, SHORT):
            j = start + tl.arange(0, SHORT)
            key = tl.load(short + j, j < count, NONE)
            noise = tl.where(sampled, gumbel(seed, tl.load(ids + j, j < count, 0), step, beam), 0.0)
            tl.store(values + j, tl.where(ordinal(key) >= lowest, key + noise, NONE), j < count)
        tl.debug_barrier()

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
        keys += running
    tl.store(Key + row * CANDIDATES + place, keys)


def propose(logits: Tensor, lanes: state.Lanes, rows: Tensor) -> state.Candidates:
    count, vocab = logits.shape
    stride = 16 * triton.cdiv(vocab, 16)  # for wide loads
    offers = state.Candidates.empty(count, logits.device)
    scratch = logits.new_empty(count, 2, stride)
    ids = logits.new_empty(count, stride, dtype=torch.int32)
    block = min(2048, triton.next_power_of_2(stride))
    propose_kernel[(count,)](
        *offers, logits, scratch, ids, rows, lanes.status, lanes.beam, lanes.beams, lanes.step,
        lanes.top_k, lanes.seed, lanes.temperature, lanes.top_p, lanes.penalty, lanes.score,
        lanes.seen, logits.stride(0), vocab, stride, block, min(block, 256), num_warps=8,
        enable_fp_fusion=False,
    )  # fmt: skip
    return offers
