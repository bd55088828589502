"""A real server on loopback, in a thread or as the command, and its clients."""

import io
import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import av
import httpx2
import numpy as np
import openai
import psutil
import soxr
from prometheus_client.parser import text_string_to_metric_families

from ttsaccel.server import app, limits, listener
from ttsaccel.server.engine_client import LocalClient
from ttsaccel.server.voices import Store
from ttsaccel.tts.voice_cache import BUILT_IN

PATIENCE = 300  # seconds; nothing here depends on speed
ASK = {"model": "tts-1", "voice": "alloy", "input": "Hello."}
LONG = "The garden gate was left open again, and the goats walked out. " * 60
CLIP = BUILT_IN["baritone"].read_bytes()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline
        time.sleep(0.02)


def decode(data):
    with av.open(io.BytesIO(data)) as container:
        convert = av.AudioResampler("flt")
        frames = list(container.decode(audio=0))
        samples = np.concatenate([part.to_ndarray()[0] for frame in frames for part in convert.resample(frame)])
        return samples, frames[0].sample_rate, container.streams.audio[0].codec_context.codec.canonical_name


def same_sound(pcm, speech):
    expected = soxr.resample(speech.audio, speech.sample_rate, 24000).clip(-1, 1)
    np.testing.assert_allclose(np.frombuffer(pcm, "<i2") / 32768, expected, atol=1e-3)


def events(lines):
    return [json.loads(line.removeprefix("data: ")) for line in lines if line]


def refused(response, status, words):
    assert response.status_code == status, response.content[:600]
    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"} and words in error["message"]
    return error


class Client:
    def __init__(self, url, key=None):
        self.url = url
        self.port = int(url.rpartition(":")[2])
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx2.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False)
        direct = openai.DefaultHttpxClient(trust_env=False)
        self.openai = openai.OpenAI(base_url=f"{url}/v1", api_key=key or "none", max_retries=0, http_client=direct)

    def say(self, **fields):
        return self.http.post("/v1/audio/speech", json=ASK | {"response_format": "pcm", "seed": 1} | fields)

    def stream(self, **fields):
        body = ASK | {"response_format": "pcm", "seed": 1, "stream": True} | fields
        return self.http.stream("POST", "/v1/audio/speech", json=body)

    def upload(self, name, clip=CLIP, **fields):
        return self.http.post("/v1/audio/voices", data={"name": name} | fields, files={"audio_sample": clip})

    def raw(self, missing=0, **fields):
        """A socket that has sent a request, less its last `missing` bytes, and reads only when told to."""
        body = json.dumps(ASK | {"response_format": "pcm", "stream": True} | fields).encode()
        head = f"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        connection.sendall(head.encode() + body[: len(body) - missing])
        return connection

    def metric(self, name, **labels):
        samples = [
            s for family in text_string_to_metric_families(self.http.get("/metrics").text) for s in family.samples
        ]
        return sum(s.value for s in samples if s.name == f"ttsaccel_{name}" and s.labels == labels)

    def idle(self):
        return self.metric("queue_length") == 0 and self.metric("cache_pages_free") == self.metric("cache_pages") > 0

    def close(self):
        self.http.close()
        self.openai.close()


@contextmanager
def in_thread(tts, folder, key=None, depth=32, quality="exact", fell_back=False):
    queue = limits.Queue(depth)
    application = app.build(LocalClient(tts, depth), Store(folder), queue, key, quality=quality, fell_back=fell_back)
    server = listener.GracefulServer(application, queue)
    with listener.listen("127.0.0.1", 0) as port, server.in_background(port) as thread:
        client = Client(listener.url(port), key)
        client.server = server
        client.queue = queue
        client.thread = thread
        try:
            yield client
        finally:
            client.close()


@contextmanager
def command(folder, *flags, key=None):
    arguments = [sys.executable, "-m", "ttsaccel", "serve", "--model", "nano", "--device", "cpu", "--port", "0"]
    env = {name: value for name, value in os.environ.items() if name != "TTSACCEL_API_KEY"} | {"PYTHONUTF8": "1"}
    env |= {"TTSACCEL_API_KEY": key} if key else {}
    log = folder / "log.txt"
    with log.open("wb") as file:
        process = subprocess.Popen(
            [*arguments, "--voices", folder / "voices", *flags], stdout=file, stderr=file, env=env
        )

    def output():
        return log.read_text("utf-8", "replace")

    def address():
        assert process.poll() is None, output()
        return re.search(r"Serving model nano at (\S+)/v1", output())

    try:
        client = Client(until(address)[1], key)
        client.process = process
        client.output = output
        yield client
        client.close()
    finally:
        if process.poll() is None:
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            process.kill()
            process.wait()
