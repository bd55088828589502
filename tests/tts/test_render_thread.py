"""On CUDA every render and voice encoding runs on one lasting thread. Here only CUDA's streams are imitated."""

import asyncio
import gc
import signal
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from tests.support import eventually
from ttsaccel import IndexTTS, SynthesisError
from ttsaccel.accel import forks
from ttsaccel.accel.devices import SideStream
from ttsaccel.server.engine_client import LocalClient, SpeechRequest
from ttsaccel.util import request_warnings


@pytest.fixture
def cuda_side(monkeypatch):
    if not torch.cuda.is_available():
        default = Mock()
        monkeypatch.setattr(torch.cuda, "Stream", lambda device: Mock())
        monkeypatch.setattr(torch.cuda, "current_stream", lambda device: default)
        monkeypatch.setattr(torch.cuda, "default_stream", lambda device: default)
        monkeypatch.setattr(torch.cuda, "stream", nullcontext)
        monkeypatch.setattr(torch.cuda, "device", nullcontext)
        monkeypatch.setattr(forks, "_used", set())
    return lambda: SideStream(torch.device("cuda:0"))


@pytest.fixture
def threaded(tts, cuda_side, monkeypatch):
    monkeypatch.setattr(tts.family, "side", cuda_side())
    yield tts
    tts.family.side.close()


def test_every_kind_of_caller_renders_on_the_one_thread(threaded, monkeypatch):
    family = threaded.family
    seen = []

    def watch(owner, name):
        real = getattr(owner, name)

        def watched(*args):
            seen.append((name, threading.current_thread(), torch.is_inference_mode_enabled()))
            return real(*args)

        monkeypatch.setattr(owner, name, watched)

    async def listen():
        request = SpeechRequest("Yes.", "alto", {}, "wav", None, False, [], {})
        assert [chunk async for chunk in threaded.astream("Yes.")]
        assert [chunk async for chunk in LocalClient(threaded, 2).speak(request)]

    watch(family.vocoder, "speak")
    watch(family, "encode_voice")
    threaded.infer("Yes.", (0.1 * np.sin(np.arange(16000) / 17), 16000))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(list, threaded.stream("Yes.")).result()
    asyncio.run(listen())
    thread = seen[0][1]
    assert thread.name == "ttsaccel-render"
    assert set(seen) == {("speak", thread, True), ("encode_voice", thread, True)}


def test_loading_on_a_gpu_encodes_and_renders_once_on_the_render_thread(tts, threaded, monkeypatch):
    family = tts.family
    threads = []
    for name in ("encode_voice", "render_all"):
        real = getattr(family, name)

        def watched(*args, real=real):
            threads.append(threading.current_thread().name)
            return real(*args)

        monkeypatch.setattr(family, name, watched)
    monkeypatch.setattr("ttsaccel.tts.indextts.loader.load", lambda *_: family)
    with warnings.catch_warnings(action="error"):
        IndexTTS("nano", device="cpu")
        assert threads == []
        monkeypatch.setattr("ttsaccel.tts.indextts.pick_device", lambda _: torch.device("cuda:0"))
        IndexTTS("nano", precision="float32")
    assert threads == ["ttsaccel-render"] * 2


def test_warnings_and_errors_reach_their_own_call(threaded, monkeypatch):
    render = threaded.family.render

    def remarking(state):
        if state.text == "Two.":
            raise KeyError("odd")
        request_warnings.warn(f"About {state.text}")
        return render(state)

    monkeypatch.setattr(threaded.family, "render", remarking)
    one, two, three = threaded.infer_each({"text": text} for text in ["One.", "Two.", "Three."])
    assert (one.warnings, three.warnings) == (["About One."], ["About Three."])
    assert isinstance(two, SynthesisError) and "Rendering failed. KeyError" in str(two)


def test_on_a_cpu_a_stream_does_not_wait_for_another_s_render(tts):
    def stream_meanwhile():
        return pool.submit(list, tts.stream("Yes.")).result(60)

    with ThreadPoolExecutor(1) as pool:
        assert tts.family.side.run(stream_meanwhile)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="Windows cannot send a thread a signal")
@pytest.mark.parametrize("started", [False, True])
def test_ctrl_c_drops_waiting_work_and_outlasts_running_work(cuda_side, started):
    side = cuda_side()
    running = threading.Event()
    interrupted = threading.Event()
    events = []

    def on_interrupt(*_):
        interrupted.set()
        raise KeyboardInterrupt

    def interrupt():
        running.set()
        eventually(lambda: started or not side._thread._calls.empty())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        interrupted.wait(60)
        eventually(lambda: started or events)
        events.append("finished")

    earlier = signal.signal(signal.SIGINT, on_interrupt)
    try:
        with ThreadPoolExecutor(1) as pool:
            if not started:
                pool.submit(side.run, interrupt)
                running.wait(60)
            with pytest.raises(KeyboardInterrupt):
                side.run(interrupt if started else lambda: events.append("dropped"))
            events.append("raised")
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert side.run(lambda: side.run(lambda: events)) == (["finished", "raised"] if started else ["raised", "finished"])


def test_closing_finishes_the_running_stage_and_fails_the_rest(cuda_side):
    side = cuda_side()
    running = threading.Event()

    def until_closed():
        running.set()
        return side._thread._closed.wait(60)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(side.run, until_closed)
        running.wait(60)
        second = pool.submit(side.run, list)
        eventually(lambda: not side._thread._calls.empty())
        side.close()
    assert first.result()
    for late in (second.result, lambda: side.run(list)):
        with pytest.raises(SynthesisError, match="closed"):
            late()


@pytest.mark.parametrize("closed", [False, True])
def test_the_thread_ends_with_its_model(cuda_side, closed):
    tts = IndexTTS("nano", device="cpu")
    side = cuda_side()
    tts.family.side = side
    family = weakref.ref(tts.family)
    thread = side.run(threading.current_thread)
    tts.infer("Yes.")
    if closed:
        tts.close()
        assert not thread.is_alive() and family() is None
    del tts, side
    eventually(lambda: gc.collect() >= 0 and not thread.is_alive())
    assert family() is None
