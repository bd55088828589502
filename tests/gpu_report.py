"""Runs the GPU tests and the benchmark from a source tree, and writes one report to send us.

    python -m tests.gpu_report [REPORT.md]

It needs torch, triton, transformers, numba, sentencepiece, tiktoken, typer, rich, pytest and
hypothesis, and no network. Its parts have time limits that add up to under eight minutes.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from ttsaccel.tts.files import atomic, writable

ROOT = Path(__file__).parents[1]
PYTEST = ["pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
KERNEL_TESTS = [
    "tests/kernels/test_matrices.py",
    "tests/kernels/test_sampling.py",
    "tests/kernels/test_controls.py",
    "tests/support",
]
MODEL_TESTS = [
    "tests/accel/test_gpu_path.py",
    "tests/accel/test_decoding.py",
    "tests/accel/test_controls.py",
    "tests/accel/test_draft.py",
    "tests/official/test_streaming.py::test_chunks_of_1_5_join_to_the_unstreamed_speech",
    "tests/official/test_gpu_stages.py",
    "tests/official/test_conformance.py::test_every_stage[1.5-english-False]",
    "tests/official/test_conformance.py::test_lower_precision_stays_close",
]
# Left out: what needs a download, and the recordings of 2 and 2.5, which need soxr.
OFFLINE = ["-k", "not distilgpt2 and (not lower_precision or 1.5)"]
# Seconds, and commands that run side by side: most of a test's time is the compiler's, on one core.
PHASES = [
    (
        240,
        {
            "Doctor": ["ttsaccel", "doctor"],
            **{f"Tests: {name}": [*PYTEST, name, *OFFLINE] for name in KERNEL_TESTS + MODEL_TESTS},
        },
    ),
    (110, {"Benchmark: GPT": ["ttsaccel", "bench", "--only", "gpt"]}),
    (110, {"Benchmark: speech": ["ttsaccel", "bench", "--only", "speech", "--rounds", "1"]}),
]


def run(limit, commands, folder):
    """Yields each command's title, verdict and output."""
    deadline, started = time.monotonic() + limit, {}
    for index, (title, command) in enumerate(commands.items()):
        with (log := folder / f"{index}.log").open("wb") as file:
            started[title] = log, subprocess.Popen([sys.executable, "-m", *command], cwd=ROOT, stdout=file, stderr=file)
    for title, (log, process) in started.items():
        try:
            verdict = "failed" if process.wait(max(0, deadline - time.monotonic())) else "passed"
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            verdict = f"unfinished after {limit} s"
        yield title, verdict, log.read_text("utf-8", "replace").replace(str(Path.home()), "~")[-20000:]


def report(phases):
    """The report's text, and whether all passed."""
    with tempfile.TemporaryDirectory() as folder:
        parts = [part for limit, commands in phases for part in run(limit, commands, Path(folder))]
    sections = [f"## {title}: {verdict}\n\n````\n{output.strip()}\n````\n" for title, verdict, output in parts]
    return "\n".join(["# ttsaccel GPU report\n", *sections]), all(verdict == "passed" for _, verdict, _ in parts)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("torch sees no CUDA GPU, so there is nothing to report.")
    target = writable(sys.argv[1] if len(sys.argv) > 1 else "gpu-report.md")
    text, passed = report(PHASES)
    with atomic(target) as file:
        file.write(text.encode())
    print(f"Wrote {target}. {'All passed.' if passed else 'Some parts did not pass.'}")
    sys.exit(not passed)
