"""Numba twins of `plain.steer`, for one lane."""

from typing import Any

import numpy as np

from ttsaccel.kernels import controls as c
from ttsaccel.kernels.numba_ops.filters import keep_typical, penalise
from ttsaccel.kernels.numba_ops.jit import Array, kernel


@kernel
def matches(rule: Array, fed: Array, cells: Array) -> bool:
    for back in range(1, c.RULE_LENGTH):
        if rule[back] >= 0 and (back > len(cells) or rule[back] != fed[cells[-back]]):
            return False
    return True


@kernel
def steer(x: Array, controls: Any, lanes: Any, lane: int, cells: Array, scratch: Array) -> float:
    """All that comes before the temperature. `cells` is the lane's history. Returns this step's top-p."""
    settings, step, fed = controls.settings[lane], lanes.step[lane], controls.fed
    fed[cells[-1]] = lanes.token[lane]
    for i in range(len(x)):
        x[i] += controls.bias[lane, i]
    for rule in range(0 if step < settings[c.MIN_NEW] else int(settings[c.ENDINGS]), int(settings[c.RULES])):
        if matches(controls.rules[lane, rule], fed, cells):
            x[controls.rules[lane, rule, 0]] += controls.amounts[lane, rule]
    penalise(x, lanes.seen[lane], lanes.penalty[lane])

    scratch[:] = 0  # counts
    since = 0
    for cell in cells[len(cells) - lanes.forced[lane] - step :]:
        scratch[fed[cell]] += 1
        since = 0 if fed[cell] == settings[c.RESET_ID] else since + 1
    for i in range(len(x)):
        x[i] -= settings[c.FREQUENCY] * scratch[i] + settings[c.PRESENCE] * np.float32(scratch[i] > 0)
    if settings[c.TYPICAL_MASS] > 0:
        keep_typical(x, settings[c.TYPICAL_MASS], 2 if lanes.beams[lane] > 1 else 1, scratch)
    return max(lanes.top_p[lane] * np.exp(np.float32(since) * settings[c.LOG_DECAY]), settings[c.TOP_P_MIN])


@kernel
def record_mask(words: Array, x: Array, ids: Array) -> None:
    words[:] = 0
    for i in range(len(x)):
        if x[i] > -np.inf:
            words[ids[i] >> 5] |= np.int32(1 << (ids[i] & 31))


@kernel
def mark_ends(ends: Array, tokens: Array, controls: Any, lane: int, cells: Array) -> None:
    for rule in controls.rules[lane, : int(controls.settings[lane, c.ENDINGS])]:
        if matches(rule, controls.fed, cells):
            for draw in range(len(tokens)):
                ends[draw] |= tokens[draw] == rule[0]
