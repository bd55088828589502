"""Triton twin of `plain.beam_step`. A request's first row does the work for all its beams."""

import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels import state

RUNNING, STOPPED = tl.constexpr(state.RUNNING), tl.constexpr(state.STOPPED)
AT_LIMIT, FAILED = tl.constexpr(state.AT_LIMIT), tl.constexpr(state.FAILED)
MAX_BEAMS, CANDIDATES = tl.constexpr(state.MAX_BEAMS), tl.constexpr(state.CANDIDATES)
LOG_STEPS, LOG_FIELDS = tl.constexpr(state.LOG_STEPS), tl.constexpr(state.LOG_FIELDS)
NONE = tl.constexpr(-float("inf"))


@triton.jit
def inherit(
    Table: tl.tensor, lanes: tl.tensor, sources: tl.tensor, moved: tl.tensor, start: tl.tensor,
    end: tl.tensor, STRIDE: tl.constexpr,
) -> None:  # fmt: skip
    """Table[lanes, start:end] = Table[sources, start:end], where the two may overlap."""
    for first in tl.range(start, end, 256, num_stages=1):
        i = first + tl.arange(0, 256)
        wanted = moved[:, None] & (i < end)
        block = tl.load(Table + sources[:, None] * STRIDE + i, wanted, 0)
        tl.debug_barrier()
        tl.store(Table + lanes[:, None] * STRIDE + i, block, wanted)


@triton.jit
def beam_step_kernel(
    Key: tl.tensor, Score: tl.tensor, Offered: tl.tensor, Logprob: tl.tensor, Ends: tl.tensor,
    Rows: tl.tensor, Status: tl.tensor, Beam: tl.tensor, Beams: tl.tensor, Draws: tl.tensor,
    Enough: tl.tensor, LiveBound: tl.tensor, Step: tl.tensor, Limit: tl.tensor, Prefilled: tl.tensor,
    LengthPenalty: tl.tensor, Diversity: tl.tensor, Token: tl.tensor, Running: tl.tensor,
    Pool: tl.tensor, Seen: tl.tensor, History: tl.tensor, Log: tl.tensor, WORDS: tl.constexpr,
    CONTEXT: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0)
    leader = tl.load(Rows + row)
    if (tl.load(Beam + leader) == 0) & (tl.load(Status + leader) == RUNNING):
        beams, step = tl.load(Beams + leader), tl.load(Step + leader)
        length_penalty = tl.load(LengthPenalty + leader)
        divisor = tl.exp(length_penalty * tl.log((step + 1).to(tl.float32)))
        beam = tl.arange(0, MAX_BEAMS)
        member = beam < beams
        lanes = tl.load(Rows + row + beam, member, 0)

        base, offer = row * CANDIDATES, tl.arange(0, MAX_BEAMS * CANDIDATES)
        keys = tl.load(Key + base + offer, offer < beams * CANDIDATES, NONE)
        scores = tl.load(Score + base + offer, keys > NONE, NONE)
        handicap = tl.load(Diversity + leader) * (offer % CANDIDATES).to(tl.float32)
        keys -= handicap
        draws = tl.load(Draws + leader)
        for _ in range(0, draws):
            keys = tl.where(offer == tl.argmax(keys, 0), NONE, keys)
        scores = tl.where(keys == NONE, scores, NONE)  # what was not drawn is out
        best, merits = tl.max(scores, 0), scores - handicap

        pool = tl.load(Pool + lanes, member, float("inf"))
        picks, ends = tl.full((MAX_BEAMS,), -1, tl.int32), tl.full((MAX_BEAMS,), -1, tl.int32)
        filled = tl.zeros((), tl.int32)
        for rank in range(0, draws):
            merit, at = tl.max(merits, 0, return_indices=True)
            merits = tl.where(offer == at, NONE, merits)
            stops = tl.load(Ends + base + at)
            if (merit > NONE) & (stops != 0) & (rank < beams):
                ends = tl.where(beam == rank, at, ends)
                final = tl.load(Score + base + at) / divisor
                pool = tl.where(beam == tl.argmin(pool, 0), tl.maximum(pool, final), pool)
            if (merit > NONE) & (stops == 0) & (filled < beams):
                picks = tl.where(beam == filled, at, picks)
                filled += 1

        token = tl.load(Offered + base + picks, picks >= 0, 0)
        running = tl.load(Score + base + picks, picks >= 0, NONE)
        parent = tl.maximum(picks, 0) // CANDIDATES
        best_live = tl.max(running, 0)
        bound = tl.where(tl.load(LiveBound + leader) != 0, best_live, best)
        settled = (tl.min(pool, 0) >= bound / divisor) | (filled == 0)
        ahead = tl.sum((member & (pool > best_live)).to(tl.int32), 0)
        settled |= (length_penalty == 0) & (ahead >= tl.load(Enough + leader))
        status = tl.where(step + 1 == tl.load(Limit + leader), AT_LIMIT, RUNNING)
        status = tl.where(best > NONE, tl.where(settled, STOPPED, status), FAILED)

        if beams > 1:
            sources, moved = tl.load(Rows + row + parent), member & (parent != beam)
            prefilled = tl.load(Prefilled + leader)
            inherit(History, lanes, sources, moved, prefilled, prefilled + step + 1, CONTEXT)
            inherit(Seen, lanes, sources, moved, 0, WORDS, WORDS)
        tl.debug_barrier()  # no thread may still need the state that changes below
        tl.atomic_or(Seen + lanes * WORDS + (token >> 5), 1 << (token & 31), member, sem="relaxed")
        entry = Log + (lanes * LOG_STEPS + step % LOG_STEPS) * LOG_FIELDS  # in state.py's order
        tl.store(entry, token.to(tl.float32), member)
        tl.store(entry + 1, parent.to(tl.float32), member)
        tl.store(entry + 2, tl.load(Logprob + base + picks, picks >= 0, 0.0), member)
        tl.store(entry + 3, running, member)
        tl.store(entry + 4, tl.load(Offered + base + ends, ends >= 0, 0).to(tl.float32), member)
        tl.store(entry + 5, (tl.maximum(ends, 0) // CANDIDATES).to(tl.float32), member)
        tl.store(entry + 6, tl.load(Logprob + base + ends, ends >= 0, 0.0), member)
        tl.store(entry + 7, tl.load(Score + base + ends, ends >= 0, NONE) / divisor, member)
        tl.store(Token + lanes, token, member)
        tl.store(Running + lanes, running, member)
        tl.store(Pool + lanes, pool, member)
        tl.store(Step + lanes, step + 1, member)
        tl.store(Status + lanes, status, member)


def beam_step(offers: state.Candidates, lanes: state.SequenceState, rows: Tensor) -> None:
    beam_step_kernel[(len(rows),)](
        *offers, rows, lanes.status, lanes.beam, lanes.beams, lanes.draws, lanes.enough, lanes.live_bound,
        lanes.step, lanes.limit, lanes.prefilled, lanes.length_penalty, lanes.diversity, lanes.token,
        lanes.score, lanes.pool, lanes.seen, lanes.history, lanes.log, lanes.seen.shape[1],
        lanes.history.shape[1], num_warps=4, enable_fp_fusion=False,
    )  # fmt: skip
