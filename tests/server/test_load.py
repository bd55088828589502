"""Many clients, clients that misbehave, failures, and stopping."""

import signal
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest

from tests.server.serving import ASK, LONG, PATIENCE, events, in_thread, refused, same_sound, until
from ttsaccel import SynthesisError
from ttsaccel.server import limits, listener

FLOOD = "Go. [pause:600s]"  # 29 MB, which is more than the sockets between us hold
SENTENCE = "The garden gate was left open again."


def test_clients_share_a_batch_and_each_gets_its_own_speech(client, tts, monkeypatch):
    scheduler = tts.engine.scheduler
    sizes = []
    step = scheduler.step

    def watched():
        if not sizes:  # however slowly they arrive
            until(lambda: len(scheduler.waiting) == 4)
        step()
        sizes.append(len(scheduler.running))

    monkeypatch.setattr(scheduler, "step", watched)
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda seed: client.say(seed=seed), range(4)))
    assert max(sizes) == 4
    for seed, reply in enumerate(replies):
        same_sound(reply.content, tts.infer("Hello.", seed=seed))


def test_a_full_queue_says_when_to_retry(tts, tmp_path, gate):
    with in_thread(tts, tmp_path, depth=1) as client:
        with client.stream(input=SENTENCE) as first:
            with pytest.raises(openai.RateLimitError) as caught:
                client.openai.audio.speech.create(**ASK)
            assert (caught.value.code, caught.value.response.headers["retry-after"]) == ("queue_full", "1")
            assert client.http.get("/health").is_success and client.metric("queue_length") == 1
            gate.open.set()
            first.read()
        assert client.say().is_success
        assert (client.metric("responses_total", status="429"), client.metric("first_audio_seconds_count")) == (1, 2)


@pytest.mark.parametrize("fields", [{}, pytest.param({"stream": False}, marks=pytest.mark.slow)], ids=str)
def test_a_disconnect_cancels(tts, tmp_path, gate, fields):
    with in_thread(tts, tmp_path, depth=1) as client:
        with client.raw(input=LONG, **fields):
            until(lambda: gate.held)
        until(lambda: client.metric("speeches_total", outcome="cancelled"))
        gate.open.set()
        assert client.say(input="你好").status_code == 400  # the one thread is free again
        until(client.idle)
        assert gate.chunks == 2


def test_a_disconnect_cancels_a_request_that_is_waiting_for_the_engine(tts, tmp_path, monkeypatch):
    scheduler = tts.engine.scheduler
    step = scheduler.step
    cancelled = []
    monkeypatch.setattr(scheduler, "step", lambda: until(lambda: cancelled) and step())
    with in_thread(tts, tmp_path, depth=1) as client:
        with client.raw(input=LONG):
            [group] = until(lambda: list(scheduler.waiting))
        until(lambda: group.request.cancelled)
        cancelled.append(True)
        assert group.request.result().tokens == []


def test_a_client_that_stops_reading_holds_up_nobody(tts, tmp_path, monkeypatch):
    with in_thread(tts, tmp_path, depth=1) as client, client.stream(input=FLOOD) as stalled:
        until(client.idle)
        assert client.say().is_success and client.queue.unread > 600 * 48000
        monkeypatch.setattr(limits, "UNREAD", 10**6)
        refused(client.say(), 429, "waiting to be read")
        assert len(stalled.read()) > 600 * 48000
        until(lambda: client.queue.unread == 0)


@pytest.mark.slow
def test_a_client_that_never_reads_is_dropped(client, monkeypatch):
    monkeypatch.setattr(limits, "READING", 0.05)
    with client.stream(input=FLOOD) as stalled:
        until(lambda: client.queue.unread == 0)
        with pytest.raises(httpx2.TransportError):
            stalled.read()


@pytest.mark.parametrize(("error", "words"), [(SynthesisError, "No memory."), (KeyError, "Its log")])
def test_a_failure_is_never_taken_for_audio(client, gate, error, words):
    gate.error = error
    with client.stream(input=SENTENCE) as reply:
        gate.open.set()
        with pytest.raises(httpx2.TransportError):
            reply.read()
    first, *_, last = events(client.say(input=SENTENCE, stream_format="sse").iter_lines())
    assert (first["type"], last["type"]) == ("speech.audio.delta", "error") and words in last["error"]["message"]
    gate.at = 0
    assert refused(client.say(), 500, words)["type"] == "server_error"
    gate.error = None
    assert client.say().is_success and until(client.idle)


@pytest.mark.slow
def test_stopping_finishes_speech_but_does_not_wait_for_ever_on_a_reader(tts, tmp_path, gate, monkeypatch):
    with in_thread(tts, tmp_path) as client, client.stream(input=SENTENCE) as reply, client.stream(input=FLOOD):
        client.server.handle_exit(signal.SIGTERM, None)
        until(lambda: not client.server.servers[0].is_serving())
        gate.open.set()
        same_sound(reply.read(), tts.infer(SENTENCE, seed=1))
        monkeypatch.setattr(listener, "LAST_READ", 0.1)
        client.thread.join(PATIENCE)
        assert not client.thread.is_alive()


def test_ctrl_c_cancels_what_is_in_flight(tts, tmp_path, gate):
    with in_thread(tts, tmp_path) as client, client.stream(input=LONG) as reply:
        client.server.handle_exit(signal.SIGINT, None)
        client.thread.join(PATIENCE)
        assert not client.thread.is_alive() and not gate.open.is_set()
        with pytest.raises(httpx2.TransportError):
            reply.read()
