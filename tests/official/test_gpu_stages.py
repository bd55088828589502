"""The later stages as a GPU runs them: batched, in graphs, fused, and within 6 GB."""

import copy
import functools
import weakref
from dataclasses import replace

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.official import folders, recorder
from tests.support import CPU, GPU, error
from ttsaccel import IndexTTS
from ttsaccel.accel import graphs as capture
from ttsaccel.accel.backends import TorchBackend
from ttsaccel.accel.pages import GPU_CACHE_SHARE
from ttsaccel.kernels import plain
from ttsaccel.tts import models
from ttsaccel.tts.family import Take
from ttsaccel.tts.gpt import Runtime
from ttsaccel.tts.nets.solver import MOST_FRAMES, Problem, Solver
from ttsaccel.tts.official.expressive import FLOW_BATCH
from ttsaccel.tts.official.stand_in import StandIn


def problem(known, new):
    generator = torch.Generator().manual_seed(known + new)
    shapes = [1, known + new, 96], [1, 80, known], [1, 192], [1, 80, new]
    return Problem(*(torch.randn(shape, generator=generator).to(GPU) for shape in shapes))


@pytest.mark.parametrize("use_graphs", [False, True])
@torch.inference_mode()
def test_a_padded_batch_equals_each_segment_alone(load, graphs, use_graphs):
    model = load("2.5")._family.flow.model
    solver = Solver(model, use_graphs)
    for sizes in ([(26, 1), (100, 40), (26, 130)], [(30, 140), (60, 9), (99, 50)]):  # both in one bucket
        problems = [problem(*size) for size in sizes]
        for mel, one in zip(solver(problems, 3), problems, strict=True):
            assert error(mel, Solver(model, False)([one], 3)[0]) < 5e-5
    assert not use_graphs or len(solver.advance.graphs) == 1


@torch.inference_mode()
def test_graphs_are_bounded_and_a_bad_one_falls_back(graphs, monkeypatch):
    double = capture.Replayed(lambda x: 2 * x, "doubling")
    for size in range(1, 2 * capture.KEPT):
        assert double(torch.ones(size, device=GPU)).sum() == 2 * size
    assert len(double.graphs) == capture.KEPT
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: None)
    with pytest.warns(UserWarning, match="cannot use graphs for doubling"):
        assert double(torch.ones(99, device=GPU)).sum() == 198


@torch.inference_mode()
def test_the_vocoder_through_the_triton_snake(load, triton):
    vocoder = load("2.5", accel=False)._family.vocoder
    block, x = copy.deepcopy(vocoder.resblocks[-1]), torch.randn(1, 6, 700, device=GPU)
    expected = block(x)
    for activation in block.activations:
        assert activation.kernel is plain.snake
        activation.kernel = triton.snake
    assert error(block(x), expected) < 1e-5


