"""Triton, flash-attn and graphs end to end: on a GPU if there is one, else on their stand-ins."""

import importlib.util
import warnings
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
from torch._subclasses import FakeTensorMode

from tests.support import CPU, GPU, flash_stand_in, models, near_ties
from ttsaccel import UnavailableError
from ttsaccel.accel import Decoder, Engine, Sampling, cuda_graphs, select_backend, selfcheck
from ttsaccel.accel.backends import Shape, TorchBackend
from ttsaccel.accel.cuda_graphs import buckets
from ttsaccel.accel.devices import pick_precision
from ttsaccel.accel.model_runner import ModelRunner, coarse_buckets
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.accel.tuning.choice import Choice
from ttsaccel.kernels import reference
from ttsaccel.kernels.step_plan import StepPlan, Tile
from ttsaccel.models.gpt import Runtime

pytestmark = pytest.mark.gpu

MODEL = models.tiny(32, 2, layers=1, positions=52)  # the self-check fills the context, which is slow to interpret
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
        pytest.param("triton-sampler", "float16", True, marks=pytest.mark.slow),
        pytest.param("triton", "int8", False, marks=pytest.mark.slow),
        pytest.param("flash", "float16", True, marks=pytest.mark.slow),
    ],
)
def test_equals_the_reference(flash, graphs, backend, precision, use_graphs):
    engine = build(backend=backend, precision=precision, graphs=use_graphs)
    baseline = build(backend="torch", precision=precision, graphs=False)
    sizes = [1, 2, 3, 4] if backend in ("triton", "flash") else [1, 3, 4]
    assert (engine.backend, engine.buckets) == (backend, sizes if use_graphs else [])
    if engine.model.cache_dtype == torch.float32:
        tolerance = 1e-4
    elif precision == "int8":
        tolerance = 0.1
    else:
        tolerance = 0.02
    results = engine.generate(PROMPTS, [replace(s, output_hidden_states=True) for s in SETTINGS])
    for prompt, s, ours, theirs in zip(PROMPTS, SETTINGS, results, baseline.generate(PROMPTS, SETTINGS), strict=True):
        if engine.model.cache_dtype == torch.float32:
            assert ours.tokens == theirs.tokens
        near_ties.assert_same(ours.tokens, theirs.tokens, near_ties.scored_by(baseline, MODEL), prompt, s, tolerance)
        if ours.tokens == theirs.tokens:
            assert ours.finish_reason == theirs.finish_reason
            assert ours.logprobs == pytest.approx(theirs.logprobs, abs=tolerance)
        hidden = baseline.encode([prompt + ours.tokens[:-1]])[0][len(prompt) - 1 :]
        torch.testing.assert_close(ours.hidden_states, hidden, atol=tolerance, rtol=0)
        logits = MODEL.lm_head(hidden.cpu())
        steps = range(len(ours.tokens))
        assert ours.logprobs == pytest.approx(logits.log_softmax(1)[steps, ours.tokens].tolist(), abs=tolerance)
    assert engine.pages[0] == engine.pages[1]


def test_buckets():
    assert buckets(1) == [1]
    assert buckets(20) == [1, 2, 3, 4, 8, 12, 16, 20]
    assert buckets(200)[-4:] == [96, 128, 192, 200]


def test_coarse_buckets_are_at_most_half_padding():
    assert coarse_buckets(1) == [1]
    assert coarse_buckets(128) == [1, 3, 6, 12, 24, 48, 96, 128]
    for rows in range(1, 301):
        assert min(size for size in coarse_buckets(300) if size >= rows) < 2 * rows


def test_torch_captures_24_graphs_for_a_long_context(monkeypatch):
    monkeypatch.setattr("ttsaccel.accel.cuda_graphs.GraphCapturer", lambda: lambda run: Mock())
    decoder = Decoder.from_transformers(models.tiny(8, 1, 1, positions=2454))
    runner = ModelRunner(TorchBackend(decoder, CPU, "float32"), 128, 2**20, True)
    assert len(runner.graphs) == 24
    assert not any(shape.controlled for shape in runner.graphs)
    assert all(graph.replay.call_count == 1 for graph in runner.graphs.values())  # before any request needs one


