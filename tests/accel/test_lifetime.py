"""Reading a request while it runs, and ending an engine."""

import gc
import subprocess
import sys
import threading
import weakref
from dataclasses import replace

import pytest
import torch

from tests.support import models
from ttsaccel import SynthesisError, UnavailableError
from ttsaccel.accel import Decoder, Engine, Sampling
from ttsaccel.accel.cuda_graphs import GraphCapturer


def endless():
    return Engine(replace(Decoder.from_transformers(models.tiny()), stop_id=None), device="cpu")


@pytest.mark.parametrize("beams", [1, 3])
def test_what_is_read_early_is_the_start_of_the_result(beams, monkeypatch):
    engine = endless()
    read = threading.Event()
    scheduler = engine.scheduler
    step = engine.scheduler.step

    def held_back():
        while scheduler.running and scheduler.running[0].launched >= 50 and not read.wait(0.01):
            scheduler._publish_final_tokens(scheduler.running[0])
        step()

    monkeypatch.setattr(scheduler, "step", held_back)
    sampling = Sampling(max_new_tokens=70, num_beams=beams, seed=0, output_hidden_states=True)
    request = engine.submit(models.prompt(5), sampling)
    early = request.so_far(5)
    read.set()
    count = len(early.tokens)
    result = request.result()
    assert early.finish_reason is None and 5 <= count < 70
    assert (early.tokens, early.logprobs) == (result.tokens[:count], result.logprobs[:count])
    assert torch.equal(early.hidden_states, result.hidden_states[:count])
    assert request.so_far(1000) is result


def test_nothing_is_collected_during_a_capture(graphs):
    collecting = []
    GraphCapturer()(lambda: collecting.append(gc.isenabled()))
    assert collecting == [True, True, False] and gc.isenabled()


def test_closing_fails_what_is_unfinished_and_frees_the_cache():
    engine = endless()
    cache = weakref.ref(engine.scheduler.runner)
    requests = [engine.submit(models.prompt(5), Sampling(max_new_tokens=70, num_beams=3)) for _ in range(300)]
    engine.close()
    engine.close()
    assert all(request.done for request in requests)
    with pytest.raises(SynthesisError, match="closed"):
        requests[-1].result()
    with pytest.raises(UnavailableError, match="closed"):
        engine.submit([1])
    gc.collect()
    assert cache() is None


@pytest.mark.slow
def test_a_program_that_ends_does_not_wait_for_its_requests():
    program = """
import atexit
from tests.accel.test_lifetime import *
engine = endless()
requests = [engine.submit([1], Sampling(max_new_tokens=70, num_beams=3)) for _ in range(2000)]
atexit.register(lambda: print(requests[-1]._outcome))
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "it was closed\n"), run.stderr
