"""`IndexTTS` with the built-in model."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import ttsaccel
from tests.support import GPU, intercept, pretrained
from training.evaluate import SENTENCES, error_rate
from training.judge import Judge
from ttsaccel import IndexTTS, InputError, MissingError, SynthesisError
from ttsaccel.models.nano import timbre
from ttsaccel.models.nano.phones import DATA
from ttsaccel.tts.voice_cache import BUILT_IN

TEXT = "The kettle is boiling in the kitchen."
LONG = "The ferry was late, so we bought coffee and watched the gulls. " * 12


@pytest.mark.slow
def test_whisper_understands_it():
    judge = pretrained(Judge, "openai/whisper-base")
    assert error_rate(IndexTTS("nano", device=GPU), SENTENCES[:30], judge) <= 0.04


def test_nano_is_at_most_15_mb():
    assert sum(path.stat().st_size for path in [*DATA.iterdir(), *BUILT_IN.values()]) <= 15e6


def test_what_comes_back(tts, tmp_path):
    speech = tts.infer(TEXT, "baritone", tmp_path / "new folder" / "语音.wav", seed=7)
    [segment] = speech.segments
    assert (speech.model, speech.seed, speech.sample_rate, speech.audio.dtype) == ("nano", 7, 22050, np.float32)
    assert (segment.text, segment.start, segment.end, segment.finish_reason) == (TEXT, 0, speech.duration, "stop")
    assert len(speech.audio) == 1024 * len(segment.codes)
    assert 1 < speech.duration < 4 and 0.1 < np.abs(speech.audio).max() <= 1
    assert speech.timings.keys() == {"text", "voice", "gpt", "audio"}
    assert soundfile.read(tmp_path / "new folder" / "语音.wav")[0] == pytest.approx(speech.audio, abs=1e-4)


def test_a_seed_gives_the_same_audio_whatever_else_is_in_the_batch(tts):
    alone = tts.infer(TEXT, seed=1).audio
    batch = tts.infer_batch([LONG, TEXT, "No."], ["baritone", None, "alto"], seed=1)
    assert np.array_equal(batch[1].audio, alone)
    with ThreadPoolExecutor(4) as pool:
        texts = [TEXT, LONG[:200]] * 4
        speeches = list(pool.map(lambda text: tts.infer(text, seed=1), texts))
    assert all(np.array_equal(speech.audio, alone) for speech in speeches[::2])
    assert not np.array_equal(tts.infer(TEXT, seed=2).audio, alone)
    assert tts.engine.pages[0] == tts.engine.pages[1]


def test_a_caller_s_autocast_changes_nothing(tts):
    with torch.autocast("cpu", torch.bfloat16):
        inside = tts.infer(TEXT, seed=1)
        assert torch.is_autocast_enabled("cpu")
    assert np.array_equal(inside.audio, tts.infer(TEXT, seed=1).audio)


def test_a_drawn_seed_repeats(tts):
    first = tts.infer(TEXT)
    assert np.array_equal(tts.infer(TEXT, seed=first.seed).audio, first.audio)


def test_top_k_of_one_gives_the_same_codes_for_five_seeds(tts):
    assert len({tuple(tts.infer(TEXT, seed=seed, top_k=1).segments[0].codes) for seed in range(5)}) == 1


@pytest.mark.parametrize("beams", [1, 3])
def test_transformers_gives_the_same_codes(beams):
    options = {"do_sample": False, "num_beams": beams, "repetition_penalty": 2, "seed": 0}
    ours, theirs = (
        IndexTTS("nano", accel=on, device=GPU, precision="float32").infer(TEXT, **options) for on in (True, False)
    )
    assert ours.segments == theirs.segments
    assert np.array_equal(ours.audio, theirs.audio)


def test_transformers_repeats_a_seed_and_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    tts = IndexTTS("nano", accel=False, device="cpu")
    first, second = (tts.infer("Good night.", seed=3, temperature=1) for _ in range(2))
    assert np.array_equal(first.audio, second.audio)
    assert (tts.engine, tts.precision) == (None, "float32")
    assert torch.equal(torch.get_rng_state(), before)


def test_long_text_decodes_together_with_progress(tts, monkeypatch):
    events = []
    reports = []

    def record_calls(owner, name):
        real = getattr(owner, name)

        def recorded(*args):
            events.append(name)
            return real(*args)

        monkeypatch.setattr(owner, name, recorded)

    record_calls(tts.engine, "submit")
    record_calls(tts.family, "render")
    speech = tts.infer(LONG, seed=0, interval_silence=300, progress=lambda *counts: reports.append(counts))
    count = len(speech.segments)
    assert events == ["submit"] * count + ["render"] * count and count > 3
    assert reports == [(done, count) for done in range(count + 1)]
    assert [s.text for s in speech.segments] == tts.preview(LONG)
    assert speech.segments[1].start - speech.segments[0].end == pytest.approx(0.3, abs=1e-4)


def test_overlapped_rendering_starts_early_and_changes_nothing(tts, monkeypatch):
    expected = tts.infer(LONG, seed=0)
    unread = []
    submit = tts.engine.submit

    def watched(*args):
        request = submit(*args)
        unread.append(request)
        result = request.result

        def read():
            unread.remove(request)
            return result()

        request.result = read
        return request

    monkeypatch.setattr(tts.engine, "submit", watched)
    monkeypatch.setattr(tts.family, "overlaps", True)  # as on a GPU
    monkeypatch.setattr(tts.family, "render_batch", 2)
    pending = []
    speech = tts.infer(LONG, seed=0, progress=lambda *_: pending.append(len(unread)))
    assert pending[1] == len(speech.segments) - 2 > 0
    assert np.array_equal(speech.audio, expected.audio)

    monkeypatch.setattr(tts.family, "render", lambda state: 1 / 0)
    with pytest.raises(SynthesisError, match="ZeroDivisionError"):
        tts.infer(LONG)
    assert unread and all(request.cancelled for request in unread)


def test_a_pause_tag_is_silence(tts):
    speech = tts.infer("[pause:250ms]Wait. [pause:1.5s] Go. [PAUSE: 1s]", seed=0)
    wait, go = speech.segments
    assert (wait.text, go.text) == ("Wait.", "Go.")
    assert [wait.start, go.start - wait.end, speech.duration - go.end] == pytest.approx([0.25, 1.5, 1], abs=1e-4)
    assert not speech.audio[round(wait.end * 22050) : round(go.start * 22050)].any()


def test_a_segment_fades_out(tts, monkeypatch):
    monkeypatch.setattr(tts.family, "render", lambda *args: torch.full((5000,), 0.2))
    audio = tts.infer("Yes.").audio
    assert audio[-442] == pytest.approx(0.2) and audio[-1] == 0
    assert np.abs(np.diff(audio)).max() < 0.001


@pytest.mark.slow
def test_a_short_word_stays_short_over_100_seeds(tts):
    for seed in range(100):
        speech = tts.infer("Right.", seed=seed)
        assert speech.duration < 2 and speech.segments[0].finish_reason == "stop"


@pytest.mark.parametrize("runaways", [1, 3])
def test_a_runaway_is_retried_with_a_derived_seed_then_flagged(tts, monkeypatch, recwarn, runaways):
    asked = []

    def babble(decode, sampling):
        asked.append(sampling)
        return replace(decode(sampling), finish_reason="length" if len(asked) <= runaways else "stop")

    intercept(monkeypatch, tts, babble)
    [segment] = tts.infer("Right.", seed=0).segments
    assert len({s.seed for s in asked}) == min(runaways + 1, 3)
    assert (segment.finish_reason == "length") == (runaways == 3) == any("cut off" in str(w.message) for w in recwarn)
    tts.infer(TEXT, seed=0)
    assert asked[0].max_new_tokens < 120 < asked[-1].max_new_tokens


def test_max_mel_tokens_is_exact(tts):
    with pytest.warns(UserWarning, match="cut off after 5 codes"):
        assert len(tts.infer(TEXT, max_mel_tokens=5).segments[0].codes) == 5


def test_nan_in_the_vocoder_is_an_error(tts, monkeypatch):
    monkeypatch.setattr(tts.family, "render", lambda *args: torch.full((5000,), torch.nan))
    with pytest.raises(SynthesisError, match="NaN"):
        tts.infer("Yes.")


@pytest.mark.parametrize("hz", [90, 140, 260])
@pytest.mark.slow
def test_the_clip_sets_pitch_and_timbre(tts, hz):
    text = " ".join(SENTENCES[:10])  # one sentence's tune may sit high or low

    def spoken(tilt):
        t = np.arange(32000) / 16000
        clip = sum(np.sin(2 * np.pi * hz * k * t) / k**tilt for k in range(1, 8000 // hz))
        return timbre.describe(torch.tensor(tts.infer(text, (0.05 * clip, 16000), seed=0).audio))

    bright = spoken(0.7)
    dull = spoken(2)
    assert [float(bright[0].exp()), float(dull[0].exp())] == pytest.approx([hz, hz], rel=0.06)
    assert bright[-6:].mean() > dull[-6:].mean() + 0.3


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ([""], {}, "nothing to speak"),
        ([" \n...[pause:1s]"], {}, "nothing to speak"),
        (["🎉🎉"], {}, "nothing to speak"),
        (["你好"], {}, "cannot say"),
        (["Hi [pause:soon]"], {}, "pause:1.5s"),
        ([TEXT, "absent.wav"], {}, "no voice file 'absent.wav'"),
        ([TEXT, __file__], {}, "not audio"),
        ([TEXT, 3], {}, "A voice is a path"),
        ([str(BUILT_IN["alto"]), TEXT], {}, "text comes first"),
        ([BUILT_IN["alto"], TEXT], {}, "text comes first"),
        (["alto", TEXT], {}, "text comes first"),
        ([TEXT, None, "speech.xyz"], {}, "format"),
        ([TEXT, None, Path(__file__) / "speech.wav"], {}, "Cannot write"),
        ([TEXT], {"topk": 3}, "Did you mean 'top_k'"),
        ([TEXT], {"top_p": 2}, "top_p"),
        ([TEXT], {"seed": "7"}, "seed"),
        ([TEXT], {"num_beams": 0}, "num_beams"),
        ([TEXT], {"max_mel_tokens": 9999}, "max_mel_tokens"),
        ([TEXT], {"max_text_tokens_per_segment": 1}, "max_text_tokens_per_segment"),
        ([TEXT], {"interval_silence": -1}, "interval_silence"),
        ([TEXT], {"lang": "zh"}, "lang must be one of en"),
        ([TEXT], {"emo_vector": np.zeros(8)}, "nano cannot honour emo_vector"),
        ([TEXT], {"duration_factor": 2}, "nano cannot honour duration_factor"),
    ],
)
def test_bad_input_is_named(tts, arguments, options, cause):
    with pytest.raises(ttsaccel.Error, match=cause) as caught:
        tts.infer(*arguments, **options)
    assert isinstance(caught.value, ValueError)


def test_bad_batches_and_constructors_are_named(tts):
    assert tts.infer_batch([]) == []
    with pytest.raises(InputError, match="list of texts"):
        tts.infer_batch(TEXT)
    with pytest.raises(InputError, match="1 texts but 2 voices"):
        tts.infer_batch([TEXT], ["alto", "alto"])
    with pytest.raises(InputError, match="use_fp16"):
        IndexTTS("nano", use_fp16=True)
    with pytest.raises(InputError, match="int8' needs accel=True"):
        IndexTTS("nano", accel=False, precision="int8")
    with pytest.raises(MissingError, match="no model '3'"):
        IndexTTS("3")


def test_importing_is_light_and_silent_and_changes_nothing():
    program = """
import os, sys, warnings
import ttsaccel, ttsaccel.cli
assert "torch" not in sys.modules
import torch
def state():
    ours = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()
    return dict(os.environ), list(warnings.filters), ours
before = state()
ttsaccel.IndexTTS
assert state() == before
assert not {"transformers", "triton", "numba", "soundfile", "wetext"} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def test_a_built_in_voice_is_decoded_once(tts, monkeypatch):
    first = tts.voice("baritone")
    monkeypatch.setattr("ttsaccel.audio.reader.decode", lambda *_: pytest.fail("it was decoded again"))
    again = tts.voice("baritone")
    assert again.clip is first.clip
    assert first.features and all(again.features[name] is tensor for name, tensor in first.features.items())
