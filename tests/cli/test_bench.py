"""That the benchmark measures the right things. No test asserts a speed."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from tests.official import folders
from tests.support import CPU, models, pretrained
from ttsaccel.accel import Decoder, Engine
from ttsaccel.bench import steps, timing
from ttsaccel.cli.bench import table
from ttsaccel.tts.official import expressive, stand_in
from ttsaccel.tts.official.config import Config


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


def test_contestants_take_turns_and_the_median_counts():
    order, times = [], iter([1, 10, 9, 30, 2, 20])
    contestants = {name: lambda name=name: order.append(name) or {"ms": next(times)} for name in "ab"}
    assert timing.by_turns(contestants, 3) == {"a": {"ms": 2}, "b": {"ms": 20}}
    assert order == list("ababab")


def test_the_ratio_is_against_the_fastest_rival():
    row = {"name": "step", "unit": "ms", "values": {"engine": 2, "slow": 10, "fast": 5}}
    assert table([row], ["slow", "fast"]).splitlines()[-1].split("|")[-2].strip() == "2.5x"


def test_timed_steps_run_the_whole_batch(monkeypatch):
    decoder = replace(Decoder.from_transformers(models.tiny()), stop_id=None)
    engine, sizes, clock = Engine(decoder, device=CPU), [], []
    step = engine._scheduler.runner.step
    monkeypatch.setattr(engine._scheduler.runner, "step", lambda shape: sizes.append(shape.rows) or step(shape))
    monkeypatch.setattr(steps, "now", lambda device: clock.append(len(sizes)) or len(sizes))
    assert steps.engine_step(engine, steps.Batch(torch.randn(4, 10, 48), 3, 7)) == {"ms": 1000}
    assert sizes[clock[0] : clock[-1]] == [12] * 7
    assert engine.pages[0] == engine.pages[1]
    assert steps.bytes_read(decoder, engine, 10) == 2 * 12 * 48**2 + 2 * 50 * 48 + 10 * 2 * 2 * 48 * 2


@pytest.mark.parametrize("version", folders.VERSIONS)
def test_random_weights_have_the_official_sizes(version):
    official, ours = Config(folders.whole_kit() / "configs" / f"{version}-full.yaml"), stand_in.StandIn(version).config

    def compare(mine, theirs):
        for key in mine.keys() & theirs.keys():
            if isinstance(mine[key], dict):
                compare(mine[key], theirs[key])
            else:
                assert mine[key] == theirs[key], key

    compare(ours.values, official.values)
    assert version == "1.5" or expressive.flow_sizes(ours) == expressive.flow_sizes(official)


@pytest.mark.slow
def test_int8_stays_close_to_float32_on_gpt2():
    from benchmarks import int8_quality

    divergence, _ = pretrained(lambda name: int8_quality.divergence(), int8_quality.MODEL)
    assert divergence <= 0.003
