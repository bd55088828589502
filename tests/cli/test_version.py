import subprocess
import sys

import pytest

import ttsaccel


@pytest.mark.parametrize(("flag", "expected"), [("--version", ttsaccel.__version__), ("--help", "voice cloning")])
def test_it_answers_without_torch(flag, expected):
    command = [sys.executable, "-X", "importtime", "-m", "ttsaccel", flag]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert expected in run.stdout
    assert "typer" in imported
    assert "torch" not in imported
