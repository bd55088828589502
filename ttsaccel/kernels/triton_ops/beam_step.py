"""Triton kernel for `reference.beam_step`. A request's first row does the work for all its beams."""

import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels import state

RUNNING = tl.constexpr(state.RUNNING)
STOPPED = tl.constexpr(state.STOPPED)
AT_LIMIT = tl.constexpr(state.AT_LIMIT)
FAILED = tl.constexpr(state.FAILED)
MAX_BEAMS = tl.constexpr(state.MAX_BEAMS)
CANDIDATES = tl.constexpr(state.CANDIDATES)
LOG_STEPS = tl.constexpr(state.LOG_STEPS)
LOG_FIELDS = tl.constexpr(state.LOG_FIELDS)
NONE = tl.constexpr(-float("inf"))


@triton.jit
def inherit(
    Table: tl.tensor,
    sequences: tl.tensor,
    parents: tl.tensor,
    moved: tl.tensor,
    start: tl.tensor,
    end: tl.tensor,
    STRIDE: tl.constexpr,
) -> None:
    """Table[sequences, start:end] = Table[parents, start:end], where the two may overlap."""
    for first in tl.range(start, end, 256, num_stages=1):
        i = first + tl.arange(0, 256)
        wanted = moved[:, None] & (i < end)
        block = tl.load(Table + parents[:, None] * STRIDE + i, wanted, 0)
        tl.debug_barrier()
        tl.store(Table + sequences[:, None] * STRIDE + i, block, wanted)


