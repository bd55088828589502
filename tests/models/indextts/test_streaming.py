"""Streams and durations on the official families."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.models.indextts import folders, recorder
from tests.support import error, intercept
from ttsaccel.accel import Result
from ttsaccel.models.indextts.flow_family import CARRIED, UNSETTLED, continuation
from ttsaccel.models.indextts.nets.solver import FlowInput
from ttsaccel.models.indextts.v1 import SILENCE, settled, shorten_silence
from ttsaccel.text.sentences import sentences
from ttsaccel.tts.planner import Planner

VOICE = folders.TRIMMED / "clips" / "english_22k.wav"
pytestmark = pytest.mark.filterwarnings("ignore:.*was cut off")


def endless(monkeypatch, tts):
    """Random weights stop when they like. These take the codes asked for, whatever they draw."""

    def answer(decode, sampling):
        return Result([*range(100, 100 + sampling.max_new_tokens)], [], "length", 0)

    intercept(monkeypatch, tts, answer)
    return tts


def joined(chunks):
    return np.concatenate([chunk.audio for chunk in chunks])


@pytest.mark.gpu
def test_chunks_of_1_5_join_to_the_unstreamed_speech(load):
    tts = load("1.5")
    options = {"seed": 0, "max_mel_tokens": 70, "num_beams": 1, "top_k": 0, "top_p": 1, "temperature": 9}
    voice = recorder.read_clip(VOICE)
    chunks = list(tts.stream("Hello.", voice, **options))
    assert len(chunks) == 3 and chunks[0].duration < 0.5
    assert error(joined(chunks), tts.infer("Hello.", voice, **options).audio) < 1e-4


def test_a_stream_of_1_5_shortens_silence_as_infer_does(load, monkeypatch):
    tts = load("1.5")
    codes = [*range(45), *[SILENCE] * 20, 3, *[SILENCE] * 15, *range(20)]
    intercept(monkeypatch, tts, lambda *_: Result(codes, [], "stop", 0))
    whole = tts.infer("Hello.", VOICE)
    assert len(whole.audio) == 1024 * (len(codes) - 15)
    assert error(joined(tts.stream("Hello.", VOICE)), whole.audio) < 1e-4


@given(st.lists(st.tuples(st.sampled_from([1, SILENCE]), st.integers(1, 18)), min_size=1, max_size=7))
def test_settled_codes_are_never_taken_back(runs):
    codes = [code for code, count in runs for _ in range(count)]
    for length in range(len(codes)):
        kept = settled(codes[:length])
        assert kept == shorten_silence(codes)[: len(kept)]


@pytest.mark.parametrize("version", [pytest.param("2", marks=pytest.mark.slow), "2.5"])
def test_a_flow_stream_is_the_vocoder_s_reading_of_one_mel(load, version, monkeypatch):
    """So no join has a step, although the mel differs from the unstreamed one."""
    tts = endless(monkeypatch, load(version))
    mels = []
    vocoder = tts.family.vocoder
    forward = tts.family.vocoder.forward
    options = {"seed": 0, "max_mel_tokens": int(2.9 * tts.family.codes_per_second), "flow_steps": 2}
    whole = tts.infer("Hello.", VOICE, **options)
    [exact] = tts.stream("Hello.", VOICE, exact=True, **options)
    assert error(exact.audio, whole.audio) < 1e-5
    monkeypatch.setattr(vocoder, "forward", lambda mel, *rest: mels.append(mel) or forward(mel, *rest))
    chunks = list(tts.stream("Hello.", VOICE, **options))
    assert len(chunks) == 3 and chunks[0].duration < 0.5
    assert len(joined(chunks)) == len(whole.audio) and chunks[-1].segments == whole.segments
    with torch.inference_mode():
        assert error(joined(chunks)[:-441], forward(mels[-1])[:-441]) < 1e-4


def without_sound(monkeypatch, tts):
    """Spares the vocoder. Returns the list that each mel given to it joins."""
    mels = []

    def silence(mel, speaker=None, start=0, end=None):
        mels.append(mel)
        return torch.zeros(256 * mel[..., start:end].shape[2])

    monkeypatch.setattr(tts.family.vocoder, "forward", silence)
    return mels


@pytest.mark.parametrize("version", [pytest.param("2", marks=pytest.mark.slow), "2.5"])
def test_a_flow_stream_is_far_closer_to_infer_than_other_noise_is(load, version, monkeypatch):
    tts = endless(monkeypatch, load(version))
    mels = without_sound(monkeypatch, tts)
    # Long enough that the last chunk's prompt leaves out the start of the segment.
    options = {"max_mel_tokens": int(5 * tts.family.codes_per_second), "flow_steps": 4}
    tts.infer("Hello.", VOICE, seed=0, **options)
    tts.infer("Hello.", VOICE, seed=1, **options)
    list(tts.stream("Hello.", VOICE, seed=0, **options))
    whole, other, *_, carried, streamed = mels
    assert carried.shape[2] > CARRIED and streamed.shape == whole.shape
    assert (streamed - whole).abs().mean() < (other - whole).abs().mean() / 4


def test_a_chunk_continues_the_reference_and_the_end_of_the_speech_so_far():
    frames = torch.arange(500.0)  # each frame holds its own number: 100 of the reference, then 400 new
    whole = FlowInput(frames[None, :, None], frames[None, None, :100], torch.ones(1, 3), frames[None, None, 100:])
    for made in (0, 50, 300):
        rest = continuation(whole, whole.noise[..., :made])
        prompt = [*range(100), *range(100, 100 + made)[-CARRIED:]]
        assert rest.prompt.flatten().tolist() == prompt
        assert rest.noise.flatten().tolist() == [*range(100 + made, 500)]
        assert rest.content.flatten().tolist() == [*prompt, *range(100 + made, 500)]


def test_a_stream_s_work_is_bounded_and_linear_in_the_segment(load, monkeypatch):
    tts = endless(monkeypatch, load("2.5"))
    without_sound(monkeypatch, tts)
    voice = tts.voice(VOICE)
    reference = 689  # frames: 8 s
    resized = {
        "mel": torch.zeros(1, 80, reference),
        "content": voice.features["content"][:, :1].expand(-1, reference, -1),
    }
    voice = replace(voice, features=voice.features | resized)
    solved = []

    def count(flow_inputs, steps):
        solved.append(flow_inputs[0].content.shape[1])
        return [flow_inputs[0].noise]

    def frames_streamed(seconds):
        solved.clear()
        list(tts.stream("Hello.", voice, max_mel_tokens=25 * seconds))
        return list(solved)

    monkeypatch.setattr(tts.family, "flow", count)
    tts.infer("Hello.", voice, max_mel_tokens=25 * 8)
    assert solved == [reference + 688]
    assert sum(frames_streamed(8)) <= 2.25 * (reference + 688)
    short, middle, long = (frames_streamed(seconds) for seconds in (16, 24, 32))
    assert sum(long) - sum(middle) == pytest.approx(sum(middle) - sum(short), abs=2)
    assert max(long) <= reference + CARRIED + UNSETTLED + 690


@pytest.mark.parametrize("version", folders.VERSIONS)
def test_a_duration_is_met(load, version, monkeypatch):
    tts = endless(monkeypatch, load(version))
    options = {"seed": 0, "max_mel_tokens": int(tts.family.codes_per_second)}
    options |= {"flow_steps": 1} if version != "1.5" else {}
    speech = tts.infer("Hello.", VOICE, duration=0.8, **options)
    assert (len(speech.audio), speech.overflow) == (round(0.8 * tts.sample_rate), 0)
    assert 0.8 - 0.012 < speech.segments[0].end <= 0.8
    assert tts.infer("Hello.", VOICE, speed=2, **options).duration == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("version", folders.VERSIONS)
def test_the_planner_reads_no_weights(load, small, version, monkeypatch):
    tts = load(version)
    monkeypatch.setattr("ttsaccel.models.checkpoint.read", None)
    planner = Planner(small(version))
    assert (planner.model, planner.defaults, planner.sample_rate) == (version, tts.defaults, tts.sample_rate)
    assert planner.preview("It cost $12.50.") == tts.preview("It cost $12.50.")


@pytest.mark.parametrize(
    ("text", "lang"), [("¿Cuántos quieres? Solo 25. Perfecto.", "es"), ("一共多少钱？\n\n350。好的。", "zh")]
)
def test_arriving_text_keeps_its_language(small, text, lang):
    planner = Planner(small("2.5"))
    plan = planner.sentence_planner(planner.resolve_options({}))
    assert [piece.lang for sentence in sentences(text) for piece in plan(sentence).segments] == [lang] * 3
