"""A client of the WebSocket."""

import base64
import json
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import soxr
from websockets.sync.client import connect

from tests.server.serving import PATIENCE

PCM = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": 24000}
MESSAGE = {"model_id": "sonic-3", "voice": {"mode": "id", "id": "alto"}, "output_format": PCM, "seed": 1}


@dataclass
class Heard:
    """All that has come for one context."""

    audio: bytes = b""
    words: list = field(default_factory=list)  # (text, start, end)
    messages: list = field(default_factory=list)

    @property
    def last(self):
        return self.messages[-1]

    @property
    def has_ended(self):
        return bool(self.messages) and self.last["type"] in ("done", "error")

    @property
    def samples(self):
        return np.frombuffer(self.audio, "<i2") / 32768

    def add(self, message):
        assert not self.has_ended
        self.messages.append(message)
        if message["type"] == "chunk":
            self.audio += base64.b64decode(message["data"])
        if message["type"] == "timestamps":
            times = message["word_timestamps"]
            self.words += zip(times["words"], times["start"], times["end"], strict=True)


class Socket:
    def __init__(self, connection):
        self.connection = connection
        self.heard = {}

    def send(self, context, transcript, more=False, **fields):
        message = MESSAGE | {"context_id": context, "transcript": transcript, "continue": more} | fields
        self.connection.send(json.dumps(message))

    def cancel(self, context):
        self.connection.send(json.dumps({"context_id": context, "cancel": True}))

    def until(self, context, condition):
        heard = self.heard.setdefault(context, Heard())
        while not condition(heard):
            assert not heard.has_ended, heard.last
            message = json.loads(self.connection.recv(PATIENCE))
            self.heard.setdefault(message["context_id"], Heard()).add(message)
        return heard

    def end_of(self, context):
        self.until(context, lambda heard: heard.has_ended)
        return self.heard.pop(context)


@contextmanager
def socket_to(client, path="/tts/websocket", **options):
    with connect(f"ws://127.0.0.1:{client.port}{path}", proxy=None, open_timeout=PATIENCE, **options) as connection:
        yield Socket(connection)


def streamed(tts, parts, voice=None, rate=24000, **options):
    """The library's stream of some arriving text, at another sample rate."""
    audio = np.concatenate([chunk.audio for chunk in tts.stream(parts, voice, seed=1, **options)])
    return soxr.resample(audio, tts.sample_rate, rate).clip(-1, 1)
