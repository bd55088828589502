"""Runs the GPU tests and the benchmark from a source tree, and writes a report to send us.

It needs torch, triton, transformers, numba, sentencepiece, tiktoken, typer, rich, pytest and
hypothesis, and no network. Each part is stopped after nine minutes, and the report is saved as it goes.
"""

import argparse
import importlib.util
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from ttsaccel.util.files import atomic, writable

ROOT = Path(__file__).parents[1]
STAND_IN_PACKAGES = ROOT / "tests" / "support" / "stand_in_packages"
PART_SECONDS = 540
SAVE_SECONDS = 5
PROCESS_BYTES = 4 << 30  # of GPU memory: a CUDA context, a small model and its KV cache
LONGEST_OUTPUT = 20_000  # characters
PYTEST = ["pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
# Left out: what needs a download, and the recordings of 2 and 2.5, which need the real soxr.
OFFLINE = ["-k", "not distilgpt2 and (not lower_precision or 1.5)"]
USES_GPU = re.compile(r"^from tests\.support import .*\bGPU\b|\bkernel_sets\(", re.MULTILINE)
# Of these files, only the named tests run on a GPU without an audio package.
IN_PART = {
    "tests/models/indextts/test_conformance.py": [
        "test_every_stage[1.5-english-False]",
        "test_lower_precision_stays_close",
    ],
    "tests/models/indextts/test_streaming.py": ["test_chunks_of_1_5_join_to_the_unstreamed_speech"],
}
# What a rehearsal hides: all that we use and a bare GPU machine lacks, but for soxr, which it replaces.
ABSENT = (
    "soundfile av gradio wetext unicode_rbnf jiwer fugashi flash_attn pyloudnorm pysubs2 chardet "
    "fastapi ray psutil matplotlib"
).split()


@dataclass(frozen=True)
class Part:
    commands: dict  # by title: what follows `python -m`, where {scratch} is an empty folder
    side_by_side: bool = False  # most of a test's time is the compiler's, on one core


def gpu_tests(*folders):
    """A command for each test file that runs on a GPU when there is one."""
    commands = {}
    for folder in folders:
        for path in sorted((ROOT / "tests" / folder).glob("test_*.py")):
            name = path.relative_to(ROOT).as_posix()
            if name in IN_PART:
                commands[name] = [*PYTEST, *(f"{name}::{test}" for test in IN_PART[name]), *OFFLINE]
            elif USES_GPU.search(path.read_text("utf-8")):
                commands[name] = [*PYTEST, name, *OFFLINE]
    return commands


def parts(rehearsal=False):
    """By name. A rehearsal measures nano, since a CPU is too slow for the full size."""
    bench = ["ttsaccel", "bench"]
    if rehearsal:
        bench += ["--model", "nano", "--rounds", "1"]
    check = ["ttsaccel", "check", "--model", "nano", "--output", "{scratch}"]
    return {
        "check": Part({"ttsaccel doctor": ["ttsaccel", "doctor"], "ttsaccel check": check}),
        "kernels": Part(gpu_tests("kernels", "support"), side_by_side=True),
        "engine": Part(gpu_tests("accel"), side_by_side=True),
        "models": Part(gpu_tests("models/indextts"), side_by_side=True),
        "bench-gpt": Part({"Benchmark of the GPT": [*bench, "--only", "gpt"]}),
        "bench-speech": Part({"Benchmark of speech": [*bench, "--only", "speech", "--quality", "fast"]}),
    }


def process_limit(free_bytes, cores):
    """Each process opens a CUDA context of its own, so a small card takes few."""
    return max(1, min(cores, free_bytes // PROCESS_BYTES))


def hiding_packages(folder):
    """An environment in which nothing in ABSENT can be imported."""
    (folder / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))")
    return os.environ | {"PYTHONPATH": str(folder), "HF_HUB_OFFLINE": "1"}


def with_stand_in_soxr(environment):
    folders = [str(STAND_IN_PACKAGES)]
    if environment.get("PYTHONPATH"):
        folders.append(environment["PYTHONPATH"])
    return environment | {"PYTHONPATH": os.pathsep.join(folders)}


class Command:
    def __init__(self, title, arguments, folder):
        self.title = title
        self.arguments = arguments
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.log = self.folder / "output.log"
        self.log.touch()
        self.process = None
        self.verdict = "not started"

    def start(self, environment):
        arguments = [argument.replace("{scratch}", str(self.folder / "scratch")) for argument in self.arguments]
        with self.log.open("wb") as file:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-m", *arguments], cwd=ROOT, env=environment, stdout=file, stderr=file
            )
        self.verdict = "unfinished"

    def has_ended(self):
        if self.process.poll() is None:
            return False
        self.verdict = "failed" if self.process.returncode else "passed"
        return True

    def section(self):
        output = self.log.read_text("utf-8", "replace").replace(str(Path.home()), "~")
        return f"## {self.title}: {self.verdict}\n\n````\n{output[-LONGEST_OUTPUT:].strip()}\n````\n"


def run_commands(commands, processes, seconds, environment, save):
    """Runs up to `processes` at once. It calls `save` as each ends, and now and then for those under way."""
    deadline = time.monotonic() + seconds
    saved_at = time.monotonic()
    waiting = list(commands)
    running = []
    try:
        while (waiting or running) and time.monotonic() < deadline:
            while waiting and len(running) < processes:
                waiting[0].start(environment)
                running.append(waiting.pop(0))
            time.sleep(0.05)
            ended = [command for command in running if command.has_ended()]
            for command in ended:
                running.remove(command)
                print(f"{command.title}: {command.verdict}", flush=True)
            if ended or time.monotonic() > saved_at + SAVE_SECONDS:
                save()
                saved_at = time.monotonic()
    finally:
        for command in running:
            command.process.kill()
            command.process.wait()
            print(f"{command.title}: {command.verdict}", flush=True)
        save()


def report(chosen, target, processes, seconds=PART_SECONDS, rehearsal=False):
    """Runs these parts in turn, and keeps `target` up to date. Returns whether all passed."""
    heading = "# ttsaccel GPU report" + (": a rehearsal" if rehearsal else "")
    with tempfile.TemporaryDirectory() as folder:
        environment = hiding_packages(Path(folder)) if rehearsal else dict(os.environ)
        if rehearsal or importlib.util.find_spec("soxr") is None:
            environment = with_stand_in_soxr(environment)
        groups = []
        for part in chosen:
            groups.append([Command(title, arguments, folder) for title, arguments in part.commands.items()])
        commands = [command for group in groups for command in group]

        def save():
            with atomic(target) as file:
                file.write("\n".join([f"{heading}\n", *(command.section() for command in commands)]).encode())

        for part, group in zip(chosen, groups, strict=True):
            if part.side_by_side:
                running_at_once = min(processes, len(group))
                threads = max(1, torch.get_num_threads() // running_at_once)
                run_commands(group, processes, seconds, environment | {"OMP_NUM_THREADS": str(threads)}, save)
            else:
                run_commands(group, 1, seconds, environment, save)
    return all(command.verdict == "passed" for command in commands)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu_report", description=__doc__)
    parser.add_argument("report", nargs="?", help="by default gpu-report.md, or gpu-report-PART.md")
    parser.add_argument("--part", action="append", choices=list(parts()), help="by default all; may be repeated")
    parser.add_argument(
        "--rehearse", action="store_true", help="with no GPU or time limit, hiding the packages that it does not need"
    )
    args = parser.parse_args()
    if torch.cuda.is_available():
        processes = process_limit(torch.cuda.mem_get_info()[0], os.cpu_count())
    elif args.rehearse:
        processes = torch.get_num_threads()
    else:
        sys.exit("torch sees no CUDA GPU, so there is nothing to report. --rehearse runs without one.")
    target = writable(args.report or "-".join(["gpu-report", *(args.part or [])]) + ".md")
    chosen = [part for name, part in parts(args.rehearse).items() if not args.part or name in args.part]
    passed = report(chosen, target, processes, math.inf if args.rehearse else PART_SECONDS, args.rehearse)
    print(f"Wrote {target}. {'All passed.' if passed else 'Some parts did not pass.'}")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
