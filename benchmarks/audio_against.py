"""The voice encoders, the flow model and the vocoder of this tree beside another's, on a CPU at default settings.

    git worktree add ../before COMMIT
    python benchmarks/audio_against.py ../before MODEL

Each tree keeps its model in a process of its own, and the two take turns at the same request: 4 s of speech
from an 8 s reference. Trained weights may stop sooner. They then take turns at new clips of that length, as a voice
and as an emotion. Linux only.
"""

import argparse
import itertools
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
CODES_PER_SECOND = {"1.5": 24000 / 1024, "2": 50, "2.5": 25}
BRIEF = {"max_mel_tokens": 4}


class Measurement(NamedTuple):
    voice_seconds: float
    audio_seconds: float
    total_seconds: float
    peak_gb: float
    codes: list[int]
    samples: np.ndarray


def new_clip(seed: int, seconds: float) -> tuple[np.ndarray, int]:
    noise = np.random.default_rng(seed).normal(0, 0.1, round(seconds * RATE))
    return noise.astype(np.float32), RATE


def serve(tree: Path, args: argparse.Namespace, pipe: Any) -> None:
    sys.path.insert(0, str(tree))
    warnings.simplefilter("ignore")  # random weights never stop, so every segment is cut off
    import ttsaccel

    if not Path(ttsaccel.__file__).is_relative_to(tree):
        sys.exit(f"{tree} holds no ttsaccel.")
    tts = ttsaccel.IndexTTS(args.model, device="cpu")
    voice = tts.voice(new_clip(0, args.reference))
    codes = round(args.seconds * CODES_PER_SECOND[tts.model])
    for given in iter(pipe.recv, None):
        options = {"voice": voice, "seed": 0, "max_mel_tokens": codes} | given
        start = time.perf_counter()
        speech = tts.infer(TEXT, **options)
        total = time.perf_counter() - start
        [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        peak_gb = int(peak_kib) * 1024 / 1e9
        stages = speech.timings["voice"], speech.timings["audio"]
        pipe.send(Measurement(*stages, total, peak_gb, speech.segments[0].codes, speech.audio))


def ask(pipe: Any, options: dict[str, Any]) -> Measurement:
    pipe.send(options)
    return pipe.recv()


def race_voices(pipes: dict[str, Any], args: argparse.Namespace) -> None:
    """Each round brings a clip that neither tree has seen."""
    seeds = itertools.count(1)
    for keyword in ("voice", "emo_audio_prompt"):
        runs: dict[str, list[float]] = {label: [] for label in pipes}
        for _ in range(args.rounds):
            options = BRIEF | {"flow_steps": 1, keyword: new_clip(next(seeds), args.reference)}
            for label, pipe in pipes.items():
                runs[label].append(ask(pipe, options).voice_seconds)
        other = min(runs["other"])
        this = min(runs["this"])
        print(f"a new {keyword}: other {other:.2f} s, this {this:.2f} s, {other / this:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("model", help="a version or a checkpoint folder")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--reference", type=float, default=8, help="seconds")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-voices", action="store_true", help="leave out the new clips, as 1.5 must")
    args = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    pipes = {}
    for label, tree in (("other", args.other), ("this", Path(__file__).parents[1])):
        pipes[label], theirs = context.Pipe()
        context.Process(target=serve, args=(tree.resolve(), args, theirs), daemon=True).start()
        theirs.close()
        ask(pipes[label], BRIEF)  # loads and warms up
    if not args.no_voices:
        race_voices(pipes, args)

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
        print("The two trees chose different codes, so their waveforms cannot be compared.")
        return
    distance = np.linalg.norm(this.samples - other.samples) / np.linalg.norm(other.samples)
    print(f"The codes are the same, and the waveforms differ by {distance:.3%}.")


if __name__ == "__main__":
    main()
