"""That the benchmark measures the right things. No test asserts a speed."""

import json
import os
import subprocess
import sys
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from tests.models.indextts import folders
from tests.support import CPU, models, pretrained
from ttsaccel import cli
from ttsaccel.accel import Decoder, Engine
from ttsaccel.bench import run, speech, stages, steps, timing
from ttsaccel.cli.bench import bench, table
from ttsaccel.cli.doctor import doctor
from ttsaccel.errors import InputError
from ttsaccel.models import loader
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts import flow_family, stand_in, v1
from ttsaccel.models.indextts.config import Config
from ttsaccel.models.nano.model import Nano


@pytest.mark.slow
def test_every_figure_is_reported():
    command = [
        sys.executable,
        "-m",
        "ttsaccel",
        "bench",
        "--model",
        "nano",
        "--rounds",
        "1",
        "--json",
        "--device",
        "cpu",
    ]
    report = json.loads(subprocess.check_output(command))
    rows = {row["name"].split(", context")[0]: row["values"] for row in report["rows"]}
    raced = [
        *(f"step, {name}" for name in steps.BATCHES),
        "prefill, 80 vectors",
        "voice",
        "gpt",
        "vocoder",
        "total",
        "real-time factor",
        "first audio",
    ]
    assert all(rows[name].keys() == {"engine", "accel=False"} for name in raced)
    assert {"best read bandwidth", "share of it at 1 row"} < rows.keys()
    assert sys.platform == "win32" or "peak memory" in rows
    assert all(value > 0 for values in rows.values() for value in values.values())
    assert rows["total"]["engine"] >= rows["gpt"]["engine"] + rows["vocoder"]["engine"]
    precisions = {row["name"]: row["precisions"] for row in report["rows"]}
    assert precisions["total"] == {"engine": "int8+float32", "accel=False": "float32"}
    assert precisions["prefill, 80 vectors"] == {"engine": "int8", "accel=False": "float32"}


def test_contestants_take_turns_and_the_median_counts():
    order = []
    times = iter([1, 10, 9, 30, 2, 20])
    contestants = {name: lambda name=name: order.append(name) or {"ms": next(times)} for name in "ab"}
    assert timing.by_turns(contestants, 3) == {"a": {"ms": 2}, "b": {"ms": 20}}
    assert order == list("ababab")


def test_the_ratio_is_against_the_fastest_rival():
    row = {"name": "step", "unit": "ms", "values": {"engine": 2, "slow": 10, "fast": 5}}
    assert table([row], ["slow", "fast"]).splitlines()[-1].split("|")[-2].strip() == "2.5x"


def test_every_ratio_names_both_precisions():
    values = {"engine": 4, "engine, fast": 2, "slow": 10}
    row = {"name": "total", "unit": "s", "values": values, "precisions": {"engine": "int8", "slow": "float32"}}
    assert "| 2.5x, fast 5.0x (int8 against float32) |" in table([row], ["slow"])


@pytest.mark.parametrize("on_cpu", [True, False])
@pytest.mark.parametrize("rounds", [1, 2, 3, 9])
def test_rounds_differ_in_length_around_the_one_asked_for(rounds, on_cpu):
    lengths = speech.round_lengths(300, 800, rounds, on_cpu)
    assert len({*lengths, *(length + 1 for length in lengths)}) == 2 * rounds
    assert sum(lengths) / rounds == pytest.approx(300, abs=1)
    assert max(speech.round_lengths(500, 511, rounds, on_cpu)) + 1 < 511


def test_no_model_is_timed_at_a_length_that_it_has_spoken(monkeypatch):
    spoken = []

    def speak(self, codes, **settings):
        spoken.append((self.precisions["gpt"], codes, settings.get("quality")))
        return {"total": 1}

    monkeypatch.setattr(speech.StageTimer, "speak", speak)
    monkeypatch.setattr(speech.StageTimer, "start_stream", lambda *_, **__: {"first audio": 1})
    workload = speech.Workload(seconds=4, reference_seconds=2, rounds=3, quality="fast")
    rows = list(speech.whole_model(Nano, Runtime(CPU, "int8", backend="torch"), workload))
    assert len({call[:2] for call in spoken}) == len(spoken) == 2 + 3 * 3
    assert [call[2] for call in spoken[2:5]] == [None, "fast", None]
    assert list(rows[-1].values) == ["engine", "engine, fast", "accel=False"]


def test_the_reference_has_the_length_asked_for():
    runtime = Runtime(CPU, "float32")
    timer = speech.StageTimer(Nano(runtime), runtime, reference_seconds=9)
    assert len(timer.clip.samples) == 9 * timer.clip.rate
    assert timer.speak(8).keys() == {"gpt", "vocoder", "audio", "total", "real-time factor"}
    assert not isinstance(timer.family.vocoder, stages.ObservedStage)


def test_rows_are_shown_and_saved_before_a_stop(monkeypatch, capsys, tmp_path):
    def stopped(*_):
        yield run.Measurement("voice", "s", {"engine": 0.5})
        raise KeyboardInterrupt

    monkeypatch.setattr(speech, "whole_model", stopped)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        bench(model="nano", device="cpu", output=Path("~/rows.json"))
    assert "voice: engine 0.5 s" in capsys.readouterr().err
    assert json.loads((tmp_path / "rows.json").read_text())["rows"][0]["values"] == {"engine": 0.5}