@pytest.mark.parametrize("version", ["1.5", "2.5"])
@torch.inference_mode()
def test_the_vocoder_in_parts_equals_the_whole(load, monkeypatch, version):
    vocoder = load(version)._family.vocoder
    x = torch.randn(1, vocoder.sizes.inputs, 130, generator=torch.Generator().manual_seed(0)).to(GPU)
    whole = vocoder(x)
    monkeypatch.setattr("ttsaccel.tts.nets.bigvgan.PART", len(whole) // 2 - 1)
    assert vocoder.sizes.reach < 60 and error(vocoder(x), whole) < 1e-5


@pytest.mark.filterwarnings("ignore:.*was cut off", "ignore:soxr")
@pytest.mark.parametrize("version", ["1.5", "2", "2.5"])
def test_default_settings_speak_several_segments(small, version):
    tts = IndexTTS(small(version), device=GPU, cache_bytes=2**28)
    clip = 0.1 * torch.randn(22050, generator=torch.Generator().manual_seed(0)), 22050
    text, options = "One.[pause:0s]" * 5, {"seed": 0, "max_mel_tokens": 4}
    first, second = (tts.infer(text, clip, **options, flow_steps=None if version == "1.5" else 2) for _ in range(2))
    assert [len(s.codes) for s in first.segments] == [4] * 5 and first.audio.std() > 0
    assert GPU != CPU or (first.audio == second.audio).all()
    assert tts.engine.pages[0] == tts.engine.pages[1]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:soxr")
@pytest.mark.parametrize("version", ["2", "2.5"])
def test_half_precision_renders_as_float32_does(load, small, quick_halves, version):
    exact, half = load(version), IndexTTS(small(version), device=GPU, precision="float16", cache_bytes=2**28)
    clip = recorder.read_clip(folders.TRIMMED / "clips" / "english_22k.wav")
    voice, sounds = exact.voice(clip).features, []
    for name in ("speaker", "emotion_as_clip"):
        assert error(half.voice(clip).features[name], voice[name]) < 0.01
    for family in (half._family, exact._family):
        prompt = family.gpt.prompt(family.condition(voice, None, "", family.defaults), [5, 6, 7])
        takes = [
            Take("", prompt, voice, 0, replace(family.defaults, flow_steps=3), 1, [*range(count)], "stop")
            for count in (3, 8)
        ]
        with torch.inference_mode():
            sounds.append(torch.cat(family.side.run(functools.partial(family.render_all, takes))))
    assert error(*sounds) < 0.01


class Meter(TorchDispatchMode):
    """The bytes that live on a device, now and at most."""

    def __init__(self, device):
        super().__init__()
        self.device, self.sizes, self.peak = device, {}, 0

    @property
    def now(self):
        return sum(self.sizes.values())

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.device.type == self.device.type:
                storage = tensor.untyped_storage()
                if id(storage) not in self.sizes:
                    self.sizes[id(storage)] = storage.nbytes()
                    weakref.finalize(storage, self.sizes.pop, id(storage))
                    self.peak = max(self.peak, self.now)
        return result


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2", "2.5"])
def test_it_fits_a_6_gb_card(monkeypatch, version):
    """Counts tensors on a device that does not exist, which also refuses any left on the host."""
    device, card, context = torch.device("lazy"), 6 << 30, 600 << 20  # CUDA's own share
    # A GPU's attention keeps no matrix of scores. torch's general one would.
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", lambda q, k, v, *_, **__: q + 0 * v.sum())
    monkeypatch.setattr("ttsaccel.tts.gpt.Engine", lambda decoder, **_: TorchBackend(decoder, device, "float16"))
    with FakeTensorMode(allow_non_fake_inputs=True), Meter(device) as meter, torch.no_grad():
        family = models.build(StandIn(version), Runtime(device, "float16", backend="torch"))
        family.gpt.latents = lambda prompt, codes: torch.zeros(len(codes), 1280, device=device)
        weights, most = meter.now, family.gpt.most_codes
        voice = {"content": torch.zeros(1, 1291, 512), "mel": torch.zeros(1, 80, 1291), "style": torch.zeros(1, 192)}
        problems = [family.problem(Take("", None, voice, 0, family.defaults, 1, [0] * most)) for _ in range(FLOW_BATCH)]
        meter.peak = 0
        mels = family.flow(problems, 1)
        flow, meter.peak = meter.peak - weights, 0  # a graph keeps this for good
        family.vocoder(mels[0])
    graph_inputs = capture.KEPT * 2 * MOST_FRAMES * 512 * 4
    cache = GPU_CACHE_SHARE * (card - context - weights)
    longest_request = 3 * (most + 256) + 256  # cells, with flash-attn's large pages
    assert 2e9 < weights < (3e9 if version == "2.5" else 3.5e9)
    assert cache > longest_request * (122_880 + 4 * 1280)
    assert context + meter.peak + flow + graph_inputs + cache < card, (weights, meter.peak, flow, cache)
