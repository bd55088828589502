import os
import time
from types import SimpleNamespace

import pytest
import torch

GPU = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")  # where Triton kernels run
CPU = torch.device("cpu")


def unavailable(reason):
    """Skips on a user's machine. CI must run everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def pretrained(load, name):
    try:
        return load(name)
    except OSError as error:
        unavailable(f"{name} could not be downloaded: {error}")


def error(ours, theirs):
    ours, theirs = (torch.as_tensor(t).detach().cpu().double() for t in (ours, theirs))
    assert ours.shape == theirs.shape
    return float((ours - theirs).norm() / theirs.norm())


def eventually(condition):
    """Waits for another thread to make `condition()` true."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def intercept(monkeypatch, tts, answer):
    """Each request's result becomes `answer(decode, sampling)`, where `decode(sampling)` is the real one."""
    submit = tts.engine.submit

    def fake(prompt, sampling):
        result = answer(lambda settings: submit(prompt, settings).result(), sampling)
        return SimpleNamespace(result=lambda: result, so_far=lambda count: result, cancel=lambda: None)

    monkeypatch.setattr(tts.engine, "submit", fake)
