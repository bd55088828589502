"""Cartesia's WebSocket."""

import json
import logging
import signal

import av
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.server.serving import LONG, PATIENCE, in_thread, refused, until
from tests.server.sockets import MESSAGE, PCM, socket_to, streamed
from ttsaccel import FLUSH, SynthesisError
from ttsaccel.server import cartesia, limits, logs
from ttsaccel.server.engine_client import ModelInfo
from ttsaccel.server.service import Service
from ttsaccel.server.voices import Store


@pytest.fixture
def socket(client):
    with socket_to(client) as socket:
        yield socket


@pytest.fixture(scope="module")
def hello(tts):
    return streamed(tts, ["Hello."])


def decode_raw(data, codec, rate):
    decoder = av.CodecContext.create(codec, "r")
    decoder.sample_rate = rate
    decoder.layout = "mono"
    [frame] = decoder.decode(av.Packet(data))
    samples = frame.to_ndarray()[0]
    return samples / 32768 if samples.dtype == np.int16 else samples


@pytest.mark.parametrize(
    ("encoding", "rate", "step"),
    [("pcm_s16le", 22050, 0), ("pcm_f32le", 48000, 0), ("pcm_mulaw", 8000, 1 / 16), ("pcm_alaw", 16000, 1 / 16)],
)
def test_each_encoding_is_what_ffmpeg_takes_it_for(socket, tts, encoding, rate, step):
    socket.send("a", "Hello.", output_format=PCM | {"encoding": encoding, "sample_rate": rate})
    heard = socket.end_of("a")
    assert heard.last == {"type": "done", "context_id": "a", "done": True, "status_code": 200, "warnings": []}
    expected = streamed(tts, ["Hello."], rate=rate)
    np.testing.assert_allclose(decode_raw(heard.audio, encoding, rate), expected, atol=1e-3, rtol=step)


@pytest.mark.parametrize("delay", [0, 20])
def test_unfinished_text_is_spoken_to_its_last_sample_while_the_context_stays_open(socket, tts, delay):
    expected = streamed(tts, ["One moment"])
    socket.send("a", "One moment", more=True, max_buffer_delay_ms=delay)
    heard = socket.until("a", lambda heard: len(heard.samples) >= len(expected))
    np.testing.assert_allclose(heard.samples, expected, atol=1e-3)
    socket.send("a", "")
    assert socket.end_of("a").last["type"] == "done"


def test_contexts_share_a_socket_and_words_may_come_in_pieces(socket, tts, hello):
    for piece in ("Go", "od d", "ay."):
        socket.send("a", piece, more=piece != "ay.", voice="baritone", max_buffer_delay_ms=5000)
        if piece == "Go":
            socket.send("b", "Hello.")
    np.testing.assert_allclose(socket.end_of("a").samples, streamed(tts, ["Good day."], "baritone"), atol=1e-3)
    np.testing.assert_allclose(socket.end_of("b").samples, hello, atol=1e-3)


def test_a_flush_is_answered_after_its_audio_and_settings_may_change(socket, tts, hello):
    socket.send("a", "Hello.", more=True, flush=True)
    heard = socket.until("a", lambda heard: heard.messages and heard.last["type"] == "flush_done")
    assert heard.last["flush_id"] == 1 and len(heard.samples) == len(hello)
    socket.send("a", "Hello.", more=True, generation_config={"speed": 2})
    socket.connection.send(json.dumps({"context_id": "a", "transcript": "Hello."}))
    expected = np.concatenate([hello, streamed(tts, ["Hello."], speed=2), hello])
    np.testing.assert_allclose(socket.end_of("a").samples, expected, atol=1e-3)


def test_no_words_are_no_error_and_unused_fields_are_named(socket):
    socket.send("blank", " ")
    assert [message["type"] for message in socket.end_of("blank").messages] == ["done"]
    socket.send("a", "👍", accent="british", generation_config={"volume": 2, "emotion": "sad"})
    heard = socket.end_of("a")
    assert len(heard.samples) == pytest.approx(6000, abs=1) and not heard.samples.any()
    named = [warning.split()[0] for warning in heard.last["warnings"]]
    assert named == ["generation_config.emotion", "accent", "volume", "input"]


@pytest.mark.parametrize(
    ("emotion", "keywords"),
    [
        ("Scared", {"emo_vector": [0, 0, 0, 1, 0, 0, 0, 0], "emo_alpha": 0.6}),
        ("wistful", {"emo_text": "wistful", "emo_alpha": 0.6}),
        ("neutral", {}),
    ],
)
def test_an_emotion_reaches_a_model_that_has_them(tmp_path, emotion, keywords):
    class Engines:
        about = ModelInfo("2.5", frozenset({"emo_text"}), True)

    message = cartesia.parse(MESSAGE | {"transcript": "Oh.", "generation_config": {"emotion": emotion}})
    request = cartesia.speech_request(message, Service(Engines, Store(tmp_path), None, None, "fast", ()), is_live=True)
    assert request.options == {"seed": 1, "quality": "fast"} | keywords


