import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.gpu_marker import STAND_IN_PACKAGES

# All that we use and a bare GPU machine lacks, but for soxr, which has a stand-in.
ABSENT = (
    "soundfile av gradio wetext unicode_rbnf jiwer fugashi flash_attn pyloudnorm pysubs2 chardet "
    "fastapi ray psutil matplotlib"
).split()


@pytest.fixture
def bare_python(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))")
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{STAND_IN_PACKAGES}", "HF_HUB_OFFLINE": "1"}

    def run(*arguments):
        command = [sys.executable, "-m", *arguments]
        result = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.mark.slow
def test_the_gpu_tests_need_no_audio_package(bare_python):
    """Every marked file is imported, and one test of the engine and one of the audio stages run."""
    sample = "test_a_gpu_without_triton_still_gets_graphs or (half_precision_renders and 2.5)"
    assert " passed" in bare_python("pytest", "-q", "-p", "no:cacheprovider", "-m", "gpu", "-k", sample)


@pytest.mark.slow
def test_check_needs_no_audio_package(bare_python, tmp_path):
    assert "Everything holds" in bare_python("ttsaccel", "check", "-m", "nano", "-o", str(tmp_path / "report"))
