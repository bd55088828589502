import pytest

from ttsaccel import IndexTTS


@pytest.fixture(scope="session")
def tts():
    return IndexTTS("nano", device="cpu")
