"""Joining, leaving, waiting, preemption and failure, one step at a time."""

import functools
import logging
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support import CPU, models
from ttsaccel import SynthesisError
from ttsaccel.accel import Decoder, Engine, Sampling
from ttsaccel.accel.backends import NumbaBackend
from ttsaccel.accel.model_runner import ModelRunner
from ttsaccel.accel.scheduler import Scheduler
from ttsaccel.accel.sequence_group import SequenceGroup


@functools.cache
def parts(stop):
    decoder = replace(Decoder.from_transformers(models.tiny()), stop_id=stop)
    return NumbaBackend(decoder, CPU, "int8"), Engine(decoder, device="cpu")


def small_scheduler(stop, runs_ahead, pages=13, draft=(), spare=0):
    model = parts(stop)[0]
    runner = ModelRunner(
        model,
        6,
        (pages + 1) * ModelRunner(model, 1, None, False, *draft).page_bytes,
        False,
        *draft,
        spare_sequences=spare,
    )
    runner.kv[:, :, :, model.page :] = torch.nan  # reading an unwritten slot must show
    if runs_ahead:  # as on a GPU
        runner.runs_ahead = True
        runner.burst = 8
    return Scheduler(runner)


def add(scheduler, length, **options):
    sampling = Sampling(output_hidden_states=True, **options)
    group = SequenceGroup(models.prompt(length), sampling, scheduler.runner.model, scheduler.runner.draft_model)
    scheduler.check(group)
    scheduler.add(group)
    return group


def drain(scheduler):
    for _ in range(5000):
        scheduler.step()
        if not scheduler.busy:
            break
    assert not scheduler.busy
    assert scheduler.pages.free == scheduler.pages.count
    assert sorted(scheduler.free_sequence_ids) == sorted(scheduler.runner.usable_sequence_ids)


def assert_as_alone(group, stop):
    result = group.request.result()
    alone = parts(stop)[1].submit(group.ids, group.sampling).result()
    assert (result.tokens, result.logprobs) == (alone.tokens, alone.logprobs)
    assert torch.equal(result.hidden_states, alone.hidden_states)
    assert not group.sampling.output_masks or torch.equal(result.masks, alone.masks)


@pytest.mark.parametrize("runs_ahead", [False, True])
@pytest.mark.parametrize("stop", [None, models.STOP])
@pytest.mark.slow
def test_any_order_of_events_leaks_nothing_and_changes_no_result(stop, runs_ahead):
    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.scheduler = small_scheduler(stop, runs_ahead)
            self.streamed = {}

        @rule(
            length=st.integers(1, 33),
            beams=st.integers(1, 3),
            limit=st.sampled_from([1, 9, 17, 48]),
            seed=st.integers(0, 99),
            penalty=st.sampled_from([0, 1]),
        )
        def submit(self, length, beams, limit, seed, penalty):
            limit = limit if beams == 3 or limit < 48 else 63
            group = add(
                self.scheduler,
                length,
                num_beams=beams,
                max_new_tokens=limit,
                seed=seed,
                top_k=9,
                length_penalty=penalty,
            )
            self.streamed[group] = []

        @rule(count=st.sampled_from([1, 2, 5, 20]))
        def step(self, count):
            for _ in range(count):
                self.scheduler.step()
                for group in self.scheduler.running:
                    self.streamed[group] += group.beam_history.final().tokens[len(self.streamed[group]) :]

        @rule(which=st.integers(0, 9))
        def cancel(self, which):
            for group in [*self.scheduler.running, *self.scheduler.waiting][which : which + 1]:
                group.request.cancel()

        @invariant()
        def every_page_and_sequence_has_one_owner(self):
            s = self.scheduler
            held = [page for group in s.running for page in group.held]
            assert len(set(held)) == len(held) == s.pages.count - s.pages.free
            taken = [sequence for group in s.running for sequence in group.sequence_ids]
            assert sorted(s.free_sequence_ids + taken) == list(range(6))
            assert not any(group.held or group.sequence_ids for group in s.waiting)

        def teardown(self):
            drain(self.scheduler)
            for group, streamed in self.streamed.items():
                if group.request.cancelled:
                    assert group.request.result().finish_reason == "cancelled"
                else:
                    assert_as_alone(group, stop)
                    assert group.request.result().tokens[: len(streamed)] == streamed

    run_state_machine_as_test(Machine, settings=settings(max_examples=25, stateful_step_count=25))


@pytest.mark.parametrize("runs_ahead", [False, True])
def test_preempted_requests_finish_with_the_right_result(runs_ahead):
    scheduler = small_scheduler(None, runs_ahead)
    groups = [add(scheduler, 3 + seed, num_beams=2 - seed % 2, max_new_tokens=80, seed=seed) for seed in range(5)]
    drain(scheduler)
    assert scheduler.preemptions >= 2
    for group in groups:
        assert_as_alone(group, None)


