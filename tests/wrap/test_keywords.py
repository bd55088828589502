"""An accelerated GPT2LMHeadModel against transformers: a tiny one, and distilgpt2."""

import copy
from types import SimpleNamespace

import pytest
import torch
from transformers import (
    AutoTokenizer,
    GenerationConfig,
    GPT2LMHeadModel,
    MaxLengthCriteria,
    MinPLogitsWarper,
    TypicalLogitsWarper,
    pipeline,
)

from tests.support import pretrained
from tests.support.models import STOP, prompt, tiny
from ttsaccel import InputError
from ttsaccel.wrap import accelerate, restore

NAME = "distilbert/distilgpt2"
IDS = torch.tensor([prompt(6), [STOP] * 2 + prompt(4)])
BATCH = {"input_ids": IDS, "attention_mask": (IDS != STOP).long()}
pytestmark = pytest.mark.filterwarnings("ignore:Using the model-agnostic default")


def cases(plain):
    """Made from the plain output, `plain[row][step]`, so that each has an effect."""
    first, second = plain[0][:2]
    return [
        {"repetition_penalty": 1.7},
        {"eos_token_id": [plain[0][2], plain[1][4]], "pad_token_id": 3},
        {"eos_token_id": second, "min_new_tokens": 4},
        {"eos_token_id": second, "min_length": 10},
        {"bad_words_ids": [[first, second], [plain[1][0]]]},
        {"suppress_tokens": [first], "eos_token_id": first},
        {"sequence_bias": [[[first], -20.0]]},
        {"num_beams": 3, "num_return_sequences": 2, "length_penalty": 0.5, "eos_token_id": plain[0][3]},
        {"do_sample": True, "top_p": 0.001, "temperature": 0.7, "num_return_sequences": 2},
        {"logits_processor": [TypicalLogitsWarper(0.2)]},
    ]


def check_keywords(theirs, ours, batch, every=1):
    plain = theirs.generate(**batch, max_new_tokens=6)
    torch.testing.assert_close(ours.generate(**batch, max_new_tokens=6), plain)
    for case in cases(plain[:, -6:].tolist())[1 % every :: every]:
        expected = theirs.generate(**batch, max_new_tokens=6, **case).tolist()
        assert ours.generate(**batch, max_new_tokens=6, **case).tolist() == expected != plain.tolist(), case


@pytest.fixture(scope="module")
def ours():
    return accelerate(copy.deepcopy(tiny()))


def test_keywords_act_as_in_transformers(ours):
    check_keywords(tiny(), ours, BATCH)


def test_typical_sampling_acts_as_its_processor(ours):
    call = BATCH | {"max_new_tokens": 6}
    expected = tiny().generate(**call, logits_processor=[TypicalLogitsWarper(0.2)]).tolist()
    assert ours.generate(**call, typical_sampling=True, typical_mass=0.2).tolist() == expected
    assert ours.generate(**call, typical_sampling=False, typical_mass=0.2).tolist() == tiny().generate(**call).tolist()


@pytest.mark.parametrize(
    "call",
    [
        {},
        {"inputs": IDS[:1], "eos_token_id": None},
        {"inputs": IDS, "max_length": 9, "pad_token_id": STOP, "eos_token_id": 1},  # the mask is inferred
        {**BATCH, "generation_config": GenerationConfig(max_new_tokens=3, num_beams=2)},
        {**BATCH, "generation_config": GenerationConfig(max_new_tokens=3), "max_new_tokens": 5},
        {**BATCH, "max_length": 9, "temperature": 0.1, "early_stopping": True, "output_scores": True, "min_p": None},
        {**BATCH, "max_length": 9, "no_repeat_ngram_size": 0, "stopping_criteria": [], "use_cache": False},
        {"inputs_embeds": tiny().transformer.wte(IDS), "attention_mask": BATCH["attention_mask"], "max_length": 11},
    ],
)
def test_prompts_and_defaults(ours, call):
    torch.testing.assert_close(ours.generate(**call), tiny().generate(**call))


@pytest.mark.parametrize("shift", [0, 2], ids=["left", "right"])
def test_a_padded_row_decodes_as_if_alone(ours, shift):
    call = {"max_new_tokens": 4, "repetition_penalty": 50.0}
    alone = torch.tensor([prompt(4)])
    expected = tiny().generate(alone, **call)[0, 4:]
    ids = torch.cat([expected[None, :2], alone], 1)  # padded with what it will say, which must not be penalised
    mask = BATCH["attention_mask"][1:]
    output = ours.generate(ids.roll(-shift, 1), attention_mask=mask.roll(-shift, 1), **call)
    torch.testing.assert_close(output[0, 6:], expected)


def test_streamer(ours):
    def events(model):
        seen = []
        streamer = SimpleNamespace(put=lambda ids: seen.append(ids.tolist()), end=lambda: seen.append("end"))
        return model.generate(**BATCH, max_new_tokens=4, streamer=streamer).tolist(), seen

    assert events(ours) == events(tiny())


