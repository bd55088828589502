"""`ttsaccel check` on nano: its verdicts, its files and its exit codes."""

import base64
import getpass
import io
import json
import os
import re
import shutil
import sys
import warnings
import wave
import weakref
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from tests.check import BRIEF, plant, spoil
from tests.support import pretrained
from ttsaccel import cli
from ttsaccel.check import listening, run, speaking
from ttsaccel.check.plan import SENTENCES
from ttsaccel.errors import FallbackWarning
from ttsaccel.models import loader
from ttsaccel.models.indextts.folder import warn_of_unused_tuning
from ttsaccel.tts.voice_cache import BUILT_IN

MODES = ["exact", "fast", "streamed", "accel=False"]


@pytest.fixture
def check(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def check(*arguments, plan=BRIEF):
        if plan:
            monkeypatch.setattr(run, "plan_for", lambda *_: plan)
        monkeypatch.setattr(sys, "argv", ["ttsaccel", "check", "-m", "nano", "--device", "cpu", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, "".join(capsys.readouterr())

    return check


def saved(folder="ttsaccel-check"):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(Path(folder, "check.json").read_text("utf-8"), parse_constant=refuse)


def failures():
    return [finding for finding in saved()["findings"] if not finding["passed"]]


@pytest.mark.slow
def test_nano_passes_with_one_copy_in_memory_at_a_time(check, monkeypatch):
    copies = []
    load = loader.load

    def counted(*arguments):
        assert all(copy() is None for copy in copies)
        family = load(*arguments)
        copies.append(weakref.ref(family))
        return family

    monkeypatch.setattr(loader, "load", counted)
    monkeypatch.setattr(listening, "Transcriber", None)  # without --verify, nothing may ask for Whisper
    code, output = check(plan=None)
    assert (code, len(copies)) == (0, 3), output
    report = saved()
    assert report["status"] == "passed"
    measured = {finding["subject"]: finding["value"] for finding in report["findings"] if finding["stage"] == "GPT"}
    assert 0 < measured["KL divergence, int8 against float32"] < 0.01
    assert [(example["mode"], example["text"]) for example in report["examples"]] == [
        (mode, text) for mode in MODES for text in SENTENCES["en"]
    ]
    assert {"gpt", "vocoder"} < report["examples"][0]["stage_seconds"].keys()
    assert "times as fast as accel=False, exact, int8+float32 against float32" in report["figures"]
    assert "seconds to first audio, streamed" in report["figures"]

    page = Path("ttsaccel-check/check.html").read_text("utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == len(report["examples"])
    with wave.open(io.BytesIO(base64.b64decode(sources[0].removeprefix("data:audio/wav;base64,")))) as file:
        assert file.getnframes() / file.getframerate() == report["examples"][0]["seconds_of_speech"]


def skewed_voice(family):
    spoil(family, "encode_voice", lambda features: features | {"timbre": 1.02 * features["timbre"]})


def skewed_layer(family):
    family.gpt.engine.model.layers[2].project.weight.mul_(0.7)


def skewed_head(family):
    family.gpt.engine.model.head.weight.mul_(1.2)


def skewed_vocoder(family):
    spoil(family.vocoder, "speak", lambda samples: 1.02 * samples)


def wrong_kernel(family):
    spoil(family.gpt.engine.model, "prefill", lambda hidden: 1.1 * hidden)


def wrong_vocoder_kernel(family):
    family.vocoder.kernels = "planted"
    family.vocoder.self_check = lambda: 1 / 0


def fallback(family):
    warnings.warn(FallbackWarning("triton", "Planted."), stacklevel=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "stage", "subject", "setting"),
    [
        (skewed_voice, "voice encoder", "relative error", "--no-accel"),
        (skewed_layer, "GPT", "KL divergence", "--no-accel"),
        (skewed_head, "GPT", "log-probability error", "--no-accel"),
        (skewed_vocoder, "vocoder", "relative error", "--no-accel"),
        (wrong_kernel, "GPT", "self-check", "--backend torch"),
        (wrong_vocoder_kernel, "vocoder", "self-check", "--backend torch"),
        (fallback, "kernels", "start-up", "--backend torch"),
    ],
)
def test_a_planted_fault_is_named_and_no_other_stage_is(check, monkeypatch, fault, stage, subject, setting):
    plant(monkeypatch, torch.inference_mode()(fault))
    code, output = check("--precision", "float32")
    assert (code, saved()["status"]) == (4, "failed")
    assert {finding["stage"] for finding in failures()} == {stage}
    assert re.search(f"The check failed.*\n  {stage}, {subject}.*use {setting}", output)


@pytest.mark.slow
def test_nan_fails_and_the_json_stays_valid(check, monkeypatch):
    plant(monkeypatch, lambda family: spoil(family.vocoder, "speak", lambda samples: samples * torch.nan))
    code, _ = check()
    [measured] = [finding for finding in failures() if finding["bound"]]
    assert (code, measured["stage"], measured["value"]) == (4, "vocoder", None)
    assert measured["workaround"] == "use --precision float32"
    assert [example["mode"] for example in saved()["examples"]] == ["accel=False"]


def test_a_stop_keeps_what_was_found_and_names_no_path(check, monkeypatch, tmp_path):
    clip = tmp_path / "Jane van Doe" / "secret take.wav"
    clip.parent.mkdir()
    shutil.copy(BUILT_IN["alto"], clip)
    monkeypatch.setattr(getpass, "getuser", lambda: "jdoe")

    def leak():
        raise OSError(f"<b>jdoe cannot read {clip} or C:\\Users\\Jane\\kernel.py in {Path.home()}")

    def interrupt(*_):
        raise KeyboardInterrupt

    plant(monkeypatch, lambda family: vars(family.vocoder).update(kernels="planted", self_check=leak))
    monkeypatch.setattr(speaking, "speak_all", interrupt)
    monkeypatch.setattr("ttsaccel.accel.selfcheck.check", lambda runner: None)
    code, output = check("--precision", "float32", "-v", clip)
    assert code == 130
    assert str(clip) in output
    assert saved()["status"] == "unfinished"
    assert failures()[0]["detail"] == "OSError: <b><user> cannot read <path> or <path> in <path>"
    for name in ("check.json", "check.html"):
        assert not re.search(f"Jane|secret|jdoe|{tmp_path.name}", Path("ttsaccel-check", name).read_text("utf-8"))
    assert "<b>" not in Path("ttsaccel-check/check.html").read_text("utf-8")


@pytest.mark.filterwarnings("default")
def test_the_warnings_about_a_fine_tune_name_nobody_in_the_report(check, monkeypatch, tmp_path):
    adapter = tmp_path / "Jane O'Doe takes"
    adapter.mkdir()
    (adapter / "adapter_config.json").touch()
    speakers = ["mean_condition_Jane (soft)", "mean_condition_Doe"]
    gpt = SimpleNamespace(path=tmp_path / "Jane Doe.pth", tensors=speakers)
    monkeypatch.setattr(run, "check_model", lambda *_: warn_of_unused_tuning(tmp_path, gpt))
    _, output = check()
    assert str(adapter) in output
    assert "(Jane (soft), Doe)" in output
    adapter_note, speakers_note = saved()["notes"]
    assert adapter_note.startswith("The LoRA adapter in <path> is not applied: only <path> is loaded.")
    assert speakers_note.startswith("The speakers stored in <path> as mean_condition_* (<speakers>) go unused.")
    for name in ("check.json", "check.html"):
        assert not re.search("Jane|Doe", Path("ttsaccel-check", name).read_text("utf-8"))


def test_no_report_is_overwritten(check, monkeypatch, tmp_path):
    monkeypatch.setattr(run, "check_model", lambda *_: None)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    assert [check()[0], check()[0], check("-o", "~/mine")[0]] == [0, 0, 0]
    assert sorted(os.listdir()) == ["mine", "ttsaccel-check", "ttsaccel-check-2"]
    Path("mine/check.json").write_text("kept")
    code, output = check("-o", "mine")
    assert (code, Path("mine/check.json").read_text()) == (1, "kept")
    assert "holds a report already" in output


@pytest.mark.parametrize(
    ("arguments", "expected", "cause"),
    [
        (["-v", "absent.wav"], 2, "no voice file"),
        (["-m", "absent"], 2, "no model"),
        (["--backend", "tritn"], 1, "backend must be"),
        (["--backend", "numba", "--precision", "float32"], 3, "int8 on a CPU only"),
        (["--verify-model", "x"], 1, "needs --verify"),
    ],
)
def test_bad_input_is_no_verdict_and_leaves_nothing(check, arguments, expected, cause):
    code, output = check(*arguments)
    assert code == expected
    assert cause in output
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("text", "heard", "lang", "rate"),
    [
        ("Close the window, please.", " close the Window please", "en", 0),
        ("Close the window, please.", "Close a window", "en", 0.5),
        ("Close it.", "Do close it now, yes", "en", 1.5),
        ("Close it.", "", "en", 1),
        ("窓を閉めて。", "窓を開けて", "ja", 0.4),
    ],
)
def test_error_rates(text, heard, lang, rate):
    assert listening.error_rate(text, heard, lang) == rate


@pytest.mark.slow
def test_whisper_names_the_mode_that_sounds_wrong(check, monkeypatch):
    from transformers import WhisperProcessor

    pretrained(WhisperProcessor.from_pretrained, "openai/whisper-tiny")

    def garble_fast(family):
        render = family.render
        family.render = lambda example: render(example)[: 4000 if example.options.quality == "fast" else None]

    plant(monkeypatch, garble_fast)
    plan = replace(BRIEF, sentences={"en": SENTENCES["en"][:1]}, longest_seconds=10)
    code, output = check("--verify", "--verify-model", "openai/whisper-tiny", plan=plan)
    [failure] = failures()
    assert (code, failure["subject"], failure["workaround"]) == (4, "mean error rate, fast", "use --quality exact")
    assert saved()["examples"][0]["error_rate"] < 0.3, output
