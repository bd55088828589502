import threading

import pytest

from tests.server.serving import PATIENCE, in_thread
from ttsaccel import IndexTTS
from ttsaccel.server import engine_client


@pytest.fixture(scope="package")
def tts():
    with IndexTTS("nano", device="cpu") as tts:
        yield tts


@pytest.fixture(scope="package")
def client(tts, tmp_path_factory):
    with in_thread(tts, tmp_path_factory.mktemp("server") / "声音 files") as client:
        yield client


class Gate:
    """Holds each speech at its chunk number `at` until opened, and then raises `error` if there is one."""

    def __init__(self):
        self.at = 1
        self.error = None
        self.open = threading.Event()
        self.held = 0
        self.chunks = 0


@pytest.fixture
def gate(monkeypatch):
    gate = Gate()

    class Gated:
        count = 0

        def write(self, samples):
            if self.count == gate.at:
                gate.held += 1
                assert gate.open.wait(PATIENCE)
                if gate.error:
                    raise gate.error("No memory.")
            self.count += 1
            gate.chunks += 1
            super().write(samples)

    for name in ("Writer", "RawWriter"):
        monkeypatch.setattr(engine_client, name, type(name, (Gated, getattr(engine_client, name)), {}))
    yield gate
    gate.open.set()
