"""Chooses the kernels that run the flow model and the vocoder on a GPU."""

import importlib
import importlib.util
import warnings
from types import ModuleType

import torch

from ttsaccel.accel.devices import working_on
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.nets.bigvgan import BigVGAN
from ttsaccel.models.indextts.nets.flow import Flow
from ttsaccel.models.indextts.nets.fused_bigvgan import FusedBigVGAN
from ttsaccel.models.indextts.nets.packed_solver import PackedSolver
from ttsaccel.models.indextts.nets.solver import Solver

# Compute capabilities. Triton compiles for Turing without promising to, and without using its tensor cores.
# The vocoder's kernels hold no product, so they are tried there. The flow model's attention would be slow.
TURING = (7, 5)
AMPERE = (8, 0)


def wants_triton(runtime: Runtime, oldest: tuple[int, int]) -> bool:
    if runtime.backend == "torch" or runtime.dtype == torch.float32 or runtime.device.type != "cuda":
        return False
    is_installed = importlib.util.find_spec("triton") is not None
    return is_installed and torch.cuda.get_device_capability(runtime.device) >= oldest


def triton_kernels() -> ModuleType:
    return importlib.import_module("ttsaccel.kernels.triton_ops")


def warn_slower(what: str, error: Exception) -> None:
    warnings.warn(f"ttsaccel cannot use {what}, and will be slower. {type(error).__name__}: {error}", stacklevel=3)


def flow_solver(model: Flow, runtime: Runtime) -> Solver:
    """Return the packed solver if its kernels pass their self-check, and otherwise the plain one."""
    if not wants_triton(runtime, AMPERE):
        return Solver(model)
    with working_on(runtime.device):
        try:
            solver = PackedSolver(model, triton_kernels())
            solver.self_check()
        except Exception as error:  # compilers and drivers raise anything
            warn_slower("the flow model's fused kernels", error)
            return Solver(model)
    return solver


def vocoder(model: BigVGAN, runtime: Runtime) -> BigVGAN:
    """Return the fused vocoder if it passes its self-check, and otherwise `model`."""
    if not wants_triton(runtime, TURING):
        return model
    with working_on(runtime.device):
        try:
            fused = FusedBigVGAN(model, triton_kernels())
            fused.self_check()
        except Exception as error:  # compilers and drivers raise anything
            warn_slower("the vocoder's fused kernels", error)
            return model
    return fused