BAD_FIELDS = [
    ({"voice": {"mode": "id", "id": "nobody"}}, "voice", "no voice 'nobody'"),
    ({"voice": {"mode": "embedding", "embedding": [0.5]}}, "voice", "must be a name"),
    ({"output_format": PCM | {"sample_rate": 7999}}, "output_format.sample_rate", "8000"),
    ({"output_format": PCM | {"sample_rate": 48001}}, "output_format.sample_rate", "48000"),
    ({"output_format": PCM | {"container": "mp3"}}, "output_format.container", "raw"),
    ({"output_format": PCM | {"encoding": "opus"}}, "output_format.encoding", "pcm_mulaw"),
    ({"model_id": "whisper"}, "model_id", "no model"),
    ({"language": "fr-CA"}, "language", "'fr'"),
    ({"generation_config": {"speed": 9}}, "generation_config.speed", "4"),
    ({"speed": "fast"}, "speed", "Use generation_config.speed"),
    ({"add_timestamp": True}, "add_timestamp", "Did you mean 'add_timestamps'"),
    ({"extra_params": {"duration": 2}}, "extra_params.duration", "cannot have"),
    ({"extra_params": {"emo_audio": "/etc/me.wav"}}, "extra_params.emo_audio", "no path or URL"),
    ({"transcript": 5}, "transcript", "string"),
    ({"transcript": "a" * 4097}, "transcript", "4096"),
    ({"transcript": "你好"}, "transcript", "nothing to speak"),
    ({"transcript": "Go." + "[pause:600s]" * 2}, "transcript", "add up"),
]


def test_a_bad_message_gets_an_error_for_its_context_and_harms_no_other(client, socket, hello):
    socket.send("good", "Hel", more=True, max_buffer_delay_ms=5000, voice="alto")
    socket.send("good", "lo.", more=True, voice="alto")
    for fields, param, words in BAD_FIELDS:
        socket.connection.send(json.dumps(MESSAGE | {"context_id": "bad", "transcript": "Hi."} | fields))
        [error] = socket.end_of("bad").messages
        assert (error["type"], error["done"], error["param"]) == ("error", True, param)
        assert words in error["message"] and 400 <= error["status_code"] < 500
    for data in ("", "{", "[]", "[" * 10**5, b"\xff", '{"transcript": "\\ud800"}', '{"context_id": 5}'):
        socket.connection.send(data)
        assert socket.end_of(None).last["status_code"] == 400
    socket.cancel("unknown")
    socket.send("good", "")
    np.testing.assert_allclose(socket.end_of("good").samples, hello, atol=1e-3)
    assert not socket.heard and client.queue.length == 0


def test_text_over_the_limit_is_refused_after_what_came_before_is_spoken(socket, hello):
    socket.send("a", "Hello.", more=True)
    socket.send("a", "a" * (limits.TEXT - 5), more=True)
    heard = socket.end_of("a")
    assert "at most 4096" in heard.last["message"] and len(heard.samples) == len(hello)


def test_a_context_s_messages_are_bounded_as_a_body_is(socket, monkeypatch):
    monkeypatch.setattr(limits, "BODY", 1000)
    for _ in range(2):
        socket.send("a", "", more=True, accent="x" * 400)
    assert socket.end_of("a").last["status_code"] == 413


def test_a_message_over_the_limit_closes_the_socket(socket):
    with pytest.raises(ConnectionClosed):
        socket.connection.send(" " * (limits.MESSAGE + 1))
        socket.connection.recv(PATIENCE)


def test_a_failure_ends_only_its_context(client, socket, gate):
    gate.error = SynthesisError
    gate.open.set()
    socket.send("a", "Hello there.")
    heard = socket.end_of("a")
    assert heard.audio and (heard.last["status_code"], heard.last["message"]) == (500, "No memory.")
    gate.error = None
    socket.send("a", "Hi.")
    assert socket.end_of("a").last["type"] == "done" and until(client.idle)


@pytest.mark.parametrize("how", ["cancel", "disconnect"])
def test_leaving_frees_the_engine_without_waiting_for_it(tts, tmp_path, monkeypatch, how):
    scheduler = tts.engine.scheduler
    step = scheduler.step
    may_step = []
    monkeypatch.setattr(scheduler, "step", lambda: until(lambda: may_step) and step())
    with in_thread(tts, tmp_path, depth=1) as client, socket_to(client) as socket:
        socket.send("a", LONG, more=True)
        [group] = until(lambda: list(scheduler.waiting))
        socket.send("b", "Hi.")
        assert socket.end_of("b").last["error_code"] == "queue_full"
        refused(client.say(), 429, "queue is full")
        if how == "cancel":
            socket.cancel("a")
            assert [message["type"] for message in socket.end_of("a").messages] == ["done"]
        else:
            socket.connection.close()
        until(lambda: group.request.cancelled and client.queue.length == 0)
        may_step.append(True)
        assert group.request.result().tokens == []
        assert client.metric("speeches_total", outcome="cancelled") == 1
        assert client.metric("responses_total", status="429") == 2
        assert client.say(input="你好").status_code == 400  # the one thread is free again


