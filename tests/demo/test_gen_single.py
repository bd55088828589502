"""Upstream's `/gen_single`, through the real gradio_client."""

import shutil

import httpx
import numpy as np
import pytest
import soundfile
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from tests.demo.conftest import GRADIO_NOISE, AsExpressive, served
from tests.test_docs import ROOT, examples
from ttsaccel import IndexTTS
from ttsaccel.tts.voice_cache import BUILT_IN

pytestmark = [pytest.mark.slow, GRADIO_NOISE]
CLIP = handle_file(BUILT_IN["baritone"])
UPSTREAM = {
    "emo_control_method": "Same as the voice reference",
    "prompt": None,
    "text": None,
    "lang_choice": "ZH",
    "emo_ref_path": None,
    "emo_weight": 0.65,
    **{f"vec{number}": 0 for number in range(1, 9)},
    "emo_text": "",
    "emo_random": False,
    "max_text_tokens_per_segment": 120,
    "duration_factor": 1,
    **{f"param_{18 + index}": value for index, value in enumerate([True, 0.8, 30, 0.8, 0, 3, 10, 1500])},
}
SOURCES = {
    **dict.fromkeys(["Same as the voice reference", "与音色参考音频相同"], ()),
    **dict.fromkeys(["Use emotion reference audio", "使用情感参考音频"], ("emo_audio_prompt", "emo_alpha")),
    **dict.fromkeys(["Use emotion vectors", "使用情感向量控制"], ("emo_vector", "use_random", "emo_alpha")),
    **dict.fromkeys(
        ["Use text description to control emotion", "使用情感描述文本控制"],
        ("use_emo_text", "emo_text", "use_random", "emo_alpha"),
    ),
}


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    """The client's would go to the hub, whatever `analytics_enabled` says."""
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "False")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)


def connect(address, folder):
    return Client(address, verbose=False, analytics_enabled=False, download_files=folder)


@pytest.fixture
def client(site, tmp_path):
    client = connect(site, tmp_path)
    yield client
    client.close()


@pytest.fixture
def expressive(tts, tmp_path):
    """A client of a page with 2.5's controls, and the options of each call.

    Gradio has one upload folder in a process, so `site` takes no uploads while this lasts.
    """
    model = AsExpressive(tts)
    calls = []
    speech = tts.infer("Yes.", seed=1)
    model.infer = lambda text, voice, **options: calls.append(options) or speech
    with served(model) as address:
        client = connect(address, tmp_path)
        yield client, calls
        client.close()


def test_the_example_in_the_docs(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(BUILT_IN["alto"], "me.wav")
    [example] = examples(ROOT / "docs" / "demo.md")
    names = {}
    exec(example.replace("http://127.0.0.1:7860", site), names)
    names["client"].close()
    assert soundfile.info(names["result"]["value"]).duration > 0.5


def parameters(client):
    endpoints = client.view_api(print_info=False, return_format="dict")["named_endpoints"]
    return [(entry["parameter_name"], entry["parameter_default"]) for entry in endpoints["/gen_single"]["parameters"]]


def test_the_parameters_are_upstream_s(client, expressive):
    assert parameters(expressive[0]) == list(UPSTREAM.items())
    # Only 2.5 has a language among them.
    assert [name for name, _ in parameters(client)][:-1] == [name for name in UPSTREAM if name != "lang_choice"]


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"emo_control_method": "Same as the voice reference", "emo_ref_path": CLIP},
        {"emo_control_method": "Same as the voice reference", "emo_ref_path": CLIP, "lang_choice": "EN"},
    ],
    ids=["1.5", "2", "2.5"],
)
def test_pyvideotrans_s_calls_speak(client, tts, monkeypatch, more):
    monkeypatch.setattr(tts, "infer", lambda *args, **options: IndexTTS.infer(tts, *args, seed=3, **options))
    result = client.predict(prompt=CLIP, text="Good morning.", api_name="/gen_single", **more)
    assert result.keys() == {"__type__", "value", "visible"}
    audio, rate = soundfile.read(result["value"])
    assert rate == tts.sample_rate
    np.testing.assert_allclose(audio, tts.infer("Good morning.", BUILT_IN["baritone"]).audio, atol=1e-3)


def test_the_method_chooses_the_source_of_emotion(expressive):
    client, calls = expressive
    weights = [0.4, 0, 0, 0, 0, 0, 0, 0.4]
    sampling = [False, 0.7, 20, 0.9, 0.5, 2, 8, 600]
    for method, expected in SOURCES.items():
        client.predict(
            method, CLIP, "Hi.", "ES", CLIP, 0.5, *weights, "sad", True, 80, 1.2, *sampling, api_name="/gen_single"
        )
        options = calls.pop()
        emotion = {name: options.pop(name) for name in expected}
        assert emotion.get("emo_alpha", 0.5) == 0.5 and emotion.get("emo_text", "sad") == "sad"
        assert "emo_vector" not in emotion or emotion["emo_vector"] == pytest.approx([0.375, 0, 0, 0, 0, 0, 0, 0.225])
        assert options == {
            "lang": "ES",
            "max_text_tokens_per_segment": 80,
            "duration_factor": 1.2,
            "do_sample": False,
            "top_p": 0.7,
            "top_k": 20,
            "temperature": 0.9,
            "length_penalty": 0.5,
            "num_beams": 2,
            "repetition_penalty": 8,
            "max_mel_tokens": 600,
        }


def test_the_demo_s_limits_and_file_rules_hold(client, site, tmp_path):
    notes = tmp_path / "notes.wav"
    notes.write_text("not sound")
    for given, message in [
        ({"text": "a" * 10_001}, "10,001 characters"),
        ({"prompt": None}, "prompt must be a clip"),
        ({"prompt": handle_file(notes)}, "notes.wav"),
        ({"emo_control_method": "Use emotion vectors"}, "needs IndexTTS 2 or 2.5"),
    ]:
        with pytest.raises(AppError, match=message) as raised:
            client.predict(**{"prompt": CLIP, "text": "Hi."} | given, api_name="/gen_single")
        assert "ttsaccel-demo-" not in str(raised.value)
    not_uploaded = {"path": str(notes), "meta": {"_type": "gradio.FileData"}}
    response = httpx.post(f"{site}/gradio_api/call/gen_single", json={"data": [None, not_uploaded]}, trust_env=False)
    assert response.status_code == 403
