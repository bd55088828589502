import numpy as np
import pytest

from ttsaccel.demo import controls, markup, page, speaking
from ttsaccel.demo.batch_tab import form
from ttsaccel.demo.tasks import PageTasks, UserCancelled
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
    for _, lang, text in page.EXAMPLES:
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


def test_stop_ends_only_the_tasks_of_that_page():
    tasks = PageTasks()
    with tasks.start("a", "speak") as first, tasks.start("a", "compare") as second, tasks.start("b", "speak") as other:
        assert second.ahead is first
        assert other.ahead is None
        tasks.stop("a")
        other.check()
        for task in (first, second):
            with pytest.raises(UserCancelled):
                task.wait_for_turn()


@pytest.mark.parametrize(
    ("quality", "steps", "expected"),
    [("exact", 25, {}), ("fast", 12, {"quality": "fast"}), ("fast", 25, {"quality": "fast", "flow_steps": 25})],
)
def test_a_batch_takes_the_quality_and_the_steps_that_the_page_shows(tts, quality, steps, expected):
    settings = form.speech_settings(tts, USUAL | {"quality": quality, "flow_steps": steps})
    assert settings == expected | {"voice": "alto"}
