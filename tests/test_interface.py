"""What programs may rely on: the names that the user docs show.

`python -m tests.test_interface` prints the interface as it is. A released line of interface.txt may change or go only
with an upgrade step in CHANGELOG.md.
"""

import dataclasses
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterable
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import typer

from ttsaccel import IndexTTS, cli

HERE = Path(__file__).parent
MADE_BY_US = ("Request", "Stream", "Voice", "Speech", "Segment", "Result", "Report")  # no promise on their constructors
DEVELOPERS_PAGES = ("architecture.md", "development.md")
NAMESAKES = (
    "Engine.model",
    "Engine.scheduler",
    "IndexTTS.family",
    "Voice.source",
)  # the docs show only their last word
ALWAYS_SHOWN = ("ttsaccel ", "ttsaccel.compat.", "infer ", "render ", "GET ", "HEAD ", "POST ", "DELETE ")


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
    elif isinstance(thing, Iterable):
        yield from (f"{name} has {item}" for item in thing)
    elif not inspect.isclass(thing):
        yield name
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
    own = {field.name for field in dataclasses.fields(settings.Settings)} - {"loading", "defaults", "glossary_file"}
    yield from (f"render takes {name}" for name in {*own, *settings.LOADING, *fields.SETTINGS})
    for name, command in typer.main.get_command(cli.app).commands.items():
        for p in command.params:
            yield from (f"ttsaccel {name} {flag}" for flag in (*p.opts, *p.secondary_opts))
    for route in app.routes(Mock(), fell_back=False).routes:
        yield from (f"{method} {route.path}" for method in route.methods)
    yield from (f"POST /v1/audio/speech takes {name}" for name in schema.Body.model_fields)
    yield from (f"POST /v1/audio/speech takes extra_params.{name}" for name in schema.Extra.model_fields)


def documented_names():
    """Every name in the user docs' code."""
    pages = [page for page in HERE.parent.glob("docs/*.md") if page.name not in DEVELOPERS_PAGES]
    text = "\n".join(page.read_text("utf-8") for page in [HERE.parent / "README.md", *pages])
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    return set(re.findall(r"\w+", code))


def documented_interface():
    names = documented_names()
    for line in sorted(set(interface())):
        # An option is shown once for its keyword, flag and column, and compat's names are upstream's.
        last_word = re.match(r"(?:\w+\.)*(\w+)", line)[1]
        if line.startswith(ALWAYS_SHOWN) or (last_word in names and not line.endswith(NAMESAKES)):
            yield line


def test_the_interface_is_as_pinned():
    assert list(documented_interface()) == (HERE / "interface.txt").read_text("utf-8").splitlines()


def test_a_voice_of_format_1_opens_whole():
    tts = IndexTTS("nano", device="cpu")
    voice = tts.voice(HERE / "fixtures" / "voice-v1.voice")
    assert (voice.model, voice.clip.rate, len(voice.clip.samples)) == ("nano", 8000, 8000)
    fresh = tts.voice(voice.clip)
    assert voice.features.keys() == fresh.features.keys()
    for name, feature in fresh.features.items():
        assert voice.features[name].numpy() == pytest.approx(feature.numpy(), abs=1e-3)
    assert np.abs(tts.infer("Hello.", voice).audio).max() > 0.05


if __name__ == "__main__":
    print(*documented_interface(), sep="\n")