def test_a_context_that_is_never_ended_loses_its_place(client, socket, monkeypatch):
    monkeypatch.setattr(limits, "SENDING", 0.05)
    socket.send("a", "", more=True)
    assert socket.end_of("a").last["status_code"] == 408 and client.queue.length == 0


@pytest.mark.slow
def test_a_client_that_stops_reading_holds_up_nobody_and_is_dropped(client, monkeypatch):
    with socket_to(client, max_queue=1, close_timeout=0) as socket:
        socket.send("a", "Go. [pause:600s]")
        until(lambda: client.queue.unread > 600 * 48000 and client.idle())
        socket.cancel("a")
        until(lambda: client.queue.unread == 0)
    monkeypatch.setattr(limits, "READING", 0.05)
    before = client.metric("audio_seconds_total")
    with socket_to(client, max_queue=1, close_timeout=0) as socket:
        socket.send("a", "Go. [pause:600s] Go.", more=True, max_buffer_delay_ms=0)
        until(lambda: client.metric("audio_seconds_total") > before and client.queue.unread == 0 and client.idle())


def handshake_status(client, path="/tts/websocket", **headers):
    try:
        with socket_to(client, path, additional_headers=headers):
            return 101
    except InvalidStatus as refusal:
        assert json.loads(refusal.response.body)["error"]["message"]
        return refusal.response.status_code


def test_the_rules_of_access_hold_for_a_handshake(client, tts, tmp_path):
    page = {"Origin": "https://page.invalid"}
    assert handshake_status(client, **page) == 403
    assert handshake_status(client, "/v1/audio/speech") == 404
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    upgrade |= {"Sec-WebSocket-Key": "A" * 22 + "==", "Host": "rebound.invalid"}
    refused(client.http.get("/tts/websocket", headers=upgrade), 403, "localhost")
    with in_thread(tts, tmp_path, key="s3cret") as guarded:
        assert handshake_status(guarded) == handshake_status(guarded, **{"X-API-Key": "s3cre"}) == 401
        assert handshake_status(guarded, "/health") == 404
        assert handshake_status(guarded, **{"X-API-Key": "s3cret"}) == 101
        assert handshake_status(guarded, Authorization="Bearer s3cret") == 101
        assert handshake_status(guarded, "/tts/websocket?api_key=s3cret", **page) == 101
        refused(guarded.http.get("/v1/models?api_key=s3cret", headers={"Authorization": ""}), 401, "API key")


def test_each_context_is_logged_and_counted_as_a_request_is(tts, tmp_path, caplog):
    caplog.set_level(logging.INFO, "ttsaccel")
    with in_thread(tts, tmp_path) as client:
        with socket_to(client, "/tts/websocket?api_key=s3cret") as socket:
            socket_id = socket.connection.response.headers["x-request-id"]
            socket.send("a", "Marmalade.")
            seconds = len(socket.end_of("a").samples) / 24000
            socket.send("b", "Go. [pause:marmalade]")
            socket.end_of("b")
        until(lambda: len(caplog.records) == 3)
        assert client.metric("audio_seconds_total") == pytest.approx(seconds, abs=0.001)
        assert client.metric("speeches_total", outcome="done") == client.metric("first_audio_seconds_count") == 1
        assert client.metric("responses_total", status="101") == client.metric("responses_total", status="400") == 1
    spoken, bad, whole = (record.fields for record in caplog.records)
    expected = {"socket": socket_id, "context": "a", "voice": "alto", "characters": 10, "outcome": "done"}
    assert expected.items() <= spoken.items() and spoken["audio_seconds"] == pytest.approx(seconds, abs=0.001)
    assert (bad["status"], bad["outcome"], whole["id"], whole["status"]) == (400, "refused", socket_id, 101)
    log = " ".join(logs.TextFormatter().format(record) for record in caplog.records).lower()
    assert "marmalade" not in log and "s3cret" not in log


def test_stopping_finishes_the_open_contexts_and_then_closes(tts, tmp_path):
    with in_thread(tts, tmp_path) as client, socket_to(client) as socket, socket_to(client) as idle:
        socket.send("a", "Yes.", more=True, max_buffer_delay_ms=0)
        socket.until("a", lambda heard: heard.audio)
        client.server.handle_exit(signal.SIGTERM, None)
        with pytest.raises(ConnectionClosed, match="1012"):
            idle.connection.recv(PATIENCE)
        socket.send("b", "Too late.")
        assert socket.end_of("b").last["status_code"] == 503
        socket.send("a", "No.")
        expected = streamed(tts, ["Yes.", FLUSH, "No."])
        assert len(socket.end_of("a").samples) == pytest.approx(len(expected), abs=2)
        client.thread.join(PATIENCE)
        assert not client.thread.is_alive()


def test_the_same_message_may_be_posted(client, hello):
    reply = client.http.post("/tts/bytes", json=MESSAGE | {"transcript": "Hello.", "language": None})
    np.testing.assert_allclose(np.frombuffer(reply.content, "<i2") / 32768, hello, atol=1e-3)
    refused(client.http.post("/tts/bytes", json=MESSAGE), 400, "transcript is blank")