@pytest.mark.parametrize("fails", [False, True])
def test_a_graph_captured_on_demand_disturbs_no_running_request(graphs, monkeypatch, fails):
    monkeypatch.setattr(selfcheck, "BATCHES", [])
    engine = build(backend="torch", graphs=True, max_rows=2)
    scheduler = engine.scheduler
    runner = scheduler.runner
    if fails:
        monkeypatch.setattr(torch.cuda, "graph", Mock(side_effect=torch.OutOfMemoryError("full")))
    settings = [
        Sampling(max_new_tokens=20, eos_token_id=[], seed=0),
        Sampling(max_new_tokens=4, presence_penalty=2, seed=1),
    ]
    groups = [SequenceGroup(PROMPTS[0], sampling, runner.model) for sampling in settings]
    with torch.inference_mode(), warnings.catch_warnings(record=True, action="always") as shown:
        for group in groups:
            assert not any(shape.controlled for shape in runner.graphs)
            scheduler.add(group)
            scheduler.step()
        while scheduler.busy:
            scheduler.step()
    assert [shape.rows for shape in runner.graphs if shape.controlled] == ([] if fails else [2])
    assert sum("graphs for controls" in str(warning.message) for warning in shown) == fails
    expected = build(backend="torch", graphs=False).generate([PROMPTS[0]] * 2, settings)
    assert [group.request.result().tokens for group in groups] == [result.tokens for result in expected]


def test_long_contexts_take_a_wider_graph(graphs):
    model = models.tiny(32, 2, layers=1, positions=600)
    sampling = Sampling(max_new_tokens=30, seed=0)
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
    runner = engine.scheduler.runner
    events = []
    launch = runner.launch

    def watched(groups):
        output = launch(groups)
        number = sum(event.startswith("launch") for event in events)
        events.append(f"launch {number}")
        wait = output.wait
        output.wait = lambda: events.append(f"read {number}") or wait()
        return output

    monkeypatch.setattr(runner, "launch", watched)
    assert len(engine.submit([9], Sampling(max_new_tokens=24)).result().tokens) == 24
    assert events == ["launch 0", "launch 1", "read 0", "launch 2", "read 1", "read 2"]


def test_no_tensor_strays_to_the_host():
    """Fake tensors on a device that does not exist raise on any mixing, and on any value read."""
    decoder = Decoder.from_transformers(MODEL)
    device = torch.device("lazy")
    with FakeTensorMode(allow_non_fake_inputs=True):
        runner = ModelRunner(TorchBackend(decoder, device, "int8"), 4, None, False)
        for controlled in (False, True):
            assert runner.single_step(Shape(4, 52, True, controlled)).device.type == "lazy"
        x = torch.zeros(5, 32, device=device)
        slots = torch.zeros(5, dtype=torch.int32, device=device)
        assert runner.model.prefill(x, [0, 2, 5], runner.kv, slots).device.type == "lazy"
        with pytest.raises(RuntimeError, match="device"):
            x + torch.zeros(5, 32)


@pytest.mark.slow
def test_a_burst_never_syncs(triton, graphs):
    with torch.inference_mode():
        runner = build(backend="triton", graphs=False).scheduler.runner
        group = SequenceGroup(PROMPTS[0], SETTINGS[0], runner.model)
        group.sequence_ids = [0, 1, 2]
        group.pages = [[1, 2], [3, 4], [5, 6]]
        runner.map_pages(group)
        runner.start([group])
        shape = runner.line_up([group])
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):  # capture refuses any sync
            runner.step(shape)
        assert runner.sequences.step[0] == 0
        graph.replay()
        graph.replay()
        assert runner.sequences.step[:3].tolist() == [2, 2, 2]


