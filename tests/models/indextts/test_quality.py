"""`quality="fast"`: fewer flow steps and a shorter flow prompt, with the same codes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.models.indextts import folders, recorder
from ttsaccel import IndexTTS, InputError
from ttsaccel.models.family import SegmentState
from ttsaccel.models.indextts.flow_prompt import short_span

FRAMES_PER_SECOND = 22050 / 256
QUICK = {"seed": 0, "max_mel_tokens": 5}
pytestmark = pytest.mark.filterwarnings("ignore:.*was cut off")


def frame(seconds):
    return round(seconds * FRAMES_PER_SECOND)


def mel_with_pauses(seconds, pauses):
    mel = torch.randn(1, 80, frame(seconds), generator=torch.Generator().manual_seed(0)) * 0.3 - 3
    for start, end in pauses:
        mel[..., frame(start) : frame(end)] -= 7
    return mel


@pytest.fixture(scope="module")
def long_clip():
    samples, rate = recorder.read_clip(folders.TRIMMED / "clips" / "english_22k.wav")
    return np.resize(samples, 5 * rate), rate


@pytest.mark.parametrize("pauses", [[(0, 0.2), (3.4, 3.6)], [(2, 2.2), (5.5, 5.7)], [(1, 1.2), (4.3, 4.5), (7.8, 8)]])
def test_the_prompt_is_cut_at_pauses(pauses):
    span = short_span(mel_with_pauses(8, pauses))
    for cut in (span.start, span.stop):
        assert any(frame(start) <= cut <= frame(end) for start, end in pauses)


def test_the_prompt_lasts_3_to_4_s_wherever_the_pause_falls():
    for pauses in [[], [(0, 8)], *([(at, at + 0.2)] for at in np.arange(0, 8, 0.5))]:
        span = short_span(mel_with_pauses(8, pauses))
        assert 0 <= span.start < span.stop <= frame(8)
        assert 3 <= (span.stop - span.start) / FRAMES_PER_SECOND <= 4


def test_the_prompt_is_speech_when_most_of_the_clip_is_silence():
    span = short_span(mel_with_pauses(12, [(0, 5), (8, 12)]))
    assert span.start <= frame(5) and span.stop >= frame(8)


def test_a_short_reference_is_kept_whole():
    assert short_span(mel_with_pauses(3.9, [(3.1, 3.3)])) == slice(0, frame(3.9))


@pytest.mark.parametrize("version", [pytest.param("2", marks=pytest.mark.slow), "2.5"])
def test_fast_changes_only_the_steps_and_the_prompt(load, version, long_clip, monkeypatch):
    tts = load(version)
    solves = []

    def solve(flow_inputs, steps):
        solves.append((flow_inputs[0], steps))
        return [flow_inputs[0].noise]

    monkeypatch.setattr(tts.family, "flow", solve)
    settings = [{}, {"quality": "exact"}, {"quality": "fast"}, {"quality": "fast", "flow_steps": 25}]
    speeches = [tts.infer("Hello.", long_clip, **QUICK, **extra) for extra in settings]
    list(tts.stream("Hello.", long_clip, quality="fast", **QUICK))
    flow_inputs, steps = zip(*solves, strict=True)
    assert steps == (25, 25, 12, 25, 12)
    assert all(speech.segments == speeches[0].segments for speech in speeches)

    whole = flow_inputs[0]
    known = whole.prompt.shape[2]
    span = short_span(whole.prompt)
    assert span.stop - span.start < known == flow_inputs[1].prompt.shape[2]
    for short in flow_inputs[2:]:
        assert torch.equal(short.prompt, whole.prompt[..., span])
        assert torch.equal(short.content, torch.cat([whole.content[:, span], whole.content[:, known:]], 1))
        assert torch.equal(short.style, whole.style) and torch.equal(short.noise, whole.noise)


@pytest.mark.parametrize(
    ("on_a_gpu", "opens_stream", "options", "expected"),
    [
        (True, True, {"quality": "fast", "flow_steps": 12}, [8, 12]),
        (True, True, {"quality": "fast", "flow_steps": 20}, [20, 20]),
        (True, True, {"quality": "exact", "flow_steps": 12}, [12, 12]),
        (True, False, {"quality": "fast", "flow_steps": 12}, [12, 12]),
        (False, True, {"quality": "fast", "flow_steps": 12}, [12, 12]),
    ],
)
@torch.inference_mode()
def test_only_a_fast_stream_on_a_gpu_opens_in_fewer_steps(load, monkeypatch, on_a_gpu, opens_stream, options, expected):
    family = load("2.5").family
    content_width = family.flow.model.sizes.content
    taken = []
    monkeypatch.setattr(family, "overlaps", on_a_gpu)
    monkeypatch.setattr(family, "flow", lambda inputs, steps: taken.append(steps) or [inputs[0].noise])
    monkeypatch.setattr(family.vocoder, "forward", lambda *_: None)
    voice = {"content": torch.zeros(1, 9, content_width), "mel": torch.zeros(1, 80, 9), "style": torch.zeros(1, 192)}
    state = SegmentState("", None, voice, 0, replace(family.defaults, **options), opens_stream=opens_stream)
    parts = family.parts(state)
    for count in (10, 20):
        state.codes = [0] * count
        next(parts)
    assert taken == expected

    state.finish_reason = "stop"  # a segment that is one chunk sounds as it does unstreamed
    next(family.parts(state))
    assert taken[-1] == options["flow_steps"]


@pytest.mark.parametrize("version", ["nano", "1.5"])
def test_models_without_a_flow_model_sound_the_same(load, version, long_clip):
    tts = IndexTTS("nano", device="cpu") if version == "nano" else load(version)
    exact, fast = (tts.infer("Hello.", long_clip, quality=quality, **QUICK) for quality in ("exact", "fast"))
    assert np.array_equal(fast.audio, exact.audio)
    with pytest.raises(InputError, match="quality must be one of exact, fast, not 'best'"):
        tts.infer("Hello.", quality="best")
