"""A stream's first sound is held back by what the device needs. The device here is nano with a fake clock."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from tests.support import eventually
from ttsaccel import Stream, SynthesisError
from ttsaccel.tts import hold
from ttsaccel.tts.playback import Pace
from ttsaccel.tts.stream_renderer import StreamRenderer

TEXT = "When the last ferry had gone and the sky was grey we sat on the wall by the old mill and ate our bread."
REFERENCE = 15  # seconds that every render reads besides its own, as the flow model does


@pytest.fixture
def device(tts, monkeypatch):
    """Chunks grow as on 2.5. A render takes `rate` for each second that it reads, and first calls `before`."""
    device = SimpleNamespace(now=0.0, rate=0.0, ready=[], holds=[], before=lambda: None)
    family = tts.family

    def render(work):
        device.before()
        samples = run(work)
        device.now += device.rate * (REFERENCE + len(samples) / tts.sample_rate)
        device.ready.append(device.now)
        return samples

    def stream(rate):
        device.now, device.rate, device.ready = 0.0, rate, []
        utterance = tts.utterance(TEXT, None, {"seed": 0, "num_beams": 1})
        return Stream(StreamRenderer(utterance, clock=lambda: device.now))

    def recorded(*arguments):
        device.holds.append(real_hold(*arguments))
        return device.holds[-1]

    tts.voice()
    run = family.side.run
    real_hold = hold.Hold
    monkeypatch.setattr(family.side, "run", render)
    monkeypatch.setattr(family, "first_chunk", 0.4)
    monkeypatch.setattr(family, "chunk_growth", 4)
    monkeypatch.setattr(family, "part_work", lambda state, seconds, opening: REFERENCE + seconds)
    monkeypatch.setattr(hold, "Hold", recorded)
    device.stream = stream
    return device


@pytest.mark.parametrize("rate", [0.05, 0.12, 0.3])  # a real-time factor of 0.14 to 0.86 on the longest chunks
def test_a_device_that_is_faster_than_real_time_leaves_no_gap(device, rate):
    instant = [chunk.audio for chunk in device.stream(0)]
    chunks = list(device.stream(rate))
    assert len(chunks) == len(instant) and all(map(np.array_equal, instant, [chunk.audio for chunk in chunks]))

    played_before = np.cumsum([0] + [chunk.duration for chunk in chunks[:-1]])
    earliest_with_no_gap = max(device.ready - played_before)
    assert earliest_with_no_gap > device.ready[0]
    [held] = device.holds
    assert earliest_with_no_gap <= held._release_at <= 1.3 * earliest_with_no_gap


@pytest.mark.parametrize("rate", [0.01, 0.5])
def test_nothing_is_held_on_a_fast_device_or_on_one_that_cannot_keep_up(device, rate):
    with device.stream(rate) as stream:
        next(stream)
    assert len(device.ready) == 1 and not device.holds


def test_the_first_sound_goes_when_it_is_time_though_the_next_is_still_rendering(device):
    may_render = threading.Event()
    device.before = lambda: not device.ready or may_render.wait(60)
    with ThreadPoolExecutor(1) as pool, device.stream(0.05) as stream:
        first = pool.submit(lambda: (next(stream), device.now))
        eventually(lambda: device.holds)
        device.now = device.holds[0]._release_at
        assert first.result(60)[1] == device.now > device.ready[0] and len(device.ready) == 1
        may_render.set()
    eventually(lambda: "ttsaccel-hold" not in [thread.name for thread in threading.enumerate()])


def test_a_failure_during_the_hold_comes_after_the_held_sound(device):
    with device.stream(0.05) as stream:
        device.before = Mock(side_effect=[None, KeyError("odd")])
        assert next(stream).duration > 0
        with pytest.raises(SynthesisError, match="Rendering failed"):
            next(stream)


@pytest.mark.parametrize(("overlaps", "cost"), [(False, 3), (True, 2)])
def test_decoding_adds_to_a_chunk_s_cost_unless_it_runs_beside_the_render(overlaps, cost):
    pace = Pace(overlaps, Mock(side_effect=[0, 5, 6, 60]))
    for _ in range(3):  # after queueing, at full speed, and after standing idle
        pace.add_codes(100)
    pace.add_render(work=10, seconds=1)
    assert pace.cost(codes=100, work=20) == pytest.approx(cost)


@pytest.mark.parametrize(("overlaps", "cost"), [(False, 1), (True, 3)])
def test_a_render_that_shared_a_cpu_with_the_engine_does_not_count_decoding_twice(overlaps, cost):
    pace = Pace(overlaps, lambda: 0)
    pace.add_codes(1)
    pace.add_render(work=10, seconds=1)  # the engine rests for the first
    pace.add_render(work=10, seconds=3)
    assert pace.cost(codes=1, work=10) == pytest.approx(cost)