def test_samples_from_the_top_50_by_default():
    model = accelerate(copy.deepcopy(tiny(vocab=400)))
    best = set(model(IDS[:1]).logits[0, -1].topk(50).indices.tolist())
    call = {"do_sample": True, "max_new_tokens": 1, "num_return_sequences": 32, "temperature": 5.0}
    torch.manual_seed(0)
    assert set(model.generate(IDS[:1], **call)[:, -1].tolist()) <= best
    assert not set(model.generate(IDS[:1], **call, top_k=None)[:, -1].tolist()) <= best


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"no_repeat_ngram_size": 2}, "cannot honour no_repeat_ngram_size"),
        ({"generation_config": GenerationConfig(forced_eos_token_id=0)}, "cannot honour forced_eos_token_id"),
        ({"num_beams": 2, "early_stopping": True}, "cannot honour early_stopping"),
        ({"return_dict_in_generate": True, "output_scores": True}, "cannot honour output_scores"),
        ({"stopping_criteria": [MaxLengthCriteria(9)]}, "cannot honour stopping_criteria"),
        ({"position_ids": IDS}, "cannot honour position_ids"),
        ({"logits_processor": [MinPLogitsWarper(0.1)]}, "not this MinPLogitsWarper"),
        ({"logits_processor": [TypicalLogitsWarper(min_tokens_to_keep=5)]}, "must keep 1"),
        ({"typical_mass": 0.5}, "typical_mass needs typical_sampling"),
        ({"typical_sampling": True, "logits_processor": [TypicalLogitsWarper()]}, "not both"),
        ({"do_sampel": False}, "Did you mean 'do_sample'"),
        ({"generation_config": {"top_k": 1}}, "must be a GenerationConfig"),
        ({"num_return_sequences": 2}, "needs do_sample"),
        ({"num_beams": 2, "streamer": object()}, "streamer needs num_beams=1"),
        ({"do_sample": True, "top_p": 2}, "top_p must be"),
        ({"max_length": 6}, "max_length=6 leaves no room"),
        ({"eos_token_id": "end"}, "eos_token_id needs"),
        ({"inputs": IDS}, "input_ids twice"),
        ({"input_ids": IDS[0]}, r"\[batch, length\]"),
        ({"input_ids": IDS + 50}, "outside the vocabulary"),
        ({"input_ids": IDS.repeat(1, 20), "attention_mask": None}, "too long for this model"),
        ({"attention_mask": IDS}, "0 and 1"),
        ({"attention_mask": 0 * IDS}, "hides all"),
    ],
)
def test_refuses_by_name(ours, call, cause):
    with pytest.raises(InputError, match=cause):
        ours.generate(**BATCH | call)


@pytest.fixture(scope="module")
def distilgpt2():
    """The model, an accelerated copy on the same weights, a left-padded batch and the tokenizer."""
    model = pretrained(GPT2LMHeadModel.from_pretrained, NAME)
    tokenizer = pretrained(AutoTokenizer.from_pretrained, NAME)
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.padding_side = "left"
    batch = tokenizer(["The old lighthouse keeper said that", "My dog"], padding=True, return_tensors="pt")
    return model, accelerate(copy.copy(model), max_rows=8), batch, tokenizer


@pytest.mark.slow
def test_distilgpt2_keywords(distilgpt2):
    check_keywords(*distilgpt2[:3], every=3)
    with pytest.raises(InputError, match="cannot honour min_p"):
        distilgpt2[1].generate(**distilgpt2[2], do_sample=True, min_p=0.1)


@pytest.mark.slow
def test_distilgpt2_samples_follow_torchs_seed(distilgpt2):
    def sample(seed):
        torch.manual_seed(seed)
        call = {**distilgpt2[2], "do_sample": True, "max_new_tokens": 3, "num_return_sequences": 2}
        return [distilgpt2[1].generate(**call).tolist() for _ in range(2)]

    first, second = sample(1)
    assert [first, second] == sample(1)
    assert first != second and first[0] != first[1]


@pytest.mark.slow
def test_distilgpt2_config_outputs_pipeline_and_undo(distilgpt2, monkeypatch):
    theirs, ours, batch, tokenizer = distilgpt2
    texts = [pipeline("text-generation", model, tokenizer=tokenizer, device="cpu") for model in (ours, theirs)]
    assert texts[0]("My dog", max_new_tokens=4, do_sample=False) == texts[1](
        "My dog", max_new_tokens=4, do_sample=False
    )
    for beams in (1, 2):
        config = GenerationConfig(max_new_tokens=4, num_beams=beams, eos_token_id=13, return_dict_in_generate=True)
        for model in (theirs, ours):
            monkeypatch.setattr(model, "generation_config", config)
        output = ours.generate(**batch)
        expected = theirs.generate(**batch)
        assert type(output) is type(expected)
        torch.testing.assert_close(output["sequences"], expected.sequences)
    restored = restore(accelerate(copy.copy(theirs)))
    assert len(restored.generate(**batch, output_scores=True).scores) == 4
