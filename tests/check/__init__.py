"""Helpers for the tests of `ttsaccel check`."""

from ttsaccel.check import run
from ttsaccel.check.plan import CheckPlan

BRIEF = CheckPlan(sentences={"en": ["Hello."]}, longest_seconds=0.3, gpt_seconds=1, audio_seconds=0.3, flow_steps=2)


def plant(monkeypatch, fault):
    """Calls `fault(family)` on the model under test, and leaves the copies that judge it sound."""
    load = run.load

    def spoiled(model, runtime):
        tts = load(model, runtime)
        if runtime.accel:
            fault(tts.family)
        return tts

    monkeypatch.setattr(run, "load", spoiled)


def spoil(owner, name, change):
    """Passes each result of a method through `change`."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **keywords: change(original(*arguments, **keywords)))
