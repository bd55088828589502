"""Batch rendering: `throughput` of the GPT, `lines` at two sizes of manifest, and the memory to `join` a long book."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil
import torch

from ttsaccel import IndexTTS, Segment, Speech
from ttsaccel.batch import render
from ttsaccel.bench.stages import SENTENCE
from ttsaccel.models import loader
from ttsaccel.models.indextts.stand_in import RandomModelFiles

WORDS = "yes no go stop up down left right red blue one two six ten day night hot cold in out now wait".split()


def manifest(folder: Path, texts: Iterable[str]) -> Path:
    """Each row has a seed of its own, or rows with the same text would share a take."""
    rows = (json.dumps({"text": text, "seed": seed}) + "\n" for seed, text in enumerate(texts))
    file = folder / "lines.jsonl"
    file.write_text("".join(rows))
    return file


def throughput(args: argparse.Namespace, folder: Path) -> None:
    """IndexTTS 1.5's GPT with random weights and one beam. The vocoder, the same either way, is left out."""
    with patch.object(loader, "load", lambda _, runtime: loader.build(RandomModelFiles("1.5"), runtime)):
        tts = IndexTTS("1.5")
    tts.family.render_all = lambda segments, *_: [torch.full((2400,), 0.1) for _ in segments]  # type: ignore[method-assign]
    options: dict[str, Any] = {"num_beams": 1, "max_mel_tokens": args.codes}
    texts = [SENTENCE * max(1, round(args.codes / 100))] * args.rows

    def alone(some: list[str]) -> int:
        speeches = [next(tts.infer_each([{"text": text, **options}])) for text in some]
        return sum(len(speech.segments[0].codes) for speech in speeches if isinstance(speech, Speech))

    render(manifest(folder, texts[:2]), tts=tts, output_dir=folder / "warm", num_beams=1, max_mel_tokens=4)
    start = time.perf_counter()
    single = alone(texts[: args.alone]) / (time.perf_counter() - start)
    start = time.perf_counter()
    report = render(manifest(folder, texts), tts=tts, output_dir=folder / "out", **options)
    # Random weights never stop early, so each row has all its codes.
    together = report.rendered * args.codes / (time.perf_counter() - start)
    print(f"one row at a time: {single:.1f} codes/s; {args.rows} rows in a batch: {together:.1f} codes/s")
    print(f"{together / single:.2f}x, prefill included, with {args.codes} codes a row")


def lines(args: argparse.Namespace, folder: Path) -> None:
    """Each size has a process of its own. Loading is not timed, which would flatter the larger."""
    small = child("one-size", "--count", args.count, "--words", args.words)
    large = child("one-size", "--count", 10 * args.count, "--words", args.words)
    print(f"time {large['seconds'] / small['seconds']:.2f}x, peak memory {large['peak_mb'] / small['peak_mb']:.3f}x")


def one_size(args: argparse.Namespace, folder: Path) -> None:
    tts = IndexTTS("nano")
    render(manifest(folder, ["Warm up."] * 32), tts=tts, output_dir=folder / "warm", num_beams=1)
    choices = np.random.default_rng(0).choice(WORDS, (args.count, args.words))
    file = manifest(folder, (" ".join(words) + "." for words in choices))
    measured(file, tts, output_dir=folder / "out", num_beams=1)


def join(args: argparse.Namespace, folder: Path) -> None:
    """A book of a tenth of the length, then of the whole."""
    small = child("one-book", "--hours", args.hours / 10, "--format", args.format)
    large = child("one-book", "--hours", args.hours, "--format", args.format)
    whole = args.hours * 3600 * 22050 * 4 / 1e6
    print(f"peak memory {large['peak_mb'] / small['peak_mb']:.3f}x; the audio alone would take {whole:.0f} MB")


def one_book(args: argparse.Namespace, folder: Path) -> None:
    """Every paragraph is the same minute of speech, rendered once. Each is still read back and encoded."""
    tts = IndexTTS("nano")
    sentence = tts.infer(SENTENCE, seed=0)
    minute = np.resize(sentence.audio, 60 * tts.sample_rate)

    def infer_each(calls: Iterable[Any]) -> Generator[Speech, None, None]:
        for _ in calls:
            yield Speech(minute, tts.sample_rate, 0, "nano", {}, [Segment("A minute.", 0, 60, [], "stop")])

    paragraphs = ["A minute." if n % 30 else "# Chapter" for n in range(max(2, round(60 * args.hours)))]
    file = folder / "book.md"
    file.write_text("\n\n".join(paragraphs))
    with patch.object(tts, "infer_each", infer_each):
        measured(file, tts, output=folder / f"book.{args.format}", paragraph_pause=0)


def measured(file: Path, tts: IndexTTS, **settings: Any) -> None:
    """Render a file, and print its time and peak memory as JSON."""
    process = psutil.Process()
    peak = 0

    def watch(done: int, total: int) -> None:
        nonlocal peak
        peak = max(peak, process.memory_info().rss)

    start = time.perf_counter()
    report = render(file, tts=tts, progress=watch, **settings)
    seconds = time.perf_counter() - start
    status = Path("/proc/self/status")
    if status.exists():  # the true peak, where the system keeps it
        kilobytes = status.read_text().partition("VmHWM:")[2].split()[0]
        peak = 1024 * int(kilobytes)
    hours = sum(row.duration for row in report.rows) / 3600
    figures = {"rows": len(report.rows), "failed": len(report.failures), "hours": round(hours, 2)}
    print(json.dumps(figures | {"seconds": round(seconds, 2), "peak_mb": round(peak / 1e6)}))


def child(*arguments: object) -> dict[str, float]:
    output = subprocess.check_output([sys.executable, __file__, *map(str, arguments)], text=True)
    print(output, end="", flush=True)
    return json.loads(output)


def main() -> None:
    parts = {"throughput": throughput, "lines": lines, "join": join, "one-size": one_size, "one-book": one_book}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--rows", type=int, default=16, help="throughput: in the batch")
    parser.add_argument("--alone", type=int, default=2, help="throughput: rows timed one at a time")
    parser.add_argument("--codes", type=int, default=200, help="throughput: in a row; 200 are 8.5 s")
    parser.add_argument("--count", type=int, default=1000, help="lines: the smaller size")
    parser.add_argument("--words", type=int, default=1, help="lines: in each")
    parser.add_argument("--hours", type=float, default=10, help="join")
    parser.add_argument("--format", default="m4b", help="join")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[args.part](args, Path(folder))


if __name__ == "__main__":
    main()
