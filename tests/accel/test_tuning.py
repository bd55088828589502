"""How a card chooses its kernels: on a fake clock, and then with real kernels that have planted faults."""

import json
import os
from types import SimpleNamespace

import filelock
import pytest
import torch

from tests.support import GPU, models
from ttsaccel import UnavailableError
from ttsaccel.accel import Decoder, Engine, Sampling, cuda_graphs, diagnosis, selfcheck
from ttsaccel.accel.backends import TritonBackend
from ttsaccel.accel.devices import working_on
from ttsaccel.accel.tuning import candidates, choose, probe, record
from ttsaccel.accel.tuning.choice import Choice, Trial
from ttsaccel.bench.rows import kernel_rows
from ttsaccel.cli.tune import tune
from ttsaccel.errors import FallbackWarning
from ttsaccel.kernels import reference, step_plan
from ttsaccel.kernels.step_plan import StepPlan, Tile

DECODER = Decoder.from_transformers(models.tiny(32, 1, layers=1, positions=24))
TILE = Tile(32, 2, 16)
OTHER_TILE = Tile(16, 2, 16)
PLAIN = StepPlan((OTHER_TILE,) * 4)  # the usual tiles of so narrow a model
FUSED = PLAIN._replace(fused_norm=True)
LIKELIEST = StepPlan(PLAIN.tiles, fused_norm=True, prefetch=True, dependent=True)


class Card:
    """A probe and a clock. The standard kernels take 1,000 us, and so does every plan that is not given a time."""

    def __init__(self):
        self.now = 0.0
        self.seconds_a_trial = 1
        self.times = {}
        self.faults = {}  # by plan: what its race does
        self.wrong = set()
        self.raced = []
        self.verified = []

    def prepare(self, block):
        self.now += 100 if block == 4 else 1  # a cold start compiles the standard kernels

    def race(self, block, plan):
        self.now += self.seconds_a_trial
        self.raced.append((block, plan))
        self.faults.get(plan, list)()
        return self.times.get((block, plan), self.times.get(plan, 1000)), 1000

    def verify(self, block, plan):
        self.now += self.seconds_a_trial
        self.verified.append((block, plan))
        if plan in self.wrong:
            raise RuntimeError("self-check: planted")


def fail(error):
    def raising():
        raise error

    return raising


@pytest.fixture
def properties(monkeypatch, tmp_path):
    """The machine plays an H100 with an empty cache, for which a tiny model has tiles."""
    properties = SimpleNamespace(name="H100", major=9, minor=0, multi_processor_count=132)
    monkeypatch.setenv("TTSACCEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(step_plan, "TILES", (TILE, OTHER_TILE))
    if GPU.type == "cpu":
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (properties.major, properties.minor))
        monkeypatch.setattr(choose, "is_nvidia", lambda device: True)
        monkeypatch.setattr(diagnosis, "first_card", lambda: None)
    return properties


@pytest.fixture
def model(triton, properties, monkeypatch):
    for name in ("sample_candidates", "beam_step"):  # no plan changes them, and they are slow to interpret
        monkeypatch.setattr(triton, name, getattr(reference, name))
    return TritonBackend(DECODER, GPU, "bfloat16")


@pytest.fixture
def card(model, monkeypatch):
    card = Card()
    monkeypatch.setattr(choose, "StepProbe", lambda model, clock: card)
    monkeypatch.setattr(choose, "gc", SimpleNamespace(collect=list))
    monkeypatch.setattr(candidates, "has_dependent_launches", lambda device: True)
    card.start = lambda: choose.choose(model, True, lambda: card.now)
    card.tune = lambda: choose.tune(model, str, lambda: card.now)
    card.path = record.TuningRecord(record.key_of(model)).path
    return card


@pytest.mark.parametrize(("microseconds", "wins"), [(1200, False), (960, False), (950, True)])
def test_a_candidate_must_be_five_percent_faster(card, microseconds, wins):
    card.times = {(4, FUSED): microseconds}
    choice = card.start()
    assert choice.plans == ({4: FUSED} if wins else {})
    assert card.verified == ([(4, FUSED)] if wins else [])
    assert f"up to 4 rows, {FUSED}: {microseconds} us a step, against 1000 (standard)" in map(str, choice.trials)


def test_each_block_of_rows_is_raced_and_checked_for_itself(card):
    card.times = {FUSED: 600, (4, PLAIN): 700, (8, PLAIN): 900, (16, PLAIN): 1100}
    assert card.start().plans == {4: FUSED, 8: PLAIN}
    assert card.verified == [(4, FUSED), (8, PLAIN)]


