"""`ttsaccel check` on the official families, which have the stages and languages that nano lacks."""

from types import SimpleNamespace

import pytest
import torch

from tests.check import BRIEF, plant
from tests.support import CPU, GPU
from ttsaccel.accel.devices import pick_precision
from ttsaccel.bench.speech import StageTimer
from ttsaccel.bench.stages import ObservedStage
from ttsaccel.check import run, speaking
from ttsaccel.check.plan import SENTENCES, plan_for
from ttsaccel.errors import InputError, UnavailableError
from ttsaccel.models.gpt import Runtime
from ttsaccel.tts.planner import Planner


def skewed_flow(family):
    def skew(name, solve, *arguments):
        return [1.05 * mel for mel in solve(*arguments)]

    family.flow = ObservedStage("flow", family.flow, skew)


@pytest.mark.slow
def test_the_flow_model_and_the_vocoder_are_timed_apart(load):
    speaker = StageTimer(load("2.5").family, Runtime(GPU, "float32"), reference_seconds=1)
    figures = speaker.speak(5, quality="fast", flow_steps=1)
    assert min(figures["flow"], figures["vocoder"]) > 0
    assert figures["flow"] + figures["vocoder"] < figures["audio"] < figures["total"]


@pytest.mark.slow
def test_a_fault_in_the_flow_model_is_named_and_the_other_stages_of_2_5_hold(small, monkeypatch, tmp_path):
    monkeypatch.setattr(run, "plan_for", lambda *_: BRIEF)
    monkeypatch.setattr(speaking, "speak_all", lambda *_: None)
    plant(monkeypatch, skewed_flow)
    runtime = Runtime(GPU, pick_precision("auto", GPU), cache_bytes=2**28)
    results = run.run_check(str(small("2.5")), None, tmp_path, runtime, None, print).results
    [failure] = results.failures
    assert (failure.stage, failure.workaround) == ("flow model", "use --precision float32")
    assert failure.value == pytest.approx(0.05, abs=0.01)
    assert {finding.stage for finding in results.findings if finding.bound} == {
        "voice encoder",
        "GPT",
        "flow model",
        "vocoder",
    }
    assert "模型" not in (tmp_path / "check.json").read_text("utf-8")


@pytest.mark.slow
def test_it_speaks_each_main_language_but_does_less_on_a_cpu(small):
    card = torch.device("cuda")
    assert list(plan_for(Planner(small("1.5")), CPU).sentences) == ["en", "zh"]
    assert list(plan_for(Planner(small("2.5")), card).sentences) == ["en", "zh", "ja", "es", "ar"]
    assert plan_for(Planner(small("2.5")), CPU).sentences == {"en": SENTENCES["en"][:1]}


@pytest.mark.parametrize("error", [UnavailableError("It needs fugashi."), InputError("This model cannot say it.")])
def test_a_language_without_its_package_or_its_tokens_is_skipped_with_a_note(error):
    def preview(text, lang):
        if lang == "ja":
            raise error

    notes = []
    plan = SimpleNamespace(sentences={"ja": ["あ"], "en": ["a"]})
    spoken = speaking.speakable(SimpleNamespace(preview=preview), plan, SimpleNamespace(note=notes.append))
    assert spoken == [("en", "a")]
    assert notes == [f"The sentences in ja are skipped. {error}"]
