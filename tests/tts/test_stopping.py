"""Stopping a call with `progress` or `interruptible`. The official models' renders are in tests/models/indextts."""

import time
from unittest.mock import Mock

import pytest

from ttsaccel import interruptible
from ttsaccel.util import cancellation

TEXT = "One. [pause:1s] Two. [pause:1s] Three."


class Stop(Exception):
    pass


@pytest.mark.parametrize("method", ["infer", "stream", "infer_each"])
def test_a_check_stops_a_call_that_waits_for_the_engine(tts, monkeypatch, method):
    scheduler = tts.engine.scheduler
    step = scheduler.step
    requests = set()

    def step_once_cancelled():
        requests.update(group.request for group in scheduler.waiting.copy())
        if all(request.cancelled for request in requests):
            step()
        else:
            time.sleep(0.001)

    def check():
        if requests:
            raise Stop

    monkeypatch.setattr(scheduler, "step", step_once_cancelled)
    argument = [{"text": TEXT}] if method == "infer_each" else TEXT
    with pytest.raises(Stop), interruptible(check):
        list(getattr(tts, method)(argument))
    assert {request.result().finish_reason for request in list(requests)} == {"cancelled"}


def test_nothing_is_rendered_after_progress_raises(tts, monkeypatch):
    render = Mock(wraps=tts.family.render)
    monkeypatch.setattr(tts.family, "render", render)
    with pytest.raises(Stop):
        tts.infer(TEXT, progress=Mock(side_effect=[None, Stop]))
    assert render.call_count == 1


def test_an_outer_check_passes_inner_blocks_and_ends_with_its_own():
    with pytest.raises(Stop), interruptible(Mock(side_effect=Stop)):
        try:
            with interruptible(lambda: None):
                cancellation.checkpoint()
        except Exception:
            pytest.fail("The interruption was taken for a failure.")
    assert not cancellation.is_interruptible()
