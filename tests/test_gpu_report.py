import os
import subprocess
import sys

import pytest

from tests import gpu_report

ABSENT = ["soundfile", "soxr", "av", "wetext", "unicode_rbnf", "jiwer", "fugashi", "flash_attn"]


def test_a_report_holds_every_verdict():
    commands = {"Good": ["platform"], "Bad": ["no_such_module"]}
    text, passed = gpu_report.report([(60, commands), (0.1, {"Slow": ["timeit", "import time; time.sleep(60)"]})])
    assert not passed and "No module named no_such_module" in text
    assert all(line in text for line in ("## Good: passed", "## Bad: failed", "## Slow: unfinished after 0.1 s"))
    assert sum(limit for limit, _ in gpu_report.PHASES) < 480


@pytest.mark.slow
def test_its_parts_need_only_the_listed_packages(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    every = gpu_report.KERNEL_TESTS + gpu_report.MODEL_TESTS
    commands = [
        ["ttsaccel", "doctor"],
        ["ttsaccel", "bench", "--model", "nano", "--only", "speech", "--rounds", "1"],
        [
            *gpu_report.PYTEST,
            *every,
            "-k",
            "(every_stage and 1.5) or (several_segments and 2.5) or (half_precision and 2.5)",
        ],
    ]
    for command in commands:
        done = subprocess.run(
            [sys.executable, "-m", *command], cwd=gpu_report.ROOT, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert "3 passed" in done.stdout
