"""What the clients of other speech servers send."""

import io
from urllib.parse import unquote

import numpy as np
import pytest
import soundfile
import soxr

from tests.server.serving import ASK, decode, refused, same_sound, until
from ttsaccel.server import schema
from ttsaccel.server.engine_client import ModelInfo
from ttsaccel.server.errors import ApiError
from ttsaccel.server.voices import Store


def checked(folder, **fields):
    return schema.speech_request(schema.Body(**ASK | fields), ModelInfo("2.5", frozenset()), Store(folder))


def test_tts_answers_with_a_whole_wav_at_24_khz(client, tts):
    reply = client.http.post("/tts", json={"text": "Hello.", "character": "baritone"})
    samples, rate = soundfile.read(io.BytesIO(reply.content), dtype="int16")
    assert (rate, reply.headers["content-type"]) == (24000, "audio/wav")
    assert int(reply.headers["content-length"]) == len(reply.content)
    same_sound(samples.tobytes(), tts.infer("Hello.", "baritone", seed=int(reply.headers["x-seed"])))
    assert reply.content.endswith(samples.tobytes()) and len(reply.content) % 2 == 0  # xiaozhi plays it as PCM


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"character": "alto"}, "text"),
        ({"character": "alto", "text": "你好"}, "text"),
        ({"text": "Hi."}, "character"),
        ({"text": "Hi.", "character": "nobody"}, "character"),
        ({"text": "Hi.", "character": "alto", "audio_paths": ["me.wav"]}, "audio_paths"),
    ],
)
def test_tts_names_its_own_fields(client, body, param):
    assert refused(client.http.post("/tts", json=body), 400, "")["param"] == param


def test_speech_needs_no_v1_and_takes_a_sample_rate(client, tts):
    body = {"input": "Hello.", "voice": "alto", "seed": 1, "sample_rate": 16000, "ref_text": "Words of the clip."}
    reply = client.http.post("/audio/speech", json=body | {"response_format": "pcm"})
    expected = soxr.resample(tts.infer("Hello.", seed=1).audio, tts.sample_rate, 16000)
    np.testing.assert_allclose(np.frombuffer(reply.content, "<i2") / 32768, expected, atol=1e-3)
    assert reply.headers["x-warning"].startswith("ref_text was not used")
    assert decode(client.http.post("/audio/speech", json=body).content)[1:] == (16000, "mp3")
    assert "alto" in client.http.get("/audio/voices").json()["voices"]
    assert client.http.post("/tts_url", json={"text": "Hi.", "audio_paths": ["me.wav"]}).status_code == 404


@pytest.mark.parametrize(
    ("fields", "lang"),
    [
        ({"language": "English"}, "en"),
        ({"language": "zh_CN"}, "zh"),
        ({"language": "Auto"}, None),
        ({"lang_code": "j"}, "ja"),
        ({"lang_code": "en-us", "language": "EN"}, "en"),
        ({"language": "", "lang": "es"}, "es"),
    ],
    ids=str,
)
def test_a_language_has_many_names(tmp_path, fields, lang):
    assert checked(tmp_path, **fields).options.get("lang") == lang


@pytest.mark.parametrize(
    "field", "ref_text prompt_text task_type x_vector_only_mode download_format volume_multiplier user pitch".split()
)
def test_a_harmless_field_is_a_warning(tmp_path, field):
    assert checked(tmp_path, **{field: "x"}).warnings == [f"{field} was not used: this server has no such field."]
    assert checked(tmp_path, **{field: None}).warnings == []


@pytest.mark.parametrize(
    "field",
    [
        *"sped sead Speed spede voise langauge lang_cod samplerate sampleRate duraton instruction steam".split(),
        *"extra_param temprature word_timestamp responseFormat".split(),
        *"format speaker_wav spk_audio_path emo_vec emotion_vector max_mel_tokens".split(),
    ],
)
def test_a_misspelt_or_weighty_field_is_an_error(tmp_path, field):
    with pytest.raises(ApiError) as caught:
        checked(tmp_path, **{field: 1})
    assert (caught.value.status_code, caught.value.param) == (400, field)


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"language": "French"}, "language", "'french'"),
        ({"language": "en", "extra_params": {"lang": "zh"}}, "language", "disagree"),
        ({"temperature": -1}, "temperature", "temperature"),
        ({"sample_rate": 12345}, "sample_rate", "16000"),
        ({"sample_rate": 44100, "response_format": "opus"}, "sample_rate", "48000"),
        ({"duration": 0}, "duration", "duration"),
        ({"duration": 601}, "duration", "at most 600"),
        ({"duration": 2, "speed": 2}, "duration", "only one"),
    ],
    ids=str,
)
def test_their_fields_are_checked_as_ours_are(client, fields, param, words):
    assert refused(client.say(**fields), 400, words)["param"] == param


@pytest.mark.filterwarnings("ignore:The speech runs")
def test_a_line_is_fitted_to_its_duration(client, tts):
    reply = client.say(duration=1.5, speed=1)
    assert len(reply.content) == 1.5 * 48000
    same_sound(reply.content, tts.infer("Hello.", seed=1, duration=1.5))
    assert "past 0.1 s" in unquote(client.say(duration=0.1, stream=True).headers["x-warning"])
    assert client.say(input="…", duration=2).content == bytes(2 * 48000)


def test_a_disconnect_cancels_a_line_with_a_duration(client, tts, monkeypatch):
    scheduler = tts.engine.scheduler
    step = scheduler.step
    may_step = []
    monkeypatch.setattr(scheduler, "step", lambda: until(lambda: may_step) and step())
    with client.raw(duration=2):
        [group] = until(lambda: list(scheduler.waiting))
    until(lambda: group.request.cancelled)
    may_step.append(True)
    assert group.request.result().tokens == []