@pytest.mark.parametrize("settings", [{"quality": "fast"}, {"reference_seconds": 3}, {"seconds": 3}])
def test_settings_of_speech_are_refused_for_the_gpt_alone(settings):
    with pytest.raises(InputError, match="does not apply to --only gpt"):
        bench(only="gpt", **settings)


@pytest.mark.parametrize("burst", [1, 8])
def test_the_cache_is_sized_from_the_batch(burst):
    decoder = replace(Decoder.from_transformers(models.tiny()), stop_id=None)
    batch = steps.DecodeCase(torch.randn(5, 20, 48), 1, 2)
    wanted = steps.cache_bytes(decoder, batch, torch.float32, 16, burst)
    for size, fits in ((wanted, True), (wanted // 2, False)):
        engine = Engine(decoder, device=CPU, precision="float32", cache_bytes=size)
        engine.scheduler.runner.burst = burst
        assert wanted % engine.scheduler.runner.page_bytes == 0
        assert bool(steps.engine_step(engine, batch)) == fits


def test_a_skipped_row_says_why(monkeypatch):
    monkeypatch.setattr(run, "step_batches", lambda *_: {"8 rows": steps.DecodeCase(torch.randn(8, 10, 48), 1, 2)})
    monkeypatch.setattr(run, "cache_budget", lambda *_: 2**16)
    decoder = replace(Decoder.from_transformers(models.tiny()), penalised_ids=(1,), position_offset=0)
    row = next(run.gpt_alone(decoder, Runtime(CPU, "float32"), 1))
    assert list(row.values) == ["accel=False"]
    assert "engine was skipped: the device has too little free memory" in table([asdict(row)], ["accel=False"])


def test_doctor_names_the_audio_kernels_and_a_broken_wetext(monkeypatch, capsys):
    monkeypatch.setattr("ttsaccel.models.nano.vocoder.NanoVocoder.kernels", "planted kernels", raising=False)
    monkeypatch.setattr("ttsaccel.text.normalize.numbers.wetext_obstacle", lambda: "a planted obstacle")
    doctor(device="cpu", precision="float32")
    report = dict(map(str.strip, line.split(":", 1)) for line in capsys.readouterr().out.splitlines())
    assert report["vocoder"] == "planted kernels"
    assert "a planted obstacle" in report["wetext"]
    assert "vocoder" in report["second run"]


def test_windows_does_not_expand_quoted_text(monkeypatch, capsys, tmp_path):
    import typer.core

    class Windows:
        name = "nt"

        def __getattr__(self, name):
            return getattr(os, name)

    (tmp_path / "Whatx").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(typer.core, "os", Windows())
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    monkeypatch.setattr(sys, "argv", ["ttsaccel", "preview", "What?", "--model", "nano"])
    with pytest.raises(SystemExit):
        cli.main()
    assert "what?" in capsys.readouterr().out.lower()


def test_timed_steps_run_the_whole_batch(monkeypatch):
    decoder = replace(Decoder.from_transformers(models.tiny()), stop_id=None)
    engine = Engine(decoder, device=CPU)
    sizes = []
    clock = []
    step = engine.scheduler.runner.step
    monkeypatch.setattr(engine.scheduler.runner, "step", lambda shape: sizes.append(shape.rows) or step(shape))
    monkeypatch.setattr(steps, "now", lambda device: clock.append(len(sizes)) or len(sizes))
    assert steps.engine_step(engine, steps.DecodeCase(torch.randn(4, 10, 48), 3, 7)) == {"ms": 1000}
    assert sizes[clock[0] : clock[-1]] == [12] * 7
    assert engine.pages[0] == engine.pages[1]
    assert steps.bytes_read(decoder, engine, 10) == 2 * 12 * 48**2 + 2 * 50 * 48 + 10 * 2 * 2 * 48 * 2


@pytest.mark.parametrize("version", folders.VERSIONS)
def test_random_weights_have_the_official_sizes(monkeypatch, version):
    """Loading reads the same values from both configs. A key that either lacks is an error, or shows its default."""

    def build_empty(self, make, *_, **__):
        with torch.device("meta"):
            return make()

    monkeypatch.setattr(stand_in.RandomWeights, "build", build_empty)
    monkeypatch.setattr(stand_in.RandomWeights, "get", lambda self, name, *shape: torch.empty(shape))
    for module in (v1, flow_family):
        monkeypatch.setattr(module, "SpeechGPT", Mock())

    def settings_read(files):
        found = {}
        get = files.config.get
        files.config.get = lambda key, *default: found.setdefault(key, get(key, *default))
        loader.build(files, Runtime(CPU, "float32", accel=False))
        return found

    official = stand_in.RandomModelFiles(version)
    official.config = Config(folders.whole_kit() / "configs" / f"{version}-full.yaml")
    ours = settings_read(stand_in.RandomModelFiles(version))
    assert ours == settings_read(official)
    assert ours["gpt.layers"] == 24


@pytest.mark.slow
def test_int8_stays_close_to_float32_on_gpt2():
    from benchmarks import int8_quality

    divergence, _ = pretrained(lambda name: int8_quality.divergence(), int8_quality.MODEL)
    assert divergence <= 0.003
