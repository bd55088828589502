"""The flow model and the vocoder as a CPU runs them."""

import copy

import pytest

from tests.support import CPU
from ttsaccel.kernels import cpu, plain
from ttsaccel.tts.gpt import Runtime
from ttsaccel.tts.official import cpu_audio


def test_a_wrong_snake_falls_back(load, monkeypatch):
    model = load("2.5", accel=False)._family.vocoder
    runtime = Runtime(CPU, "float32")
    assert cpu_audio.vocoder(copy.deepcopy(model), runtime).activation_post.kernel is cpu.snake
    monkeypatch.setattr(cpu, "snake", lambda x, *rest: x)
    with pytest.warns(UserWarning, match="fused vocoder kernel"):
        assert cpu_audio.vocoder(copy.deepcopy(model), runtime).activation_post.kernel is plain.snake
