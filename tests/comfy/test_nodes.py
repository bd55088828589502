import json
import weakref
from pathlib import Path

import numpy as np
import pysubs2
import pytest
import soundfile
import torch

from tests.models.indextts import folders
from ttsaccel import IndexTTS, InputError, SynthesisError
from ttsaccel.accel import devices
from ttsaccel.models.indextts.emotion_text import EmotionReader
from ttsaccel.options import FLOW_STEPS
from ttsaccel.tts.voice_cache import BUILT_IN

SRT = "1\n00:00:01,000 --> 00:00:03,000\nGood morning.\n\n2\n00:00:05,000 --> 00:00:07,000\nThat is $12.\n"
WORKFLOWS = Path(__file__).parents[2] / "example_workflows"
SAD = [0, 0, 0.5, 0, 0, 0, 0, 0]


def clip(name):
    return soundfile.read(BUILT_IN[name], frames=24000, dtype="float32")


def stereo(name):
    samples, rate = clip(name)
    return {"waveform": torch.from_numpy(samples).repeat(1, 2, 1), "sample_rate": rate}


def samples(audio):
    assert audio["waveform"].shape[:2] == (1, 1)
    assert audio["waveform"].dtype == torch.float32
    return audio["waveform"][0, 0].numpy()


@pytest.fixture
def nano(comfy):
    return comfy.run("LoadModel", model="nano")[0]


def test_speak_gives_what_the_library_does(comfy, nano, tts):
    audio, captions = comfy.run("Speak", model=nano, text="Hello.", voice=stereo("baritone"), seed=7, speed=1.2)
    expected = tts.infer("Hello.", clip("baritone"), seed=7, speed=1.2)
    assert audio["sample_rate"] == expected.sample_rate
    np.testing.assert_array_equal(samples(audio), expected.audio)
    assert comfy.progress == [(0, 1), (1, 1)]
    assert "Captions are off" in captions.message


@pytest.mark.parametrize("wanted", [1, 1e30])
def test_the_model_leaves_when_memory_is_asked_for_and_returns(comfy, nano, wanted, monkeypatch):
    assert nano.loaded_size() == 0
    before, _ = comfy.run("Speak", model=nano, text="Hi.")
    family = weakref.ref(nano.tts().family)
    assert nano.tts().family is family()
    assert nano.loaded_size() > 0
    alive_at_release = []
    monkeypatch.setattr("ttsaccel.util.heap.release_freed_memory", lambda: alive_at_release.append(family()))
    comfy.free_memory(wanted)
    assert alive_at_release == [None]  # freed, and then returned to the system
    assert nano.loaded_size() == 0
    after, _ = comfy.run("Speak", model=nano, text="Hi.")
    np.testing.assert_array_equal(samples(after), samples(before))
    assert comfy.loaded == [nano]


@pytest.mark.parametrize("base", [Exception, BaseException])  # ComfyUI's has had each
@pytest.mark.parametrize("node", ["Speak", "SpeakSubtitles"])
def test_an_interrupt_stops_the_node_and_spares_the_model(comfy, nano, node, base):
    interruption = type("InterruptProcessingException", (base,), {})
    comfy.on_progress = lambda done: setattr(comfy, "interruption", interruption())
    words = {"text": "Hello there."} if node == "Speak" else {"subtitles": SRT}
    with pytest.raises(interruption):
        comfy.run(node, model=nano, captions="off", **words)
    assert {done for done, _ in comfy.progress} == {0}
    comfy.on_progress = lambda done: None
    assert samples(comfy.run("Speak", model=nano, text="Hi.")[0]).any()


@pytest.mark.parametrize("kind", ["srt", "vtt", "ass"])
def test_subtitles_are_spoken_at_their_times(comfy, nano, kind):
    subtitles = pysubs2.SSAFile.from_string(SRT).to_string(kind).replace("\n", "\r\n")
    audio, _ = comfy.run("SpeakSubtitles", model=nano, subtitles=subtitles, captions="off")
    track = samples(audio)
    rate = audio["sample_rate"]
    is_heard = [bool(track[second * rate : (second + 1) * rate].any()) for second in (0, 1, 4, 5)]
    assert is_heard == [False, True, False, True]
    assert comfy.progress[-1] == (2, 2)


def test_only_an_edited_line_is_rendered_again(comfy, nano, monkeypatch):
    inputs = {"model": nano, "voice": stereo("baritone"), "captions": "off"}
    comfy.run("SpeakSubtitles", subtitles=SRT, **inputs)
    spoken = []
    utterance = IndexTTS.utterance
    monkeypatch.setattr(IndexTTS, "utterance", lambda *args: spoken.append(args[1]) or utterance(*args))
    comfy.run("SpeakSubtitles", subtitles=SRT.replace("morning", "night"), **inputs)
    assert spoken == ["Good night."]


