"""What the engine decodes, against transformers and against the plain reference."""

import itertools
import random
from dataclasses import replace

import pytest
import torch
from transformers import AutoTokenizer, GPT2LMHeadModel, TypicalLogitsWarper

from tests.support import GPU, error, hf_reference, models, pretrained
from ttsaccel.accel import Decoder, Engine, Sampling
from ttsaccel.kernels.reference.noise import gumbel

pytestmark = pytest.mark.gpu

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
@pytest.mark.slow
def test_distilgpt2_equals_transformers(distilgpt2, options):
    model, prompts, engine = distilgpt2
    options = options | {"max_new_tokens": 16, "do_sample": False}
    for prompt, result in zip(prompts, engine.generate(prompts, Sampling(**options)), strict=True):
        expected = model.generate(torch.tensor([prompt]), pad_token_id=50256, **options)
        assert result.tokens == expected[0, len(prompt) :].tolist()


def random_sampling(rng):
    return Sampling(
        max_new_tokens=rng.randint(1, 25),
        num_beams=rng.choice([1, 2, 3, 3, 5]),
        seed=rng.getrandbits(63),
        temperature=rng.choice([0, 0.8, 1, 2]),
        top_k=rng.choice([0, 1, 4, 30, 1000]),
        top_p=rng.choice([0.1, 0.8, 1]),
        repetition_penalty=rng.choice([1, 10]),
        length_penalty=rng.choice([0, 0, 1, -1]),
    )


def test_a_mixed_batch_equals_the_reference_given_the_same_noise(engine):
    rng = random.Random(0)
    prompts = [models.prompt(rng.randint(1, 40)) for _ in range(80)]
    settings = [random_sampling(rng) for _ in prompts]
    results = engine.generate(prompts, settings)
    for prompt, sampling, result in zip(prompts, settings, results, strict=True):
        tokens, score = hf_reference.decode(models.tiny(), prompt, sampling)
        assert result.tokens == tokens
        assert result.score == pytest.approx(score, rel=1e-4, abs=1e-4)
        assert result.finish_reason == ("stop" if tokens[-1] == models.STOP else "length")
    assert {result.finish_reason for result in results} == {"stop", "length"}
    assert engine.pages[0] == engine.pages[1]


@pytest.mark.parametrize("beams", [1, 3])
def test_logprobs_and_hidden_states_are_the_winners_own(engine, beams):
    prompt = models.prompt(15)
    model = models.tiny()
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
    prompt = models.prompt(9)
    sampling = Sampling(max_new_tokens=12, seed=1)
    vectors = models.tiny().transformer.wte.weight[prompt]
    kept = vectors.clone()
    results = engine.generate([prompt, vectors, torch.tensor(prompt)], sampling)
    assert results[0].tokens == results[1].tokens == results[2].tokens
    assert torch.equal(vectors, kept)


@pytest.mark.parametrize("offset", [0, 1])
def test_positions_restart_at_the_start_token_and_ids_are_penalised_from_the_start(offset):
    model = models.tiny()
    table = model.transformer.wte.weight
    positions = model.transformer.wpe.weight
    penalised = list(range(25))
    decoder = replace(Decoder.from_transformers(model), position_offset=offset, penalised_ids=penalised, stop_id=None)
    x = table[models.prompt(20)]
    sampling = Sampling(max_new_tokens=8, temperature=0, repetition_penalty=10)
    result = Engine(decoder, precision="float32", device=GPU).submit(x, sampling).result()
    for k, token in enumerate(result.tokens, 1):
        logits = model(inputs_embeds=(x - positions[: len(x)])[None]).logits[0, -1]
        assert token == hf_reference.filtered(logits, penalised + result.tokens[: k - 1], sampling).argmax()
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
    model = models.tiny(positions=400)
    sampling = Sampling(max_new_tokens=20, num_beams=3, seed=0)
    prompts = [models.prompt(300), models.prompt(301)[1:], *map(models.prompt, [255, 256, 257, 370, 371, 372])]
    together = Engine.from_transformers(model, device="cpu").generate(prompts, sampling)
    assert sum(map(len, prompts)) > 2048
    for prompt, result in zip(prompts, together, strict=True):
        assert Engine.from_transformers(model, device="cpu").generate([prompt], sampling) == [result]


