"""Runs the stages that the work folder lacks, then writes nano into the package."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import soundfile
import torch
from safetensors.torch import save_file

from training import clips, lexicon, speller, train_gpt, units, vocoder
from training.teacher import VOICES, Teacher
from ttsaccel.models.nano.phones import DATA, tokens_of
from ttsaccel.models.nano.timbre import RATE
from ttsaccel.tts.voice_cache import BUILT_IN

VOICE_TEXT = "the morning sun rose over the quiet valley, and we walked down to the river to watch the boats go by."


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("work", type=Path, help="folder for each stage's result")
    parser.add_argument("--only", help="run just this stage and those it needs")
    parser.add_argument("--cmudict", type=Path, help="a cmudict.dict to pack first")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    if args.cmudict:
        lexicon.pack(args.cmudict)

    @functools.cache
    def result(name: str) -> Any:
        path = args.work / f"{name}.pt"
        if not path.exists():
            torch.manual_seed(0)
            torch.save(stages[name](), path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
        return torch.load(path, weights_only=True)

    def recorded() -> list[clips.Clip]:
        return [clip for voice in VOICES for clip in result(voice)]

    stages: dict[str, Callable[[], Any]] = {
        VOICES[0]: lambda: clips.record(0, 1800),
        VOICES[1]: lambda: clips.record(1, 1800),
        "units": lambda: units.train(recorded()),
        "speller": lambda: speller.train(5000),
        "vocoder": lambda: vocoder.train(recorded(), units.Units.restore(result("units")), 6000),
        "gpt": lambda: train_gpt.train(recorded(), units.Units.restore(result("units")), 7000),
    }
    if args.only:
        if args.only not in stages:
            parser.error(f"--only takes one of: {', '.join(stages)}")
        result(args.only)
        return
    for name in ("speller", "vocoder", "gpt"):
        weights = {key: tensor.half().contiguous() for key, tensor in result(name).items()}
        save_file(weights, DATA / f"{name}.safetensors")
    for path, voice in zip(BUILT_IN.values(), VOICES, strict=True):
        audio, _ = Teacher(voice).speak(tokens_of(VOICE_TEXT))
        soundfile.write(path, audio, RATE)


if __name__ == "__main__":
    main()
