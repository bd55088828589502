import base64
import io
import json
import re
import socket
import typing
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import openai
import pytest
import soundfile
from openai.types.audio import SpeechModel, speech_create_params

from tests.server.serving import ASK, CLIP, decode, events, in_thread, refused, same_sound
from ttsaccel.server import schema
from ttsaccel.server.engine_client import ModelInfo
from ttsaccel.server.voices import STOCK, Store
from ttsaccel.tts import decoding
from ttsaccel.tts.voice_cache import BUILT_IN

pytestmark = pytest.mark.filterwarnings("ignore:.*was not used", "ignore:.*cut off", "ignore:.*cannot say")
DATA = "data:audio/wav;base64," + base64.b64encode(CLIP).decode()
SENTENCE = "The garden gate was left open again."


@pytest.fixture(scope="module")
def hello(tts):
    return tts.infer("Hello.", seed=1)


@pytest.mark.parametrize(
    ("name", "codec", "media"),
    [
        (openai.omit, "mp3", "mpeg"),
        ("opus", "opus", "ogg"),
        ("aac", "aac", "aac"),
        ("flac", "flac", "flac"),
        ("wav", "pcm_s16le", "wav"),
    ],
)
def test_the_official_client_gets_each_format(client, hello, name, codec, media):
    reply = client.openai.audio.speech.create(**ASK, response_format=name, extra_body={"seed": 1})
    samples, rate, found = decode(reply.content)
    assert (found, reply.response.headers["content-type"]) == (codec, f"audio/{media}")
    assert 0 <= len(samples) / rate - hello.duration + 0.001 < 0.12  # lossy codecs pad
    assert np.square(samples).sum() / rate == pytest.approx(np.square(hello.audio).sum() / hello.sample_rate, rel=0.2)


def test_audio_arrives_before_the_rest_is_made(client, tts, gate):
    create = client.openai.audio.speech.with_streaming_response.create
    with create(**ASK | {"input": SENTENCE}, response_format="pcm", stream_format="audio") as reply:
        parts = reply.iter_bytes()
        first = next(parts)
        assert gate.chunks == 1 and reply.headers["transfer-encoding"] == "chunked"
        gate.open.set()
        same_sound(first + b"".join(parts), tts.infer(SENTENCE, seed=int(reply.headers["x-seed"])))


def test_events_carry_the_audio_and_then_the_usage(client, hello):
    create = client.openai.audio.speech.with_streaming_response.create
    with create(**ASK, response_format="pcm", stream_format="sse", extra_body={"seed": 1}) as reply:
        assert reply.headers["content-type"] == "text/event-stream"
        *deltas, done = events(reply.iter_lines())
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"} and done["type"] == "speech.audio.done"
    same_sound(b"".join(base64.b64decode(delta["audio"]) for delta in deltas), hello)
    codes = len(hello.segments[0].codes)
    assert done["usage"] == {"input_tokens": 6, "output_tokens": codes, "total_tokens": 6 + codes}


@pytest.mark.parametrize("fields", [{"response_format": "flac"}, {"response_format": "wav", "stream": False}])
def test_a_whole_file_states_its_length(client, hello, fields):
    reply = client.say(**fields)
    assert int(reply.headers["content-length"]) == len(reply.content)
    assert soundfile.info(io.BytesIO(reply.content)).frames == len(hello.audio)


def test_flac_streams_if_asked(client, hello):
    reply = client.say(response_format="flac", stream_format="audio")
    assert "content-length" not in reply.headers and len(decode(reply.content)[0]) == len(hello.audio)


def test_everything_that_the_specification_names_is_known(client):
    fields = typing.get_type_hints(speech_create_params.SpeechCreateParams)
    assert set(fields) <= set(schema.Body.model_fields)
    [voices] = [kind for kind in typing.get_args(speech_create_params.Voice) if typing.get_args(kind)]
    assert set(typing.get_args(voices)) == set(STOCK) - set(BUILT_IN)
    for name in typing.get_args(SpeechModel):
        assert client.openai.models.retrieve(name).root == "nano"
    assert [model.id for model in client.openai.models.list()][:2] == ["nano", "tts-1"]
    with pytest.raises(openai.NotFoundError) as caught:
        client.openai.audio.speech.create(**ASK | {"model": "2.5"})
    assert (caught.value.code, caught.value.param) == ("model_not_found", "model")


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"voice": {"id": "Onyx"}, "model": "nano"}, {"voice": "baritone"}),
        ({"voice": None, "ref_audio": DATA, "speed": None, "instructions": ""}, {"voice": "baritone"}),
        ({"speed": 2}, {"speed": 2}),
        ({"extra_params": {"num_beams": 1, "temperature": 1, "lang": "en"}}, {"num_beams": 1, "temperature": 1}),
    ],
)
def test_fields_reach_the_model(client, tts, fields, options):
    reply = client.say(**fields)
    same_sound(reply.content, tts.infer("Hello.", seed=1, **options))
    assert "x-warning" not in reply.headers