def test_wrong_and_failing_candidates_lose_to_the_next_fastest(card):
    card.times = {(4, LIKELIEST): 100, (4, FUSED): 200, (4, PLAIN): 900}
    card.faults[LIKELIEST] = fail(RuntimeError("out of resources\nat length"))
    card.wrong = {FUSED}
    choice = card.start()
    assert choice.plans == {4: PLAIN}
    problems = {trial.plan: trial.problem for trial in choice.trials if trial.problem}
    assert problems == {LIKELIEST: "RuntimeError: out of resources", FUSED: "RuntimeError: self-check: planted"}


def test_the_choice_is_made_once_and_announced_once(card, caplog):
    card.times = {FUSED: 600}
    first = card.start()
    card.times = {PLAIN: 100}
    card.raced.clear()
    assert (card.start(), card.raced) == (first, [])
    assert caplog.text.count("timing its kernels") == 1


def test_the_key_holds_the_card_triton_our_kernels_and_the_model(model, properties, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
    paths = []

    def note(model=model):
        paths.append(record.TuningRecord(record.key_of(model)).path)

    note()
    properties.name = "H200"
    note()
    monkeypatch.setattr("triton.__version__", "9.0")
    note()
    monkeypatch.setattr(record, "KERNEL_FILES", record.KERNEL_FILES[1:])
    note()
    note(TritonBackend(DECODER, GPU, "int8"))
    note(TritonBackend(Decoder.from_transformers(models.tiny(32, 1, layers=2)), GPU, "bfloat16"))
    assert len(set(paths)) == 6


@pytest.mark.parametrize("seconds", [1, 3, 5])
@pytest.mark.parametrize("wrong", [False, True])
def test_a_first_start_ends_in_about_30_seconds(card, model, seconds, wrong):
    plans = candidates.usual_plans(model.layers[0], 4, True)
    card.seconds_a_trial = seconds
    card.times = dict.fromkeys(plans, 500)
    card.wrong = set(plans) if wrong else set()
    choice = card.start()
    assert card.now - 100 <= 31
    assert choice.plans.get(4) == (None if wrong else LIKELIEST)
    assert any("lack of time" in str(trial) for trial in choice.trials) == (seconds > 1)


def test_tune_has_no_limit_tries_other_tiles_and_replaces_the_choice(card):
    assert card.start().plans == {}
    card.seconds_a_trial = 60
    one = PLAIN._replace(tiles=(TILE, *PLAIN.tiles[1:]))
    two = PLAIN._replace(tiles=(TILE, OTHER_TILE, OTHER_TILE, TILE))
    card.times = {(16, PLAIN): 990, (16, one): 960, (16, two): 800}
    assert card.tune().plans == card.start().plans == {16: two}


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: b"\xff\0",
        lambda data: b"[1]",
        lambda data: b"[" * 100_000,
        lambda data: data.replace(b"[16, 2, 16]", b"[17, 2, 16]"),
    ],
)
def test_a_damaged_record_is_made_again(card, damage):
    card.times = {FUSED: 600}
    first = card.start()
    card.path.write_bytes(damage(card.path.read_bytes()))
    card.raced.clear()
    assert card.start() == first and card.raced
    assert json.loads(card.path.read_bytes())["content"]["plans"]


@pytest.mark.parametrize("obstacle", ["no folder", "read-only"])
def test_a_choice_that_cannot_be_kept_is_not_made(card, monkeypatch, caplog, obstacle):
    card.times = {FUSED: 600}
    if obstacle == "no folder":
        card.path.parents[1].touch()
    else:
        monkeypatch.setattr(os, "access", lambda path, mode: False)  # permissions do not bind root
    assert (str(card.start()), card.raced) == ("standard (the cache folder cannot be written)", [])
    assert "TTSACCEL_CACHE" in caplog.text
    with pytest.raises(UnavailableError, match="TTSACCEL_CACHE"):
        card.tune()


def test_waiting_for_another_process_is_announced_and_blames_no_folder(card, monkeypatch, caplog):
    monkeypatch.setattr(record, "LOCK_SECONDS", 0)
    card.path.parent.mkdir(parents=True)
    with filelock.FileLock(card.path.with_suffix(".lock")):
        assert (str(card.start()), card.raced) == ("standard (another process is still timing the others)", [])
        with pytest.raises(UnavailableError, match="Another process"):
            card.tune()
    assert "waiting for another process" in caplog.text and "TTSACCEL_CACHE" not in caplog.text


