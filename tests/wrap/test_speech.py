import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from transformers import LogitsProcessorList, TypicalLogitsWarper

from tests.support import error
from tests.support.models import STOP, tiny
from tests.wrap.speakers import POSITIONS, Mel, Prefixed, pipeline, prepare
from ttsaccel import InputError
from ttsaccel.accel import device_lock
from ttsaccel.wrap import accelerate, restore
from ttsaccel.wrap.patch import Patch
from ttsaccel.wrap.rows import RowEngine

CASES = [
    {"repetition_penalty": 10.0},
    {"num_beams": 3, "length_penalty": 0.0, "repetition_penalty": 2.0, "num_return_sequences": 2},
    {"do_sample": True, "top_k": 1, "num_return_sequences": 2, "output_attentions": False},
    {"logits_processor": LogitsProcessorList([TypicalLogitsWarper(0.3)])},
]


def forbid_forward(monkeypatch, gpt):
    monkeypatch.setattr(gpt.transformer, "forward", lambda *_, **__: pytest.fail("the model's own code ran"))


@pytest.mark.parametrize("family", ["indextts", "tortoise", "xtts"])
def test_same_codes(family, monkeypatch):
    model, gpt = pipeline(family)
    call = prepare(gpt, padding=(0, 3))
    before = [gpt.generate(**call, **case) for case in CASES]
    assert accelerate(model) is model  # with a prompt stored, which must outlive the trial
    forbid_forward(monkeypatch, gpt)
    for case, expected in zip(CASES, before, strict=True):
        torch.testing.assert_close(gpt.generate(**call, **case), expected)


@pytest.mark.parametrize("skip", [0, 1])
def test_goes_on_from_given_codes(skip):
    theirs = Mel(skip)
    ours = accelerate(Mel(skip))
    theirs.given = 4
    results = [gpt.generate(**prepare(gpt, codes=(11, 12, 13)), repetition_penalty=5.0) for gpt in (ours, theirs)]
    torch.testing.assert_close(*results)


def test_follows_the_cache_setting():
    theirs = Mel(1)
    ours = accelerate(Mel(1))
    cached = ours.generate(**prepare(ours))
    with pytest.raises(InputError, match="use_cache=False"):
        ours.generate(**prepare(ours), use_cache=False)
    theirs.kv_cache = ours.kv_cache = False
    assert ours.generate(**prepare(ours)).tolist() == theirs.generate(**prepare(theirs)).tolist() != cached.tolist()


def test_stream_gives_codes_and_their_states():
    gpt = Prefixed()
    call = prepare(gpt, padding=(0, 0))
    call["eos_token_id"] = int(gpt.generate(**call)[0, 13])  # so that one row ends early
    expected = gpt.generate(**call)
    assert expected[0, -1] == STOP != expected[1, -1]
    states = gpt.lm_head[0](gpt.states(expected))[:, 9:-1]
    flags = {"output_hidden_states": True, "return_dict_in_generate": True, "do_stream": True}
    stream = accelerate(gpt).generate_stream(**call, **flags)
    gpt.store_prefix_emb(None)  # the next sentence's prompt does not reach this stream
    codes, latents = (torch.stack(each, 1) for each in zip(*stream, strict=True))
    torch.testing.assert_close(codes, expected[:, 10:])
    assert error(latents[codes != STOP], states[codes != STOP]) < 1e-5
    with pytest.raises(InputError, match="generate_stream needs num_beams=1"):
        gpt.generate_stream(**prepare(gpt), num_beams=2)
    assert not hasattr(restore(gpt), "generate_stream")


def test_closing_a_stream_cancels_it(monkeypatch):
    gpt = accelerate(Prefixed())
    engine = Patch.on(gpt).current()[0]
    requests = []
    submit = engine.submit_rows
    monkeypatch.setattr(engine, "submit_rows", lambda *given: requests.extend(submit(*given)) or requests)
    stream = gpt.generate_stream(**prepare(gpt))
    next(stream)
    assert not requests[0].cancelled
    stream.close()
    assert requests[0].cancelled