def test_a_line_that_fails_is_an_error_and_no_silent_gap(comfy, nano, monkeypatch):
    def fail(*args):
        raise SynthesisError("Out of memory.")

    monkeypatch.setattr(IndexTTS, "utterance", fail)
    with pytest.raises(SynthesisError, match=r"2 of 2 lines failed.\nline \d: Out of memory"):
        comfy.run("SpeakSubtitles", model=nano, subtitles=SRT, captions="off")


@pytest.mark.slow
def test_captions_have_the_written_words(comfy, nano):
    _, captions = comfy.run("SpeakSubtitles", model=nano, subtitles=SRT)
    cues = pysubs2.SSAFile.from_string(captions, "srt")
    assert [(cue.text, cue.start // 1000) for cue in cues] == [("Good morning.", 1), ("That is $12.", 5)]
    _, captions = comfy.run("Speak", model=nano, text="That is $12.", captions="vtt")
    assert captions.startswith("WEBVTT") and "That is $12." in captions


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*was cut off")
def test_each_emotion_reaches_a_model_from_the_models_folder(comfy, monkeypatch):
    monkeypatch.setattr(EmotionReader, "__call__", lambda self, text: SAD)
    monkeypatch.setattr("ttsaccel.tts.decoding.code_budget", lambda family, text: 6)  # random weights never stop
    monkeypatch.setitem(FLOW_STEPS, "fast", 1)
    folders.write_trimmed("2.5", comfy.folder / "models" / "indextts" / "我的 model")
    [model] = comfy.run("LoadModel")
    emotions = [
        (comfy.run("EmotionFromAudio", audio=stereo("baritone"), weight=0.5), {"emo_audio_prompt": clip("baritone")}),
        (comfy.run("EmotionFromVector", sad=0.25), {"emo_vector": SAD}),
        (comfy.run("EmotionFromText", description="Tearful.", weight=0.5), {"emo_text": "Tearful."}),
    ]
    inputs = {"model": model, "voice": stereo("alto"), "quality": "fast", "language": "en", "captions": "off"}
    tracks = set()
    for [emotion], options in emotions:
        audio, _ = comfy.run("Speak", text="Hi.", emotion=emotion, **inputs)
        expected = model.tts().infer("Hi.", clip("alto"), seed=0, quality="fast", emo_alpha=0.5, **options)
        np.testing.assert_array_equal(samples(audio), expected.audio)
        track, _ = comfy.run("SpeakSubtitles", subtitles=SRT.split("\n\n")[0], emotion=emotion, **inputs)
        tracks.add(samples(track).tobytes())
    assert len(tracks) == 2  # the vector and the description mean the same


def test_bad_inputs_are_named(comfy, nano):
    with pytest.raises(InputError, match="model must be"):
        comfy.run("LoadModel", model="../elsewhere")
    with pytest.raises(InputError, match="description is empty"):
        comfy.run("EmotionFromText", description=" ")
    with pytest.raises(InputError, match="voice must be one clip"):
        comfy.run("Speak", model=nano, text="Hi.", voice={"waveform": torch.ones(2, 1, 9), "sample_rate": 8000})
    with pytest.raises(InputError, match=r"needs IndexTTS 2 or 2\.5"):
        comfy.run("Speak", model=nano, text="Hi.", emotion=comfy.run("EmotionFromVector", sad=1)[0])
    with pytest.raises(InputError, match=r"have no times.*use Speak"):
        comfy.run("SpeakSubtitles", model=nano, subtitles="No times here.")


def test_advice_is_about_the_node_and_names_no_flag(comfy, nano, monkeypatch):
    notes = []
    monkeypatch.setattr("ttsaccel.util.request_warnings.show", notes.append)
    inputs = {"model": nano, "captions": "off"}
    comfy.run("SpeakSubtitles", subtitles="WEBVTT\n\n00:01.000 --> 00:03.000\n<v Ann>Yes.", **inputs)
    assert notes == ["line 3: Speaker 'Ann' has the default voice."]
    with pytest.raises(InputError, match="Remove the tag") as refusal:
        comfy.run("SpeakSubtitles", subtitles=SRT.replace("Good", "[voice:eve] Good"), **inputs)
    assert "--" not in str(refusal.value)


def test_the_loader_offers_every_precision(comfy):
    choices, _ = comfy.nodes["TTSAccelLoadModel"].INPUT_TYPES()["required"]["precision"]
    assert tuple(choices) == devices.PRECISIONS


def test_the_example_workflow_fits_the_nodes(comfy):
    [file] = WORKFLOWS.glob("*.json")
    ours = [node for node in json.loads(file.read_bytes())["nodes"] if node["type"].startswith("TTSAccel")]
    assert ours
    for node in ours:
        values = list(node["widgets_values"])
        for kind, widget in comfy.nodes[node["type"]].INPUT_TYPES()["required"].values():
            if isinstance(kind, list):
                assert values.pop(0) in kind
            elif kind in ("INT", "FLOAT"):
                assert widget["min"] <= values.pop(0) <= widget["max"]
            elif kind in ("STRING", "BOOLEAN"):
                assert isinstance(values.pop(0), str if kind == "STRING" else bool)
            if widget.get("control_after_generate"):
                assert values.pop(0) == "fixed"
        assert values == []
