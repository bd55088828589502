"""Many calls through one engine, failures among them, and the end of an `IndexTTS`."""

import itertools
import threading
import warnings
import weakref
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from ttsaccel import IndexTTS, InputError, MissingError, Speech, SynthesisError, UnavailableError
from ttsaccel.errors import NothingToSpeakError
from ttsaccel.tts.planner import Planner


def test_each_call_is_as_infer_gives_it_and_fails_alone(tts):
    calls = [
        {"text": "🎉"},
        {"text": "One. [pause:1s] Two.", "seed": 1, "duration": 2.5},
        {"text": "Three.", "voice": "absent.wav"},
        {"text": "Four 你.", "voice": "baritone", "seed": 2, "num_beams": 1, "temperature": 1.2},
        "Five.",
    ]
    with warnings.catch_warnings(action="error"):
        outcomes = list(tts.infer_each(calls))
    kinds = [type(outcome) for outcome in outcomes]
    assert kinds == [NothingToSpeakError, Speech, MissingError, Speech, InputError]
    assert outcomes[1].warnings == [] and "cannot say" in outcomes[3].warnings[0]
    with pytest.warns(UserWarning, match="cannot say"):
        assert all(np.array_equal(outcomes[i].audio, tts.infer(**calls[i]).audio) for i in (1, 3))


@pytest.mark.parametrize("text", ["No.", "🎉"])
def test_it_reads_only_a_batch_ahead_and_leaves_the_caller_s_state_alone(tts, text):
    count = itertools.count()
    outcomes = tts.infer_each({"text": text, "seed": seed} for seed in count)
    next(outcomes)
    assert not torch.is_inference_mode_enabled()
    assert tts.engine.max_rows / 3 < next(count) <= 2 * tts.engine.max_rows


@pytest.mark.parametrize("fault", [torch.OutOfMemoryError("full"), KeyError("odd")])
def test_a_failure_in_a_rendered_group_fails_only_its_own_call(tts, monkeypatch, fault):
    render = tts.family.render

    def failing(state):
        if state.text == "Two.":
            raise fault
        return render(state)

    monkeypatch.setattr(tts.family, "render", failing)
    monkeypatch.setattr(tts.family, "overlaps", True)  # as on a GPU
    monkeypatch.setattr(tts.family, "render_batch", 3)
    outcomes = list(tts.infer_each({"text": text} for text in ["One.", "Two. [pause:1s] And more.", "Three.", "Four."]))
    assert [type(outcome) for outcome in outcomes] == [Speech, SynthesisError, Speech, Speech]
    assert ("odd" if isinstance(fault, KeyError) else "cache_bytes") in str(outcomes[1])


def test_a_long_text_that_fails_early_is_not_decoded_to_its_end(tts, monkeypatch):
    submit = Mock(side_effect=KeyError("odd"))
    monkeypatch.setattr(tts.engine, "submit", submit)
    [outcome] = tts.infer_each([{"text": "No. [pause:1s] " * 100}])
    assert "Decoding failed. KeyError" in str(outcome)
    assert submit.call_count <= tts.engine.max_rows


def test_an_error_in_the_calls_iterator_comes_after_those_it_gave(tts):
    def calls():
        yield from [{"text": "One."}] * 3
        raise OSError("lost")

    outcomes = tts.infer_each(calls())
    assert [type(next(outcomes)) for _ in range(3)] == [Speech] * 3
    with pytest.raises(OSError, match="lost"):
        next(outcomes)


def test_closing_without_the_engine_fails_what_is_under_way():
    with IndexTTS("nano", accel=False, device="cpu") as tts:
        stream = tts.stream("Yes.")
    with pytest.raises(SynthesisError, match="closed"):
        next(stream)


def test_the_planner_agrees_with_the_model(tts):
    planner = Planner("nano")
    assert (planner.model, planner.defaults, planner.languages) == ("nano", tts.defaults, ("en",))
    assert "speed" in planner.keywords and "emo_vector" not in planner.keywords
    assert planner.preview("It cost $12.50.", **planner.defaults) == tts.preview("It cost $12.50.")
    with pytest.raises(InputError, match="max_mel_tokens"):
        planner.preview("Hi.", max_mel_tokens=tts.family.gpt.most_codes + 1)


def test_closing_frees_memory_and_threads(tts):
    with IndexTTS("nano", device="cpu", precision="float32") as other:
        with other.stream("Yes, if you like.") as stream:
            next(stream)
        held = [weakref.ref(part) for part in (other.family, other.engine.scheduler.runner)]
        engine = other.engine
        before = set(threading.enumerate())
        request = engine.submit(torch.zeros(3, 192))
        assert other.fingerprint != tts.fingerprint
    other.close()
    assert [ref() for ref in held] == [None, None] and request.done
    assert set(threading.enumerate()) <= before
    with pytest.raises(UnavailableError, match="closed"):
        other.infer("Yes.")
