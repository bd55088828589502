"""Numba kernels for `reference.logits_processors`, for one sequence."""

from typing import Any

import numpy as np

from ttsaccel.kernels import controls as c
from ttsaccel.kernels.numba_ops.filters import keep_typical, penalise
from ttsaccel.kernels.numba_ops.jit import Array, kernel


@kernel
def matches(rule: Array, fed: Array, slots: Array) -> bool:
    """Return whether a sequence's latest tokens are all of this rule but its last."""
    for back in range(1, c.RULE_LENGTH):
        if rule[back] >= 0 and (back > len(slots) or rule[back] != fed[slots[-back]]):
            return False
    return True


@kernel
def process_logits(x: Array, controls: Any, sequences: Any, sequence: int, slots: Array, scratch: Array) -> float:
    """Apply all that comes before the temperature, in place, and return this step's top-p.

    `slots` is the sequence's slot table up to this step.
    """
    settings = controls.settings[sequence]
    step = sequences.step[sequence]
    fed = controls.fed
    fed[slots[-1]] = sequences.token[sequence]
    for i in range(len(x)):
        x[i] += controls.bias[sequence, i]
    first_rule = 0 if step < settings[c.MIN_NEW] else int(settings[c.ENDINGS])  # endings are banned until MIN_NEW
    for rule in range(first_rule, int(settings[c.RULES])):
        if matches(controls.rules[sequence, rule], fed, slots):
            x[controls.rules[sequence, rule, 0]] += controls.amounts[sequence, rule]
    penalise(x, sequences.seen[sequence], sequences.penalty[sequence])

    scratch[:] = 0  # counts
    since = 0  # steps since top-p was last reset
    for slot in slots[len(slots) - sequences.forced[sequence] - step :]:
        scratch[fed[slot]] += 1
        since = 0 if fed[slot] == settings[c.RESET_ID] else since + 1
    for i in range(len(x)):
        x[i] -= settings[c.FREQUENCY] * scratch[i] + settings[c.PRESENCE] * np.float32(scratch[i] > 0)
    if settings[c.TYPICAL_MASS] > 0:
        fewest = 2 if sequences.beams[sequence] > 1 else 1
        keep_typical(x, settings[c.TYPICAL_MASS], fewest, scratch)
    decay = np.exp(np.float32(since) * settings[c.LOG_DECAY])
    return max(sequences.top_p[sequence] * decay, settings[c.TOP_P_MIN])


@kernel
def record_mask(words: Array, x: Array, ids: Array) -> None:
    """Set a bit for each token that survived the filters."""
    words[:] = 0
    for i in range(len(x)):
        if x[i] > -np.inf:
            words[ids[i] >> 5] |= np.int32(1 << (ids[i] & 31))


@kernel
def mark_ends(ends: Array, tokens: Array, controls: Any, sequence: int, slots: Array) -> None:
    """Mark the candidates that would complete a stop token or a stop sequence."""
    for rule in controls.rules[sequence, : int(controls.settings[sequence, c.ENDINGS])]:
        if matches(rule, controls.fed, slots):
            for draw in range(len(tokens)):
                ends[draw] |= tokens[draw] == rule[0]
