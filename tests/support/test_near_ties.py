from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from tests.support import hf_reference, models, near_ties
from ttsaccel.accel import Engine, Sampling

GREEDY = Sampling(max_new_tokens=3, temperature=0, eos_token_id=[])


def chain(gap):
    """After token 0, token 1 leads token 2 by `gap`. After any other token, the one two above it is sure."""
    table = 9 * torch.eye(8).roll(2, 1)
    table[0] = torch.tensor([0, 5 + gap, 5, 4.9, 0, 0, 0, 0])

    def model(ids):
        return SimpleNamespace(logits=table[ids])

    model.config = SimpleNamespace(eos_token_id=None)
    return model


@pytest.fixture(autouse=True)
def fewer_tries(monkeypatch):
    monkeypatch.setattr(near_ties, "TRIES", 40)


@pytest.mark.parametrize("beams", [1, 2])
def test_a_near_tie_may_fall_the_other_way_and_a_clear_lead_may_not(beams):
    sampling = replace(GREEDY, num_beams=beams)
    near_ties.assert_same([2, 4, 6], [1, 3, 5], chain(0.01), [0], sampling, 0.02)
    with pytest.raises(AssertionError, match="no near-tie"):
        near_ties.assert_same([2, 4, 6], [1, 3, 5], chain(0.05), [0], sampling, 0.02)


@pytest.mark.parametrize("wrong", [[2, 4, 7], [2, 3, 5], [3, 5, 7], [2, 4], [1, 3]], ids=str)
def test_a_near_tie_excuses_nothing_else_in_either_run(wrong):
    for pair in ([wrong, [1, 3, 5]], [[2, 4, 6], wrong]):
        with pytest.raises(AssertionError, match="no near-tie"):
            near_ties.assert_same(*pair, chain(0.01), [0], GREEDY, 0.02)


def test_a_tie_at_the_edge_of_a_filter_counts():
    sampling = replace(GREEDY, temperature=1, top_k=1, seed=0)
    near_ties.assert_same([2, 4, 6], [1, 3, 5], chain(0.01), [0], sampling, 0.02)


@pytest.mark.slow
def test_it_explains_what_bfloat16_really_changes(monkeypatch):
    monkeypatch.setattr(near_ties, "TRIES", 400)
    model = models.tiny()
    engine = Engine.from_transformers(model, device="cpu", precision="bfloat16")
    prompt = models.prompt(5)
    settings = [Sampling(max_new_tokens=8, num_beams=1 + seed % 3, top_k=9, seed=seed) for seed in range(40)]
    changed = 0
    for sampling, result in zip(settings, engine.generate([prompt] * len(settings), settings), strict=True):
        exact, _ = hf_reference.decode(model, prompt, sampling)
        near_ties.assert_same(result.tokens, exact, model, prompt, sampling, 0.05)
        changed += result.tokens != exact
    assert changed
