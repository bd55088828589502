"""A child forked after loading works, or says why it cannot. It never hangs."""

import os
import subprocess
import sys
import threading

import pytest
import torch

from ttsaccel.accel import forks

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows cannot fork")]

PROGRAM = """
import os, signal, threading
import torch
from tests.support import models
from ttsaccel import IndexTTS, UnavailableError
from ttsaccel.accel import Engine, Sampling, forks

def in_child(name, work):
    child = os.fork()
    if child == 0:
        signal.alarm(120)
        try:
            outcome = work()
        except UnavailableError as error:
            outcome = error
        print(name, outcome, sep=": ", flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, f"{name} hung"

def decode():
    return engine.generate([models.prompt(80)] * 9, sampling)[0].tokens

def speak(model):
    speech = model.infer("Good night.", "baritone", seed=0)
    return speech.segments[0].codes, bool(speech.audio.any())

torch.set_num_threads(2)
torch.ones(1_000_000).sum()  # starts OpenMP's threads
engine = Engine.from_transformers(models.tiny(), precision="float32")
sampling = Sampling(max_new_tokens=3, eos_token_id=[], seed=0)
tokens = decode()
in_child("engine", lambda: decode() == tokens and len(engine.encode([models.prompt(90)] * 30)) == 30)

tts = IndexTTS("nano", device="cpu")
spoken = speak(tts)
in_child("speech", lambda: speak(tts) == spoken)
in_child("new model", lambda: speak(IndexTTS("nano", device="cpu")) == spoken)
with tts.stream("The ferry was late, so we bought coffee and watched the gulls.") as stream:
    next(stream)
in_child("after a closed stream", lambda: speak(tts) == spoken)

stepping = threading.Event()
forked = threading.Event()
step = engine.scheduler.step
engine.scheduler.step = lambda: (stepping.set(), forked.wait(), step())
request = engine.submit([9], sampling)
stepping.wait()
in_child("mid-call", lambda: (tts.close(), engine.close(), decode()))
in_child("inherited result", request.result)
in_child("inherited tokens", lambda: list(request))
forked.set()
print("parent:", len(request.result().tokens) == 3 and torch.get_num_threads() == 2, flush=True)

def use_gpu():
    with forks.guarded(torch.device("cuda")):
        pass

use_gpu()
in_child("gpu", use_gpu)
"""


def test_a_fork_waits_for_an_ended_thread_to_leave_the_system(monkeypatch):
    def work():
        with forks.guarded(torch.device("cpu")):
            pass

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    is_still_there = [False, True, True]

    def exists(path):
        return path == f"/proc/self/task/{thread.native_id}" and is_still_there.pop()

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "exists", exists)
        forks._before()
    assert not is_still_there


def test_a_forked_child_works_or_names_spawn():
    run = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    outcomes = dict(line.split(": ", 1) for line in run.stdout.splitlines())
    for name in ("engine", "speech", "new model", "after a closed stream", "parent"):
        assert outcomes[name] == "True", name
    assert "under way" in outcomes["mid-call"] and "'spawn'" in outcomes["mid-call"]
    assert "cuda" in outcomes["gpu"] and "'spawn'" in outcomes["gpu"]
    assert "forked from" in outcomes["inherited result"] and "forked from" in outcomes["inherited tokens"]