def test_what_cannot_be_used_is_reported(client, hello):
    reply = client.say(instructions="Speak cheerfully.")
    same_sound(reply.content, hello)
    assert reply.headers["x-warning"] == "instructions was not used: model nano has no emotion control."
    assert "voice was not used" in client.say(ref_audio=DATA).headers["x-warning"]
    assert "cut off" in events(client.say(max_new_tokens=3, stream_format="sse").iter_lines())[-1]["warnings"][0]
    assert "好" in unquote(client.say(input="Hello 好 there, my friend.").headers["x-warning"])


def checked(folder, has_emotion_text_model=True, **fields):
    about = ModelInfo("2.5", frozenset({"emo_text"}), has_emotion_text_model)
    return schema.speech_request(schema.Body(**ASK, seed=1, **fields), about, Store(folder))


@pytest.mark.parametrize(
    ("extra_params", "emotion", "warnings"),
    [
        (None, {"emo_text": "Sadly.", "emo_alpha": 0.6}, 0),
        ({"emo_alpha": 1.0}, {"emo_text": "Sadly.", "emo_alpha": 1.0}, 0),
        ({"emo_text": "Glad."}, {"emo_text": "Glad."}, 1),
        ({"emo_audio": DATA}, {"emo_audio_prompt": CLIP}, 1),
    ],
    ids=["plain", "strength", "text", "clip"],
)
def test_instructions_are_a_gentle_emotion_where_the_model_has_one(tmp_path, extra_params, emotion, warnings):
    request = checked(tmp_path, instructions="Sadly.", response_format="pcm", extra_params=extra_params)
    assert request.options == {"seed": 1, "quality": "exact", "exact": True} | emotion
    assert len(request.warnings) == warnings


@pytest.mark.parametrize("extra_params", [None, {"emo_alpha": 0.5}])
def test_instructions_never_start_a_download(tmp_path, extra_params):
    request = checked(tmp_path, False, instructions="Sadly.", response_format="pcm", extra_params=extra_params)
    assert request.options == {"seed": 1, "quality": "exact", "exact": True}
    assert "ttsaccel download --emotion-text" in request.warnings[0]


@pytest.mark.parametrize(
    ("fields", "exact"),
    [
        ({}, True),
        ({"response_format": "opus"}, True),
        ({"response_format": "aac"}, True),
        ({"response_format": "pcm"}, True),
        ({"response_format": "wav"}, True),
        ({"stream": True}, False),
        ({"stream_format": "audio"}, False),
        ({"stream_format": "sse"}, False),
        ({"extra_params": {"exact": False}}, False),
    ],
    ids=str,
)
def test_audio_is_exact_unless_streaming_is_asked_for(tmp_path, fields, exact):
    request = checked(tmp_path, **fields)
    assert request.options.get("exact", False) == exact
    assert not request.whole


@pytest.mark.parametrize("audio_format", ["pcm", "wav"])
def test_a_runaway_is_retried_unless_streaming_was_asked_for(client, tts, monkeypatch, audio_format):
    def run_away_once():
        budgets = iter([40])  # more than a stream's first chunk, and less than the sentence
        monkeypatch.setattr(decoding, "code_budget", lambda *_: next(budgets, 500))

    run_away_once()
    expected = tts.infer(SENTENCE, seed=1)
    assert [(segment.retries, segment.finish_reason) for segment in expected.segments] == [(1, "stop")]
    run_away_once()
    reply = client.say(input=SENTENCE, response_format=audio_format)
    if audio_format == "pcm":
        same_sound(reply.content, expected)
    else:
        np.testing.assert_allclose(decode(reply.content)[0], expected.audio, atol=1e-3)


def test_a_plain_mp3_is_sent_a_segment_at_a_time(client, gate):
    with client.stream(input=f"{SENTENCE} [pause:0.1s] Hello.", response_format=None, stream=None) as reply:
        parts = reply.iter_bytes()
        assert next(parts) and gate.chunks == 1
        gate.open.set()
        list(parts)
    assert gate.chunks == 3  # two segments, and the pause between them


@pytest.mark.parametrize(
    ("text", "audio_format"),
    [("👍", "mp3"), ("…", "wav"), ("---", "opus"), ("<br>", "aac"), ("**", "flac"), ("🎉 !", "wav")],
)
def test_wordless_input_is_a_brief_silence(client, text, audio_format):
    reply = client.say(input=text, response_format=audio_format)
    assert reply.status_code == 200 and "no words" in reply.headers["x-warning"]
    samples, rate, _ = decode(reply.content)
    assert 0.2 < len(samples) / rate < 0.4
    assert np.abs(samples).max() < 1e-4


