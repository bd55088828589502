"""How the text front end's cost grows: python benchmarks/limits.py [MODEL] [--size CHARACTERS]"""

import argparse
import random
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psutil

from ttsaccel import InputError
from ttsaccel.tts.planner import Planner
from ttsaccel.tts.text.frontend import LONGEST_TEXT

ALPHABETS = {
    "prose": [f"{word} " for word in "the ferry was late, so we bought 2 coffees and watched some gulls.".split()],
    "letters, unspaced": list("abcdefghijklmnopqrstuvwxyz"),
    "Chinese, unpunctuated": list("的一是在不了有和人这中大为上个国我以要他"),
}


def cost(run: Callable[[], object]) -> str:
    """Processor time, and the rise in resident memory."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.process_time()
    with suppress(InputError):
        run()
    done.set()
    return f"{time.process_time() - start:.2f} s, {(max(sizes) - sizes[0]) / 1e6:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="nano")
    parser.add_argument("--size", type=int, default=1_000_000)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    planner, rng = Planner(given.model), random.Random(0)
    for sample in ("Warm up 1.", "热身1 a"):
        planner.preview(sample)
    for name, alphabet in ALPHABETS.items():
        for size in (given.size // 10, given.size):
            text = "".join(rng.choices(alphabet, k=size))[:size]
            print(f"{name}, {size:,} characters: {cost(partial(planner.preview, text))}", flush=True)
    print("Past the limit:", cost(partial(planner.preview, "a" * 10 * LONGEST_TEXT)))


if __name__ == "__main__":
    main()
