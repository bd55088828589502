import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import psutil
import pytest

from tests.batch import EXAMPLES, contents, write
from ttsaccel.batch import render

LINES = [  # more than the workers' first tasks hold, and enough to be stopped in the middle
    {"text": f"Line {word}.", "num_beams": 1, "lang": "en", "seed": seed}
    for seed in range(6)
    for word in "abcdefghijklmnopqrstuvwx"
]


def test_upstreams_command_line(command, tts, monkeypatch):
    write("a.jsonl", ["One."])
    flags = "--batch-file a.jsonl --voice baritone --concat --output a.wav --force --model-dir nano --device cpu"
    code, output = command("batch", *flags.split(), "--no-fp16", "--no-deepspeed", "--cuda-kernel", "--verbose")
    assert code == 0 and "a.wav: 1 row," in output and "--cuda-kernel has no effect" in output
    assert "line 1 [baritone] -> a.wav: One." in output


def test_a_dry_run_shows_the_spoken_text_and_writes_nothing(command):
    code, output = command("batch", EXAMPLES / "lines.csv", "--output-dir", "out", "--dry-run")
    assert code == 0 and "line 3 [baritone]" in output and "tea is two euros" in output
    assert not os.path.exists("out")


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ([], 1, "Give the file"),
        (["absent.csv"], 2, "absent.csv"),
        (["a.jsonl", "--batch-file", "a.jsonl"], 1, "twice"),
        (["a.jsonl", "--speaker", "anna"], 1, "--speaker"),
        (["a.jsonl", "--speaker", "anna=gone.wav"], 2, "gone.wav"),
        (["a.jsonl", "--emotion-vector", "1,2"], 1, "8 numbers"),
        (["a.jsonl", "--emotion-text", "sad"], 1, "line 1: Model nano cannot honour"),
        (["a.jsonl", "--flow-steps", "5"], 1, "cannot honour flow_steps"),
        (["a.jsonl", "--model", "absent"], 2, "no model"),
    ],
)
def test_exit_codes(command, arguments, code, cause):
    write("a.jsonl", ["One."])
    result, output = command("batch", *arguments, "-o", "a.wav")
    assert result == code and cause in output


def test_failed_rows_are_listed_under_a_progress_bar(command, tts, failing, monkeypatch):
    monkeypatch.setattr("ttsaccel.batch.job.IndexTTS", lambda **_: nullcontext(tts))
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    code, output = command("batch", write("a.jsonl", ["Bad.", "Two."]), "--output-dir", "out")
    assert code == 4 and "Failed: line 1: The vocoder broke." in output and "1 of 2 rows failed" in output
    assert "Rendering" in output and list(contents("out")) == ["0002.wav"]


def test_notes_come_before_the_model_loads(command, monkeypatch):
    monkeypatch.setattr("ttsaccel.batch.job.IndexTTS", lambda **_: sys.exit(9))
    code, output = command("batch", write("a.csv", "text,speaker\nCafé,Tom\nTotal", "cp1252"), "-o", "a.wav")
    assert code == 9 and all(note in output for note in ("as cp1252", "Column 'speaker'", "row of totals"))


def test_say_fits_a_duration(command):
    assert "2.0 s" in command("say", "Good morning to you all.", "--duration", 2, "--seed", 1)[1]


def started(*flags):
    """A job, once it has written its first file."""
    line = [sys.executable, "-m", "ttsaccel", "batch", "a.jsonl", "--output-dir", "out", *flags]
    # Tests started in a shell's background ignore Ctrl-C, and the job would inherit that.
    heed = None if os.name == "nt" else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    job = psutil.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, preexec_fn=heed)
    while not list(Path("out").glob("*.wav")):
        assert job.poll() is None, job.communicate()[0]
        time.sleep(0.005)
    return job


@pytest.mark.slow
@pytest.mark.parametrize("how", ["kill"] if os.name == "nt" else ["kill", "interrupt"])
def test_a_job_that_is_cut_short_ends_with_the_same_files(tts, how):
    file = write("a.jsonl", LINES)
    job = started()
    if how == "kill":
        job.kill()
    else:
        job.send_signal(signal.SIGINT)
    output, _ = job.communicate(timeout=300)
    assert how == "kill" or (job.returncode == 130 and output == "Stopped. The same command goes on from here.\n")
    done = len(list(Path("out").glob("*.wav")))
    assert 0 < render(file, tts=tts, output_dir="out").rendered <= len(LINES) - done
    render(file, tts=tts, output_dir="whole")
    assert contents("out") == contents("whole")


@pytest.mark.slow
def test_killing_one_of_two_workers_loses_no_row(tts):
    write("me.wav", (EXAMPLES.parent / "ttsaccel/tts/builtin/baritone.wav").read_bytes())
    file = write("a.jsonl", LINES)
    job = started("--workers", "2", "--voice", "me.wav", "--device", "cpu")
    try:
        workers = [child for child in job.children(recursive=True) if "ray::Worker" in " ".join(child.cmdline())]
        assert len(workers) == 2
        max(workers, key=lambda worker: "speak" in " ".join(worker.cmdline())).kill()
        assert len(contents("out")) < len(LINES)
        output, _ = job.communicate(timeout=900)
    finally:
        if job.poll() is None:
            job.kill()
    assert job.returncode == 0 and len(contents("out")) == len(LINES), output
    assert render(file, tts=tts, output_dir="out", voice="me.wav").rendered == 0  # the same journal serves both ways
    render(write("b.jsonl", LINES[-3:]), tts=tts, output_dir="here", voice="me.wav")
    assert contents("here")["0003.wav"] == contents("out")[f"{len(LINES):04}.wav"]
