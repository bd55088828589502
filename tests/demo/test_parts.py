import threading

import numpy as np
import pytest

from ttsaccel.demo import controls, markup, speak_tab, speaking
from ttsaccel.demo.batch_tab import form
from ttsaccel.demo.tasks import PageTasks
from ttsaccel.errors import InputError
from ttsaccel.options import EMOTIONS

USUAL = {"text": "Hello.", "voice": "alto", "clip": None, "seed": ""}


@pytest.mark.parametrize(
    ("read", "values", "message"),
    [
        (controls.text, {"text": "a" * 10_001}, "10,001 characters"),
        (controls.voice, {"voice": controls.OWN}, "Upload or record a clip"),
        (controls.keywords, {"seed": "1.5"}, "whole number"),
        (controls.keywords, {"seed": "9" * 5000}, "whole number"),
        (controls.keywords, {"emotion": controls.FROM_CLIP, "emo_audio_prompt": None}, "to take the emotion from"),
    ],
)
def test_bad_values_are_named(read, values, message):
    with pytest.raises(InputError, match=message):
        read(USUAL | values)


@pytest.mark.parametrize(
    ("sliders", "expected"),
    [
        ({}, [0] * 8),
        ({"happy": 0.4, "calm": 0.4}, [0.375, 0, 0, 0, 0, 0, 0, 0.225]),
        (dict.fromkeys(EMOTIONS, 1), np.array([15, 14, 16, 16, 15, 15, 11, 9]) * 0.8 / 111),
    ],
)
def test_the_emotion_sliders_are_biased_and_capped(sliders, expected):
    values = USUAL | dict.fromkeys(EMOTIONS, 0) | sliders | {"emotion": controls.FROM_SLIDERS, "emo_alpha": 0.65}
    assert controls.keywords(values)["emo_vector"] == pytest.approx(expected)


def test_a_large_seed_is_not_rounded():
    assert controls.keywords(USUAL | {"seed": f" {2**63 - 1} "})["seed"] == 2**63 - 1


def test_the_english_examples_can_be_spoken(tts):
    for _, lang, text in speak_tab.EXAMPLES:
        assert lang != "en" or speaking.preview(tts, {"text": text}).startswith("<ol")


def test_text_is_escaped():
    text = '<b a="1">'
    pieces = (
        markup.spoken([text]),
        markup.cautions([text]),
        markup.facts({text: text}),
    )
    for html in pieces:
        assert "<b " not in html and "&lt;b a=&quot;1&quot;&gt;" in html


def test_a_fault_of_ours_goes_to_the_terminal(caplog):
    shown = markup.failure(KeyError("private"))
    assert "Something went wrong (KeyError)" in shown and "private" not in shown and "private" in caplog.text


def test_the_spectrogram_puts_a_tone_at_its_frequency():
    levels = markup.levels(np.sin(2 * np.pi * np.arange(100_000) / 8))
    assert levels.shape[1] == markup.COLUMNS and set(levels.argmax(0)) == {markup.WINDOW // 8}
    assert markup.levels(np.zeros(3)).max() < -markup.RANGE


def test_a_task_waits_only_for_its_own_page_s_and_stop_ends_it_there():
    tasks = PageTasks()
    go = threading.Event()
    first = tasks.start("a", "speak", lambda task: go.wait(120) and "spoken")
    second = tasks.start("a", "compare", lambda task: "compared")
    other = tasks.start("b", "compare", lambda task: "compared")
    assert other.news(0, 120).status == "compared"
    tasks.stop([second.token])
    assert "Stopped." in second.news(0, 120).status
    go.set()
    assert first.news(0, 120).status == "spoken"


@pytest.mark.parametrize(("ratio", "expected"), [(12.34, "12.3"), (0.5, "0.50"), (0.0123, "0.012")])
def test_a_small_ratio_is_not_rounded_to_nothing(ratio, expected):
    assert markup.ratio(ratio) == expected


@pytest.mark.parametrize(
    ("quality", "steps", "expected"),
    [("exact", 25, {}), ("fast", 12, {"quality": "fast"}), ("fast", 25, {"quality": "fast", "flow_steps": 25})],
)
def test_a_batch_takes_the_quality_and_the_steps_that_the_page_shows(tts, quality, steps, expected):
    settings = form.speech_settings(tts, USUAL | {"quality": quality, "flow_steps": steps})
    assert settings == expected | {"voice": "alto"}
