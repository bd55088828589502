"""Word times over HTTP, and what pipecat 1.15's and LiveKit Agents 1.8's Cartesia plugins sent to a real server."""

import base64
import io
import json
from pathlib import Path

import pytest
import soundfile

from tests.server.serving import events, in_thread, refused, same_sound, until
from tests.server.sockets import socket_to
from ttsaccel.models.aligner import Aligner
from ttsaccel.tts import word_times

PRICE = "It is $12."


@pytest.fixture(autouse=True)
def even_times(monkeypatch):
    def times(self, clip, words, lang):
        return word_times.spread(words, len(clip.samples) / clip.rate)

    monkeypatch.setattr(Aligner, "times", times)


@pytest.fixture(scope="module")
def guarded(tts, tmp_path_factory):
    with in_thread(tts, tmp_path_factory.mktemp("agents"), key="s3cret") as client:
        yield client


def test_words_come_as_events_or_in_one_json_reply(client, tts):
    speech = tts.infer(PRICE, seed=1, word_timestamps=True)
    expected = [
        {"text": word.text, "start": round(word.start, 3), "end": round(word.end, 3), "span": list(word.span)}
        for word in speech.words
    ]
    assert [word["text"] for word in expected] == PRICE.split()

    reply = client.say(input=PRICE, word_timestamps=True, response_format="wav")
    assert reply.headers["content-type"] == "application/json" and reply.json()["words"] == expected
    assert soundfile.info(io.BytesIO(base64.b64decode(reply.json()["audio"]))).frames == len(speech.audio)
    assert reply.json()["duration"] == round(speech.duration, 3)

    sent = events(client.say(input=PRICE, word_timestamps=True, stream_format="sse").iter_lines())
    assert [word for event in sent if event["type"] == "speech.audio.words" for word in event["words"]] == expected
    same_sound(b"".join(base64.b64decode(event.get("audio", "")) for event in sent), speech)
    assert sent[-1]["type"] == "speech.audio.done"

    fitted = client.say(input=PRICE, word_timestamps=True, duration=3).json()
    assert (fitted["duration"], len(fitted["words"])) == (3, 3)
    assert client.say(input="👍", word_timestamps=True).json()["words"] == []
    refused(client.say(word_timestamps=True, stream=True), 400, "'sse'")


def test_times_count_from_the_context_s_start_across_a_flush(client):
    with socket_to(client) as socket:
        socket.send("a", "Yes.", more=True, add_timestamps=True, flush=True)
        first = socket.until("a", lambda heard: heard.messages and heard.last["type"] == "flush_done")
        join = len(first.samples) / 24000
        socket.send("a", "No.", more=True, max_buffer_delay_ms=0)
        heard = socket.until("a", lambda heard: len(heard.words) == 2)  # they wait for no more text
    assert heard.words[1] == (
        "No.",
        pytest.approx(join, abs=0.002),
        pytest.approx(len(heard.samples) / 24000, abs=0.002),
    )


def test_the_socket_s_words_can_be_found_in_the_transcript_as_agents_look_for_them(client):
    with socket_to(client) as socket:
        socket.send("a", "Go.", more=True, add_timestamps=True, flush=True)
        socket.send("a", "Fine 😀 - it is 5  km, see [this](a.example).")
        heard = socket.end_of("a")
    assert [word for word, _, _ in heard.words] == "Go. Fine 😀 - it is 5 km, see this](a.example).".split()
    times = [time for _, start, end in heard.words for time in (start, end)]
    assert times == sorted(times)


def recorded(name):
    """Each socket of a recording: its handshake, and the messages of each of its contexts."""
    sockets = []
    for line in (Path(__file__).parent / "data" / f"{name}.jsonl").read_text("utf-8").splitlines():
        message = json.loads(line)
        if "handshake" in message:
            sockets.append((message["handshake"], {}))
        else:
            sockets[-1][1].setdefault(message["context_id"], []).append(message)
    return [(handshake, list(contexts.values())) for handshake, contexts in sockets]


def opened(client, handshake):
    return socket_to(client, handshake["path"], additional_headers=handshake["headers"], user_agent_header=None)


def send(socket, messages):
    for message in messages:
        socket.connection.send(json.dumps(message))
    return messages[0]["context_id"]


def check_turn(socket, messages, text):
    heard = socket.end_of(send(socket, messages))
    assert (heard.last["type"], heard.last["warnings"]) == ("done", [])
    assert [word for word, _, _ in heard.words] == text.split()
    times = [time for _, start, end in heard.words for time in (start, end)]
    seconds = len(heard.samples) / messages[0]["output_format"]["sample_rate"]
    assert times == sorted(times) and times[-1] == pytest.approx(seconds, abs=0.01)
    assert abs(heard.samples).max() > 0.05


def begin_turn(socket, messages, gate):
    """Send a turn, and hold its speech just after the first audio."""
    gate.open.clear()
    context = send(socket, messages)
    socket.until(context, lambda heard: heard.audio)
    return context


def test_pipecat_speaks_is_interrupted_and_goes_on(guarded, gate):
    [(handshake, [greeting, [*story, cancel], apology])] = recorded("pipecat")
    cancelled = guarded.metric("speeches_total", outcome="cancelled")
    gate.open.set()
    with opened(guarded, handshake) as socket:
        check_turn(socket, greeting, "Good morning. That will be $12.")
        context = begin_turn(socket, story, gate)
        send(socket, [cancel])
        assert [message["type"] for message in socket.end_of(context).messages] == ["chunk", "done"]
        gate.open.set()
        check_turn(socket, apology, "Sorry, go on.")
        assert not socket.heard
    assert guarded.metric("speeches_total", outcome="cancelled") == cancelled + 1 and until(guarded.idle)


def test_pipecat_may_send_a_token_at_a_time(guarded):
    [(handshake, [greeting])] = recorded("pipecat-tokens")
    with opened(guarded, handshake) as socket:
        check_turn(socket, greeting, "Good morning. That will be $12.")


def test_livekit_interrupts_by_dropping_its_socket(guarded, gate):
    (handshake, [greeting, story]), (next_handshake, [apology]) = recorded("livekit")
    cancelled = guarded.metric("speeches_total", outcome="cancelled")
    gate.open.set()
    with opened(guarded, handshake) as socket:
        check_turn(socket, greeting, "Good morning to you, madam. That will be $12.")
        begin_turn(socket, story, gate)
    until(lambda: guarded.metric("speeches_total", outcome="cancelled") == cancelled + 1)
    gate.open.set()
    with opened(guarded, next_handshake) as socket:
        check_turn(socket, apology, "Sorry, go on.")
    until(guarded.idle)


def test_livekit_is_told_of_an_error_in_the_one_form_that_it_reports(guarded):
    [(handshake, [turn])] = recorded("livekit-default-voice")
    with opened(guarded, handshake) as socket:
        error = socket.end_of(send(socket, turn)).last
    assert (error["type"], error["done"], error["error_code"]) == ("error", False, "voice_not_found")
