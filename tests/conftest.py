import importlib.util
import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.support.gpu_marker import pytest_configure, pytest_ignore_collect  # noqa: F401

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # must precede the first import of triton

workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0))
if workers:  # they share the cores
    torch.set_num_threads(max(1, torch.get_num_threads() // workers))
    os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tts():
    from ttsaccel import IndexTTS

    return IndexTTS("nano", device="cpu")


@pytest.fixture(scope="session")
def triton():
    """Triton on the GPU, or else in a stricter interpreter."""
    if importlib.util.find_spec("triton") is None:
        from tests.support import unavailable

        unavailable("Triton is not installed")
    if not torch.cuda.is_available():
        from tests.support import interpreter

        interpreter.tighten()
    return importlib.import_module("ttsaccel.kernels.triton_ops")


@pytest.fixture
def graphs(monkeypatch):
    """CUDA graphs, or else the stand-in behind torch.cuda's names."""
    if not torch.cuda.is_available():
        from tests.support import graph_stand_in

        graph_stand_in.install(monkeypatch)


@pytest.fixture
def flash(monkeypatch, triton):
    """flash-attn, or else a strict imitation."""
    if not (torch.cuda.is_available() and importlib.util.find_spec("flash_attn")):
        from tests.support import flash_stand_in

        flash_stand_in.install(monkeypatch)
    return importlib.import_module("ttsaccel.kernels.flash")