@pytest.fixture
def pretend_cuda(monkeypatch):
    """Start-up chooses as it would on a GPU, while the tensors stay where they can."""

    def pretend(capability, backend="auto"):
        class Device:
            type = "cuda"

        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        for name, kind in select_backend.BACKENDS.items():
            monkeypatch.setitem(
                select_backend.BACKENDS, name, lambda decoder, _, precision, kind=kind: kind(decoder, GPU, precision)
            )
        precision = pick_precision("auto", Device)
        with torch.inference_mode():
            decoder = Decoder.from_transformers(MODEL)
            runner, fallbacks, _ = select_backend.start(decoder, Device, precision, backend, None, 1, None)
        return runner, fallbacks, precision

    return pretend


@pytest.mark.parametrize(
    ("backend", "chosen", "page"), [("auto", "triton", 16), pytest.param("flash", "flash", 256, marks=pytest.mark.slow)]
)
def test_flash_attn_is_used_only_by_name(flash, graphs, pretend_cuda, monkeypatch, backend, chosen, page):
    monkeypatch.setattr(selfcheck, "BATCHES", [[(1, 9, False)]])
    monkeypatch.setattr(selfcheck, "STEPS", 1)
    runner, fallbacks, precision = pretend_cuda((8, 6), backend)
    assert (runner.model.name, runner.model.page, fallbacks, precision) == (chosen, page, {}, "bfloat16")
    assert runner.graphs
    if flash.flash_attn is flash_stand_in:
        assert set(flash_stand_in.calls) == ({"prefill", "decode"} if backend == "flash" else set())


def test_flash_attn_of_a_later_version_is_refused(triton, pretend_cuda, monkeypatch):
    flash_stand_in.install(monkeypatch, "2.8.4")
    with pytest.raises(UnavailableError, match=r"flash-attn is 2\.8\.4"):
        pretend_cuda((9, 0), "flash")


def test_turing_gets_float16_graphs_and_the_triton_sampler(triton, graphs, pretend_cuda, monkeypatch):
    monkeypatch.setattr(selfcheck, "BATCHES", [[(1, 9, False)]])
    monkeypatch.setattr(triton, "sample_candidates", Mock(wraps=triton.sample_candidates))
    runner, fallbacks, precision = pretend_cuda((7, 5))
    assert (runner.model.name, precision, runner.buckets) == ("triton-sampler", "float16", [1])
    assert triton.sample_candidates.called and runner.model.ops is reference
    assert "this GPU has 7.5" in fallbacks["triton with graphs"]


@pytest.mark.parametrize(
    ("broken", "reason"), [(Mock(), "self-check: sampling"), (Mock(side_effect=RuntimeError("no sm_75")), "no sm_75")]
)
def test_turing_falls_back_from_a_broken_sampler(triton, graphs, pretend_cuda, monkeypatch, broken, reason):
    monkeypatch.setattr(triton, "beam_step", broken)
    with pytest.warns(UserWarning, match=f"cannot use triton-sampler.*{reason}"):
        runner, _, _ = pretend_cuda((7, 5))
    assert (runner.model.name, runner.buckets) == ("torch", [1])


@pytest.mark.parametrize(
    ("capability", "runtime", "advised"),
    [
        ((8, 6), {}, True),
        ((7, 5), {}, False),
        ((8, 6), {"backend": "torch"}, False),
        ((8, 6), {"precision": "int8"}, False),
        ((8, 6), {"accel": False}, False),
        (None, {"device": CPU}, True),
        (None, {"device": CPU, "backend": "torch"}, False),
        (None, {"device": torch.device("mps")}, False),
    ],
)
def test_int8_is_advised_with_triton_or_numba_only(triton, monkeypatch, capability, runtime, advised):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    advice = Runtime(**{"device": torch.device("cuda"), "precision": "float16"} | runtime).memory_advice()
    assert ("int8" in advice) == advised
    assert ("cache_bytes" in advice) == runtime.get("accel", True)


