import pytest

from tests.batch.films import RATE, tone
from tests.cli.test_commands import run as command  # noqa: F401
from ttsaccel import IndexTTS, SynthesisError
from ttsaccel.models.aligner import Aligner
from ttsaccel.tts import word_times
from ttsaccel.tts.speech import Segment, Speech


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


@pytest.fixture(autouse=True)
def aligned(monkeypatch):
    """A stand-in aligner, which spreads words evenly. It lists the clips that it was given."""
    clips = []

    def times(aligner, clip, words, lang):
        clips.append(clip)
        return word_times.spread(words, len(clip.samples) / clip.rate)

    monkeypatch.setattr(Aligner, "times", times)
    return clips


@pytest.fixture
def failing(tts, monkeypatch):
    """The vocoder fails on the word "bad"."""
    real = tts.family.render

    def vocode(segment):
        if "bad" in segment.text.lower():
            raise SynthesisError("The vocoder broke.")
        return real(segment)

    monkeypatch.setattr(tts.family, "render", vocode)
    return lambda: monkeypatch.setattr(tts.family, "render", real)


@pytest.fixture
def spoken(monkeypatch):
    """Takes are tones that follow from their seeds, where the speech is not the point. It lists their requests."""
    requests = []

    def speak(executor, missing):
        for request in missing:
            requests.append(request)
            seconds = 0.05 * len(request.row.text)
            audio = tone(100 + request.seed % 3000, seconds)
            segments = [Segment(request.row.text, 0, seconds, [], "stop")]
            yield request, Speech(audio, RATE, request.seed, "nano", {}, segments)

    monkeypatch.setattr("ttsaccel.batch.executor.LocalExecutor.speak", speak)
    return requests
