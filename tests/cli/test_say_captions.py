"""`say --captions` and `--report`."""

import json

import pytest

from tests.cli import test_commands
from ttsaccel.models.aligner import Aligner

run = test_commands.run


def test_say_writes_captions_and_a_report(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Aligner, "times", lambda *_: [(0.1, 0.3), (0.3, 1.5)])
    code, _ = run("say", "Pay $5.", "--captions", "a.srt", "--captions", "a.VTT", "--report", "a.json")
    assert code == 0
    assert (tmp_path / "a.srt").read_text() == "1\n00:00:00,100 --> 00:00:01,500\nPay $5.\n\n"
    assert (tmp_path / "a.VTT").read_text() == "WEBVTT\n\n00:00:00.100 --> 00:00:01.500\nPay $5.\n\n"
    [_, word] = json.loads((tmp_path / "a.json").read_text())["words"]
    assert word == {"text": "$5.", "start": 0.3, "end": 1.5, "span": [4, 7], "estimated": False}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--captions", "a.txt"], "End it in .srt or .vtt"),
        (["--captions", "text.srt"], "overwrite the input"),
        (["--report", "text.srt"], "overwrite the input"),
        (["--report", "speech.wav"], "a file of its own"),
        (["--aligner", "."], "needs --captions"),
    ],
)
def test_say_refuses_before_it_speaks(run, tmp_path, flags, cause):
    (tmp_path / "text.srt").write_text("Hello.")
    code, printed = run("say", "--file", "text.srt", *flags)
    assert code == 1 and cause in printed
    assert [path.name for path in tmp_path.iterdir()] == ["text.srt"]