def test_a_limit_past_the_positions_matters_only_when_reached():
    theirs = Mel(1)
    ours = accelerate(Mel(1))
    endless = {"eos_token_id": None, "max_length": 10 + POSITIONS - 1}
    full = theirs.generate(**prepare(theirs) | endless)
    torch.testing.assert_close(ours.generate(**prepare(ours) | endless), full)
    with pytest.raises(InputError, match=f"ran out of positions after {POSITIONS - 1}"):
        ours.generate(**prepare(ours) | endless | {"max_length": 10 + POSITIONS})
    assert ours.generate(**prepare(ours) | {"eos_token_id": full[0, 10], "max_length": 5000}).shape == (1, 11)


def test_sets_aside_the_models_own_engine():
    model, gpt = pipeline("indextts")
    model.gpt.accel_engine = theirs = object()
    accelerate(accelerate(model), max_rows=4)
    assert model.gpt.accel_engine is None
    restore(gpt)
    assert model.gpt.accel_engine is theirs


def test_needs_a_stored_prompt():
    gpt = accelerate(Mel())
    with pytest.raises(InputError, match="No voice and text"):
        gpt.generate(torch.ones(1, 4, dtype=torch.int64))
    with pytest.raises(InputError, match="do not fit the stored prompt"):
        gpt.generate(**prepare(gpt) | {"inputs": torch.ones(1, 4, dtype=torch.int64)})


def altered(change):
    gpt = Mel()
    change(gpt)
    return gpt


def scale_states(gpt):
    gpt.transformer.h[1].mlp.register_forward_hook(lambda _, __, out: 2 * out)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "checkpoints", "Cannot accelerate str: no module with generate"),
        (lambda: tiny().transformer, "Cannot accelerate GPT2Model"),
        (lambda: SimpleNamespace(gpt=nn.Identity(), post_init_gpt2_config=0), r"post_init_gpt2_config\(\) first"),
        (lambda: altered(lambda gpt: delattr(gpt, "embeddings")), "no module embeddings"),
        (lambda: altered(lambda gpt: setattr(gpt.config, "activation_function", "relu")), "activation_function"),
        (
            lambda: altered(lambda gpt: setattr(gpt.transformer.h[1].mlp, "c_fc", nn.Linear(2, 2))),
            r"h\.1\.mlp\.c_fc is a torch.*Linear, not a plain Conv1D",
        ),
        (lambda: altered(lambda gpt: setattr(gpt, "places", lambda n: 2 * torch.arange(n))), r"positions \[0, 2, 4\]"),
        (lambda: altered(lambda gpt: setattr(gpt, "places", None)), "its own generate fails"),
        (lambda: altered(scale_states), "its logits differ"),
        (lambda: Mel().to("meta"), "not loaded"),
        (lambda: copy.deepcopy(tiny()).double(), "no float64"),
    ],
)
def test_says_what_did_not_match(make, cause):
    model = make()
    with pytest.raises(InputError, match=cause):
        accelerate(model)
    assert "generate" not in getattr(model, "__dict__", {})


def test_on_apple_s_gpu_decoding_ends_before_the_caller_s_code_resumes(monkeypatch):
    """That code takes no lock, and two threads at once abort the process there."""
    monkeypatch.setattr(device_lock, "LOCKED_DEVICES", ("cpu",))
    submitted = []
    submit_rows = RowEngine.submit_rows

    def watched(*arguments):
        requests = submit_rows(*arguments)
        submitted.extend(requests)
        return requests

    monkeypatch.setattr(RowEngine, "submit_rows", watched)
    _, gpt = pipeline("xtts")
    call = prepare(gpt, padding=(0,)) | {"min_new_tokens": 8}
    stream = accelerate(gpt).generate_stream(**call, output_hidden_states=True, return_dict_in_generate=True)
    next(stream)
    assert submitted[-1].done
