"""The later stages as a GPU runs them: batched, in graphs, fused, and within 6 GB."""

import copy
import functools
import gc
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from tests.models.indextts import folders, recorder
from tests.support import CPU, GPU, error
from ttsaccel import IndexTTS
from ttsaccel.accel.cuda_graphs import GraphCapturer
from ttsaccel.accel.kv_cache import GPU_CACHE_SHARE
from ttsaccel.kernels import reference
from ttsaccel.models import loader
from ttsaccel.models.family import SegmentState
from ttsaccel.models.indextts.flow_family import FLOW_BATCH
from ttsaccel.models.indextts.nets.fused_bigvgan import FusedBigVGAN
from ttsaccel.models.indextts.nets.packed_solver import PackedSolver
from ttsaccel.models.indextts.nets.solver import FlowInput, Solver
from ttsaccel.models.indextts.stand_in import RandomModelFiles

pytestmark = pytest.mark.gpu
ROOT = Path(__file__).parents[3]
CARD = 6 << 30
CONTEXT = 600 << 20  # CUDA's own share
PREFILL_GRAPHS = 170e6  # the engine's, with their buffers


def random_input(known, new):
    generator = torch.Generator().manual_seed(known + new)
    shapes = [1, known + new, 96], [1, 80, known], [1, 192], [1, 80, new]
    return FlowInput(*(torch.randn(shape, generator=generator).to(GPU) for shape in shapes))


@torch.inference_mode()
def test_a_padded_batch_equals_each_segment_alone(load):
    solver = Solver(load("2.5").family.flow.model)
    flow_inputs = [random_input(26, 1), random_input(100, 40), random_input(26, 130)]
    for mel, one in zip(solver(flow_inputs, 3), flow_inputs, strict=True):
        assert error(mel, solver([one], 3)[0]) < 5e-5


@torch.inference_mode()
def test_packed_graphs_serve_every_mix_of_lengths(load, graphs, monkeypatch):
    """On the real layout of a checkpoint. The Triton kernels have a smaller model in test_fused_audio.py."""
    model = load("2.5").family.flow.model
    solver = PackedSolver(copy.deepcopy(model), reference, capacity=320)
    solver.capture(GraphCapturer())
    monkeypatch.setattr(torch.cuda, "graph", None)  # nothing more may be captured
    monkeypatch.setattr(solver.flow, "transformer", None)  # nor run without a graph
    monkeypatch.setattr(solver.flow, "wavenet", None)
    for lengths in ([(26, 1), (100, 40), (26, 100)], [(2, 30), (60, 9)], [(99, 200), (30, 40)]):
        flow_inputs = [random_input(*pair) for pair in lengths]
        for mel, one in zip(solver(flow_inputs, 2), flow_inputs, strict=True):
            assert error(mel, Solver(model)([one], 2)[0]) < 5e-5


@pytest.mark.parametrize("version", ["1.5", "2.5"])
@torch.inference_mode()
def test_the_fused_vocoder_equals_the_plain_one_on_a_checkpoint(load, version):
    vocoder = load(version, accel=False).family.vocoder
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(1, vocoder.sizes.inputs, 4, generator=generator).to(GPU)
    speaker = torch.randn(1, vocoder.sizes.speaker, 1, generator=generator).to(GPU) if version == "1.5" else None
    assert error(FusedBigVGAN(copy.deepcopy(vocoder), reference)(x, speaker), vocoder(x, speaker)) < 1e-4


