"""The fused flow model and vocoder through their Triton kernels, on tiny models, and the choice of them."""

import copy
import functools
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from tests.support import GPU, error
from ttsaccel.accel import cuda_graphs
from ttsaccel.accel.cuda_graphs import GraphCapturer
from ttsaccel.errors import FallbackWarning, UnavailableError
from ttsaccel.kernels import reference
from ttsaccel.models.checkpoint import Mixed
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts import gpu_audio
from ttsaccel.models.indextts.nets import bigvgan
from ttsaccel.models.indextts.nets.bigvgan import BigVGAN, Snake, VocoderSizes
from ttsaccel.models.indextts.nets.flow import Flow, FlowSizes
from ttsaccel.models.indextts.nets.fused_bigvgan import FusedBigVGAN
from ttsaccel.models.indextts.nets.packed_solver import PackedSolver
from ttsaccel.models.indextts.nets.solver import Solver

pytestmark = pytest.mark.gpu
FLOW_KERNELS = ["add_norm", "add_concat", "rotate", "packed_attention", "swiglu", "wavenet_gate", "wavenet_add"]
VOCODER_KERNELS = ["add_snake", "bias_snake", "add_to_mean"]
CUDA = torch.device("cuda", 0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.inference_mode():
        yield


@pytest.fixture(autouse=True)
def short_parts(monkeypatch):
    """16 frames of a tiny vocoder, which then has few sizes."""
    monkeypatch.setattr(bigvgan, "PART", 128)


def randomised(model, dtype):
    for layer in model.modules():
        if not hasattr(layer, "reset_parameters"):  # our own parameters start out empty
            for parameter in layer.parameters(recurse=False):
                parameter.normal_(0, 0.4)
        if isinstance(layer, Snake):  # filters of gain 1, like the real ones. Random gains make the network chaotic
            layer.up.copy_(layer.up.softmax(2))
            layer.down.copy_(layer.down.softmax(2))
        if isinstance(layer, Mixed):
            layer.to(dtype)
    return model.to(GPU).requires_grad_(False)


def tiny_flow(dtype=torch.float32):
    sizes = FlowSizes(mels=8, content=6, style=4, width=16, heads=1, depth=3, wavenet_depth=2, wavenet_kernel=5)
    return randomised(Flow(sizes), dtype)


def tiny_vocoder(dtype=torch.float32, speaker=0, kernels=(3, 7, 11), dilations=(1, 3)):
    """With a speaker it is like 1.5's, in which an upsampling's kernel can equal its rate."""
    sizes = VocoderSizes(
        inputs=4,
        width=16,
        rates=[4, 2],
        rate_kernels=[4 if speaker else 8, 4],
        kernels=kernels,
        dilations=[dilations] * len(kernels),
        speaker=speaker,
        tanh=bool(speaker),
    )
    return randomised(BigVGAN(sizes), dtype)


def assert_solves_as_plain(solver, model, lengths, tolerance=2e-5):
    flow_inputs = [solver.random_input(*pair) for pair in lengths]
    for mel, one in zip(solver(flow_inputs, 2), flow_inputs, strict=True):
        [expected] = Solver(model)([one], 2)
        assert error(mel - one.noise, expected - one.noise) < tolerance


@pytest.mark.slow
def test_triton_graphs_replay_with_new_lengths(triton, graphs):
    model = tiny_flow(torch.float16)
    solver = PackedSolver(copy.deepcopy(model), triton, capacity=128)
    solver.self_check()
    solver.capture(GraphCapturer())
    assert solver.kernels == "triton with graphs"
    for lengths in ([(60, 10), (2, 1), (9, 30)], [(20, 7)]):
        assert_solves_as_plain(solver, model, lengths, tolerance=0.003)


def test_batches_past_the_limits_are_split_or_run_without_graphs(graphs):
    model = tiny_flow()
    solver = PackedSolver(copy.deepcopy(model), reference, capacity=64)
    solver.capture(GraphCapturer())
    assert_solves_as_plain(solver, model, [(2, 1)] * 9 + [(30, 50), (0, 62), (5, 5)])


def test_a_solve_of_nan_does_not_spoil_the_next(graphs):
    model = tiny_flow()
    solver = PackedSolver(copy.deepcopy(model), reference, capacity=64)
    solver.capture(GraphCapturer())
    spoiled = solver.random_input(20, 40)
    spoiled.content.fill_(torch.nan)
    assert solver([spoiled], 1)[0].isnan().all()
    assert_solves_as_plain(solver, model, [(5, 5)])


@pytest.mark.parametrize("speaker", [0, 5])
def test_the_padded_vocoder_gives_the_unpadded_samples_the_last_included(graphs, monkeypatch, speaker):
    model = tiny_vocoder(speaker=speaker, kernels=(3, 7), dilations=(1,))
    fused = FusedBigVGAN(copy.deepcopy(model), reference)
    fused.capture(GraphCapturer())
    monkeypatch.setattr(fused.padded, "stage", None)  # only graphs may run
    voice = torch.randn(1, speaker, 1).to(GPU) if speaker else None
    assert fused(torch.full((1, 4, 60), torch.nan).to(GPU), voice).isnan().all()  # which stays in the padding
    for frames, window in [(1, ()), (16, ()), (33, ()), (70, (3, 9)), (70, (25, 41)), (70, (60, 70))]:
        x = torch.randn(1, 4, frames).to(GPU)
        voice = torch.randn(1, speaker, 1).to(GPU) if speaker else None
        start, end = window or (0, frames)
        expected = model.part(x, voice)[8 * start : 8 * end]
        torch.testing.assert_close(fused(x, voice, *window), expected, rtol=0, atol=1e-5)


@pytest.mark.slow
def test_the_vocoder_through_triton_in_half_precision(triton, graphs):
    model = tiny_vocoder(torch.float16, speaker=5, kernels=(3, 7), dilations=(1,))
    fused = FusedBigVGAN(copy.deepcopy(model), triton)
    fused.padded.sizes = [12]  # the interpreter is slow
    fused.capture(GraphCapturer())
    x = torch.randn(1, 4, 9).to(GPU)
    voice = torch.randn(1, 5, 1).to(GPU)
    samples = fused(x, voice)
    expected = model(x, voice)
    assert error(samples, expected) < 0.003
    assert error(samples[-8:], expected[-8:]) < 0.003


@pytest.fixture
def card(monkeypatch, graphs, triton):
    """A GPU of any compute capability, on which the reference implementations stand in for the kernels."""
    card = SimpleNamespace(capability=(8, 6), ops=SimpleNamespace(**vars(reference)))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: card.capability)
    monkeypatch.setattr(gpu_audio, "working_on", lambda device: nullcontext())
    monkeypatch.setattr(gpu_audio, "triton_kernels", lambda: card.ops)
    monkeypatch.setattr(gpu_audio, "PackedSolver", functools.partial(PackedSolver, capacity=64))
    return card