@pytest.mark.parametrize(("capability", "advised"), [((8, 6), True), ((7, 5), False), ((7, 0), False)])
def test_an_engine_that_does_not_fit_advises_int8_with_triton_only(
    triton, pretend_cuda, monkeypatch, capability, advised
):
    monkeypatch.setattr(select_backend, "ModelRunner", Mock(side_effect=torch.OutOfMemoryError("full")))
    with pytest.raises(UnavailableError, match="Lower cache_bytes") as caught:
        pretend_cuda(capability)
    assert ("int8" in str(caught.value)) == advised


@pytest.mark.parametrize(
    ("capability", "plans", "remedy"),
    [
        ((9, 0), {4: StepPlan((Tile(16, 2, 16),) * 4)}, "TTSACCEL_TUNE=0"),
        ((9, 0), {}, "--backend torch"),
        ((7, 0), {}, "--no-accel"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_kernel_that_breaks_the_device_is_no_fallback(triton, pretend_cuda, monkeypatch, capability, plans, remedy):
    monkeypatch.setattr(select_backend, "choose", lambda model, may_search: Choice(plans))
    monkeypatch.setattr(select_backend, "ModelRunner", Mock(side_effect=RuntimeError("illegal memory access\nHint")))
    monkeypatch.setattr(cuda_graphs, "has_recovered", lambda: False)
    with pytest.raises(UnavailableError, match=f"illegal memory access. To run .*{remedy}"):
        pretend_cuda(capability)


def test_a_gpu_without_triton_still_gets_graphs(graphs, pretend_cuda, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "triton" else find_spec(name, *rest)
    )
    runner, fallbacks, _ = pretend_cuda((8, 9))
    assert (runner.model.name, runner.buckets) == ("torch", [1])
    assert "Triton is not installed" in fallbacks["triton with graphs"]


@pytest.mark.parametrize(
    ("broken", "reason"), [("decode_attention", "logits"), ("prefill_attention", "prefill"), ("beam_step", "sampling")]
)
@pytest.mark.slow
def test_a_wrong_kernel_falls_back_with_a_warning(triton, graphs, pretend_cuda, monkeypatch, broken, reason):
    correct = getattr(reference, broken)
    monkeypatch.setattr(triton, broken, lambda *args: None if broken == "beam_step" else -correct(*args[:5]))
    with pytest.warns(UserWarning, match=f"cannot use triton.*self-check: {reason}"):
        runner, fallbacks, _ = pretend_cuda((9, 0))
    assert (runner.model.name, runner.buckets) == ("torch", [1])
    assert list(fallbacks) == ["triton with graphs"]


@pytest.mark.slow
@pytest.mark.parametrize("broken", ["rules", "masks"])
def test_a_wrong_control_is_caught(triton, monkeypatch, broken):
    """The launcher is spoilt, since a compiled kernel would not notice that one of its helpers was replaced."""
    sample_candidates = triton.sample_candidates

    def spoilt(logits, sequences, rows, controls):
        blank = {"rules": {"amounts": torch.zeros_like(controls.amounts)}, "masks": {"masks": controls.masks.clone()}}
        return sample_candidates(logits, sequences, rows, controls._replace(**blank[broken]))

    monkeypatch.setattr(selfcheck, "BATCHES", selfcheck.BATCHES[-2:])
    monkeypatch.setattr(triton, "sample_candidates", spoilt)
    with pytest.raises(UnavailableError, match="self-check: sampling"):
        build(backend="triton", graphs=False)


def test_a_lost_cache_write_in_decoding_is_caught(triton, monkeypatch):
    real = triton.norm_qkv
    monkeypatch.setattr(triton, "norm_qkv", lambda x, norm, w, kv, slots: real(x, norm, w, kv, slots * (len(x) > 16)))
    with pytest.raises(UnavailableError, match=r"self-check: (logits|the cache)"):
        build(backend="triton", graphs=False, precision="bfloat16")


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