@pytest.mark.parametrize("version", ["1.5", "2.5"])
@torch.inference_mode()
@pytest.mark.slow
def test_the_vocoder_in_parts_equals_the_whole(load, monkeypatch, version):
    vocoder = load(version).family.vocoder
    x = torch.randn(1, vocoder.sizes.inputs, 130, generator=torch.Generator().manual_seed(0)).to(GPU)
    speaker = torch.ones(1, vocoder.sizes.speaker, 1, device=GPU) if version == "1.5" else None
    whole = vocoder(x, speaker)
    monkeypatch.setattr("ttsaccel.models.indextts.nets.bigvgan.PART", len(whole) // 2 - 1)
    assert vocoder.sizes.reach < 60 and error(vocoder(x, speaker), whole) < 1e-5


@pytest.mark.filterwarnings("ignore:.*was cut off")
@pytest.mark.parametrize("version", ["1.5", "2", "2.5"])
@pytest.mark.slow
def test_default_settings_speak_several_segments(small, version):
    tts = IndexTTS(small(version), device=GPU, cache_bytes=2**28)
    clip = 0.1 * torch.randn(22050, generator=torch.Generator().manual_seed(0)), 22050
    text = "One.[pause:0s]" * 5
    options = {"seed": 0, "max_mel_tokens": 4}
    first, second = (tts.infer(text, clip, **options, flow_steps=None if version == "1.5" else 2) for _ in range(2))
    assert [len(s.codes) for s in first.segments] == [4] * 5 and first.audio.std() > 0
    assert GPU != CPU or (first.audio == second.audio).all()
    assert tts.engine.pages[0] == tts.engine.pages[1]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2", "2.5"])
def test_half_precision_renders_as_float32_does(load, small, quick_halves, version):
    exact = load(version)
    half = IndexTTS(small(version), device=GPU, precision="float16", cache_bytes=2**28)
    clip = recorder.read_clip(folders.TRIMMED / "clips" / "english_22k.wav")
    voice = exact.voice(clip).features
    sounds = []
    for name in ("speaker", "emotion_as_clip"):
        assert error(half.voice(clip).features[name], voice[name]) < 0.01
    for family in (half.family, exact.family):
        prompt = family.gpt.prompt(family.condition(voice, None, "", family.defaults), [5, 6, 7])
        takes = [
            SegmentState("", prompt, voice, 0, replace(family.defaults, flow_steps=3), 1, [*range(count)], "stop")
            for count in (3, 8)
        ]
        with torch.inference_mode():
            sounds.append(torch.cat(family.side.run(functools.partial(family.render_all, takes))))
    assert error(*sounds) < 0.01


@pytest.fixture(scope="module")
def counted(triton):
    """The benchmark's figures. It runs on a device that does not exist, which also refuses any host tensor."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, str(ROOT / "benchmarks" / "gpu_audio.py"), "--calls", "2"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.slow
def test_launches_and_bytes_meet_their_targets(counted):
    for stage, launches, gigabytes in [("flow step", 250, 3.5), ("vocoder 2.5", 400, 8), ("vocoder 1.5", 400, 8)]:
        assert counted[stage]["fused"]["launches"] <= launches < counted[stage]["plain"]["launches"]
        assert counted[stage]["fused"]["gb"] <= gigabytes < counted[stage]["plain"]["gb"]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.5", "2", "2.5"])
def test_a_book_meets_no_work_that_depends_on_a_new_length(counted, version):
    book = counted[f"book {version}"]
    assert book["graphs"] > 0
    assert book["later plans"] == book["later captures"] == 0
    assert book["most host launches a segment"] <= 100
    assert book["host launches a flow step"] <= 8
    assert book["vocoder padding"] < 0.15
    assert version == "1.5" or book["flow padding"] < 1 / 8
    assert book["pool_mb"] < 750  # of all the stages together


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2", "2.5"])
def test_by_estimate_it_fits_a_6_gb_card(counted, version):
    """An estimate: it counts tensors and models the graphs' pool, but not the libraries' workspaces."""
    book = counted[f"book {version}"]
    weights, activations, pool = (1e6 * book[name] for name in ("weights_mb", "activations_mb", "pool_mb"))
    cache = GPU_CACHE_SHARE * (CARD - CONTEXT - weights)  # it is sized before the graphs are captured
    longest_request = 3 * (1817 + 256) + 256  # slots, with flash-attn's large pages
    assert 2e9 < weights < (3e9 if version == "2.5" else 3.5e9)
    assert cache > longest_request * (122_880 + 4 * 1280)
    assert CONTEXT + PREFILL_GRAPHS + weights + activations + pool + cache < CARD, book


@pytest.mark.slow
@pytest.mark.skipif(GPU == CPU, reason="it needs a CUDA GPU")
@pytest.mark.filterwarnings("ignore:.*was cut off")
@pytest.mark.parametrize("version", ["2", "2.5"])
def test_it_speaks_at_full_size_within_6_gb(monkeypatch, version):
    """torch's allocator is held to what a 6 GB card would leave it, and the cache is sized from that."""
    gc.collect()
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved(GPU) + CARD - CONTEXT  # other tests' models may still be loaded
    total = torch.cuda.get_device_properties(GPU).total_memory
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device=None: (limit - torch.cuda.memory_reserved(GPU), CARD))
    torch.cuda.set_per_process_memory_fraction(min(1.0, limit / total), GPU)
    try:
        speak_at_full_size(monkeypatch, version)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, GPU)


def speak_at_full_size(monkeypatch, version):
    monkeypatch.setattr(loader, "load", lambda model, runtime: loader.build(RandomModelFiles(version), runtime))
    clip = 0.1 * torch.randn(15 * 22050, generator=torch.Generator().manual_seed(0)), 22050
    with IndexTTS(version, device=GPU) as tts:
        most = tts.family.gpt.most_codes
        speech = tts.infer("One.[pause:0s]" * FLOW_BATCH, clip, seed=0, max_mel_tokens=most, flow_steps=2)
    assert [len(segment.codes) for segment in speech.segments] == [most] * FLOW_BATCH
    assert speech.audio.std() > 0
