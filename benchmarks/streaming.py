"""How far a stream is from `infer`: python benchmarks/streaming.py MODEL [--voice CLIP] [--codes N]"""

import argparse
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ttsaccel import IndexTTS
from ttsaccel.tts.nets.features import slaney_mel

TEXT = "The garden gate was left open again, and the geese got out and walked all the way to the river."


def distances(audio: np.ndarray, reference: np.ndarray) -> str:
    mels = [slaney_mel(torch.tensor(samples)) for samples in (audio, reference)]
    decibels = float((mels[0] - mels[1]).abs().mean()) * 20 / np.log(10)
    return f"waveform {np.linalg.norm(audio - reference) / np.linalg.norm(reference):.1e}, mel {decibels:.3f} dB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--voice")
    parser.add_argument("--codes", type=int, help="decode just this many, for weights that stop at random")
    parser.add_argument("--precision", default="float32")
    given = parser.parse_args()
    warnings.filterwarnings("ignore", ".*was cut off")
    tts = IndexTTS(given.model, precision=given.precision)
    if given.codes and (engine := tts.engine):
        submit = engine.submit
        vars(engine)["submit"] = lambda prompt, sampling: submit(prompt, replace(sampling, min_new_tokens=given.codes))
    # Greedy, so that another seed changes only the noise in rendering.
    options: dict[str, Any] = {"do_sample": False, "num_beams": 1, "max_mel_tokens": given.codes}
    whole, other = (tts.infer(TEXT, given.voice, seed=seed, **options) for seed in (0, 1))
    chunks = [chunk.audio for chunk in tts.stream(TEXT, given.voice, seed=0, **options)]
    print(f"Model {tts.model}, {whole.duration:.1f} s in {len(chunks)} chunks")
    print("Streamed:", distances(np.concatenate(chunks), whole.audio))
    print("Unstreamed with another seed:", distances(other.audio, whole.audio))


if __name__ == "__main__":
    main()
