"""What the engine decodes, against transformers and against the plain reference."""

import random
from dataclasses import replace

import pytest
import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

from tests.support import GPU, error, models, pretrained, reference
from ttsaccel.accel import Decoder, Engine, Sampling

TEXTS = [
    "Hello",
    "The capital of France is",
    "Once upon a time, in a land far away, there lived a",
    "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18",
    "Thanks for reading!",
]


@pytest.fixture(scope="module")
def engine():
    return Engine.from_transformers(models.tiny(), precision="float32", device=GPU)


@pytest.fixture(scope="module")
def distilgpt2():
    model = pretrained(GPT2LMHeadModel.from_pretrained, "distilbert/distilgpt2").eval()
    prompts = pretrained(AutoTokenizer.from_pretrained, "distilbert/distilgpt2")(TEXTS).input_ids
    return model, prompts, Engine.from_transformers(model, precision="float32", device=GPU)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"repetition_penalty": 1.5},
        {"num_beams": 3},
        {"num_beams": 2, "length_penalty": 0.0, "repetition_penalty": 10.0},
    ],
    ids=str,
)
def test_distilgpt2_equals_transformers(distilgpt2, options):
    model, prompts, engine = distilgpt2
    options = options | {"max_new_tokens": 16, "do_sample": False}
    for prompt, result in zip(prompts, engine.generate(prompts, Sampling(**options)), strict=True):
        expected = model.generate(torch.tensor([prompt]), pad_token_id=50256, **options)
        assert result.tokens == expected[0, len(prompt) :].tolist()


def random_sampling(rng):
    return Sampling(
        max_new_tokens=rng.randint(1, 25), num_beams=rng.choice([1, 2, 3, 3, 5]),
        seed=rng.getrandbits(63),
        temperature=rng.choice([0, 0.8, 1, 2]), top_k=rng.choice([0, 1, 4, 30, 1000]),
        top_p=rng.choice([0.1, 0.8, 1]), repetition_penalty=rng.choice([1, 10]),
        length_penalty=rng.choice([0, 0, 1, -1]),
    )  # fmt: skip


def test_a_mixed_batch_equals_the_reference_given_the_same_noise(engine):
    rng = random.Random(0)
    prompts = [models.prompt(rng.randint(1, 40)) for _ in range(80)]
    settings = [random_sampling(rng) for _ in prompts]
    results = engine.generate(prompts, settings)
    for prompt, sampling, result in zip(prompts, settings, results, strict=True):
        tokens, score = reference.decode(models.tiny(), prompt, sampling)
        assert result.tokens == tokens
        assert result.score == pytest.approx(score, rel=1e-4, abs=1e-4)
        assert result.finish_reason == ("stop" if tokens[-1] == models.STOP else "length")
    assert {result.finish_reason for result in results} == {"stop", "length"}
    assert engine.pages[0] == engine.pages[1]


@pytest.mark.parametrize("beams", [1, 3])
def test_logprobs_and_hidden_states_are_the_winners_own(engine, beams):
    prompt, model = models.prompt(15), models.tiny()
    for seed in range(5):
        sampling = Sampling(
            max_new_tokens=30, num_beams=beams, seed=seed, top_k=9, repetition_penalty=2, output_hidden_states=True
        )
        result = engine.submit(prompt, sampling).result()
        hidden = model.transformer(torch.tensor([prompt + result.tokens])).last_hidden_state[0]
        logprobs = model.lm_head(hidden[14:-1]).log_softmax(1)[range(len(result.tokens)), result.tokens]
        assert error(result.hidden_states, hidden[14:-1]) < 1e-5
        assert error(result.logprobs, logprobs) < 1e-5
        assert error(engine.encode([[1], prompt + result.tokens])[1], hidden) < 1e-5


def test_embeddings_decode_as_their_ids_do(engine):
    prompt, sampling = models.prompt(9), Sampling(max_new_tokens=12, seed=1)
    vectors = models.tiny().transformer.wte.weight[prompt]
    kept = vectors.clone()
    results = engine.generate([prompt, vectors, torch.tensor(prompt)], sampling)
    assert results[0].tokens == results[1].tokens == results[2].tokens
    assert torch.equal(vectors, kept)


@pytest.mark.parametrize("offset", [0, 1])
def test_positions_restart_at_the_start_token_and_ids_are_penalised_from_the_start(offset):
    model = models.tiny()
    table, positions = model.transformer.wte.weight, model.transformer.wpe.weight
    penalised = list(range(25))
    decoder = replace(Decoder.from_transformers(model), position_offset=offset, penalised_ids=penalised, stop_id=None)
    x, sampling = (table[models.prompt(20)], Sampling(max_new_tokens=8, temperature=0, repetition_penalty=10))
    result = Engine(decoder, precision="float32", device=GPU).submit(x, sampling).result()
    for k, token in enumerate(result.tokens, 1):
        logits = model(inputs_embeds=(x - positions[: len(x)])[None]).logits[0, -1]
        assert token == reference.filtered(logits, penalised + result.tokens[: k - 1], sampling).argmax()
        x = torch.cat([x, (table[token] + positions[k + offset])[None]])


@pytest.mark.parametrize("beams", [1, 3])
def test_top_k_of_one_ignores_the_seed(engine, beams):
    settings = [Sampling(max_new_tokens=20, top_k=1, num_beams=beams, seed=seed) for seed in range(5)]
    assert len({tuple(r.tokens) for r in engine.generate([[9]] * 5, settings)}) == 1


def test_a_drawn_seed_comes_back_and_repeats_the_result(engine):
    first, second = engine.generate([[9]] * 2, Sampling(max_new_tokens=20))
    assert first.seed != second.seed
    assert engine.submit([9], Sampling(max_new_tokens=20, seed=first.seed)).result().tokens == first.tokens


def test_long_prompts_around_page_edges_equal_a_fresh_engine():
    model, sampling = models.tiny(positions=400), Sampling(max_new_tokens=20, num_beams=3, seed=0)
    prompts = [models.prompt(300), models.prompt(301)[1:], *map(models.prompt, [255, 256, 257, 370, 371, 372])]
    together = Engine.from_transformers(model, device="cpu").generate(prompts, sampling)
    assert sum(map(len, prompts)) > 2048
    for prompt, result in zip(prompts, together, strict=True):
        assert Engine.from_transformers(model, device="cpu").generate([prompt], sampling) == [result]