THE = 262
COMMA = 11
DOT = 13
NEWLINE = 198


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"eos_token_id": [COMMA, DOT, THE]},
        {"eos_token_id": [COMMA, DOT, THE], "min_new_tokens": 7},
        {"bad_words_ids": [[NEWLINE], [286, THE], [318, THE]]},
        {"sequence_bias": [[[THE], -4.0], [[COMMA], 3.0], [[COMMA, 475], 6.0]], "repetition_penalty": 1.3},
        {"num_beams": 3, "num_return_sequences": 3, "eos_token_id": [DOT, THE], "min_new_tokens": 2},
        {"num_beams": 2, "bad_words_ids": [[NEWLINE]], "sequence_bias": [[[THE], -2.0]]},
        {"do_sample": True, "typical_p": 0.6, "top_k": 40, "top_p": 0.9, "temperature": 0.8},
        {"do_sample": True, "typical_mass": 0.6, "top_k": 40, "temperature": 0.8, "repetition_penalty": 2.0},
        {"typical_mass": 0.2},
        {"stop_sequences": [[286, THE], [NEWLINE, NEWLINE]]},
        {"forced_prefix": [407, 257], "repetition_penalty": 1.5},
    ],
    ids=lambda options: "-".join(options),
)
def test_distilgpt2_equals_transformers_with_each_control(distilgpt2, options, monkeypatch):
    """On a left-padded batch. transformers draws with our noise, so its samples are comparable too."""
    (model, prompts, engine) = distilgpt2
    steps = itertools.count()
    options = {"max_new_tokens": 10, "do_sample": False} | options
    prompts = prompts[1:3]
    ids = torch.tensor([[prompt[0]] * (len(prompts[1]) - len(prompt)) + prompt for prompt in prompts])
    mask = torch.arange(ids.shape[1]).flip(0) < torch.tensor([[len(prompt)] for prompt in prompts])
    results = engine.generate(ids, Sampling(seed=5, output_masks=True, **options), attention_mask=mask)

    def draw(shares, num_samples):
        noise = gumbel(torch.tensor(5), torch.arange(shares.shape[1]), torch.tensor(next(steps)), torch.tensor(0))
        return (shares.log() + noise).argmax(1, keepdim=True)

    monkeypatch.setattr(torch, "multinomial", draw)
    mass = options.pop("typical_mass", None)
    if mass:  # as IndexTTS passes it
        options["logits_processor"] = [TypicalLogitsWarper(mass)]
    stops = options.pop("stop_sequences", None)
    if stops:
        options["tokenizer"] = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
        options["stop_strings"] = options["tokenizer"].batch_decode(stops)
    forced = torch.tensor([options.pop("forced_prefix", [])] * 2).long()
    ids = torch.cat([ids, forced], 1)
    mask = torch.cat([mask, torch.ones_like(forced)], 1)
    wanted = {"output_scores": True, "output_logits": True, "return_dict_in_generate": True}
    theirs = model.generate(ids, attention_mask=mask, pad_token_id=50255, **wanted, **options)
    ours = [each for result in results for each in result.sequences]
    for row, (result, tokens) in enumerate(zip(ours, theirs.sequences[:, ids.shape[1] :].tolist(), strict=True)):
        count = len(result.tokens)
        assert result.tokens == tokens[:count] and set(tokens[count:]) <= {50255}
        if "num_beams" in options:
            assert result.score == pytest.approx(float(theirs.sequences_scores[row]), abs=1e-3)
            continue
        logprobs = torch.stack(theirs.logits)[:count, row].log_softmax(1)[range(count), result.tokens]
        assert result.logprobs == pytest.approx(logprobs.tolist(), abs=1e-3)
        assert result.cumulative_logprob == pytest.approx(float(logprobs.sum()), abs=1e-2)
        assert torch.equal(result.masks.cpu(), torch.stack(theirs.scores)[:count, row] > -torch.inf)
    if stops or "eos_token_id" in options:
        assert any(result.finish_reason == "stop" for result in ours)
