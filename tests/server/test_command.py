import ipaddress
import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest

from tests.server.serving import ASK, LONG, PATIENCE, command, decode, events, refused, same_sound, until
from tests.server.sockets import socket_to, streamed
from ttsaccel import FLUSH, InputError, MissingError, UnavailableError
from ttsaccel.cli.serve import serve
from ttsaccel.server import listener, replicas

PARAGRAPH = LONG[:252]
signals = pytest.mark.skipif(os.name == "nt", reason="Windows cannot send SIGTERM to another process")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"api_key": ""}, "not empty"),
        ({"port": 70000}, "--port"),
        ({"queue_depth": 0}, "--queue-depth"),
        ({"log_level": "loud"}, "--log-level"),
        ({"replicas": 0}, "--replicas"),
        ({"ray_address": "auto"}, "needs --replicas"),
    ],
)
def test_bad_flags_are_named(flags, words):
    with pytest.raises(InputError, match=words):
        serve("nano", **flags)


def test_a_port_in_use_is_found_before_the_model_loads():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UnavailableError, match="--port"):
        serve("./absent", port=taken.getsockname()[1])


def test_listening_widely_without_a_key_earns_a_warning(monkeypatch, tmp_path, recwarn):
    monkeypatch.setattr(listener, "is_loopback", lambda _: False)
    monkeypatch.delenv("TTSACCEL_API_KEY", raising=False)
    for key, count in (("key", 0), (None, 1)):
        with pytest.raises(MissingError):
            serve(str(tmp_path / "absent"), port=0, api_key=key, voices=tmp_path)
        assert sum("Anyone who can reach" in str(warning.message) for warning in recwarn) == count


def test_a_replicas_failure_to_start_keeps_its_kind():
    error = replicas.startup_error("Traceback:\n  File x\nttsaccel.errors.MissingError: There is no model 'x'.\n")
    assert (type(error), str(error)) == (MissingError, "There is no model 'x'.")


def stop_in_flight(client, tts):
    with client.stream(input=PARAGRAPH) as reply:
        client.process.send_signal(signal.SIGTERM)
        same_sound(reply.read(), tts.infer(PARAGRAPH, seed=1))
    assert client.process.wait(PATIENCE) == 0


@signals
@pytest.mark.slow
def test_the_command_takes_its_key_from_the_environment_and_drains_on_sigterm(tts, tmp_path):
    with command(tmp_path, "--log-json", key="s3cret") as client:
        assert decode(client.openai.audio.speech.create(**ASK).content)[2] == "mp3"
        refused(client.http.get("/v1/models", headers={"Authorization": ""}), 401, "API key")
        assert "cut off" in client.say(input="Marmalade.", max_new_tokens=3, stream=False).headers["x-warning"]
        stop_in_flight(client, tts)
        assert "s3cret" not in client.output() and "Traceback" not in client.output()
        assert "marmalade" not in client.output().lower()
        entries = [json.loads(line) for line in client.output().splitlines()]
        outcomes = [entry["outcome"] for entry in entries if entry["message"] == "request"]
        assert sorted(outcomes) == ["done", "done", "done", "refused"]


def family(client):
    parent = psutil.Process(client.process.pid)
    return [parent, *parent.children(recursive=True)]


def running(processes, title=""):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE and title in " ".join(process.cmdline()):
                found.append(process)
    return found


@signals
@pytest.mark.slow
def test_two_replicas_keep_to_loopback_and_outlive_the_loss_of_one(tts, tmp_path):
    with command(tmp_path, "--replicas", "2") as client:
        sockets = [each for process in running(family(client)) for each in process.net_connections()]
        addresses = {ipaddress.ip_address(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end}
        assert addresses and all((getattr(ip, "ipv4_mapped", None) or ip).is_loopback for ip in addresses)
        assert not running(family(client), "dashboard.py")

        assert client.upload("me").is_success and client.http.get("/health").json()["engines"] == 2
        refused(client.upload("nothing", b"not audio"), 400, "not audio")
        refused(client.say(input="你好"), 400, "nothing to speak")
        with client.stream(input=LONG):
            pass
        with socket_to(client) as agent:
            for context in "ab":  # the second sentence of each must find the replica that spoke its first
                agent.send(context, "Yes.", more=True, max_buffer_delay_ms=0)
                agent.until(context, lambda heard: heard.audio)
            agent.send("a", "No.")
            both = streamed(tts, ["Yes.", FLUSH, "No."])
            np.testing.assert_allclose(len(agent.end_of("a").samples), len(both), atol=2)
            agent.send("b", LONG, more=True)
            agent.cancel("b")
            assert agent.end_of("b").last["type"] == "done"
            agent.send("c", "你好")
            assert agent.end_of("c").last["param"] == "transcript"
        until(client.idle)
        pages = client.metric("cache_pages")
        expected = tts.infer("Hello.", "baritone", seed=1)

        # Frozen first, so that the victim is sure to die with a stream begun and whole files not yet sent.
        before = running(family(client), "ServeReplica")
        assert len(before) == 2
        with ThreadPoolExecutor(4) as pool, client.stream(input=LONG, stream_format="sse") as cut:
            lines = cut.iter_lines()
            next(lines)
            victim = max(before, key=lambda process: process.cpu_percent(0.5))
            victim.suspend()
            replies = [pool.submit(client.say, voice="me", stream=False) for _ in range(4)]
            until(lambda: client.metric("queue_length") + sum(reply.done() for reply in replies) >= 5)
            victim.kill()
            assert events(lines)[-1]["error"]["code"] == "engine_lost"
            for reply in replies:
                same_sound(reply.result().content, expected)
        same_sound(client.say(voice="me").content, expected)

        until(lambda: client.metric("cache_pages") == pages and client.http.get("/health").json()["engines"] == 2)
        [survivor] = running(before)
        survivor.kill()  # so only the new replica can answer
        same_sound(client.say(voice="me").content, expected)
        everyone = family(client)
        stop_in_flight(client, tts)
        until(lambda: not running(everyone))
