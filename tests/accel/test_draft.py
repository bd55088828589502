"""A draft model changes the number of steps, and nothing else."""

import random
from dataclasses import replace

import pytest
import torch

from tests.support import GPU, models
from tests.support.controls import outcome, random_requests
from ttsaccel import InputError
from ttsaccel.accel import Decoder, Engine, Sampling, selfcheck

pytestmark = pytest.mark.gpu

MODEL = models.tiny()


@pytest.mark.parametrize(("draft", "guesses"), [(models.shallow(), 4), (MODEL, 7), (models.tiny(32, 1, 1), 1)])
def test_the_output_is_that_of_no_draft(draft, guesses):
    prompts, settings = random_requests(random.Random(guesses), 40, longest=40)
    settings = [replace(s, output_hidden_states=True) for s in settings]
    drafted = Engine.from_transformers(MODEL, device="cpu", draft=draft, draft_tokens=guesses)
    expected = Engine.from_transformers(MODEL, device="cpu").generate(prompts, settings)
    for ours, theirs in zip(drafted.generate(prompts, settings), expected, strict=True):
        assert (outcome(ours), ours.logprobs) == (outcome(theirs), theirs.logprobs)
        assert torch.equal(ours.hidden_states, theirs.hidden_states)
    assert drafted.pages[0] == drafted.pages[1]


@pytest.mark.parametrize(
    "prompt", [[9], models.prompt(20), MODEL.transformer.wte.weight[:7]], ids=["one", "ids", "vectors"]
)
def test_a_perfect_draft_is_always_accepted_up_to_the_end_of_the_context(prompt, monkeypatch):
    engine = Engine.from_transformers(MODEL, device="cpu", draft=MODEL)
    steps = []
    step = engine.scheduler.runner.step
    monkeypatch.setattr(engine.scheduler.runner, "step", lambda shape: steps.append(step(shape)))
    s = Sampling(eos_token_id=[], frequency_penalty=1, forced_prefix=[3], on_overflow="truncate", seed=0)
    count = len(engine.submit(prompt, s).result().tokens)
    assert (count, len(steps)) == (96 - len(prompt), -(-count // 5))


def test_a_draft_that_gives_nan_does_no_harm():
    broken = Decoder.from_transformers(MODEL)
    broken = replace(broken, positions=broken.positions * torch.nan)
    s = Sampling(max_new_tokens=9, seed=0)
    ours, theirs = (Engine.from_transformers(MODEL, device="cpu", draft=draft) for draft in (broken, None))
    assert ours.generate([[9, 10]], s) == theirs.generate([[9, 10]], s)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "rows", "count"), [("torch", 3, 5), ("triton", 1, 1)])
def test_drafting_runs_inside_a_graph(triton, graphs, monkeypatch, backend, rows, count):
    monkeypatch.setattr(selfcheck, "BATCHES", selfcheck.BATCHES[-2:] if backend == "torch" else [])  # slow to interpret
    model = models.tiny(32, 1, 1)
    options = {"device": GPU, "precision": "float32", "max_rows": rows}
    draft = model if backend == "triton" else models.tiny(16, 1, 1)
    drafted = Engine.from_transformers(model, backend=backend, graphs=True, draft=draft, draft_tokens=1, **options)
    runner = drafted.scheduler.runner
    with torch.inference_mode():
        for shape in runner.shapes:
            runner._prepare(shape)
    monkeypatch.setattr(runner, "step", None)  # only replays remain
    prompts, settings = random_requests(random.Random(5), count, longest=4, beams=range(1, rows + 1))
    expected = Engine.from_transformers(model, backend="torch", graphs=False, **options).generate(prompts, settings)
    assert [*map(outcome, drafted.generate(prompts, settings))] == [*map(outcome, expected)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"draft": models.tiny(vocab=40)}, "vocabulary"),
        ({"draft": models.tiny(positions=50)}, "context"),
        ({"draft": "small"}, "GPT2LMHeadModel"),
        ({"draft": MODEL, "draft_tokens": 8}, "draft_tokens"),
        ({"draft_tokens": 2}, "needs a draft"),
    ],
)
def test_an_unfit_draft_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Engine.from_transformers(MODEL, **options)


def test_embeddings_need_a_draft_of_their_width():
    with pytest.raises(InputError, match="give token ids"):
        Engine.from_transformers(MODEL, draft=models.tiny(32, 1, 1)).submit(
            torch.zeros(3, 48), Sampling(max_new_tokens=1)
        )


def test_wrong_guesses_never_move_another_request_s_sequence():
    """A CPU engine has spare sequences after the idle one, and the last of them may be in use."""
    settings = [Sampling(max_new_tokens=20, eos_token_id=[], seed=seed) for seed in range(2)]
    prompts = [models.prompt(5), models.prompt(6)]
    drafted = Engine.from_transformers(MODEL, device="cpu", draft=models.tiny(32, 1, 1), max_rows=2)
    drafted.scheduler.free_sequence_ids.sort()  # the last is taken first
    expected = Engine.from_transformers(MODEL, device="cpu").generate(prompts, settings)
    assert drafted.generate(prompts, settings) == expected
