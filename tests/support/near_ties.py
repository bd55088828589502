"""Compares tokens decoded in half precision, where rounding may make a near-tie fall the other way.

One such tie changes all that follows, so the rest cannot be compared with the other run. Instead each
run must be what the reference search gives for some logits within a tolerance of the model's own. That
covers ties between tokens, between beams and at the edge of a filter, and it allows nothing else.
"""

import functools
import random
from types import SimpleNamespace

import torch

from tests.support import hf_reference

TRIES = 400  # each reverses a given near-tie with a chance of up to a quarter


def assert_same(ours, theirs, model, prompt, sampling, tolerance):
    """`tolerance` is the most that rounding may move a logit. `model` is a GPT-2, or comes from `scored_by`."""
    if ours == theirs:
        return
    for tokens in (ours, theirs):
        message = f"{ours} is not {theirs}, and no near-tie within {tolerance} leads to {tokens}"
        assert is_reachable(tokens, model, prompt, sampling, tolerance), message


def is_reachable(tokens, model, prompt, sampling, tolerance):
    @functools.cache
    def exact(ids):
        return model(torch.tensor([ids])).logits[0, -1]

    def nudged(ids):
        logits = torch.stack([exact(tuple(row)) for row in ids.tolist()])
        signs = 2 * torch.randint(2, logits.shape, generator=generator) - 1
        return SimpleNamespace(logits=(logits + size * signs)[:, None])

    nudged.config = model.config
    generator = torch.Generator().manual_seed(0)
    rng = random.Random(0)
    size = 0.0
    for _ in range(TRIES):
        if hf_reference.decode(nudged, prompt, sampling)[0] == tokens:
            return True
        size = tolerance * rng.random()  # a small nudge reverses the closest tie and leaves the others
    return False


def scored_by(engine, model):
    """The model with an engine's transformer, so that rounding the weights does not count as an error."""

    def scored(ids):
        hidden = torch.stack(engine.encode(ids.tolist()))
        return SimpleNamespace(logits=model.lm_head(hidden.cpu()))

    scored.config = model.config
    return scored
