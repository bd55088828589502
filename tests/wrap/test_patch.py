"""What accelerating does to the model object, and how it is undone."""

import copy
import gc
import io
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from tests.support import GPU
from tests.support.models import prompt, tiny
from tests.wrap.speakers import Mel, prepare
from ttsaccel import InputError
from ttsaccel.wrap import accelerate, restore
from ttsaccel.wrap.patch import Patch

IDS = torch.tensor([prompt(5)])


@pytest.fixture
def model():
    return copy.deepcopy(tiny())


def engine(model):
    return Patch.on(model).current()[0]


def greedy(model, ids=IDS):
    return model.generate(ids.to(model.device), max_new_tokens=6).tolist()


def test_restore_leaves_no_trace(model):
    model.train().transformer.h[0].eval()
    names = set(vars(model))
    modes = [m.training for m in model.modules()]
    random = torch.get_rng_state()
    state = copy.deepcopy(model.state_dict())
    held = weakref.ref(engine(accelerate(accelerate(model))))
    assert "generate" not in vars(tiny())
    assert restore(restore(model)) is model
    gc.collect()
    assert held() is None and set(vars(model)) == names
    assert [m.training for m in model.modules()] == modes and torch.equal(torch.get_rng_state(), random)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0, check_stride=True)


def test_restore_gives_back_an_earlier_replacement(model):
    model.generate = theirs = lambda: None
    assert accelerate(accelerate(model)).generate is not theirs
    assert restore(model).generate is theirs


def test_a_failure_keeps_the_earlier_engine(model):
    first = engine(accelerate(model))
    for options, cause in [({"precision": "int4"}, "precision must be"), ({"max_row": 3}, "Did you mean 'max_rows'")]:
        with pytest.raises(InputError, match=cause):
            accelerate(model, **options)
    assert engine(model) is first


def test_shares_the_weights(model):
    ours = engine(accelerate(model)).model
    assert ours.layers[1].up.weight.data_ptr() == model.transformer.h[1].mlp.c_fc.weight.data_ptr()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_keeps_the_dtype(dtype):
    gpt = accelerate(Mel(1).to(getattr(torch, dtype)))
    assert engine(gpt).precision == dtype
    assert gpt.generate(**prepare(gpt), min_length=26).shape == (1, 26)


@pytest.mark.slow
def test_int8_leaves_the_model_as_it_is(model):
    assert greedy(accelerate(model, precision="int8"))[0][:6] == greedy(tiny())[0][:6]
    assert (engine(model).precision, engine(model).backend, model.dtype) == ("int8", "numba", torch.float32)


@pytest.mark.slow
def test_captured_steps(model, graphs):
    accelerate(model.to(GPU), graphs=True, max_rows=1)
    assert greedy(model) == greedy(tiny()) and engine(model).buckets == [1]


def test_follows_the_weights(model):
    first = engine(accelerate(model))
    before = greedy(model)
    assert engine(model) is first
    other = copy.deepcopy(tiny())
    other.transformer.ln_f.weight.neg_()
    model.load_state_dict(other.state_dict())
    with torch.autocast("cpu", torch.bfloat16):  # which must not reach the new engine's check
        after = greedy(model)
    assert after == greedy(other) != before
    assert engine(model.bfloat16()).precision == "bfloat16"


def test_weights_made_in_inference_mode():
    with torch.inference_mode():
        model = copy.deepcopy(tiny())
    assert greedy(accelerate(model)) == greedy(tiny())


def test_copies_and_saves(model, tmp_path):
    copied = copy.deepcopy(accelerate(model))
    assert Patch.on(copied).gpt is copied and engine(copied) is not engine(model)
    assert greedy(copied) == greedy(restore(model))
    torch.save(copied, io.BytesIO())
    copied.save_pretrained(tmp_path)
    assert greedy(type(model).from_pretrained(tmp_path)) == greedy(model)


def test_threads_share_the_engine(model):
    prompts = [torch.tensor([prompt(length)]) for length in range(2, 6)]
    accelerate(model)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda ids: greedy(model, ids), prompts)) == [greedy(tiny(), ids) for ids in prompts]


def test_the_example_runs():
    page = (Path(__file__).parents[2] / "docs" / "accelerate.md").read_text("utf-8")
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(example, names)
    assert names["tokens"].shape == (1, 10) and Patch.on(names["model"]) is None


@pytest.mark.slow
def test_beam_search_ends_where_the_model_s_own_does(model):
    def searched():
        options = {
            "max_new_tokens": 14,
            "num_beams": 2,
            "num_return_sequences": 2,
            "eos_token_id": [1, 2, 3, 7, 20, 30],
        }
        return [model.generate(torch.tensor([prompt(length)]), **options).tolist() for length in range(1, 41)]

    before = searched()
    accelerate(model)
    assert searched() == before