def small_vocoder():
    return tiny_vocoder(kernels=(3,), dilations=(1,))


@pytest.mark.parametrize(
    ("capability", "precision", "backend", "flow", "vocoder"),
    [
        ((8, 6), "bfloat16", "auto", "triton with graphs", "triton"),
        ((9, 0), "int8", "flash", "triton with graphs", "triton"),
        ((7, 5), "float16", "auto", "torch", "triton"),
        ((7, 0), "float16", "auto", "torch", "torch"),
        ((8, 6), "float32", "auto", "torch", "torch"),
    ],
)
def test_which_path_each_card_and_setting_gets(card, capability, precision, backend, flow, vocoder):
    card.capability = capability
    runtime = Runtime(CUDA, precision, backend=backend)
    solver = gpu_audio.flow_solver(tiny_flow(), runtime)
    chosen = gpu_audio.vocoder(small_vocoder(), runtime)
    assert "graphs" not in solver.kernels + chosen.kernels  # their pool would shrink the KV cache, which is sized next
    gpu_audio.capture({"flow": solver, "vocoder": chosen}, runtime)
    assert solver.kernels == flow
    assert chosen.kernels == f"{vocoder} with graphs"


@pytest.mark.parametrize("name", FLOW_KERNELS + VOCODER_KERNELS)
def test_one_wrong_entry_from_any_kernel_falls_back_to_torch(card, name):
    def wrong(*args):
        result = getattr(reference, name)(*args)
        last = result[-1] if isinstance(result, tuple) else result
        last[(-1,) * last.ndim] += 0.1 * last.abs().max()
        return result

    setattr(card.ops, name, wrong)
    choose, model = (gpu_audio.flow_solver, tiny_flow) if name in FLOW_KERNELS else (gpu_audio.vocoder, small_vocoder)
    with pytest.warns(FallbackWarning, match=f"fused kernels.*the kernel {name} differs"):
        assert choose(model(), Runtime(CUDA, "float16")).kernels == "torch"


