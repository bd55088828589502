"""The flow model and the vocoder of this tree beside another's, on a CPU at default settings.

    git worktree add ../before COMMIT
    python benchmarks/audio_against.py ../before MODEL

Each tree keeps its model in a process of its own, and the two take turns at the same request: 4 s of speech
from an 8 s reference. Trained weights may stop sooner. Linux only.
"""

import argparse
import multiprocessing
import re
import sys
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

TEXT = "The garden gate was left open again, and the geese got out."
RATE = 22050


class Measurement(NamedTuple):
    audio_seconds: float
    total_seconds: float
    peak_gb: float
    codes: list[int]
    samples: np.ndarray


def serve(tree: Path, args: argparse.Namespace, pipe: Any) -> None:
    sys.path.insert(0, str(tree))
    warnings.simplefilter("ignore")  # random weights never stop, so every segment is cut off
    import ttsaccel

    if not Path(ttsaccel.__file__).is_relative_to(tree):
        sys.exit(f"{tree} holds no ttsaccel.")
    tts = ttsaccel.IndexTTS(args.model, device="cpu")
    noise = np.random.default_rng(0).normal(0, 0.1, round(args.reference * RATE))
    voice = tts.voice((noise.astype(np.float32), RATE))
    codes = round(args.seconds * tts._family.codes_per_second)
    for given in iter(pipe.recv, None):
        options = {"seed": 0, "max_mel_tokens": codes} | given
        start = time.perf_counter()
        speech = tts.infer(TEXT, voice, **options)
        total = time.perf_counter() - start
        [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        peak_gb = int(peak_kib) * 1024 / 1e9
        pipe.send(Measurement(speech.timings["audio"], total, peak_gb, speech.segments[0].codes, speech.audio))


def ask(pipe: Any, options: dict[str, Any]) -> Measurement:
    pipe.send(options)
    return pipe.recv()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("model", help="a version or a checkpoint folder")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--reference", type=float, default=8, help="seconds")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    pipes = {}
    for label, tree in (("other", args.other), ("this", Path(__file__).parents[1])):
        pipes[label], theirs = context.Pipe()
        context.Process(target=serve, args=(tree.resolve(), args, theirs), daemon=True).start()
        theirs.close()
        ask(pipes[label], {"max_mel_tokens": 4})  # loads and warms up

    cases = {"other": (pipes["other"], {}), "this": (pipes["this"], {}), "fast": (pipes["this"], {"quality": "fast"})}
    runs: dict[str, list[Measurement]] = {label: [] for label in cases}
    for _ in range(args.rounds):
        for label, (pipe, options) in cases.items():
            runs[label].append(ask(pipe, options))
    for pipe in pipes.values():
        pipe.send(None)

    audio = {label: min(run.audio_seconds for run in found) for label, found in runs.items()}
    total = {label: min(run.total_seconds for run in found) for label, found in runs.items()}
    for label, found in runs.items():
        print(f"{label}: audio {audio[label]:.2f} s, total {total[label]:.2f} s, peak {found[-1].peak_gb:.2f} GB")
    for faster, slower in (("this", "other"), ("fast", "this")):
        ratios = f"audio {audio[slower] / audio[faster]:.2f}x, total {total[slower] / total[faster]:.2f}x"
        print(f"{faster} against {slower}: {ratios}")
    this = runs["this"][0]
    other = runs["other"][0]
    if this.codes != other.codes:
        sys.exit("The two trees chose different codes, so their waveforms cannot be compared.")
    distance = np.linalg.norm(this.samples - other.samples) / np.linalg.norm(other.samples)
    print(f"The codes are the same, and the waveforms differ by {distance:.3%}.")


if __name__ == "__main__":
    main()
