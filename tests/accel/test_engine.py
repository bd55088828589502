"""The engine as callers meet it: threads, streams of tokens and bad input."""

import copy
import gc
import random
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from tests.support import hf_reference, models
from ttsaccel import InputError, SynthesisError, UnavailableError
from ttsaccel.accel import Decoder, Engine, Sampling


@pytest.fixture(scope="module")
def engine():
    return Engine.from_transformers(models.tiny(), device="cpu", max_rows=8, cache_bytes=400_000)


def test_the_default_on_a_cpu_is_numba_in_int8(engine):
    assert (engine.backend, engine.precision, engine.fallbacks) == ("numba", "int8", {})


def test_200_requests_from_four_threads(engine):
    def arguments(seed):
        rng = random.Random(seed)
        sampling = Sampling(max_new_tokens=rng.randint(1, 40), num_beams=rng.randint(1, 3), seed=seed)
        return models.prompt(rng.randint(1, 50)), sampling

    def run(seed):
        request = engine.submit(*arguments(seed))
        return list(request), request.result()

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(run, range(200)))
    for seed, (streamed, result) in enumerate(outcomes):
        assert streamed == result.tokens
        assert result == engine.submit(*arguments(seed)).result()
    assert engine.pages[0] == engine.pages[1]


@pytest.mark.parametrize("beams", [1, 3])
def test_tokens_arrive_before_the_end_and_a_cancel_frees_the_pages(beams, monkeypatch):
    engine = Engine(replace(Decoder.from_transformers(models.tiny()), stop_id=None), device="cpu")
    step = engine.scheduler.step
    allowed = threading.Semaphore(60)
    monkeypatch.setattr(engine.scheduler, "step", lambda: (allowed.acquire(timeout=10), step()))
    request = engine.submit([9], Sampling(max_new_tokens=90, num_beams=beams, seed=0))
    assert 0 <= next(iter(request)) < 50
    assert not request.done
    request.cancel()
    allowed.release()
    assert request.result().finish_reason == "cancelled"
    assert engine.pages[0] == engine.pages[1]


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_nan_fails_its_own_request_only(precision):
    engine = Engine.from_transformers(models.tiny(), precision=precision)
    sampling = Sampling(max_new_tokens=9, seed=0)
    bad = engine.submit(torch.full((30, 48), torch.nan), sampling)
    good = engine.submit([9], sampling)
    with pytest.raises(SynthesisError, match="NaN"):
        bad.result()
    assert good.result().tokens == engine.submit([9], sampling).result().tokens


def test_an_idle_engine_is_freed_with_its_thread():
    engine = Engine.from_transformers(models.tiny())
    engine.generate([[9]], Sampling(max_new_tokens=2))
    for thread in threading.enumerate():
        if thread.name == "ttsaccel-engine":
            thread.join(10)
    alive = weakref.ref(engine.scheduler.runner)
    del engine
    gc.collect()
    assert alive() is None


def test_numpy_values_are_taken(engine):
    plain = Sampling(max_new_tokens=5, seed=3, top_p=0.5)
    fancy = Sampling(max_new_tokens=np.int64(5), seed=np.uint32(3), top_p=np.float32(0.5))
    assert engine.generate([np.array([9, 10])], fancy) == engine.generate([[9, 10]], plain)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_new_tokens", 0),
        ("max_new_tokens", 2.5),
        ("temperature", -1),
        ("temperature", float("nan")),
        ("temperature", 1e-30),
        ("top_k", -1),
        ("top_k", True),
        ("top_p", 1.1),
        ("top_p", "0.8"),
        ("repetition_penalty", 0),
        ("num_beams", 17),
        ("length_penalty", float("inf")),
        ("seed", -1),
        ("seed", 2**63),
        ("do_sample", "no"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=name):
        Sampling(**{name: value})


@pytest.mark.parametrize(
    ("prompt", "options", "cause"),
    [
        ([], {}, "1 to 96 positions"),
        ([1] * 97, {}, "1 to 96 positions"),
        ([50], {}, "outside the vocabulary"),
        ([-1], {}, "outside the vocabulary"),
        ("text", {}, "list of token ids"),
        (torch.zeros(3, 47), {}, r"\[length, 48\]"),
        ([1] * 90, {"max_new_tokens": 8}, "room for 7"),
        ([1], {"num_beams": 9}, "max_rows"),
        ([1], {"num_beams": 8, "max_new_tokens": 90}, "cache_bytes"),
    ],
)
def test_a_bad_request_is_refused_before_any_starts(engine, prompt, options, cause):
    with pytest.raises(InputError, match=cause):
        engine.generate([[1], prompt], [Sampling(max_new_tokens=1), Sampling(**{"max_new_tokens": 1} | options)])
    assert not engine.scheduler.busy


def test_the_whole_context_can_be_used():
    engine = Engine(replace(Decoder.from_transformers(models.tiny()), stop_id=None))
    assert len(engine.submit([1] * 90, Sampling(max_new_tokens=7, num_beams=2)).result().tokens) == 7


@pytest.mark.parametrize(
    "options",
    [
        {"precision": "int4"},
        {"backend": "magic"},
        {"device": "gpu"},
        {"max_rows": 0},
        {"cache_bytes": 10},
        {"graph": True},
    ],
)
def test_a_bad_engine_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Engine.from_transformers(models.tiny(), **options)


def test_an_absent_device_or_a_foreign_model_is_named():
    with pytest.raises(UnavailableError, match="cuda:99"):
        Engine.from_transformers(models.tiny(), device="cuda:99")
    with pytest.raises(InputError, match="GPT2LMHeadModel"):
        Engine.from_transformers(torch.nn.Linear(1, 1))
    model = copy.deepcopy(models.tiny())
    model.config.activation_function = "relu"
    with pytest.raises(InputError, match="relu"):
        Engine.from_transformers(model)


@pytest.mark.parametrize("shared", [False, True])
def test_shared_weights_are_read_in_place(shared):
    model = models.tiny()
    sampling = Sampling(max_new_tokens=9, seed=0)
    engine = Engine(replace(Decoder.from_transformers(model), shared=shared), device="cpu", precision="float32")
    ours = [engine.model.layers[0].up.weight, engine.model.head.weight, engine.model.tokens]
    theirs = [model.transformer.h[0].mlp.c_fc.weight, model.lm_head.weight, model.transformer.wte.weight]
    assert [a.data_ptr() == b.data_ptr() for a, b in zip(ours, theirs, strict=True)] == [shared] * 3
    assert engine.submit([9], sampling).result().tokens == hf_reference.decode(model, [9], sampling)[0]


def test_the_engine_goes_on_after_running_out_of_memory(engine, monkeypatch):
    sampling = Sampling(max_new_tokens=5, seed=0)
    before = engine.generate([[9]], sampling)
    with monkeypatch.context() as patch, pytest.raises(SynthesisError, match="Lower cache_bytes"):
        patch.setattr(engine.model, "decode", Mock(side_effect=torch.OutOfMemoryError("Out of memory.")))
        engine.generate([[9]], sampling)
    assert engine.generate([[9]], sampling) == before
    assert engine.pages[0] == engine.pages[1]


def test_a_queue_past_its_limit_is_refused_before_any_prompt_is_read(engine):
    for prompts, sequences in ((10_001, 1), (10, 1024)):
        with pytest.raises(UnavailableError, match="At most 10000 sequences may wait"):
            engine.generate([None] * prompts, Sampling(num_return_sequences=sequences))
    assert not engine.scheduler.busy
