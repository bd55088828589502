"""The deadlines that speech gives the engine, and that they change no sound."""

import random
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from ttsaccel.accel import Request
from ttsaccel.accel.deadlines import Deadline, DeadlinePolicy
from ttsaccel.tts.playback import MAX_WAIT_SECONDS, Playback

BOOK = "The ferry was late, so we bought coffee. [pause:0.1s]" * 3


def test_work_is_due_before_the_listener_runs_dry_and_never_in_the_past():
    clock = Mock(return_value=100)
    playback = Playback(clock)
    assert playback.deadline(0.2, live=True) == Deadline(100, live=True)
    playback.add(6)
    assert playback.deadline(6).time == 105
    clock.return_value = 200
    assert playback.deadline(8).time == 200
    playback.add(3)
    assert playback.deadline(0).time == 203
    playback.add(3600)
    assert playback.deadline(8).time == 200 + MAX_WAIT_SECONDS


def test_a_stream_s_segments_are_due_in_order_and_later_as_its_listener_holds_more(tts, monkeypatch):
    requests = []
    submit = tts.engine.submit

    def recorded(*args):
        requests.append(submit(*args))
        return requests[-1]

    monkeypatch.setattr(tts.engine, "submit", recorded)
    monkeypatch.setattr("ttsaccel.tts.stream_renderer.Playback", lambda clock: Playback(lambda: 0))
    with tts.stream(BOOK, seed=0) as stream:
        held = next(stream).duration + next(stream).duration
        first, second, third = (request.deadline for request in requests)
        assert 0 < first.time < held
        assert first.time + 1 < second.time < third.time - 1
        assert not first.live  # nobody is waiting for a chunk now
        next(stream)
        assert requests[0].deadline.time > first.time


@pytest.mark.parametrize("overloaded", [False, True])
def test_in_a_crowd_the_first_sound_waits_for_the_second_chunk_s_codes(tts, monkeypatch, overloaded):
    monkeypatch.setattr(DeadlinePolicy, "overloaded", overloaded)
    so_far = Request.so_far
    counts = []

    def recorded(request, count):
        counts.append(count)
        return so_far(request, count)

    monkeypatch.setattr(Request, "so_far", recorded)
    with tts.stream(BOOK, seed=0) as stream:
        alone = next(stream)
        next(stream)
    two_chunks = counts.copy()
    counts.clear()
    renders = tts.family.renders
    with renders.listening(Deadline(0)), renders.listening(Deadline(0)), tts.stream(BOOK, seed=0) as stream:
        assert np.array_equal(next(stream).audio, alone.audio)
    assert counts == (two_chunks[:1] if overloaded else two_chunks)


def test_a_seed_s_audio_does_not_depend_on_the_schedule(tts, monkeypatch):
    def listen(_):
        chunks = tts.stream("The ferry was late. [pause:0.1s] We sat down.", seed=3, num_beams=8)
        return np.concatenate([chunk.audio for chunk in chunks])

    alone = listen(0)
    # Six streams want three times the batch, and the engine sees deadlines that jump about.
    scheduler = tts.engine.scheduler
    step = scheduler.step
    draws = random.Random(0)
    preemptions = scheduler.preemptions

    def shuffled_step():
        if draws.random() < 0.2:
            for group in [*scheduler.running, *scheduler.waiting.copy()]:
                group.request.deadline = Deadline(draws.choice([0, 1e12]), live=True)
        step()

    monkeypatch.setattr(scheduler, "step", shuffled_step)
    with ThreadPoolExecutor(6) as pool:
        assert all(np.array_equal(audio, alone) for audio in pool.map(listen, range(6)))
    assert scheduler.preemptions > preemptions
