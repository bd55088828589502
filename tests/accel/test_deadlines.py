"""Who is served first. The clock is the test's own, and everything is counted in steps."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.accel.test_scheduler import add, assert_as_alone, drain, small_scheduler
from tests.support import eventually
from ttsaccel import interruptible
from ttsaccel.accel import deadlines
from ttsaccel.accel.deadlines import Deadline, DeadlinePolicy
from ttsaccel.accel.render_queue import RenderQueue

NEWCOMER = Deadline(0, live=True)


@pytest.fixture
def clock():
    return Mock(return_value=0)


def scheduler_of(clock, times, runs_ahead=False, pages=60, spare=0):
    """A batch of six rows, which requests of two beams have joined with these deadlines."""
    scheduler = small_scheduler(None, runs_ahead, pages, spare=spare)
    scheduler.policy = DeadlinePolicy(clock)
    groups = [submit(scheduler, Deadline(time)) for time in times]
    scheduler.step()
    return scheduler, groups


def submit(scheduler, deadline):
    group = add(scheduler, 5, num_beams=2, max_new_tokens=30, seed=len(scheduler.waiting))
    group.request.deadline = deadline
    return group


def test_the_earliest_deadlines_are_admitted_first(clock):
    scheduler, groups = scheduler_of(clock, [9, 3, 8, 2, 4])
    assert scheduler.running == [groups[3], groups[1], groups[4]]


@pytest.mark.parametrize(("runs_ahead", "spare"), [(False, 2), (True, 2), (True, 0)])
def test_a_newcomer_takes_the_place_of_the_one_due_last_in_the_next_step(clock, runs_ahead, spare):
    scheduler, books = scheduler_of(clock, [5, 9, 7, 20, 30], runs_ahead, spare=spare)
    newcomer = submit(scheduler, NEWCOMER)
    scheduler.step()
    assert newcomer.launched > 0
    assert set(scheduler.running) == {newcomer, books[0], books[2]}
    assert (books[1].swapped is None) == (spare > 0)  # it is copied only if its sequences are needed
    drain(scheduler)
    assert scheduler.preemptions == 1
    for group in [newcomer, *books]:
        assert_as_alone(group, None)


@pytest.mark.parametrize("deadline", [Deadline(3, live=True), None], ids=["in no hurry", "no deadline"])
def test_only_an_urgent_deadline_preempts(clock, deadline):
    scheduler, _ = scheduler_of(clock, [1e12] * 3)
    submit(scheduler, deadline)
    drain(scheduler)
    assert scheduler.preemptions == 0


def test_a_listener_about_to_run_dry_keeps_their_place_except_in_an_overload(clock):
    scheduler, listeners = scheduler_of(clock, [0.5] * 3)
    newcomer = submit(scheduler, NEWCOMER)
    scheduler.step()
    assert list(scheduler.waiting) == [newcomer]

    clock.return_value = deadlines.OVERLOAD_SECONDS + 0.1
    scheduler.step()
    assert list(scheduler.waiting) == [listeners[-1]]
    drain(scheduler)
    assert scheduler.preemptions == 1  # the two do not take turns


def test_a_long_request_is_not_starved_by_endless_newcomers(clock):
    scheduler, [book] = scheduler_of(clock, [10])
    for _ in range(300):
        clock.return_value += 0.1
        if len(scheduler.waiting) < 3:
            submit(scheduler, Deadline(clock(), live=True))
        scheduler.step()
        if book.request.done:
            break
    assert book.request.done and scheduler.preemptions >= 1
    assert_as_alone(book, None)


def test_cancelling_a_preempted_request_frees_what_it_kept(clock):
    scheduler, books = scheduler_of(clock, [5, 7, 9], spare=2)
    submit(scheduler, NEWCOMER)
    scheduler.step()
    assert list(scheduler.waiting) == [books[2]] and books[2].held
    books[2].request.cancel()
    drain(scheduler)
    assert books[2].request.result().finish_reason == "cancelled"


def test_on_a_cpu_those_in_no_hurry_sit_out_only_while_a_listener_waits(clock, monkeypatch):
    monkeypatch.setattr(deadlines, "CHEAP_ROWS", 4)
    scheduler, groups = scheduler_of(clock, [0, 5, 9])
    assert [group.launched for group in groups] == [1, 1, 1]
    groups[0].request.deadline = NEWCOMER
    scheduler.step()
    assert [group.launched for group in groups] == [2, 2, 1]
    clock.return_value = 8.5  # now the last is urgent too
    scheduler.step()
    assert [group.launched for group in groups] == [3, 3, 2]


@pytest.mark.slow
@pytest.mark.parametrize(("runs_ahead", "spare", "pages"), [(False, 2, 13), (False, 4, 30), (True, 0, 30)])
@settings(max_examples=6)
@given(changes=st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6), st.booleans()), min_size=12, max_size=12))
def test_no_schedule_changes_a_result(runs_ahead, spare, pages, changes):
    scheduler, groups = scheduler_of(lambda: 0, [2, 3, 4, 5, 6], runs_ahead, pages, spare)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(deadlines, "CHEAP_ROWS", 0)
        for index, time, live in changes:
            groups[index].request.deadline = Deadline(time, live)
            scheduler.step()
        drain(scheduler)
    for group in groups:
        assert_as_alone(group, None)


def render(renders, time, order):
    with renders.turn(Deadline(time)):
        order.append(time)


def test_on_a_gpu_renders_take_turns_by_deadline(clock):
    renders = RenderQueue(one_at_a_time=True, clock=clock)
    order = []
    with ThreadPoolExecutor(3) as pool, renders.turn(Deadline(50)):
        for time in (7, 0, 3):
            pool.submit(render, renders, time, order)
        eventually(lambda: len(renders._waiting) == 3)
        assert order == []
    assert order == [0, 3, 7]


@pytest.mark.parametrize("release", ["the listener is served", "time passes"])
def test_on_a_cpu_a_render_in_no_hurry_waits_for_a_listener(clock, release):
    renders = RenderQueue(one_at_a_time=False, clock=clock)
    order = []
    with ThreadPoolExecutor(1) as pool, ExitStack() as listener:
        listener.enter_context(renders.listening(NEWCOMER))
        book = pool.submit(render, renders, 9, order)
        eventually(lambda: renders._waiting)
        with renders.turn(NEWCOMER):
            render(renders, 0.5, order)  # urgent renders run side by side
        assert order == [0.5]
        if release == "time passes":
            clock.return_value = 8.5
        else:
            listener.close()
        book.result(60)
    assert order == [0.5, 9]


def test_a_render_that_is_stopped_while_it_waits_holds_up_nobody(clock):
    renders = RenderQueue(one_at_a_time=True, clock=clock)
    order = []
    with renders.turn(Deadline(5)), pytest.raises(KeyError), interruptible(Mock(side_effect=[None, KeyError])):
        render(renders, 0, order)
    render(renders, 9, order)
    assert order == [9]