def test_a_stored_choice_is_used_from_a_read_only_cache_and_without_graphs(card, model, monkeypatch):
    card.times = {(4, FUSED): 600}
    assert choose.choose(model, may_search=False).plans == {}
    card.start()
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert card.start().plans == choose.choose(model, may_search=False).plans == {4: FUSED}
    monkeypatch.setenv("TTSACCEL_TUNE", "0")
    assert card.start().plans == {}


def die_in(card, plan, search=None):
    """Leaves the file as it is while that plan runs, as a killed process would."""
    left = []

    def die():
        left.append(card.path.read_bytes())
        raise SystemExit

    card.faults = {plan: die}
    with pytest.raises(SystemExit):
        (search or card.start)()
    card.path.write_bytes(left[0])
    card.faults = {}
    card.raced.clear()


def test_a_candidate_that_kills_the_process_is_never_tried_again(card):
    card.times = {(4, LIKELIEST): 100, (4, PLAIN): 900}
    die_in(card, LIKELIEST)
    assert card.start().plans == card.tune().plans == {4: PLAIN}
    assert (4, LIKELIEST) not in card.raced


@pytest.mark.parametrize(("fatal", "chosen"), [(LIKELIEST, PLAIN), (FUSED, LIKELIEST)])
def test_a_death_in_tune_ends_the_stored_choice_only_if_that_was_running(card, fatal, chosen):
    card.times = {(4, LIKELIEST): 100, (4, PLAIN): 900}
    card.start()
    die_in(card, fatal, card.tune)
    assert card.start().plans == {4: chosen}
    assert bool(card.raced) == (fatal == LIKELIEST)
    assert (4, fatal) not in card.raced


def test_after_two_deaths_a_start_tries_nothing(card):
    card.times = {(4, PLAIN): 900}
    die_in(card, LIKELIEST)
    die_in(card, FUSED)
    assert (card.start().plans, card.raced) == ({}, [])
    assert card.tune().plans == {4: PLAIN}


def test_a_candidate_that_breaks_the_device_is_never_tried_again(card, monkeypatch):
    card.faults[FUSED] = fail(RuntimeError("illegal memory access"))
    monkeypatch.setattr(cuda_graphs, "has_recovered", lambda: False)
    with pytest.raises(UnavailableError, match=r"illegal memory access.*Start again"):
        card.start()
    assert card.start().plans == {}


