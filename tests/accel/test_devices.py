"""Macs and old GPUs, against stand-ins that behave as torch does there."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.torch_version import TorchVersion

from tests.support import CPU, models
from ttsaccel import IndexTTS, UnavailableError
from ttsaccel.accel import Engine, Sampling, device_lock, forks
from ttsaccel.accel.devices import activation_dtype, pick_device, pick_precision, working_on

MPS = torch.device("mps")


def test_auto_picks_the_cpu_on_a_mac(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: MPS)
    assert pick_device("auto") == pick_device(None) == CPU


def test_a_named_mps_gets_float32_and_the_lock():
    assert pick_precision("auto", MPS) == "float32"
    assert activation_dtype("int8", MPS) == torch.float32
    with working_on(MPS):
        assert device_lock._lock.locked()
    with working_on(CPU):
        assert not device_lock._lock.locked()


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_half_precision_on_mps_needs_a_torch_whose_attention_is_causal(monkeypatch, precision):
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.13.0"))
    assert pick_precision(precision, MPS) == precision
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.12.1"))
    with pytest.raises(UnavailableError, match=r"torch 2\.13"):
        pick_precision(precision, MPS)


@pytest.mark.parametrize(
    ("capability", "advice"), [((6, 1), r"6\.1.*CUDA 12\.6.*2\.14"), ((7, 0), "cu126"), ((12, 0), "a later CUDA")]
)
@pytest.mark.parametrize("wanted", ["auto", "cuda:0"])
def test_a_gpu_that_this_torch_has_no_code_for_is_explained(monkeypatch, capability, advice, wanted):
    error = torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device")
    error.error_code = 209
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch, "zeros", Mock(side_effect=error))
    monkeypatch.setattr(forks, "_used", set())
    with pytest.raises(UnavailableError, match=f"{advice}.*--device cpu"):
        pick_device(wanted)


@contextmanager
def metal():
    """Yields the operations that began while another thread was in one. On mps each could abort the process."""
    busy = threading.Lock()
    clashes = []

    class Watched(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is torch.device:  # choosing a device comes before its lock, and does no work on it
                return func(*args, **kwargs or {})
            if not busy.acquire(blocking=False):
                clashes.append(func)
                return func(*args, **kwargs or {})
            try:
                return func(*args, **kwargs or {})
            finally:
                busy.release()

    def watched_run(thread):
        with Watched():
            run(thread)

    run = threading.Thread.run
    with pytest.MonkeyPatch.context() as patch, Watched():
        patch.setattr(threading.Thread, "run", watched_run)
        yield clashes


@pytest.fixture
def locked_cpu(monkeypatch):
    monkeypatch.setattr(device_lock, "LOCKED_DEVICES", ("cpu",))


@pytest.mark.slow
@pytest.mark.parametrize("locked", [True, False])
def test_threads_use_a_device_at_once_only_without_the_lock(monkeypatch, locked):
    def load():
        return IndexTTS("nano", device="cpu", precision="float32")

    def streamed():
        return np.concatenate([chunk.audio for chunk in tts.stream("Good night.", "baritone", seed=0)])

    monkeypatch.setattr(device_lock, "LOCKED_DEVICES", ("cpu",) if locked else ())
    with load() as tts:
        monkeypatch.setattr(tts.family, "overlaps", True)  # as off a CPU
        with metal() as clashes, ThreadPoolExecutor(4) as pool:
            calls = [streamed, lambda: tts.infer("Yes. [pause:0s] No.", seed=0).audio, streamed, load]
            futures = [pool.submit(call) for call in calls]
            first, whole, second, other = [future.result(300) for future in futures]
        other.close()
    assert (clashes == []) == locked, clashes[:9]
    assert whole.any() and first.any() and len(first) == len(second)


def test_a_caller_that_holds_the_lock_can_wait_for_the_engine_and_close_it(locked_cpu):
    engine = Engine.from_transformers(models.tiny(), device="cpu", precision="float32")
    sampling = Sampling(max_new_tokens=5, eos_token_id=[], seed=0)
    with metal() as clashes, working_on(CPU):
        assert list(engine.submit([9], sampling)) == engine.submit([9], sampling).result().tokens
        unfinished = engine.submit([9], sampling)
        engine.close()
    assert unfinished.done and clashes == []
    assert not device_lock._lock.locked()


def test_a_waiting_thread_goes_ahead_of_the_engine_s_next_step(locked_cpu):
    order = []

    def render():
        with working_on(CPU):
            order.append("render")

    waiter = threading.Thread(target=render)
    with working_on(CPU):
        waiter.start()
        while not device_lock._next_in_line.locked():
            time.sleep(0.001)
        with device_lock.released():
            pass
        order.append("step")
    waiter.join()
    assert order == ["render", "step"]
