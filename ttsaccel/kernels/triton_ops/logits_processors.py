"""Triton kernels for `reference.logits_processors`, for one row. Pointers are to the sequence's own part of each table.

A barrier stands wherever a thread goes on to touch what another may have written or may still read.
"""

import triton
import triton.language as tl

from ttsaccel.kernels import controls as c
from ttsaccel.kernels.triton_ops.filters import LOWEST, NONE, keep_typical, penalise

PRESENCE = tl.constexpr(c.PRESENCE)
FREQUENCY = tl.constexpr(c.FREQUENCY)
TYPICAL_MASS = tl.constexpr(c.TYPICAL_MASS)
RESET_ID = tl.constexpr(c.RESET_ID)
LOG_DECAY = tl.constexpr(c.LOG_DECAY)
TOP_P_MIN = tl.constexpr(c.TOP_P_MIN)
MIN_NEW = tl.constexpr(c.MIN_NEW)
ENDINGS = tl.constexpr(c.ENDINGS)
RULES = tl.constexpr(c.RULES)
RULE_LENGTH = tl.constexpr(c.RULE_LENGTH)
RULES_AT_ONCE = tl.constexpr(32)


@triton.jit
def completions(
    Rules: tl.tensor, rule: tl.tensor, end: tl.tensor, Fed: tl.tensor, SlotTable: tl.tensor, index: tl.tensor
) -> tl.tensor:
    """For each of these rules before `end`, its last token if it matches, else -1."""
    back = tl.arange(0, RULE_LENGTH)
    known = (back > 0) & (back <= index + 1)
    slots = tl.load(SlotTable + index + 1 - back, known, 0)
    latest = tl.load(Fed + slots, known, -1)
    places = Rules + rule[:, None] * RULE_LENGTH + back[None, :]
    wanted = tl.load(places, (rule < end)[:, None] & (back > 0), -1)
    misses = tl.sum(((wanted >= 0) & (wanted != latest[None, :])).to(tl.int32), 1)
    return tl.load(Rules + rule * RULE_LENGTH, (rule < end) & (misses == 0), -1)


@triton.jit
def add_rules(
    Values: tl.tensor,
    Settings: tl.tensor,
    Rules: tl.tensor,
    Amounts: tl.tensor,
    Fed: tl.tensor,
    SlotTable: tl.tensor,
    index: tl.tensor,
    step: tl.tensor,
) -> None:
    """Add each matching rule's amount to its last token. Endings are banned only until step MIN_NEW."""
    too_soon = step < tl.load(Settings + MIN_NEW).to(tl.int32)
    first = tl.where(too_soon, 0, tl.load(Settings + ENDINGS).to(tl.int32))
    end = tl.load(Settings + RULES).to(tl.int32)
    for start in range(first, end, RULES_AT_ONCE):
        rule = start + tl.arange(0, RULES_AT_ONCE)
        token = completions(Rules, rule, end, Fed, SlotTable, index)
        tl.atomic_add(Values + token, tl.load(Amounts + rule, token >= 0, 0.0), token >= 0, sem="relaxed")


@triton.jit
def count_output(
    Counts: tl.tensor,
    Settings: tl.tensor,
    Fed: tl.tensor,
    SlotTable: tl.tensor,
    index: tl.tensor,
    length: tl.tensor,
    top_p: tl.tensor,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """Counts the latest `length` tokens, and returns this step's top-p."""
    reset = tl.load(Settings + RESET_ID).to(tl.int32)
    since = length
    for start in range(0, length, BLOCK):
        age = start + tl.arange(0, BLOCK)
        slots = tl.load(SlotTable + index - age, age < length, 0)
        token = tl.load(Fed + slots, age < length, 0)
        tl.atomic_add(Counts + token, 1, age < length, sem="relaxed")
        since = tl.minimum(since, tl.min(tl.where(token == reset, age, length), 0))
    decay = tl.exp(since.to(tl.float32) * tl.load(Settings + LOG_DECAY))
    return tl.maximum(top_p * decay, tl.load(Settings + TOP_P_MIN))


@triton.jit
def process_logits(
    Values: tl.tensor,
    Counts: tl.tensor,
    Settings: tl.tensor,
    Seen: tl.tensor,
    penalty: tl.tensor,
    temperature: tl.tensor,
    has_beams: tl.tensor,
    VOCAB: tl.constexpr,
    STRIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """The penalties, the first typical filter and the temperature, in place. Returns the top value."""
    presence = tl.load(Settings + PRESENCE)
    frequency = tl.load(Settings + FREQUENCY)
    tops = tl.full((BLOCK,), NONE, tl.float32)
    for start in range(0, STRIDE, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = penalise(tl.load(Values + i, i < STRIDE, NONE), i, Seen, penalty, VOCAB)
        counts = tl.load(Counts + i, i < STRIDE, 0)
        x -= frequency * counts.to(tl.float32) + tl.where(counts > 0, presence, 0.0)
        tops = tl.maximum(tops, x)
        tl.debug_barrier()  # in a small block, several threads load each value
        tl.store(Values + i, x, i < STRIDE)
    top = tl.max(tops, 0)
    mass = tl.load(Settings + TYPICAL_MASS)
    tl.debug_barrier()
    if (mass > 0) & (top > NONE):
        top = keep_typical(Values, STRIDE, top, LOWEST, mass, has_beams, BLOCK)
    for start in range(0, STRIDE, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(Values + i, i < STRIDE, NONE)
        tl.debug_barrier()
        tl.store(Values + i, x / temperature, i < STRIDE)
    return top / temperature


@triton.jit
def record_mask(
    Words: tl.tensor, Keys: tl.tensor, Ids: tl.tensor, count: tl.tensor, WORDS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """Set a bit for each token that survived the filters."""
    for start in range(0, WORDS, BLOCK):
        i = start + tl.arange(0, BLOCK)
        tl.store(Words + i, 0, i < WORDS)
    tl.debug_barrier()
    for start in range(0, count, BLOCK):
        i = start + tl.arange(0, BLOCK)
        token = tl.load(Ids + i, i < count, 0)
        kept = tl.load(Keys + i, i < count, NONE) > NONE
        tl.atomic_or(Words + (token >> 5), 1 << (token & 31), kept, sem="relaxed")


@triton.jit
def mark_ends(
    ends: tl.tensor,
    tokens: tl.tensor,
    Settings: tl.tensor,
    Rules: tl.tensor,
    Fed: tl.tensor,
    SlotTable: tl.tensor,
    index: tl.tensor,
) -> tl.tensor:
    """Mark the candidates that would complete a stop token or a stop sequence."""
    end = tl.load(Settings + ENDINGS).to(tl.int32)
    for start in range(0, end, RULES_AT_ONCE):
        last = completions(Rules, start + tl.arange(0, RULES_AT_ONCE), end, Fed, SlotTable, index)
        ends |= tl.max((tokens[:, None] == last[None, :]).to(tl.int32), 1)
    return ends
