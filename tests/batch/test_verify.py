import numpy as np
import pytest
import soundfile

from tests.batch import contents, write
from tests.support import pretrained
from ttsaccel import MissingError
from ttsaccel.audio.reader import Clip
from ttsaccel.batch import render, verify
from ttsaccel.models.indextts import hub

TINY = "openai/whisper-tiny"


@pytest.fixture
def hearing(monkeypatch):
    """Whisper hears what the test has put in this list, in turn."""
    script = []
    monkeypatch.setattr(
        verify.Transcriber, "__init__", lambda s, name, _, planner: vars(s).update(name=name, planner=planner)
    )
    monkeypatch.setattr(verify.Transcriber, "transcribe", lambda _, clips: (script.pop(0) for _ in clips))
    return script


def test_rows_are_retaken_and_then_flagged_with_their_closest_take(tts, hearing):
    file = write("a.jsonl", ["It cost $5.", "Good night.", "Red apples.", {"text": "Fixed seed.", "seed": 1}])
    plain = render(file, tts=tts, output_dir="out")
    first = contents("out")
    hearing += ["it cost 5 dollars", "", "Oh", "Oh", "good night", "red", "Oh"]
    report = render(file, tts=tts, output_dir="out", verify=True)
    assert [(row.status, row.retries, row.heard) for row in report.rows] == [
        ("done", 0, "it cost 5 dollars"),
        ("done", 1, "good night"),
        ("mismatch", 2, "red"),
        ("mismatch", 0, "Oh"),
    ]
    assert report.rendered == 3 and not hearing and report.rows[1].seed != plain.rows[1].seed
    assert [name for name, data in sorted(contents("out").items()) if data != first[name]] == ["0002.wav", "0003.wav"]
    again = render(file, tts=tts, output_dir="out", verify=True)
    assert (again.rows, again.rendered) == (report.rows, 0)


def test_a_lost_sentence_in_a_long_row_is_noticed(tts, hearing):
    hearing += ["The night train is leaving the station now.", ""]
    file = write("a.jsonl", [{"text": "The night train is leaving the station now. [pause:1s] Run.", "seed": 1}])
    assert render(file, tts=tts, output="a.wav", verify=True).rows[0].status == "mismatch"


def test_with_the_hub_blocked_whisper_comes_from_the_cache_or_is_refused_at_once(monkeypatch):
    def blocked(repo):
        raise hub.DownloadError("The hub did not answer.")

    def from_cache(source, local_files_only=False):
        assert local_files_only, "it would wait for the hub"
        if source != TINY:
            raise OSError("It is not in the cache.")
        return source

    monkeypatch.setattr(hub, "probe", blocked)
    monkeypatch.setattr("transformers.WhisperProcessor.from_pretrained", from_cache)
    monkeypatch.setattr("transformers.WhisperForConditionalGeneration.from_pretrained", from_cache)
    assert verify.load_whisper(TINY) == (TINY, TINY)
    with pytest.raises(MissingError, match=r"--verify-model\. The hub did not answer"):
        verify.load_whisper("openai/whisper-small")


@pytest.mark.slow
def test_whisper_passes_good_speech_and_flags_speech_that_was_cut_off(tts, capfd):
    from transformers import WhisperProcessor

    pretrained(WhisperProcessor.from_pretrained, TINY)
    text = "We have 20 tickets for the morning train."
    file = write("a.jsonl", [text, {"text": text, "max_mel_tokens": 20, "seed": 1}])
    capfd.readouterr()
    good, cut = render(file, tts=tts, output_dir="out", verify=True, verify_model=TINY).rows
    assert (good.status, cut.status) == ("done", "mismatch") and "morning" in good.heard
    audio, rate = soundfile.read(good.output, dtype="float32")
    late = Clip(np.concatenate([audio, np.zeros(31 * rate, np.float32), audio]), rate)  # past Whisper's window
    [heard] = verify.Transcriber(TINY, "cpu", tts).transcribe([(late, "en")])
    assert heard.count("morning") == 2
    with pytest.raises(MissingError, match="--verify-model"):
        render(file, tts=tts, output_dir="out", verify=True, verify_model="out")
