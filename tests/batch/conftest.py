import pytest

from tests.cli.test_commands import run as command  # noqa: F401
from ttsaccel import IndexTTS, SynthesisError


@pytest.fixture(scope="session")
def tts():
    with IndexTTS("nano", device="cpu") as model:
        yield model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    here = tmp_path / "my 配音"
    here.mkdir()
    monkeypatch.chdir(here)
    monkeypatch.setenv("TTSACCEL_MODEL", "nano")
    return here


@pytest.fixture
def failing(tts, monkeypatch):
    """The vocoder fails on the word "bad"."""
    real = tts._family.render

    def vocode(segment):
        if "bad" in segment.text.lower():
            raise SynthesisError("The vocoder broke.")
        return real(segment)

    monkeypatch.setattr(tts._family, "render", vocode)
    return lambda: monkeypatch.setattr(tts._family, "render", real)