@pytest.mark.parametrize("text", ["[pause:1.5s]", '<break time="1s"/> 👍 <break time="500ms"/>'])
def test_pauses_alone_keep_their_length(client, text):
    reply = client.say(input=text, response_format="flac")
    assert "x-warning" not in reply.headers
    samples, rate, _ = decode(reply.content)
    assert len(samples) / rate == pytest.approx(1.5, abs=0.01)


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"input": ""}, "input", "input is blank"),
        ({"input": " \n"}, "input", "input is blank"),
        ({"input": "你好"}, "input", "cannot say"),
        ({"input": "a" * 4097}, "input", "4096"),
        ({"input": 5}, "input", "string"),
        ({"input": "Go. [pause:soon]"}, None, "[pause:1.5s]"),
        ({"input": "Go." + "[pause:600s]" * 2}, "input", "add up"),
        ({"model": None}, "model", "string"),
        ({"voice": None}, "voice", "Give voice"),
        ({"voice": "nobody"}, "voice", "no voice 'nobody'"),
        ({"voice": {"name": "alto"}}, "voice", "must be a name"),
        ({"response_format": "ogg"}, "response_format", "'mp3'"),
        ({"speed": 4.5}, "speed", "4"),
        ({"speed": "2"}, "speed", "number"),
        ({"seed": -1}, "seed", "seed"),
        ({"seed": 10**30}, "seed", "seed"),
        ({"max_new_tokens": 10**6}, "max_new_tokens", "max_new_tokens must"),
        ({"sped": 2}, "sped", "Unknown field"),
        ({"stream": False, "stream_format": "sse"}, "stream", "cannot be used"),
        ({"ref_audio": "data:audio/wav;base64,@@"}, "ref_audio", "base64"),
        ({"ref_audio": "data:audio/wav;base64,é"}, "ref_audio", "base64"),
        ({"ref_audio": "data:audio/wav;base64,AAAA"}, None, "not audio"),
        ({"extra_params": {"emo_text": "sad"}}, "extra_params.emo_text", "cannot honour emo_text"),
        ({"extra_params": {"num_beams": 999}}, "extra_params.num_beams", "num_beams"),
        ({"extra_params": {"lang": "xx"}}, "extra_params.lang", "lang"),
        ({"extra_params": {"emo_vector": [0] * 10**5}}, None, "too many"),
    ],
)
def test_bad_fields_are_named(client, fields, param, words):
    error = refused(client.say(**fields), 400, words)
    assert (error["param"], error["type"]) == (param, "invalid_request_error")
    assert client.queue.length == 0


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b"\xff", b"[" * 10**5, b'{"input": "\\ud800"}'], ids=len)
def test_a_body_that_is_not_an_object_is_refused(client, body):
    refused(client.http.post("/v1/audio/speech", content=body), 400, "JSON object")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_saved_on_windows_is_read(encoding):
    assert (
        schema.parse(json.dumps(ASK | {"input": "Café"}, ensure_ascii=False).encode(encoding), schema.Body).input
        == "Café"
    )


def test_other_mistakes_have_the_same_shape(client):
    refused(client.http.post("/speech"), 404, "/v1/audio/speech")
    refused(client.http.get("/v1/audio/speech"), 405, "POST")
    refused(client.http.post("/v1/audio/speech?speed=2", json=ASK), 400, "JSON body")


def test_no_field_opens_a_path_or_a_url(client):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        path = BUILT_IN["alto"]
        for place in (str(path), path.as_uri(), f"http://127.0.0.1:{trap.getsockname()[1]}/me.wav"):
            refused(client.say(voice=place[-200:]), 400, "no voice")
            refused(client.say(ref_audio=place), 400, "no path or URL")
            refused(client.say(extra_params={"emo_audio": place}), 400, "no path or URL")
            refused(client.say(extra_params={"emo_audio_prompt": place}), 400, "Unknown field")
            refused(client.upload("list", f"#EXTM3U\n#EXTINF:5,\n{place}\n".encode()), 400, "not audio")
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_the_manuals_example_runs(client, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "server.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("me.wav").write_bytes(CLIP)
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example.replace("http://127.0.0.1:8000", client.url), {})
    assert len(decode(Path("hello.mp3").read_bytes())[0]) > 10000 and Path("mine.pcm").stat().st_size > 20000


def test_a_request_s_quality_wins_over_the_server_s(tts, tmp_path, monkeypatch):
    calls = []
    stream = tts.stream
    monkeypatch.setattr(tts, "stream", lambda *given, **options: calls.append(options) or stream(*given, **options))
    own = {"quality": "exact", "typical_sampling": True, "typical_mass": 0.5}
    with in_thread(tts, tmp_path, quality="fast") as client:
        assert client.say().status_code == client.say(extra_params=own).status_code == 200
        refused(client.say(extra_params={"quality": "best"}), 400, "quality must be one of exact, fast")
    assert calls[0]["quality"] == "fast" and own.items() <= calls[1].items()
