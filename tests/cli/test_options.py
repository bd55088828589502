"""Flags that reach the model, and paths that the shell has not expanded, as on Windows."""

import shutil

import pytest

from tests.cli.test_commands import run  # noqa: F401
from ttsaccel import IndexTTS, MissingError
from ttsaccel.batch import verify
from ttsaccel.tts.decoding import sampling_of
from ttsaccel.tts.voice_cache import BUILT_IN

FLAGS = ["--quality", "fast", "--typical-sampling", "--typical-mass", "0.5"]


@pytest.fixture
def command(request):
    return request.getfixturevalue("run")


@pytest.fixture
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    (folder / "voices").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    shutil.copy(BUILT_IN["alto"], folder / "voices" / "me.wav")
    (folder / "text.txt").write_text("Hello.")
    return folder


@pytest.fixture
def heard(monkeypatch):
    """The options of each call that the model gets."""
    calls = []
    prepare = IndexTTS.utterance

    def recording(*arguments, **keywords):
        utterance = prepare(*arguments, **keywords)
        calls.append(utterance.options)
        return utterance

    monkeypatch.setattr(IndexTTS, "utterance", recording)
    return calls


def test_say_takes_quality_typical_sampling_and_home_paths(command, home, heard):
    code, output = command("say", "--file", "~/text.txt", "-v", "~/voices/me.wav", "-o", "~/a.wav", *FLAGS)
    assert code == 0 and (home / "a.wav").exists(), output
    assert (heard[0].quality, sampling_of(heard[0]).typical_mass) == ("fast", 0.5)
    assert command("preview", "--file", "~/text.txt") == (0, "Hello.\n")


def test_batch_takes_typical_sampling_and_home_paths(command, home, heard):
    (home / "a.csv").write_text("text_file,voice,output\n~/text.txt,~/voices/me.wav,~/out/a.wav")
    paths = ["--voices", "~/voices", "--speaker", "Anna=~/voices/me.wav", "--report", "~/report.json"]
    code, output = command("batch", "~/a.csv", *paths, *FLAGS)
    assert code == 0 and (home / "out" / "a.wav").exists() and (home / "report.json").exists(), output
    assert sampling_of(heard[0]).typical_mass == 0.5


def test_whisper_is_looked_for_in_the_home_folder(home, monkeypatch):
    def absent(source, **_):
        raise OSError(f"Nothing is in {source}.")

    monkeypatch.setattr("transformers.WhisperProcessor.from_pretrained", absent)
    with pytest.raises(MissingError) as refusal:
        verify.Transcriber("~/voices", "cpu", None)
    assert str(home) in str(refusal.value)


@pytest.mark.parametrize("arguments", [["say", "Hello."], ["serve", "--port", "0"], ["demo", "--port", "0"]])
def test_an_unknown_quality_is_refused_before_the_model_loads(command, arguments, monkeypatch):
    monkeypatch.setattr("ttsaccel.models.loader.load", None)
    monkeypatch.setattr("ttsaccel.util.heap.use_one_heap", lambda: None)
    code, output = command(*arguments, "--quality", "best")
    assert code == 1 and "quality must be one of exact, fast" in output


def test_a_name_that_only_starts_with_a_tilde_is_a_file_here(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, output = command("say", "Hello.", "-o", "~draft.wav", *FLAGS)
    assert code == 0, output
    assert (tmp_path / "~draft.wav").exists()