def test_ctrl_c_and_a_full_card_blame_no_candidate_and_settle_nothing(card):
    card.times = {(4, FUSED): 600}
    card.faults[FUSED] = fail(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        card.start()
    card.faults[FUSED] = fail(torch.OutOfMemoryError())
    assert "too little free memory" in str(card.start())
    card.faults = {}
    assert card.start().plans == {4: FUSED}


@pytest.mark.parametrize(
    ("capability", "driver", "has"), [((8, 9), 580, False), ((9, 0), 535, False), ((12, 0), 570, True)]
)
def test_dependent_launches_need_the_card_and_the_driver(monkeypatch, capability, driver, has):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(diagnosis, "first_card", lambda: diagnosis.Card("", driver, capability))
    assert candidates.has_dependent_launches(GPU) == has


def test_a_search_that_fails_leaves_the_standard_kernels_and_settles_nothing(card, monkeypatch):
    card.times = {(4, FUSED): 600}
    with monkeypatch.context() as patch:
        patch.setattr(card, "prepare", lambda block: 1 / 0)
        assert str(card.start()).startswith("standard (timing failed with ZeroDivisionError")
    assert card.start().plans == {4: FUSED}


def test_float32_has_nothing_to_choose(triton, properties):
    assert "half precision" in str(choose.choose(TritonBackend(DECODER, GPU, "float32"), True))


def test_tune_refuses_a_cpu_before_it_loads_anything():
    with pytest.raises(UnavailableError, match="needs an NVIDIA GPU"):
        tune(model="no such model", device="cpu")


def test_the_command_shows_every_time_and_stores_the_choice_that_a_load_finds(card, model, monkeypatch, capsys):
    family = SimpleNamespace(gpt=SimpleNamespace(read_decoder=lambda: DECODER))
    monkeypatch.setattr("ttsaccel.models.loader.load", lambda name, runtime: family)
    card.times = {(4, FUSED): 600}
    tune(device=str(GPU), precision="bfloat16")
    *trials, last = capsys.readouterr().out.splitlines()
    assert len(trials) == len(card.raced)
    assert f"up to 4 rows, {FUSED}: 600 us a step, against 1000 (standard)" in trials
    assert last == f"Chose: up to 4 rows, {FUSED}"
    assert choose.choose(model, may_search=False).plans == {4: FUSED}


@pytest.fixture
def real_probe(model, graphs, monkeypatch):
    """With real kernels and graphs, on as few steps as show a fault."""
    for name, value in {"TURNS": 1, "TIMED_STEPS": 1, "COMPARED_STEPS": 1, "COMPARED_RUNS": 2, "PROMPT": 3}.items():
        monkeypatch.setattr(probe, name, value)
    monkeypatch.setattr(selfcheck, "BATCHES", [[(1, 3, False)]])
    monkeypatch.setattr(selfcheck, "STEPS", 1)
    ticks = iter([0, 0.0006, 1, 1.001])
    with working_on(GPU):
        yield probe.StepProbe(model, lambda: next(ticks))


def spoil_products(monkeypatch, change):
    """Calls `change(plan, x)` on the residual after each split product that adds to it."""
    from ttsaccel.kernels.triton_ops.split_linear import SplitProducts

    add_linear = SplitProducts.add_linear

    def spoilt(self, x, y, linear):
        add_linear(self, x, y, linear)
        change(self.plan, x)

    monkeypatch.setattr(SplitProducts, "add_linear", spoilt)


def needs_dependent_launches():
    if not candidates.has_dependent_launches(GPU):
        pytest.skip("this GPU has no dependent launches")


@pytest.mark.gpu
@pytest.mark.slow
def test_sound_kernels_are_timed_and_pass(real_probe):
    plan = LIKELIEST._replace(dependent=candidates.has_dependent_launches(GPU))
    real_probe.prepare(4)
    assert real_probe.race(4, plan) == pytest.approx((600, 1000))
    real_probe.verify(4, plan)


@pytest.mark.gpu
def test_a_fault_in_one_output_of_the_last_row_is_caught(real_probe, monkeypatch):
    spoil_products(monkeypatch, lambda plan, x: x[7:, 5].add_(0.2))
    with pytest.raises(RuntimeError, match="a split product and the standard one differ"):
        real_probe.verify(8, PLAIN)


@pytest.mark.gpu
@pytest.mark.slow
def test_a_race_that_shows_late_and_in_the_last_bits_is_caught(real_probe, monkeypatch):
    needs_dependent_launches()
    stray = torch.zeros((), device=GPU)
    spoil_products(monkeypatch, lambda plan, x: x[:, 0].add_(stray * plan.dependent))
    decode = real_probe._decode
    runs = iter([0, 0, 1e-5])
    monkeypatch.setattr(real_probe, "_decode", lambda *args: (stray.fill_(next(runs)), decode(*args))[1])
    with pytest.raises(RuntimeError, match="dependent launches changed a result"):
        real_probe.verify(4, LIKELIEST)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("broken", [False, True])
def test_an_engine_runs_the_stored_choice_unless_it_fails_the_self_check(model, graphs, monkeypatch, recwarn, broken):
    monkeypatch.setattr(selfcheck, "BATCHES", [[(1, 3, False)]])
    monkeypatch.setattr(selfcheck, "STEPS", 1)
    stored = record.TuningRecord(record.key_of(model))
    stored.choice = Choice({4: FUSED}, [Trial(4, FUSED, 600, 1000)])
    stored.save()
    used = []
    spoil_products(monkeypatch, lambda plan, x: x.neg_() if broken else used.append(plan))
    engine = Engine(DECODER, device=GPU, precision="bfloat16", backend="triton", graphs=True, max_rows=1)
    assert len(engine.submit([9], Sampling(max_new_tokens=2, eos_token_id=[])).result().tokens) == 2
    [row] = kernel_rows(engine)
    assert "600 us a step" in row.notes[1]
    fallbacks = [warning.message.what for warning in recwarn if warning.category is FallbackWarning]
    if broken:
        assert (fallbacks, engine.kernel_choice.plans) == (["the kernels that this GPU chose"], {})
    else:
        assert (fallbacks, set(used), row.notes[0]) == ([], {FUSED}, f"up to 4 rows, {FUSED}")
