"""How far a stream is from `infer`, or with --time what a stream and quality="fast" cost beside it.

python benchmarks/streaming.py MODEL [--voice CLIP] [--codes N]
python benchmarks/streaming.py 2.5 --time [--seconds 8] [--reference 8] [--rounds 3]
"""

import argparse
import statistics
import time
import warnings
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from ttsaccel import IndexTTS, Voice
from ttsaccel.models import loader
from ttsaccel.models.indextts import flow_prompt
from ttsaccel.models.indextts.nets.features import slaney_mel
from ttsaccel.models.indextts.stand_in import RandomModelFiles

TEXT = "The garden gate was left open again, and the geese got out and walked all the way to the river."


def distances(audio: np.ndarray, reference: np.ndarray) -> str:
    mel_error = slaney_mel(torch.tensor(audio)) - slaney_mel(torch.tensor(reference))
    decibels = float(mel_error.abs().mean()) * 20 / np.log(10)
    waveform_error = np.linalg.norm(audio - reference) / np.linalg.norm(reference)
    return f"waveform {waveform_error:.1e}, mel {decibels:.3f} dB"


def measure_distance(given: argparse.Namespace) -> None:
    tts = IndexTTS(given.model, precision=given.precision or "float32")
    engine = tts.engine
    if given.codes and engine is not None:
        submit = engine.submit
        vars(engine)["submit"] = lambda prompt, sampling: submit(prompt, replace(sampling, min_new_tokens=given.codes))
    # Greedy, so that another seed changes only the noise in rendering.
    options: dict[str, Any] = {"do_sample": False, "num_beams": 1, "max_mel_tokens": given.codes}
    whole = tts.infer(TEXT, given.voice, seed=0, **options)
    other = tts.infer(TEXT, given.voice, seed=1, **options)
    chunks = [chunk.audio for chunk in tts.stream(TEXT, given.voice, seed=0, **options)]
    print(f"Model {tts.model}, {whole.duration:.1f} s in {len(chunks)} chunks")
    print("Streamed:", distances(np.concatenate(chunks), whole.audio))
    print("Unstreamed with another seed:", distances(other.audio, whole.audio))


def reference_clip(seconds: float, rate: int) -> tuple[np.ndarray, int]:
    """Noise with pauses 4 s apart, which gives quality="fast" its longest prompt."""
    samples = np.random.default_rng(0).normal(0, 0.1, round(seconds * rate)).astype(np.float32)
    for start in range(0, len(samples), 4 * rate):
        samples[start : start + rate // 8] = 0
    return samples, rate


def timed(tts: IndexTTS, voice: Voice, streamed: bool, **options: Any) -> tuple[float, float]:
    """Returns the seconds in all, and those in the flow model and the vocoder."""
    start = time.perf_counter()
    if streamed:
        *_, speech = tts.stream(TEXT, voice, seed=0, **options)
    else:
        speech = tts.infer(TEXT, voice, seed=0, **options)
    return time.perf_counter() - start, speech.timings["audio"]


def measure_time(given: argparse.Namespace) -> None:
    with patch.object(loader, "load", lambda _, runtime: loader.build(RandomModelFiles(given.model), runtime)):
        tts = IndexTTS(precision=given.precision or "auto")
    voice = tts.voice(reference_clip(given.reference, tts.sample_rate))
    codes = round(given.seconds * tts.family.codes_per_second)  # these weights never stop by themselves
    span = flow_prompt.short_span(voice.features["mel"])
    print(f"Model {tts.model} at full size with random weights, on {tts.device} in {tts.precision}")
    print(f"{given.seconds:g} s of speech, a {given.reference:g} s reference, medians of {given.rounds} rounds")
    print(f"The fast prompt is {(span.stop - span.start) * 256 / tts.sample_rate:.2f} s long", flush=True)

    cases = [(streamed, quality) for quality in ("exact", "fast") for streamed in (False, True)]
    for streamed, quality in cases:  # compiles the kernels, and on a GPU captures these lengths' graphs
        timed(tts, voice, streamed, quality=quality, max_mel_tokens=codes, flow_steps=1)
    runs: dict[tuple[bool, str], list[tuple[float, float]]] = {case: [] for case in cases}
    for _ in range(given.rounds):  # in turn, so that a drift in the machine's speed meets all alike
        for streamed, quality in cases:
            runs[streamed, quality].append(timed(tts, voice, streamed, quality=quality, max_mel_tokens=codes))

    medians = {case: [statistics.median(column) for column in zip(*runs[case], strict=True)] for case in cases}
    usual_total, usual_audio = medians[False, "exact"]
    for (streamed, quality), (total, audio) in medians.items():
        name = f"{'stream' if streamed else 'infer'}, {quality}"
        print(
            f"{name:14} total {total:6.2f} s ({total / usual_total:.2f} of exact infer), "
            f"audio {audio:6.2f} s ({audio / usual_audio:.2f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--precision", help="by default float32, or auto with --time")
    distance = parser.add_argument_group("distance")
    distance.add_argument("--voice")
    distance.add_argument("--codes", type=int, help="decode just this many, for weights that stop at random")
    timing = parser.add_argument_group("timing")
    timing.add_argument("--time", action="store_true", help="of 2 or 2.5 at full size, with random weights")
    timing.add_argument("--seconds", type=float, default=8, help="of speech, in one segment")
    timing.add_argument("--reference", type=float, default=8, help="the clip's length in seconds")
    timing.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    if given.time and (given.model not in ("2", "2.5") or given.voice or given.codes):
        parser.error("--time takes model 2 or 2.5, and neither --voice nor --codes")
    warnings.filterwarnings("ignore", ".*was cut off")
    if given.time:
        measure_time(given)
    else:
        measure_distance(given)


if __name__ == "__main__":
    main()