def test_the_log_names_the_backend_and_each_admission_and_preemption(caplog):
    scheduler = small_scheduler(None, False)
    caplog.set_level(logging.DEBUG, "ttsaccel.accel")
    engine = Engine.from_transformers(models.tiny(), device="cpu")
    [started] = caplog.records
    assert started.levelname == "INFO"
    assert "numba" in started.message and f"{engine.pages[1]} pages" in started.message
    caplog.clear()
    for seed in range(5):
        add(scheduler, 3 + seed, num_beams=2 - seed % 2, max_new_tokens=80, seed=seed)
    drain(scheduler)
    events = [record.message.split()[0] for record in caplog.records if record.levelname == "DEBUG"]
    assert events.count("Admitted") == 5
    assert events.count("Preempted") == events.count("Resumed") == scheduler.preemptions > 0


@pytest.mark.parametrize(("failing", "survivors"), [("prefill", [0, 2]), ("decode", [2])])
@pytest.mark.parametrize("error", [ZeroDivisionError("division by zero"), torch.OutOfMemoryError("Out of memory.")])
def test_an_error_fails_only_those_involved(monkeypatch, failing, survivors, error):
    scheduler = small_scheduler(None, False, pages=30)
    groups = [add(scheduler, 5, max_new_tokens=9, seed=0)]
    scheduler.step()
    groups += [add(scheduler, 6, max_new_tokens=9, num_beams=n, seed=0) for n in (3, 3)]  # the last waits
    with monkeypatch.context() as patch:
        patch.setattr(scheduler.runner.model, failing, Mock(side_effect=error))
        scheduler.step()
    drain(scheduler)
    for index, group in enumerate(groups):
        if index in survivors:
            assert_as_alone(group, None)
        else:
            with pytest.raises(SynthesisError, match=r"by zero|memory\. Lower cache_bytes"):
                group.request.result()


@pytest.mark.parametrize("way", ["in step", "ahead", "drafted"])
def test_controls_and_drafts_survive_preemption_and_stream_only_final_tokens(way):
    small = NumbaBackend(Decoder.from_transformers(models.shallow()), CPU, "int8")
    scheduler = small_scheduler(None, way == "ahead", draft=(small, 3) if way == "drafted" else ())
    controls = {"frequency_penalty": 0.4, "top_p_decay": 0.99, "output_masks": True, "min_new_tokens": 70}
    controls |= {"stop_sequences": [[9], [11], [12, 13]], "bad_words_ids": [[token, token] for token in range(50)]}
    groups = [add(scheduler, 3 + n, num_beams=2 - n % 2, max_new_tokens=80, seed=n, **controls) for n in range(5)]
    groups.append(add(scheduler, 5, max_new_tokens=80, seed=0))  # in sequences that held controls
    streamed = []
    while scheduler.busy:
        scheduler.step()
        streamed += [(group, group.beam_history.final().tokens) for group in scheduler.running]
    assert scheduler.preemptions >= 2 and scheduler.pages.free == scheduler.pages.count
    for group in groups:
        assert_as_alone(group, None)
    assert all(group.request.result().tokens[: len(tokens)] == tokens for group, tokens in streamed)


def test_an_error_in_gathering_one_result_spares_the_rest(monkeypatch):
    scheduler = small_scheduler(None, False)
    monkeypatch.setattr(scheduler.runner, "masks", Mock(side_effect=torch.OutOfMemoryError("Out of memory.")))
    bad = add(scheduler, 5, max_new_tokens=2, output_masks=True)
    good = add(scheduler, 5, max_new_tokens=9, seed=0)
    drain(scheduler)
    assert_as_alone(good, None)
    with pytest.raises(SynthesisError, match="memory"):
        bad.request.result()


def test_a_cpu_step_gives_torch_nothing_that_it_would_share_among_threads():
    """They would then spin on the cores that our kernels need."""
    grain = 32768  # elements: at::internal::GRAIN_SIZE
    sizes = []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            result = operator(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and not operator.is_view:
                sizes.append(result.numel())
            return result

    runner = ModelRunner(parts(None)[0], 4096, 1 << 22, False, spare_sequences=4096)
    assert min(runner.sequences.log.numel(), runner.page_table.numel()) > grain
    scheduler = Scheduler(runner)
    group = add(scheduler, 5, max_new_tokens=40, num_beams=3)
    scheduler.step()
    with Sizes():
        for _ in range(2 * runner.model.page):
            scheduler.step()
    assert group.launched == 2 * runner.model.page + 1
    assert max(sizes, default=0) < grain
