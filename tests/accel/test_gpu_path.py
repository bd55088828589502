"""Triton, flash-attn and graphs end to end: on a GPU if there is one, else on their stand-ins."""

import importlib.util
import sys
import warnings
from dataclasses import replace

import pytest
import torch
from torch._subclasses import FakeTensorMode

from tests.support import CPU, GPU, flash_stand_in, models, reference
from ttsaccel import UnavailableError
from ttsaccel.accel import Decoder, Engine, Sampling, selfcheck, startup
from ttsaccel.accel.backends import Shape, TorchBackend
from ttsaccel.accel.devices import pick_precision
from ttsaccel.accel.graphs import buckets
from ttsaccel.accel.job import Job
from ttsaccel.accel.runner import Runner
from ttsaccel.kernels import plain

MODEL = models.tiny(32, 2, layers=1)
PROMPTS = [models.prompt(14), models.prompt(1), models.prompt(5), models.prompt(3)]
SETTINGS = [
    Sampling(max_new_tokens=10, num_beams=3, top_k=9, top_p=0.8, repetition_penalty=10, seed=1),
    Sampling(max_new_tokens=3, temperature=0, seed=2),
    Sampling(max_new_tokens=9, temperature=0.8, seed=3),
    Sampling(max_new_tokens=2, temperature=0, num_beams=2, seed=4),
]


def build(**options):
    return Engine.from_transformers(MODEL, **{"device": GPU, "precision": "float32", "max_rows": 4} | options)


@pytest.mark.parametrize(
    ("backend", "precision", "use_graphs"),
    [
        ("torch", "float32", True),
        ("triton", "float32", True),
        pytest.param("triton", "int8", False, marks=pytest.mark.slow),
        pytest.param("flash", "float16", True, marks=pytest.mark.slow),
    ],
)
def test_equals_the_twins(flash, graphs, backend, precision, use_graphs):
    engine = build(backend=backend, precision=precision, graphs=use_graphs)
    twins = build(backend="torch", precision=precision, graphs=False)
    assert (engine.backend, engine.buckets) == (backend, [1, 2, 3, 4] if use_graphs else [])
    tolerance = 1e-4 if engine._model.cache_dtype == torch.float32 else 0.1 if precision == "int8" else 0.02
    results = engine.generate(PROMPTS, [replace(s, output_hidden_states=True) for s in SETTINGS])
    for prompt, s, ours, twin in zip(PROMPTS, SETTINGS, results, twins.generate(PROMPTS, SETTINGS), strict=True):
        # In half precision a GPU's rounding can flip a near-tie, so the twin is also made to follow our tokens.
        if GPU == CPU or engine._model.cache_dtype == torch.float32:
            assert (ours.tokens, ours.finish_reason) == (twin.tokens, twin.finish_reason)
            assert ours.logprobs == pytest.approx(twin.logprobs, abs=tolerance)
        hidden = twins.encode([prompt + ours.tokens[:-1]])[0][len(prompt) - 1 :]
        torch.testing.assert_close(ours.hidden_states, hidden, atol=tolerance, rtol=0)
        logits, steps = MODEL.lm_head(hidden.cpu()), range(len(ours.tokens))
        assert ours.logprobs == pytest.approx(logits.log_softmax(1)[steps, ours.tokens].tolist(), abs=tolerance)
        for step in steps if s.num_beams == 1 else []:  # and each choice must be the best, but for rounding
            noise = torch.tensor([reference.noise(s.seed, token, step, 0) for token in range(logits.shape[1])])
            keys = logits[step] + s.temperature * noise
            assert keys[ours.tokens[step]] >= keys.max() - 2 * tolerance
    assert engine.pages[0] == engine.pages[1]


def test_buckets():
    assert buckets(1) == [1]
    assert buckets(20) == [1, 2, 3, 4, 8, 12, 16, 20]
    assert buckets(200)[-4:] == [96, 128, 192, 200]


def test_long_contexts_take_a_wider_graph(graphs):
    model, sampling = (models.tiny(32, 2, layers=1, positions=600), Sampling(max_new_tokens=30, seed=0))
    decoder = replace(Decoder.from_transformers(model), stop_id=None)
    ours, eager = (
        Engine(decoder, device=GPU, precision="float32", backend="torch", graphs=on, max_rows=1).generate(
            [models.prompt(500)], sampling
        )[0]
        for on in (True, False)
    )
    assert ours.logprobs == pytest.approx(eager.logprobs, abs=1e-4)


def test_the_host_reads_once_a_burst_and_one_burst_late(graphs, monkeypatch):
    engine = Engine(
        replace(Decoder.from_transformers(MODEL), stop_id=None),
        device=GPU,
        precision="float32",
        backend="torch",
        graphs=True,
        max_rows=1,
    )
    runner, events = engine._scheduler.runner, []
    launch = runner.launch

    def watched(jobs):
        download, number = launch(jobs), sum(event.startswith("launch") for event in events)
        events.append(f"launch {number}")
        wait = download.wait
        download.wait = lambda: events.append(f"read {number}") or wait()
        return download

    monkeypatch.setattr(runner, "launch", watched)
    assert len(engine.submit([9], Sampling(max_new_tokens=24)).result().tokens) == 24
    assert events == ["launch 0", "launch 1", "read 0", "launch 2", "read 1", "read 2"]


