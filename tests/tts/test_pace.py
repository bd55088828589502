"""`speed` and `duration`, where the sound is stretched."""

import numpy as np
import pytest
import torch

from ttsaccel import InputError
from ttsaccel.audio.postprocess import PostProcessor
from ttsaccel.models.nano import timbre

TEXT = "The kettle is boiling in the kitchen again."


@pytest.mark.parametrize("speed", [0.25, 0.8, 1.5, 4])
def test_stretching_keeps_pitch_and_both_ends(speed):
    tone = (0.25 * np.sin(2 * np.pi * 220 * np.arange(44100) / 22050)).astype(np.float32)
    out = PostProcessor(22050, speed)(tone, last=True)
    assert len(out) == int(44100 / speed)
    assert np.abs(np.fft.rfft(out)).argmax() * 22050 / len(out) == pytest.approx(220, abs=2)
    assert min(out[:1000].std(), out[-len(out) // 25 :].std()) > 0.08


def test_speed_changes_the_length_and_not_the_voice(tts):
    usual, fast = (tts.infer(TEXT, seed=0, speed=speed) for speed in (1, 1.5))
    assert len(fast.audio) == int(len(usual.audio) / 1.5)
    pitches = [float(timbre.describe(torch.tensor(speech.audio))[0]) for speech in (usual, fast)]
    assert pitches[0] == pytest.approx(pitches[1], abs=0.05)


@pytest.mark.parametrize("text", [TEXT, "Wait here. [pause:0.5s] I will be back.", "No."])
def test_a_duration_is_met_to_the_sample(tts, text):
    usual = tts.infer(text, seed=0)
    fitted = tts.infer(text, seed=0, duration=2.4)
    assert (len(fitted.audio), fitted.overflow, fitted.warnings) == (round(2.4 * 22050), 0, [])
    assert [s.codes for s in fitted.segments] == [s.codes for s in usual.segments]
    assert fitted.segments[-1].end == pytest.approx(min(2.4, usual.duration / 0.75), abs=1e-3)
    if "pause" in text:
        assert fitted.segments[1].start - fitted.segments[0].end == pytest.approx(0.5)


def test_past_the_speed_limit_the_overflow_is_reported_and_nothing_is_cut(tts):
    usual = tts.infer(TEXT, seed=0)
    with pytest.warns(UserWarning, match="past 1 s"):
        rushed = tts.infer(TEXT, seed=0, duration=1)
    assert rushed.duration == pytest.approx(usual.duration / 1.5, abs=1e-3) == 1 + rushed.overflow
    assert tts.infer(TEXT, seed=0, duration=1, max_speed=4).duration == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"speed": 5}, "speed"),
        ({"duration": 0}, "duration"),
        ({"duration": float("nan")}, "duration"),
        ({"duration": 2, "speed": 2}, "only one of speed and duration"),
        ({"max_speed": 2}, "needs duration"),
    ],
)
def test_bad_paces_are_named(tts, options, cause):
    with pytest.raises(InputError, match=cause):
        tts.infer(TEXT, **options)
