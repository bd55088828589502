"""On a GPU no length is new: convolutions run as products, and the stages after the GPT at fixed sizes."""

import functools
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support import GPU, error
from ttsaccel.accel.cuda_graphs import GraphCapturer
from ttsaccel.audio.reader import Clip
from ttsaccel.models import loader
from ttsaccel.models.family import SegmentState
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.models.indextts.nets import any_length
from ttsaccel.models.indextts.nets.codec import CodecSizes, Dequantiser
from ttsaccel.models.indextts.nets.flow import LengthRegulator
from ttsaccel.models.indextts.nets.padded_content import PaddedDequantiser, PaddedRegulator

pytestmark = pytest.mark.gpu


class Plans(TorchDispatchMode):
    """Notes the convolutions that torch would give to cuDNN. It has its own kernel for float32 depthwise ones."""

    def __init__(self):
        super().__init__()
        self.shapes = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.__name__.startswith("conv") and args[0].device == GPU:
            x, weight = args[:2]
            is_depthwise = weight.shape[1] == 1 < x.shape[1] and "transpose" not in func.__name__
            if not (is_depthwise and x.dtype == torch.float32):
                self.shapes.add((x.shape, weight.shape))
        return func(*args, **kwargs or {})


def play_a_gpu(monkeypatch):
    monkeypatch.setattr(any_length, "CUDNN_DEVICES", {GPU.type})


def randomised(model):
    torch.manual_seed(0)
    for parameter in model.requires_grad_(False).parameters():
        parameter.normal_(0, 0.4)
    return model.to(GPU)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (functools.partial(torch.nn.Conv1d, 3, 4, 1), (2, 3, 9)),
        (functools.partial(torch.nn.Conv1d, 3, 4, 5, stride=2, padding=2, bias=False), (1, 3, 10)),
        (functools.partial(torch.nn.Conv1d, 3, 4, 3, padding=4, dilation=4, padding_mode="reflect"), (2, 3, 9)),
        (functools.partial(torch.nn.Conv1d, 3, 3, 15, padding=7, groups=3), (1, 3, 1)),
        (functools.partial(torch.nn.Conv2d, 1, 4, 3, 2), (1, 1, 8, 11)),
        (functools.partial(torch.nn.Conv2d, 2, 4, 3, (2, 1), (1, 2), bias=False), (1, 2, 8, 11)),
    ],
)
def test_a_convolution_as_a_product(make, shape):
    layer = randomised(make())
    x = torch.randn(shape).to(GPU)
    assert error(any_length.convolve_as_product(layer, x), layer(x)) < 1e-6


def test_the_codec_in_graphs_equals_the_unpadded_one(graphs, monkeypatch):
    sizes = CodecSizes(features=6, codes=20, code_width=2, vocos_width=8, vocos_inner=12, vocos_depth=2)
    codec = randomised(Dequantiser(sizes))
    inputs = [torch.randint(20, (1, count)).to(GPU) for count in (70, 1, 32, 33)]
    expected = [codec(codes) for codes in inputs]
    play_a_gpu(monkeypatch)
    padded = PaddedDequantiser(codec, 70)
    padded.capture(GraphCapturer())
    monkeypatch.setattr(padded.padded, "stage", None)  # only graphs may run
    torch.testing.assert_close([padded(codes) for codes in inputs], expected)


def test_the_regulator_in_graphs_equals_the_unpadded_one(graphs, monkeypatch):
    regulator = randomised(LengthRegulator(6, 8, 2))
    x = torch.randn(1, 20, 6).to(GPU)
    lengths = [1, 32, 33, 70, 71]  # the last outgrows the graphs
    expected = [regulator(x, length) for length in lengths]
    play_a_gpu(monkeypatch)
    padded = PaddedRegulator(regulator, 70)
    padded.capture(GraphCapturer())
    assert padded(x * torch.nan, 70).isnan().all()  # which stays in the padding
    torch.testing.assert_close([padded(x, length) for length in lengths], expected)


def noise_clip(samples):
    return Clip(0.1 * torch.randn(samples, generator=torch.Generator().manual_seed(0)).numpy(), 22050)


def rendered(family, voice):
    prompt = torch.zeros(3, family.gpt.sizes.width)
    options = replace(family.defaults, flow_steps=1)
    return family.render(SegmentState("", prompt, voice, 0, options, codes=[5, 6, 7], finish_reason="stop"))


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.5", "2.5"])
@torch.inference_mode()
def test_a_loaded_model_meets_no_new_plan_and_sounds_the_same(load, small, monkeypatch, version):
    plain = load(version, accel=False).family
    clip = noise_clip(12000)
    voice = plain.encode_voice(clip) | plain.encode_emotion(clip)
    sound = rendered(plain, voice)

    play_a_gpu(monkeypatch)
    monkeypatch.setenv("TTSACCEL_GRAPHS", "0")  # capture has tests of its own, and the stand-in is slow
    family = loader.build(ModelFiles(small(version)), Runtime(GPU, "float32", cache_bytes=2**26))
    with Plans() as of_voice:
        our_voice = family.encode_voice(clip) | family.encode_emotion(clip)
    assert not of_voice.shapes
    assert max(error(our_voice[name], voice[name]) for name in voice) < 1e-4

    with Plans() as of_speech:
        our_sound = rendered(family, voice)
    assert error(our_sound, sound) < 1e-4
    first_layer = family.vocoder.model.conv_pre.weight.shape
    lengths = {x[2] for x, weight in of_speech.shapes if weight == first_layer}
    assert lengths and lengths <= set(family.vocoder.padded.sizes)