def test_a_bad_graph_leaves_the_stages_working_without_graphs(card, monkeypatch):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: None)
    runtime = Runtime(CUDA, "float16")
    flow = tiny_flow()
    plain = small_vocoder()
    solver = gpu_audio.flow_solver(copy.deepcopy(flow), runtime)
    vocoder = gpu_audio.vocoder(copy.deepcopy(plain), runtime)
    with pytest.warns(FallbackWarning) as caught:
        gpu_audio.capture({"the flow model": solver, "the vocoder": vocoder}, runtime)
    assert [warning.message.what for warning in caught] == ["graphs for the flow model", "graphs for the vocoder"]
    assert solver.kernels == vocoder.kernels == "triton"
    assert_solves_as_plain(solver, flow, [(9, 30), (4, 4)])
    x = torch.randn(1, 4, 9).to(GPU)
    assert error(vocoder(x), plain(x)) < 1e-5


def test_graphs_are_captured_largest_first_in_one_pool_and_a_failure_starts_another(card, monkeypatch):
    captured = []
    monkeypatch.setattr(cuda_graphs, "GraphCapturer", object)
    monkeypatch.setattr(cuda_graphs, "capture_checked", lambda owner, run: captured.append((owner, *run.args)))
    solver = PackedSolver(tiny_flow(), reference)
    vocoder = FusedBigVGAN(small_vocoder(), reference)
    with pytest.warns(FallbackWarning, match="graphs for b.*out of memory"):
        stages = {"a": solver, "b": failing_capture(RuntimeError("out of memory")), "c": vocoder, "d": vocoder}
        gpu_audio.capture(stages, Runtime(CUDA, "float16"))
    first, second = dict.fromkeys(owner for owner, _ in captured)
    flow_sizes = [size for owner, size in captured if owner is first]
    assert flow_sizes == sorted(flow_sizes, reverse=True)
    assert [size for owner, size in captured if owner is second] == vocoder.padded.sizes[::-1] * 2


def failing_capture(error):
    def capture(capturer):
        raise error

    return SimpleNamespace(capture=capture)


def test_a_capture_that_leaves_the_device_unusable_is_no_fallback(card):
    with pytest.raises(UnavailableError):
        gpu_audio.capture({"a": failing_capture(UnavailableError())}, Runtime(CUDA, "float16"))


@pytest.mark.filterwarnings("error")
def test_a_kernel_that_breaks_the_device_is_no_fallback(card, monkeypatch):
    fault = RuntimeError("illegal memory access")
    runtime = Runtime(CUDA, "float16")
    monkeypatch.setattr(cuda_graphs, "has_recovered", lambda: False)
    monkeypatch.setattr(gpu_audio, "triton_kernels", Mock(side_effect=fault))
    loads = {
        "flow model": lambda: gpu_audio.flow_solver(tiny_flow(), runtime),
        "vocoder": lambda: gpu_audio.vocoder(small_vocoder(), runtime),
        "codec": lambda: gpu_audio.capture({"the codec": failing_capture(fault)}, runtime),
    }
    for stage, load in loads.items():
        with pytest.raises(UnavailableError, match=f"{stage}.*illegal memory access.*--backend torch"):
            load()
