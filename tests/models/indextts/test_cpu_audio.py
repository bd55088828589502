"""The flow model and the vocoder as a CPU runs them."""

import copy
import functools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.models.indextts import folders, recorder
from tests.support import CPU, error
from ttsaccel import IndexTTS
from ttsaccel.errors import Error
from ttsaccel.kernels import numba_ops, reference
from ttsaccel.kernels.numba_ops import flow, int16_layer, jit
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts import cpu_audio
from ttsaccel.models.indextts.nets import bigvgan, int16_bigvgan
from ttsaccel.models.indextts.nets.solver import FlowInput

INT8 = Runtime(CPU, "int8")
ZEN_2 = {"+avx2", "+sse4a"}
HASWELL = {"+avx2"}


@pytest.fixture(scope="module", autouse=True)
def a_processor_that_gains():
    """The kernels run anywhere, so they are tested also where they would not be chosen."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit, "FEATURES", jit.FEATURES | {"+avx512vnni"})
        yield


@pytest.fixture(scope="module")
def model(small, a_processor_that_gains):
    @functools.cache
    def load(version, precision):
        return IndexTTS(small(version), device="cpu", precision=precision, cache_bytes=2**26)

    return load


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def speak(tts, **options):
    clip = recorder.read_clip(folders.TRIMMED / "clips" / "english_22k.wav")
    return tts.infer("Hello there.", clip, **{"seed": 1, "max_mel_tokens": 16, "num_beams": 1} | options)


def random_input(sizes, prompt_frames, new_frames):
    generator = torch.Generator().manual_seed(new_frames)
    shapes = [
        (1, prompt_frames + new_frames, sizes.content),
        (1, sizes.mels, prompt_frames),
        (1, sizes.style),
        (1, sizes.mels, new_frames),
    ]
    return FlowInput(*(torch.randn(shape, generator=generator) for shape in shapes))


@pytest.mark.parametrize(
    ("features", "gains"),
    [
        (HASWELL, True),
        (ZEN_2, False),
        (ZEN_2 | {"+vaes"}, True),
        (HASWELL | {"+avx512f"}, False),
        (HASWELL | {"+avx512f", "+avx512vnni"}, True),
        ({"+avx"}, False),
        ({"+neon"}, False),
    ],
    ids=["Haswell", "Zen 2", "Zen 3", "Skylake-SP", "Cascade Lake", "Ivy Bridge", "ARM"],
)
def test_int16_is_chosen_by_the_processor_s_features(monkeypatch, features, gains):
    monkeypatch.setattr(jit, "FEATURES", features)
    assert cpu_audio.wants_int16(INT8) == gains
    assert not cpu_audio.wants_int16(replace(INT8, precision="float32"))
    assert not cpu_audio.wants_int16(replace(INT8, backend="torch"))


@pytest.mark.filterwarnings("ignore:.*max_mel_tokens")
@pytest.mark.parametrize("version", ["1.5", pytest.param("2", marks=pytest.mark.slow), "2.5"])
def test_the_same_codes_give_float32_s_waveform_within_one_percent(model, monkeypatch, version):
    exact = model(version, "float32")
    family = model(version, "int8").family
    expected = speak(exact).audio
    for name in ["vocoder"] if version == "1.5" else ["vocoder", "flow"]:
        assert getattr(family, name).kernels == "numba int16"
        assert getattr(exact.family, name).kernels.startswith("torch")
        monkeypatch.setattr(exact.family, name, getattr(family, name))
    assert 0 < error(speak(exact).audio, expected) < 0.01


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*max_mel_tokens")
@pytest.mark.parametrize("version", ["1.5", "2.5"])
def test_speech_is_the_same_on_any_number_of_threads(model, threads, version):
    tts = model(version, "int8")
    takes = []
    for count in (1, 2, 3):
        threads(count)
        takes.append(speak(tts).audio)
    assert np.array_equal(takes[0], takes[1])
    assert np.array_equal(takes[0], takes[2])


@torch.inference_mode()
def test_a_segment_s_mel_is_the_same_in_any_batch(model):
    solver = model("2.5", "int8").family.flow
    exact = model("2.5", "float32").family.flow
    flow_inputs = [random_input(solver.model.sizes, *frames) for frames in ((200, 9), (3, 1), (30, 250))]
    for one, in_batch in zip(flow_inputs, solver(flow_inputs, 2), strict=True):
        assert torch.equal(in_batch, solver([one], 2)[0])
        assert error(in_batch, exact([one], 2)[0]) < 0.01


@torch.inference_mode()
def test_cutting_the_vocoder_s_input_changes_no_sample(model, monkeypatch):
    vocoder = model("2.5", "int8").family.vocoder
    mel = torch.randn(1, 80, 110, generator=torch.Generator().manual_seed(0)) - 5
    whole = vocoder(mel)
    monkeypatch.setattr(bigvgan, "PART", 50 * 256)
    assert torch.equal(vocoder(mel), whole)


@torch.inference_mode()
@pytest.mark.parametrize("case", ["silence", "zeros", "outlier"])
def test_silence_and_outliers_stay_close(model, case):
    ours = model("2.5", "int8").family
    exact = model("2.5", "float32").family
    one = random_input(ours.flow.model.sizes, 30, 12)
    if case == "outlier":
        one.content[0, 35, 7] = 1000
        one.noise[0, 3, 5] = 100
    else:
        level = math.log(1e-5) if case == "silence" else 0
        one = FlowInput(0 * one.content, 0 * one.prompt + level, 0 * one.style, 0 * one.noise + level)
    assert error(ours.flow([one], 3)[0], exact.flow([one], 3)[0]) < 0.01
    assert error(ours.vocoder(one.noise), exact.vocoder(one.noise)) < 0.01


@pytest.mark.filterwarnings("ignore:.*max_mel_tokens")
@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("stage", ["flow", "vocoder"])
def test_a_value_that_is_not_finite_is_an_error_and_not_noise(model, monkeypatch, stage, bad):
    tts = model("2.5", "int8")
    owner, method = (tts.family.flow.model, "given") if stage == "flow" else (tts.family.vocoder, "part")
    original = getattr(owner, method)

    def spoiled(x, *rest):
        x[0, -1, -1] = bad
        return original(x, *rest)

    monkeypatch.setattr(owner, method, spoiled)
    with pytest.raises(Error, match="NaN or infinity"):
        speak(tts, flow_steps=2)


def test_the_float32_weights_are_dropped(model):
    ours = model("2.5", "int8").family
    assert not list(ours.vocoder.parameters())
    assert not [name for name, _ in ours.flow.model.conditioning.named_parameters() if "wqkv" in name]


def test_wrong_int16_kernels_fall_back(model, monkeypatch):
    exact = model("2.5", "float32").family
    monkeypatch.setattr(flow, "add_feed_forward", lambda *_: None)
    monkeypatch.setattr(int16_bigvgan, "pack", lambda weight, bias: int16_layer.pack(weight.flip(2), bias))
    with pytest.warns(UserWarning, match="flow model's int16 kernels.*differs"):
        assert cpu_audio.flow_solver(exact.flow.model, INT8).kernels == "torch"
    with pytest.warns(UserWarning, match="vocoder's int16 kernels.*differs"):
        assert cpu_audio.vocoder(copy.deepcopy(exact.vocoder), INT8).kernels.startswith("torch")


def test_a_wrong_snake_falls_back(model, monkeypatch):
    vocoder = copy.deepcopy(model("2.5", "float32").family.vocoder)
    assert vocoder.activation_post.kernel is numba_ops.snake
    monkeypatch.setattr(numba_ops, "snake", lambda x, *rest: x)
    with pytest.warns(UserWarning, match="fused vocoder kernel"):
        assert cpu_audio.vocoder(vocoder, Runtime(CPU, "float32")).activation_post.kernel is reference.snake
