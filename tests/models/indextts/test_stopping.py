"""A render of the official models stops within one step."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from tests.models.indextts import folders
from ttsaccel import interruptible
from ttsaccel.accel.interruption import interruptible_steps
from ttsaccel.models.indextts.nets import packed_solver, solver

VOICE = folders.TRIMMED / "clips" / "english_22k.wav"
OPTIONS = {"seed": 0, "max_mel_tokens": 4, "flow_steps": 4, "quality": "fast"}
pytestmark = pytest.mark.filterwarnings("ignore:.*was cut off")


class Stop(Exception):
    pass


def after_flow_step(monkeypatch, number, action):
    """Call `action` as that flow step ends. Returns the list of the steps that ran."""
    ran = []

    def counted(steps, device):
        for step in interruptible_steps(steps, device):
            yield step
            ran.append(step)
            if len(ran) == number:
                action()

    for module in (solver, packed_solver):
        monkeypatch.setattr(module, "interruptible_steps", counted)
    return ran


def test_closing_a_stream_from_another_thread_stops_the_flow_model(load, monkeypatch):
    stream = load("2.5").stream("Hello.", VOICE, **OPTIONS)
    with ThreadPoolExecutor(1) as pool:
        ran = after_flow_step(monkeypatch, 1, lambda: pool.submit(stream.close).result())
        assert list(stream) == []
    assert len(ran) == 1


@pytest.mark.parametrize("steps", [1, 4], ids=["in the flow model", "in the vocoder"])
def test_a_check_stops_infer_and_leaves_the_model_sound(load, monkeypatch, steps):
    tts = load("2.5")
    stopped = threading.Event()

    def check():
        if stopped.is_set():
            raise Stop

    expected = tts.infer("Hello.", VOICE, **OPTIONS)
    ran = after_flow_step(monkeypatch, steps, stopped.set)
    with pytest.raises(Stop), interruptible(check):
        tts.infer("Hello.", VOICE, **OPTIONS)
    assert len(ran) == steps
    assert np.array_equal(tts.infer("Hello.", VOICE, **OPTIONS).audio, expected.audio)


def test_a_cuda_host_stays_one_step_ahead_only_while_it_can_be_stopped(monkeypatch):
    events = []

    def record_event():
        position = len(events)
        return Mock(synchronize=lambda: events.append(position))

    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: Mock(record_event=record_event))
    assert list(interruptible_steps("ab", torch.device("cuda"))) == ["a", "b"]
    assert events == []
    with interruptible(lambda: None):
        for step in interruptible_steps("ab", torch.device("cuda")):
            events.append(step)
    assert events == ["a", 0, "b", 2]  # after queueing a step, it waits for all that came before that step
