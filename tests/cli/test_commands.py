import io
import os
import subprocess
import sys
import warnings

import pytest
import soundfile

from ttsaccel import cli
from ttsaccel.tts.voice_cache import BUILT_IN


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TTSACCEL_MODEL", "nano")
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["ttsaccel", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.slow
def test_the_readme_command_speaks_offline(tmp_path):
    command = [
        sys.executable,
        "-m",
        "ttsaccel",
        "say",
        "Hello from a very small model.",
        "--model",
        "nano",
        "-o",
        "hello.wav",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert 1 < soundfile.info(tmp_path / "hello.wav").duration < 4


def test_text_comes_from_an_argument_a_file_or_standard_input(run, tmp_path):
    (tmp_path / "text.txt").write_text("Good morning.\n", "utf-16")
    sources = [["Good morning."], ["-f", "text.txt"], ["-"], []]
    for index, source in enumerate(sources):
        code, output = run("say", *source, "--seed", 5, "-v", "baritone", "-o", f"{index}.flac", stdin=b"Good morning.")
        assert code == 0 and "model nano, seed 5" in output
    assert len({(tmp_path / f"{index}.flac").read_bytes() for index in range(4)}) == 1


def test_long_text_shows_a_progress_bar_on_a_terminal(run, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "Speaking" in run("say", "This sentence is said again and again. " * 9)[1]
    assert "Speaking" not in run("say", "Short.")[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_preview_reads_encodings(run, encoding):
    data = "It’s €5,\r\nthen.".encode(encoding)
    named = ["--encoding", encoding] if encoding == "cp1252" else []
    assert run("preview", *named, stdin=data) == (0, "It's five euros, then.\n")
    if named:
        code, output = run("preview", stdin=data)
        assert code == 0 and "read as cp1252" in output and "It's five euros, then." in output


def test_cr_only_line_ends_are_read_as_any_other(run):
    text = "A heading\n\n- one item\n- another item\n"
    assert run("preview", stdin=text.replace("\n", "\r").encode()) == run("preview", stdin=text.encode())


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ([""], 1, "nothing to speak"),
        (["Hi", "--bogus"], 1, "--bogus"),
        (["Hi", "-f", "a.txt"], 1, "not both"),
        (["Hi", "--top-p", "3"], 1, "top_p"),
        (["Hi", "--emotion-vector", "a,b"], 1, "--emotion-vector"),
        (["Hi", "--emotion-text", "sad"], 1, "cannot honour emo_text"),
        (["Hi", "-o", "a.txt"], 1, "format"),
        (["-f", "a.txt"], 2, "a.txt"),
        (["Hi", "-v", "[red]me.wav"], 2, "[red]me.wav"),
        (["Hi", "--model", "absent"], 2, "no model"),
        (["Hi", "--device", "cuda:99"], 3, "cuda:99"),
    ],
)
def test_exit_codes(run, tmp_path, arguments, code, cause):
    result, output = run("say", *arguments)
    assert result == code and cause in output and "Traceback" not in output
    assert not list(tmp_path.iterdir())


def test_the_reference_is_never_overwritten(run, tmp_path):
    (tmp_path / "speech.wav").write_bytes(BUILT_IN["alto"].read_bytes())
    assert run("say", "Hi", "-v", "speech.wav")[0] == 1
    assert (tmp_path / "speech.wav").read_bytes() == BUILT_IN["alto"].read_bytes()


def test_doctor(run):
    code, output = run("doctor", "--device", "cpu", "--precision", "float32")
    report = dict(map(str.strip, line.split(":", 1)) for line in output.splitlines())
    assert (code, report["backend"], report["precision"], report["graph buckets"]) == (0, "torch", "float32", "none")
    assert report["device"].startswith("cpu")
    assert report["fallback"] == "not numba: it runs int8 on a CPU only"
    assert "gpt" in report["second run"]


def test_endless_input_is_refused(run):
    code, output = run("preview", stdin=b"a" * 8_000_001)
    assert code == 1 and "over 8 MB" in output


def test_say_checks_its_settings_before_the_model_loads(run, monkeypatch):
    monkeypatch.setattr("ttsaccel.models.loader.load", None)
    code, output = run("say", "Hi.", "--speed", 9)
    assert code == 1 and "speed must be" in output
