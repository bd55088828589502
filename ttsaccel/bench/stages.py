"""The stages of a loaded model: their precisions and kernels, and a way to observe their calls."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from ttsaccel.bench.timing import TimedSpeech, now, time_speech
from ttsaccel.models.family import Family
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.cpu_audio import wants_int16
from ttsaccel.models.indextts.shared import audio_dtype
from ttsaccel.tts.speech import Speech
from ttsaccel.tts.utterance import Timings

SENTENCE = "The garden gate was left open again, and the geese got out. "  # about 4 s
LABELS = {"voice": "voice encoder", "gpt": "GPT", "flow": "flow model", "vocoder": "vocoder"}
Observer = Callable[..., Any]  # is given a stage's name, its function and that function's arguments, and calls it


def audio_stages(family: Family) -> dict[str, Any]:
    """The flow model, if the family has one, and the vocoder, by their attributes' names."""
    return {name: getattr(family, name) for name in ("flow", "vocoder") if hasattr(family, name)}


def entry_point(stage: Any) -> Callable[..., Any]:
    """The function that runs an audio stage. Calling nano's vocoder gives frames, and its `speak` gives samples."""
    return getattr(stage, "speak", stage)


def kernels_of(stage: Any) -> str:
    """What runs an audio stage. nano's vocoder has no kernels of its own."""
    return getattr(stage, "kernels", "torch")


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def precisions(family: Family, runtime: Runtime) -> dict[str, str]:
    """Name the type in which each stage multiplies.

    Args:
        family: A loaded model.
        runtime: What it was loaded with.

    Returns:
        A type's name for "voice", "gpt", "vocoder" and, if the model has it, "flow".
    """
    if family.name == "nano":  # all but its GPT is too small to leave the CPU
        return {"voice": "float32", "gpt": runtime.precision, "vocoder": "float32"}
    packs_voice = family.name != "1.5" and runtime.device.type == "cpu" and wants_int16(runtime)
    found = {"voice": "int16" if packs_voice else type_name(runtime.dtype), "gpt": runtime.precision}
    for name, stage in audio_stages(family).items():
        found[name] = "int16" if "int16" in kernels_of(stage) else type_name(audio_dtype(runtime))
    return found


def overall_precision(by_stage: dict[str, str]) -> str:
    """From the result of `precisions`, the types between text and sound, such as "int8+int16"."""
    types = [precision for stage, precision in by_stage.items() if stage != "voice"]
    return "+".join(dict.fromkeys(types))


class ObservedStage:
    """Stands in for an audio stage, and passes its calls through an observer."""

    def __init__(self, name: str, stage: Any, observer: Observer) -> None:
        self._stage = stage
        self.speak = functools.partial(observer, name, entry_point(stage))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.speak(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stage, name)


@contextmanager
def observing(family: Family, observer: Observer) -> Iterator[None]:
    """Pass each call of the flow model and the vocoder through `observer`, on whichever thread renders."""
    stages = audio_stages(family)
    for name, stage in stages.items():
        setattr(family, name, ObservedStage(name, stage, observer))
    try:
        yield
    finally:
        for name, stage in stages.items():
            setattr(family, name, stage)


def time_stages(family: Family, speak: Callable[[], Speech]) -> TimedSpeech:
    """Time one request, with the flow model and the vocoder apart.

    It waits for the whole device around each of the two, so nothing else may be decoding.

    Args:
        family: The model that will speak.
        speak: Makes the request.

    Returns:
        The timed speech. Its `timings` also hold "vocoder" and "flow", which are parts of "audio".
    """
    timings = Timings()

    def timed(name: str, run: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        now(family.device)
        with timings.of(name):
            result = run(*arguments, **keywords)
            now(family.device)
        return result

    with observing(family, timed):
        whole = time_speech(lambda: [speak()])
    return replace(whole, speech=replace(whole.speech, timings=whole.speech.timings | timings))


def describe_timings(timings: dict[str, float]) -> str:
    """The seconds of each stage, on one line. Where "audio" was timed in parts, they stand in for it."""
    shown = [name for name in timings if name != "audio" or "vocoder" not in timings]
    return ", ".join(f"{name} {timings[name]:.3f} s" for name in shown)
