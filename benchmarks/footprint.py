"""Loads a model, speaks one segment of a fixed length, and prints times and peak memory as JSON.

Peak memory is the resident set, which counts mapped weights once they are read. Linux only.
"""

import argparse
import json
import re
import time
from pathlib import Path

from ttsaccel import IndexTTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--voice")
    parser.add_argument("--codes", type=int, default=100, help="random weights never stop sooner")
    parser.add_argument("--flow-steps", type=int, help="fewer save time and need the same memory")
    args = parser.parse_args()
    start = time.perf_counter()
    tts = IndexTTS(args.model, device="cpu")
    loaded = time.perf_counter() - start
    options = {"seed": 0, "max_mel_tokens": args.codes, "flow_steps": args.flow_steps}
    speech = tts.infer("The garden gate was left open again.", args.voice, **options)
    # Unlike getrusage's figure, this one does not inherit the parent process's peak.
    [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    figures = {"load": loaded, **speech.timings, "duration": speech.duration, "peak_gb": int(peak_kib) * 1024 / 1e9}
    print(json.dumps({"model": tts.model} | {name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
