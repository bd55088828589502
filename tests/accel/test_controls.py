"""The decoding controls against the plain reference, and as callers meet them."""

import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.support import GPU, hf_reference, models
from tests.support.controls import outcome, random_requests
from ttsaccel import InputError, SynthesisError
from ttsaccel.accel import Decoder, Engine, Sampling

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def engine():
    return Engine.from_transformers(models.tiny(), precision="float32", device=GPU)


def test_a_mixed_batch_equals_the_reference(engine):
    prompts, settings = random_requests(random.Random(0), 60)
    for prompt, s, result in zip(prompts, settings, engine.generate(prompts, settings), strict=True):
        if s.num_beams > 1:
            expected = hf_reference.search(models.tiny(), prompt, s)[: s.num_return_sequences]
        else:
            seeds = {each.seed: None for each in result.sequences}
            assert len(seeds) == s.num_return_sequences and result.seed == s.seed
            expected = [hf_reference.search(models.tiny(), prompt, replace(s, seed=seed))[0] for seed in seeds]
        for ours, theirs in zip(result.sequences, expected, strict=True):
            assert (ours.tokens, ours.finish_reason) == (theirs.tokens, "stop" if theirs.stopped else "length")
            assert ours.score == pytest.approx(theirs.score, rel=1e-4, abs=1e-4)
            assert np.array_equal(ours.masks.cpu(), theirs.masks) if s.output_masks else ours.masks is None
    assert engine.pages[0] == engine.pages[1]


@pytest.mark.slow
def test_each_request_of_a_mixed_batch_equals_its_solo_run_and_its_stream():
    engine = Engine.from_transformers(models.tiny(), device="cpu")
    (prompts, settings) = random_requests(random.Random(1), 120)
    for prompt, s, result in zip(prompts, settings, engine.generate(prompts, settings), strict=True):
        request = engine.submit(prompt, s)
        assert list(request) == result.tokens
        assert outcome(request.result()) == outcome(result) and request.result().logprobs == result.logprobs


@pytest.mark.slow
def test_controls_run_inside_a_graph_that_plain_requests_do_not_take(engine, graphs, monkeypatch):
    captured = Engine.from_transformers(
        models.tiny(), precision="float32", device=GPU, backend="torch", graphs=True, max_rows=3
    )
    runner = captured.scheduler.runner
    shapes = []
    line_up = runner.line_up
    monkeypatch.setattr(runner, "line_up", lambda groups: shapes.append(line_up(groups)) or shapes[-1])
    with torch.inference_mode():
        for shape in runner.shapes:
            runner._prepare(shape)
    monkeypatch.setattr(runner, "step", None)  # only replays remain
    prompts, settings = random_requests(random.Random(2), 6, chance=0.6, longest=8)
    assert [*map(outcome, captured.generate(prompts, settings))] == [*map(outcome, engine.generate(prompts, settings))]
    assert any(shape.controlled for shape in shapes)
    shapes.clear()
    captured.generate(
        [[9]], Sampling(max_new_tokens=3, eos_token_id=5, forced_prefix=[1], num_beams=2, diversity_rate=1)
    )
    assert shapes and not any(shape.controlled for shape in shapes)


def test_beam_search_ends_by_the_decoders_rule(engine):
    model = models.tiny()
    differences = 0
    options = {"num_beams": 2, "num_return_sequences": 2, "max_new_tokens": 14, "eos_token_id": [1, 2, 3, 7, 20, 30]}
    prompts = [models.prompt(n) for n in range(1, 41)]
    s = Sampling(do_sample=False, **options)
    patient = Engine(
        replace(Decoder.from_transformers(model), beam_bound="candidates"), precision="float32", device=GPU
    )
    for prompt, live, candidates in zip(
        prompts, engine.generate(prompts, s), patient.generate(prompts, s), strict=True
    ):
        if outcome(live) != outcome(candidates):
            differences += 1
            theirs = model.generate(torch.tensor([prompt]), pad_token_id=4, **options)[:, len(prompt) :].tolist()
            assert all(r.tokens == row[: len(r.tokens)] for r, row in zip(live.sequences, theirs, strict=True))
            expected = hf_reference.search(model, prompt, s, "candidates")[:2]
            assert [r.tokens for r in candidates.sequences] == [beam.tokens for beam in expected]
    assert differences


def test_a_prefix_of_a_result_continues_as_the_result_did(engine):
    s = Sampling(
        max_new_tokens=20, eos_token_id=[], seed=1, frequency_penalty=1, repetition_penalty=2, top_p_decay=0.95
    )
    whole = engine.submit([9], s).result().tokens
    assert engine.submit([9], replace(s, forced_prefix=whole[:8], max_new_tokens=12)).result().tokens == whole[8:]


@pytest.mark.parametrize("offset", [0, 1])
def test_forced_codes_take_positions_from_one_and_only_new_ones_the_offset(offset):
    model = models.tiny()
    forced = [30, 31, 32]
    table = model.transformer.wte.weight
    positions = model.transformer.wpe.weight
    decoder = replace(Decoder.from_transformers(model), position_offset=offset, stop_id=None)
    x = table[models.prompt(6)]
    s = Sampling(max_new_tokens=5, forced_prefix=forced, output_hidden_states=True, seed=0)
    result = Engine(decoder, precision="float32", device=GPU).submit(x, s).result()
    x = torch.cat([x, table[forced] + positions[1:4], table[result.tokens[:-1]] + positions[4 + offset :][:4]])
    hidden = model.transformer(inputs_embeds=(x - positions[: len(x)])[None]).last_hidden_state[0, -5:]
    torch.testing.assert_close(result.hidden_states.cpu(), hidden, atol=1e-4, rtol=0)


