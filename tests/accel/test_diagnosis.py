"""What goes wrong around a GPU is named, with its remedy."""

import itertools
import subprocess
import sysconfig
import threading
from contextlib import ExitStack
from unittest.mock import Mock

import pytest
import torch

from tests.support import CPU
from ttsaccel import UnavailableError
from ttsaccel.accel import Result, cuda_graphs, diagnosis, forks, request, stream_pool
from ttsaccel.accel.devices import SideStream, pick_device
from ttsaccel.kernels.checked import agrees
from ttsaccel.kernels.torch_attention import without_cudnn_attention


@pytest.fixture
def machine(monkeypatch):
    def machine(cuda, driver, capability):
        answers = {"name,driver_version": f"NVIDIA RTX, Ti, {driver}.12.04", "compute_cap": capability}
        monkeypatch.setattr(diagnosis, "ask_driver", answers.get)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: None)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return machine


@pytest.mark.parametrize(
    ("cuda", "driver", "capability", "advice"),
    [
        ("13.0", 550, "8.9", "needs driver 580, and this one is 550. To mend it, run: pip .*cu126"),
        ("13.0", 570, "12.0", "update the NVIDIA driver to 580"),
        ("13.0", 470, "", "update the NVIDIA driver to 580"),
        (None, 581, "8.6", "has no CUDA. To mend it, run: pip .*cu130"),
        (None, 581, "6.1", "run: pip .*cu126"),
        ("12.6", 550, "8.6", "To see why"),
    ],
)
def test_a_card_that_torch_cannot_use_is_named_when_a_model_loads(machine, cuda, driver, capability, advice):
    machine(cuda, driver, capability)
    with pytest.warns(UserWarning, match=f"runs on the CPU. torch cannot use the NVIDIA RTX, Ti.*{advice}"):
        assert pick_device(None) == CPU


@pytest.mark.filterwarnings("error")
def test_nothing_is_said_of_a_card_that_is_absent_hidden_or_not_wanted(machine, monkeypatch):
    machine("13.0", 550, "8.9")
    assert pick_device("cpu") == CPU
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert pick_device(None) == CPU
    machine("13.0", "", "")
    assert pick_device(None) == CPU


@pytest.mark.parametrize("has_headers", [False, True])
def test_missing_headers_are_named(monkeypatch, tmp_path, has_headers):
    monkeypatch.setattr(diagnosis, "sys", Mock(platform="linux"))
    monkeypatch.setenv("CC", "gcc")
    monkeypatch.setattr(sysconfig, "get_config_var", lambda name: str(tmp_path))
    if has_headers:
        (tmp_path / "Python.h").touch()
    reason = diagnosis.triton_failure(subprocess.CalledProcessError(1, "gcc"))
    assert reason.startswith("CalledProcessError")
    assert reason.endswith("apt install python3-dev") != has_headers


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_values_that_are_not_finite_never_agree(value):
    assert not agrees(torch.tensor([1, value]), torch.tensor([1, value]))
    assert not agrees(torch.tensor([1, value]), torch.ones(2))


@pytest.mark.parametrize("state", ["recovered", "still capturing", "lost"])
def test_a_failed_capture_falls_back_only_if_torch_has_recovered(graphs, monkeypatch, state):
    empty_cache = Mock()
    stand_ins = {
        "graph": Mock(side_effect=RuntimeError("capture was invalidated")),
        "is_initialized": lambda: True,
        "synchronize": Mock(side_effect=RuntimeError("illegal address") if state == "lost" else None),
        "get_allocator_backend": lambda: "native",
        "empty_cache": empty_cache,
        "memory_stats": lambda: {"num_sync_all_streams": empty_cache.call_count if state == "recovered" else 0},
    }
    for name, value in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, value)
    with pytest.raises(RuntimeError, match="invalidated") as caught:
        cuda_graphs.GraphCapturer()(list)
    assert (
        isinstance(caught.value, UnavailableError)
        == ("TTSACCEL_GRAPHS=0" in str(caught.value))
        == (state != "recovered")
    )


def test_a_kernel_s_own_fault_is_not_blamed_on_the_capture(graphs, monkeypatch):
    fault = Mock(side_effect=RuntimeError("illegal address"))  # reported at the next wait
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: Mock(synchronize=fault))
    monkeypatch.setattr(torch.cuda, "graph", fault)
    monkeypatch.setattr(cuda_graphs, "has_recovered", lambda: False)
    with pytest.raises(RuntimeError, match=r"^illegal address$"):
        cuda_graphs.GraphCapturer()(list)


def test_no_capture_gets_the_stream_of_a_live_render_or_graph(monkeypatch):
    in_turn = itertools.cycle(range(stream_pool.POOLED_STREAMS))  # as torch hands them out
    stand_ins = {
        "Stream": lambda device: next(in_turn),
        "graph_pool_handle": object,
        "CUDAGraph": Mock,
        "current_stream": Mock,
        "stream": lambda stream: ExitStack(),
        "graph": lambda *arguments, **keywords: ExitStack(),
    }
    for name, value in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(stream_pool, "_held", type(stream_pool._held)())
    holders = [SideStream(torch.device("cuda:0")), cuda_graphs.GraphCapturer()(list)]
    assert {cuda_graphs.GraphCapturer().side for _ in range(70)} == set(range(2, 32))
    del holders[0]
    assert {cuda_graphs.GraphCapturer().side for _ in range(70)} == {0, *range(2, 32)}
    crowd = [cuda_graphs.GraphCapturer() for _ in range(40)]
    assert len({capturer.side for capturer in crowd[:31]}) == 31


def test_cudnn_attention_stays_off_until_the_last_user_is_done():
    with ExitStack() as second:
        with without_cudnn_attention():
            second.enter_context(without_cudnn_attention())
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_a_render_waits_for_its_result_and_not_for_the_engine_s_stream(monkeypatch):
    side = Mock()
    default = Mock()
    stand_ins = {
        "Stream": lambda device: side,
        "current_stream": lambda device: default,
        "default_stream": lambda device: default,
        "stream": lambda stream: ExitStack(),
        "device": lambda device: ExitStack(),
    }
    for name, value in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(forks, "_used", set())
    renders = SideStream(torch.device("cuda:0"))
    for _ in range(3):
        renders.run(threading.current_thread)
    renders.close()
    assert side.wait_stream.call_count == 1  # for the weights

    for states, waits in ((None, 0), (Mock(is_cuda=True), 1)):
        pending = request.Request(0)
        pending.publish(Result([1], [0.0], "stop", 0, hidden_states=states))
        pending.result()
        assert default.record_event.return_value.synchronize.call_count == waits