def test_no_tensor_strays_to_the_host():
    """Fake tensors on a device that does not exist raise on any mixing, and on any value read."""
    decoder, device = Decoder.from_transformers(MODEL), torch.device("lazy")
    with FakeTensorMode(allow_non_fake_inputs=True):
        runner = Runner(TorchBackend(decoder, device, "int8"), 4, None, False)
        for controlled in (False, True):
            assert runner.single_step(Shape(4, 96, True, controlled)).device.type == "lazy"
        x, cells = (torch.zeros(5, 32, device=device), torch.zeros(5, dtype=torch.int32, device=device))
        assert runner.model.prefill(x, [0, 2, 5], runner.kv, cells).device.type == "lazy"
        with pytest.raises(RuntimeError, match="device"):
            x + torch.zeros(5, 32)


def test_a_burst_never_syncs(triton, graphs):
    with torch.inference_mode():
        runner = build(backend="triton", graphs=False)._scheduler.runner
        job = Job(PROMPTS[0], SETTINGS[0], runner.model)
        job.lanes, job.pages = [0, 1, 2], [[1, 2], [3, 4], [5, 6]]
        runner.map_pages(job)
        runner.start([job])
        shape = runner.line_up([job])
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):  # capture refuses any sync
            runner.step(shape)
        assert runner.lanes.step[0] == 0
        graph.replay()
        graph.replay()
        assert runner.lanes.step[:3].tolist() == [2, 2, 2]


@pytest.fixture
def pretend_cuda(monkeypatch):
    """Start-up chooses as it would on a GPU, while the tensors stay where they can."""

    def pretend(capability):
        class Device:
            type = "cuda"

        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        for name, kind in startup.BACKENDS.items():
            monkeypatch.setitem(
                startup.BACKENDS, name, lambda decoder, _, precision, kind=kind: kind(decoder, GPU, precision)
            )
        precision = pick_precision("auto", Device)
        with torch.inference_mode():
            return *startup.start(Decoder.from_transformers(MODEL), Device, precision, "auto", None, 1, None), precision

    return pretend


def test_flash_attn_is_chosen_where_it_applies(flash, graphs, pretend_cuda):
    runner, fallbacks, precision = pretend_cuda((8, 6))
    assert (runner.model.name, fallbacks, precision) == ("flash", {}, "bfloat16")
    assert runner.graphs
    if flash.flash_attn is flash_stand_in:
        assert set(flash_stand_in.calls) == {"prefill", "decode"}


def test_an_old_gpu_gets_float16_and_graphs(graphs, pretend_cuda):
    runner, fallbacks, precision = pretend_cuda((7, 5))
    assert (runner.model.name, precision, runner.buckets) == ("torch", "float16", [1])
    assert "this GPU has 7.5" in fallbacks["triton with graphs"]


def test_a_gpu_without_triton_still_gets_graphs(graphs, pretend_cuda, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "triton" else find_spec(name, *rest)
    )
    runner, fallbacks, _ = pretend_cuda((8, 9))
    assert (runner.model.name, runner.buckets) == ("torch", [1])
    assert "Triton is not installed" in fallbacks["triton with graphs"]


@pytest.mark.parametrize(
    ("broken", "reason"), [("decode_attention", "logits"), ("prefill_attention", "prefill"), ("advance", "sampling")]
)
def test_a_wrong_kernel_falls_back_with_a_warning(triton, graphs, pretend_cuda, monkeypatch, broken, reason):
    flash_stand_in.install(monkeypatch, "2.8.4")
    twin = getattr(plain, broken)
    monkeypatch.setattr(triton, broken, lambda *args: None if broken == "advance" else -twin(*args))
    with pytest.warns(UserWarning, match=f"cannot use triton.*self-check: {reason}"):
        runner, fallbacks, _ = pretend_cuda((9, 0))
    assert (runner.model.name, runner.buckets) == ("torch", [1])
    assert "2.8.4" in fallbacks["flash with graphs"]


@pytest.mark.slow
@pytest.mark.parametrize("broken", ["add_rules", "record_mask"])
def test_a_wrong_control_is_caught(triton, monkeypatch, broken):
    monkeypatch.setattr(selfcheck, "BATCHES", selfcheck.BATCHES[3:])
    monkeypatch.setattr(sys.modules["ttsaccel.kernels.gpu.propose"], broken, lambda *args: None)
    with pytest.raises(UnavailableError, match="self-check: sampling"):
        build(backend="triton", graphs=False)


def test_a_lost_cache_write_in_decoding_is_caught(triton, monkeypatch):
    real = triton.norm_qkv
    monkeypatch.setattr(triton, "norm_qkv", lambda x, norm, w, kv, cells: real(x, norm, w, kv, cells * (len(x) > 16)))
    with pytest.raises(UnavailableError, match=r"self-check: (logits|the cache)"):
        build(backend="triton", graphs=False, precision="bfloat16")


def test_the_self_check_covers_wide_batches(graphs):
    assert build(backend="torch", graphs=True, max_rows=20)._scheduler.runner.lanes.step[:17].min() >= 1


def test_a_stale_graph_falls_back_to_eager_steps(graphs, pretend_cuda, monkeypatch):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: None)
    with pytest.warns(UserWarning, match="the captured step"):
        runner, _, _ = pretend_cuda((7, 0))
    assert (runner.model.name, runner.buckets) == ("torch", [])


def test_a_backend_asked_for_by_name_is_never_replaced(triton, monkeypatch):
    with pytest.raises(UnavailableError, match="int8 on a CPU only"):
        build(backend="numba")
    monkeypatch.setattr(selfcheck, "STEPS", 1)
    monkeypatch.setattr(triton, "head", lambda *args: 1 / 0)
    with warnings.catch_warnings(action="error"), pytest.raises(UnavailableError, match="ZeroDivision"):
        build(backend="triton", graphs=False)