@triton.jit
def beam_step_kernel(
    Key: tl.tensor,
    Score: tl.tensor,
    CandidateToken: tl.tensor,
    Logprob: tl.tensor,
    Ends: tl.tensor,
    Rows: tl.tensor,
    Status: tl.tensor,
    Beam: tl.tensor,
    Beams: tl.tensor,
    Draws: tl.tensor,
    Enough: tl.tensor,
    LiveBound: tl.tensor,
    Step: tl.tensor,
    Limit: tl.tensor,
    Prefilled: tl.tensor,
    LengthPenalty: tl.tensor,
    Diversity: tl.tensor,
    Token: tl.tensor,
    BeamScore: tl.tensor,
    Pool: tl.tensor,
    Seen: tl.tensor,
    SlotTable: tl.tensor,
    Log: tl.tensor,
    WORDS: tl.constexpr,
    CONTEXT: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    leader = tl.load(Rows + row)
    if (tl.load(Beam + leader) == 0) & (tl.load(Status + leader) == RUNNING):
        beams = tl.load(Beams + leader)
        step = tl.load(Step + leader)
        length_penalty = tl.load(LengthPenalty + leader)
        divisor = tl.exp(length_penalty * tl.log((step + 1).to(tl.float32)))
        beam = tl.arange(0, MAX_BEAMS)
        member = beam < beams
        sequences = tl.load(Rows + row + beam, member, 0)

        # Draw the best keys among all the request's candidates. A drawn key is replaced by NONE.
        base = row * CANDIDATES
        candidate = tl.arange(0, MAX_BEAMS * CANDIDATES)
        keys = tl.load(Key + base + candidate, candidate < beams * CANDIDATES, NONE)
        scores = tl.load(Score + base + candidate, keys > NONE, NONE)
        diversity_penalty = tl.load(Diversity + leader) * (candidate % CANDIDATES).to(tl.float32)
        keys -= diversity_penalty
        draws = tl.load(Draws + leader)
        for _ in range(0, draws):
            keys = tl.where(candidate == tl.argmax(keys, 0), NONE, keys)
        scores = tl.where(keys == NONE, scores, NONE)  # what was not drawn is out
        best = tl.max(scores, 0)
        rank_scores = scores - diversity_penalty

        # In order of rank, an ending among the first `beams` joins the pool, and the first `beams` others go on.
        # `picks` and `ends` hold their places among the candidates.
        pool = tl.load(Pool + sequences, member, float("inf"))
        picks = tl.full((MAX_BEAMS,), -1, tl.int32)
        ends = tl.full((MAX_BEAMS,), -1, tl.int32)
        filled = tl.zeros((), tl.int32)
        for rank in range(0, draws):
            rank_score, place = tl.max(rank_scores, 0, return_indices=True)
            rank_scores = tl.where(candidate == place, NONE, rank_scores)
            stops = tl.load(Ends + base + place)
            if (rank_score > NONE) & (stops != 0) & (rank < beams):
                ends = tl.where(beam == rank, place, ends)
                final_score = tl.load(Score + base + place) / divisor
                pool = tl.where(beam == tl.argmin(pool, 0), tl.maximum(pool, final_score), pool)
            if (rank_score > NONE) & (stops == 0) & (filled < beams):
                picks = tl.where(beam == filled, place, picks)
                filled += 1

        token = tl.load(CandidateToken + base + picks, picks >= 0, 0)
        new_score = tl.load(Score + base + picks, picks >= 0, NONE)
        parent = tl.maximum(picks, 0) // CANDIDATES

        # The search stops when the pool of finished hypotheses can no longer be improved.
        best_live = tl.max(new_score, 0)
        bound = tl.where(tl.load(LiveBound + leader) != 0, best_live, best)
        settled = (tl.min(pool, 0) >= bound / divisor) | (filled == 0)
        ahead = tl.sum((member & (pool > best_live)).to(tl.int32), 0)
        settled |= (length_penalty == 0) & (ahead >= tl.load(Enough + leader))
        status = tl.where(step + 1 == tl.load(Limit + leader), AT_LIMIT, RUNNING)
        status = tl.where(settled, STOPPED, status)
        status = tl.where(best > NONE, status, FAILED)

        if beams > 1:
            parents = tl.load(Rows + row + parent)
            moved = member & (parent != beam)
            prefilled = tl.load(Prefilled + leader)
            inherit(SlotTable, sequences, parents, moved, prefilled, prefilled + step + 1, CONTEXT)
            inherit(Seen, sequences, parents, moved, 0, WORDS, WORDS)
        tl.debug_barrier()  # no thread may still need the state that changes below
        tl.atomic_or(Seen + sequences * WORDS + (token >> 5), 1 << (token & 31), member, sem="relaxed")
        entry = Log + (sequences * LOG_STEPS + step % LOG_STEPS) * LOG_FIELDS  # in state.py's order
        tl.store(entry, token.to(tl.float32), member)
        tl.store(entry + 1, parent.to(tl.float32), member)
        tl.store(entry + 2, tl.load(Logprob + base + picks, picks >= 0, 0.0), member)
        tl.store(entry + 3, new_score, member)
        tl.store(entry + 4, tl.load(CandidateToken + base + ends, ends >= 0, 0).to(tl.float32), member)
        tl.store(entry + 5, (tl.maximum(ends, 0) // CANDIDATES).to(tl.float32), member)
        tl.store(entry + 6, tl.load(Logprob + base + ends, ends >= 0, 0.0), member)
        tl.store(entry + 7, tl.load(Score + base + ends, ends >= 0, NONE) / divisor, member)
        tl.store(Token + sequences, token, member)
        tl.store(BeamScore + sequences, new_score, member)
        tl.store(Pool + sequences, pool, member)
        tl.store(Step + sequences, step + 1, member)
        tl.store(Status + sequences, status, member)


def beam_step(candidates: state.Candidates, sequences: state.SequenceState, rows: Tensor) -> None:
    beam_step_kernel[(len(rows),)](
        *candidates,
        rows,
        sequences.status,
        sequences.beam,
        sequences.beams,
        sequences.draws,
        sequences.enough,
        sequences.live_bound,
        sequences.step,
        sequences.limit,
        sequences.prefilled,
        sequences.length_penalty,
        sequences.diversity,
        sequences.token,
        sequences.score,
        sequences.pool,
        sequences.seen,
        sequences.slot_table,
        sequences.log,
        sequences.seen.shape[1],
        sequences.slot_table.shape[1],
        num_warps=4,
        enable_fp_fusion=False,
    )
