"""What programs may rely on. Lines may be added to interface.txt; none that was released may change or go.

`python -m tests.test_interface` prints the interface as it is.
"""

import dataclasses
import importlib
import inspect
import pkgutil
from pathlib import Path

import numpy as np
import pytest
import typer

from ttsaccel import IndexTTS, cli

HERE = Path(__file__).parent
MADE_BY_US = ("Request", "Stream", "Voice", "Speech", "Segment", "Result", "Report")  # no promise on their constructors

# The example of a new model family, exactly as the first release's docs/engine.md gave it.
TONES = """
import torch
from ttsaccel.tts.gpt import Runtime
from ttsaccel.tts.nano.model import Nano
from ttsaccel.tts.synthesis import speak
from ttsaccel.tts.utterance import Utterance


class Tones(Nano):
    name, lookahead = "tones", 0

    def parts(self, take):
        played = 0
        while True:
            new, played = torch.tensor(take.codes[played:]), len(take.codes)
            yield 0.2 * torch.sin((200 + new[:, None]) * torch.arange(1024) / 3500).flatten()


family = Tones(Runtime(torch.device("cpu"), "int8"))
script = family.text.script("Hello.", "en", normalize=True, limit=120)
utterance = Utterance(family, family.defaults, script, voice={"conditioning": torch.zeros(2, 192)})
utterance.condition("Hello.")
[speech] = speak(family, [utterance])
assert (speech.model, len(speech.audio)) == ("tones", 1024 * len(speech.segments[0].codes))
"""


def parameters(name, function):
    yield f"{name}()"
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, p in enumerate(listed):
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL):
            default = "" if p.default is p.empty else f"={p.default!r}"
            yield f"{name}({'*' if p.kind is p.KEYWORD_ONLY else place}: {p.name}{default})"


def members(name, thing):
    if inspect.isfunction(thing):
        yield from parameters(name, thing)
    elif not inspect.isclass(thing):
        yield from (f"{name} has {item}" for item in thing)
    elif issubclass(thing, Exception):
        yield from (f"{name} is {base.__name__}" for base in thing.__mro__[1:-2])
        yield f"{name} exits with {thing.exit_code}"
    else:
        if thing.__name__ not in MADE_BY_US:
            yield from parameters(name, thing)
        if dataclasses.is_dataclass(thing):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(thing) if field.name[0] != "_")
        for attribute, value in inspect.getmembers(thing):
            if attribute[0] == "_" or issubclass(thing, tuple):
                continue
            if isinstance(value, property):
                yield f"{name}.{attribute}"
            elif inspect.isroutine(value):
                yield from parameters(f"{name}.{attribute}", value)


def interface():
    from ttsaccel.batch import settings
    from ttsaccel.batch.readers import fields
    from ttsaccel.options import Options
    from ttsaccel.server import app, schema

    for module in map(importlib.import_module, ("ttsaccel", "ttsaccel.accel", "ttsaccel.batch")):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for name in ("infer.IndexTTS", "infer_v2.IndexTTS2", "infer_v2_5.IndexTTS2"):
        yield from members(f"ttsaccel.compat.{name}", pkgutil.resolve_name(f"ttsaccel.compat.{name}"))
    tts = IndexTTS("nano", device="cpu")
    for name, instance in (("IndexTTS", tts), ("accel.Engine", tts.engine), ("Stream", tts.stream("Hi."))):
        yield from (f"ttsaccel.{name}.{attribute}" for attribute in vars(instance) if attribute[0] != "_")
    yield from (f"infer takes {name}={value!r}" for name, value in dataclasses.asdict(Options()).items())
    own = {field.name for field in dataclasses.fields(settings.Settings)} - {"loading", "defaults"}
    yield from (f"render takes {name}" for name in {*own, *settings.LOADING, *fields.SETTINGS})
    for name, command in typer.main.get_command(cli.app).commands.items():
        for p in command.params:
            yield from (f"ttsaccel {name} {flag}" for flag in (*p.opts, *p.secondary_opts))
    for route in app.routes(None, None, None, None).routes:
        yield from (f"{method} {route.path}" for method in route.methods)
    yield from (f"POST /v1/audio/speech takes {name}" for name in schema.Body.model_fields)
    yield from (f"POST /v1/audio/speech takes extra_params.{name}" for name in schema.Extra.model_fields)


def test_the_interface_is_as_pinned():
    assert sorted(set(interface())) == (HERE / "interface.txt").read_text("utf-8").splitlines()


def test_a_voice_of_format_1_opens_whole():
    tts = IndexTTS("nano", device="cpu")
    voice = tts.voice(HERE / "fixtures" / "voice-v1.voice")
    assert (voice.model, voice.clip.rate, len(voice.clip.samples)) == ("nano", 8000, 8000)
    fresh = tts.voice(voice.clip)
    assert voice.features.keys() == fresh.features.keys()
    for name, feature in fresh.features.items():
        assert voice.features[name].numpy() == pytest.approx(feature.numpy(), abs=1e-3)
    assert np.abs(tts.infer("Hello.", voice).audio).max() > 0.05


def test_the_released_example_of_a_model_family_runs():
    names = {}
    exec(TONES, names)
    assert np.abs(names["speech"].audio).max() > 0.05


if __name__ == "__main__":
    print(*sorted(set(interface())), sep="\n")
