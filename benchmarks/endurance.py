"""Memory and latency after much use: 500 jobs, long and short by turns, then 1,000 voices with a third cancelled.

Latency is that of the used model beside a fresh one, taking turns, since a machine drifts over minutes.
"""

import argparse
import time
from statistics import median

import numpy as np
import psutil

from ttsaccel import IndexTTS

SHORT = "Right away."
LONG = "The ferry was late, so we bought coffee and watched the gulls on the harbour wall. " * 3


def jobs(tts: IndexTTS, count: int) -> None:
    for seed in range(count):
        tts.infer(LONG if seed % 2 else SHORT, seed=seed)


def voices(tts: IndexTTS, count: int, rng: np.random.Generator) -> None:
    samples, rate = tts.voice().clip
    for seed in range(count):
        noisy = samples + rng.normal(0, 1e-3, len(samples))  # a new voice to the cache
        cancelled = seed % 3 == 0
        with tts.stream(LONG if cancelled else SHORT, (noisy, rate), seed=seed) as stream:
            for _ in stream:
                if cancelled:
                    break


def latency(tts: IndexTTS, seed: int) -> float:
    start = time.perf_counter()
    tts.infer(LONG[:84], seed=seed)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="nano")
    name = parser.parse_args().model
    rng = np.random.default_rng(0)
    process = psutil.Process()
    tts = IndexTTS(name)
    jobs(tts, 40)
    voices(tts, 60, rng)  # fills the cache of voices
    warm = process.memory_info().rss
    workloads = {"500 jobs": lambda: jobs(tts, 500), "1,000 voices": lambda: voices(tts, 1000, rng)}
    for label, work in workloads.items():
        work()
        size = process.memory_info().rss
        print(f"After {label}: {size / 1e6:.0f} MB, {size / warm - 1:+.1%} on the warm {warm / 1e6:.0f} MB", flush=True)
    fresh = IndexTTS(name)
    jobs(fresh, 4)
    ratios = [latency(tts, seed) / latency(fresh, seed) for seed in range(60)]
    print(f"Latency, used over fresh: {median(ratios):.3f}")
    print("Pages free, of all:", tts.engine and tts.engine.pages)


if __name__ == "__main__":
    main()
