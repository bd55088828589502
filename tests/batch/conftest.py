import pytest

from ttsaccel import IndexTTS


@pytest.fixture(scope="session")
def tts():
    with IndexTTS("nano", device="cpu") as model:
        yield model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (here := tmp_path / "my 配音").mkdir()
    monkeypatch.chdir(here)
    monkeypatch.setenv("TTSACCEL_MODEL", "nano")
    return here