def test_a_model_may_have_several_stop_tokens(engine):
    several = Engine(
        replace(Decoder.from_transformers(models.tiny()), stop_id=[*range(20), 50256]), precision="float32"
    )
    s = Sampling(max_new_tokens=30, seed=0)
    result = several.submit([9], s).result()
    assert (
        result.tokens[-1] < 20
        and result.tokens == engine.submit([9], replace(s, eos_token_id=range(20))).result().tokens
    )


def test_cancelling_ends_every_sequence(engine):
    request = engine.submit([9], Sampling(max_new_tokens=90, eos_token_id=[], num_return_sequences=200))
    request.cancel()
    assert request.result().sequences[-1].finish_reason == "cancelled"
    assert request.done and engine.pages[0] == engine.pages[1]


@pytest.mark.parametrize("embedded", [False, True])
def test_padding_on_either_side_changes_nothing(engine, embedded):
    prompts = [[9, 10, 11, 12], [13, 14], [15]]
    s = Sampling(max_new_tokens=6, seed=0)
    padded = torch.tensor([[9, 10, 11, 12], [-1, -1, 13, 14], [15, -1, -1, -1]])
    batch = models.tiny().transformer.wte.weight[padded] if embedded else padded
    results = engine.generate(batch, s, attention_mask=padded >= 0)
    assert [r.tokens for r in results] == [r.tokens for r in engine.generate(prompts, s)]


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        ([[1, 0, 1]], "one run of ones"),
        ([[0, 0, 0]], "one run of ones"),
        ([[1, 2, 1]], "only 0 and 1"),
        ([[1, 1]], "does not fit"),
        ([1, 1, 1], "does not fit"),
        ([[1, 1, 1]] * 2, "does not fit"),
        ("111", r"\[batch, length\]"),
    ],
)
def test_a_bad_attention_mask_is_refused(engine, mask, cause):
    with pytest.raises(InputError, match=cause):
        engine.generate([[9, 10, 11]], Sampling(max_new_tokens=1), attention_mask=mask)


@pytest.mark.parametrize(
    ("length", "wanted", "kept", "made"), [(90, 20, 90, 7), (96, 5, 96, 1), (200, 5, 92, 5), (200, 900, 48, 49)]
)
def test_overflow_is_an_error_or_truncated(engine, length, wanted, kept, made):
    prompt = models.prompt(length)
    s = Sampling(max_new_tokens=wanted, eos_token_id=[], seed=0)
    with pytest.raises(InputError, match=r"room for|positions"):
        engine.submit(prompt, s)
    result = engine.submit(prompt, replace(s, on_overflow="truncate")).result()
    assert result.tokens == engine.submit(prompt[-kept:], replace(s, max_new_tokens=made)).result().tokens
    assert result.finish_reason == "length"


def test_banning_every_token_is_an_error(engine):
    with pytest.raises(SynthesisError, match="no token to choose"):
        engine.submit([9], Sampling(max_new_tokens=2, eos_token_id=[], bad_words_ids=[[i] for i in range(50)])).result()


def test_lists_are_copied_and_arrays_are_taken():
    words = [[1, 2]]
    s = Sampling(
        bad_words_ids=words, eos_token_id=torch.tensor(3), forced_prefix=np.arange(2), sequence_bias=[[[4], 1.0]]
    )
    words[0].append(3)
    assert {s} == {Sampling(bad_words_ids=[(1, 2)], eos_token_id=[3], forced_prefix=[0, 1], sequence_bias={4: 1})}


@pytest.mark.parametrize(
    "options",
    [
        {"min_new_tokens": 6},
        {"eos_token_id": -1},
        {"eos_token_id": [1, 50]},
        {"eos_token_id": True},
        {"stop_sequences": [1, 2]},
        {"stop_sequences": [[]]},
        {"stop_sequences": [[1] * 33]},
        {"stop_sequences": "stop"},
        {"bad_words_ids": [[1, 2**70]]},
        {"bad_words_ids": [[i // 50, i % 50] for i in range(512)]},
        {"sequence_bias": {50: 1.0}},
        {"sequence_bias": {1: float("nan")}},
        {"sequence_bias": {1: float("inf")}},
        {"sequence_bias": [1, 2]},
        {"presence_penalty": float("nan")},
        {"frequency_penalty": "1"},
        {"typical_p": 0},
        {"typical_mass": 1.5},
        {"top_p_decay": 0},
        {"top_p_min": 0.5},
        {"top_p_min": 0.9, "top_p": 0.8, "top_p_decay": 0.9},
        {"top_p_reset_id": 50, "top_p_decay": 0.9},
        {"num_return_sequences": 2, "temperature": 0},
        {"num_return_sequences": 3, "num_beams": 2},
        {"diversity_rate": 1},
        {"forced_prefix": [1.5]},
        {"forced_prefix": [50]},
        {"forced_prefix": [1] * 96, "on_overflow": "truncate"},
        {"output_masks": 1},
        {"on_overflow": "wrap"},
    ],
    ids=lambda options: str(options)[:40],
)
def test_a_bad_control_is_named(engine, options):
    with pytest.raises(InputError, match=next(iter(options))):
        engine.submit([9], Sampling(max_new_tokens=5, **options))


@pytest.mark.slow
def test_the_manuals_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "controls.md").read_text("utf-8")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert len(names["result"].sequences) == 3 and len(names["padded"]) == 2
    assert names["drafted"].tokens == names["alone"].tokens
