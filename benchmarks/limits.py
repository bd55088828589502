"""How the text front end's cost grows: python benchmarks/limits.py [MODEL] [--size CHARACTERS]"""

import argparse
import random
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import psutil

from ttsaccel import InputError
from ttsaccel.text.frontend import LONGEST_TEXT
from ttsaccel.tts.planner import Planner

ALPHABETS = {
    "prose": [f"{word} " for word in "the ferry was late, so we bought 2 coffees and watched some gulls.".split()],
    "letters, unspaced": list("abcdefghijklmnopqrstuvwxyz"),
    "Chinese, unpunctuated": list("的一是在不了有和人这中大为上个国我以要他"),
}


def cost(model: str, text: str) -> str:
    """Processor time, and the rise in resident memory."""
    warnings.simplefilter("ignore")
    planner = Planner(model)
    for sample in ("Warm up 1.", "热身1 a"):
        planner.preview(sample)
    process = psutil.Process()
    done = threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.process_time()
    with suppress(InputError):
        planner.preview(text)
    done.set()
    return f"{time.process_time() - start:.2f} s, {(max(sizes) - sizes[0]) / 1e6:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="nano")
    parser.add_argument("--size", type=int, default=1_000_000)
    given = parser.parse_args()
    rng = random.Random(0)
    texts = {}
    for name, alphabet in ALPHABETS.items():
        for size in (given.size // 10, given.size):
            text = "".join(rng.choices(alphabet, k=size))
            texts[f"{name}, {size:,} characters"] = text[:size]
    texts["Past the limit"] = "a" * 10 * LONGEST_TEXT
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # memory that one text freed would hide the next one's
        for label, text in texts.items():
            print(f"{label}: {pool.submit(cost, given.model, text).result()}", flush=True)


if __name__ == "__main__":
    main()
