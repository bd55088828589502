"""Chooses what runs the stages after the GPT on a GPU, and captures their graphs."""

import warnings
from typing import Protocol, runtime_checkable

import torch

from ttsaccel.accel import cuda_graphs
from ttsaccel.accel.devices import AMPERE, TURING, working_on
from ttsaccel.accel.diagnosis import triton_failure
from ttsaccel.accel.select_backend import WITHOUT_KERNELS, triton_obstacle
from ttsaccel.errors import FallbackWarning, UnavailableError
from ttsaccel.kernels import reference
from ttsaccel.kernels.audio_ops import AudioOps
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.nets import any_length
from ttsaccel.models.indextts.nets.bigvgan import BigVGAN
from ttsaccel.models.indextts.nets.flow import Flow
from ttsaccel.models.indextts.nets.fused_bigvgan import FusedBigVGAN
from ttsaccel.models.indextts.nets.packed_solver import PackedSolver
from ttsaccel.models.indextts.nets.solver import Solver


@runtime_checkable
class Capturable(Protocol):
    """A stage that can run in CUDA graphs. If `capture` raises, it goes on working without them."""

    def capture(self, capturer: cuda_graphs.GraphCapturer) -> None: ...


def applies(runtime: Runtime) -> bool:
    """Whether the stages run at fixed sizes, in graphs."""
    return runtime.accel and runtime.backend != "torch" and runtime.device.type in any_length.CUDNN_DEVICES


def wants_triton(runtime: Runtime, oldest: tuple[int, int]) -> bool:
    return runtime.dtype != torch.float32 and triton_obstacle(runtime.device, oldest) is None


def triton_kernels() -> AudioOps:
    from ttsaccel.kernels import triton_ops

    return triton_ops


def give_up_kernels(what: str, error: Exception) -> None:
    """Warn that torch takes over. Raises `UnavailableError` if the kernels have left the GPU unusable."""
    cuda_graphs.require_recovery(error, what, WITHOUT_KERNELS)
    warnings.warn(FallbackWarning(what, triton_failure(error)), stacklevel=3)


def flow_solver(model: Flow, runtime: Runtime) -> Solver:
    """Return the packed solver if its kernels pass their self-check, and otherwise the plain one."""
    if not wants_triton(runtime, AMPERE):  # on Turing, Triton's attention would not use the tensor cores
        return Solver(model)
    with working_on(runtime.device):
        try:
            solver = PackedSolver(model, triton_kernels())
            solver.self_check()
        except Exception as error:  # compilers and drivers raise anything
            give_up_kernels("the flow model's fused kernels", error)
            return Solver(model)
    return solver


def vocoder(model: BigVGAN, runtime: Runtime) -> FusedBigVGAN:
    """Return the vocoder at fixed sizes: on the Triton kernels if they pass their self-check, or else on torch."""
    with working_on(runtime.device):
        if wants_triton(runtime, TURING):  # these kernels hold no product
            try:
                fused = FusedBigVGAN(model, triton_kernels())
                fused.self_check()
                return fused
            except Exception as error:  # compilers and drivers raise anything
                give_up_kernels("the vocoder's fused kernels", error)
        return FusedBigVGAN(model, reference)


def capture(stages: dict[str, object], runtime: Runtime) -> None:
    """Capture the graphs of the stages that have any. One that fails warns, and runs without them.

    They run one at a time, so they share one pool of memory. Call this once the KV cache has been sized, since
    the pool takes the memory that was left for activations.

    Args:
        stages: By the names that a warning gives them.
        runtime: Where they run.

    Raises:
        UnavailableError: A failed capture has left the device unusable.
    """
    if not cuda_graphs.enabled():
        return
    capturer = None
    for name, stage in stages.items():
        if not isinstance(stage, Capturable):
            continue
        with working_on(runtime.device):
            capturer = capturer or cuda_graphs.GraphCapturer()
            try:
                stage.capture(capturer)
            except UnavailableError:
                raise
            except RuntimeError as error:  # lack of memory too
                cuda_graphs.require_recovery(error, f"the graphs for {name}", WITHOUT_KERNELS)
                warnings.warn(FallbackWarning(f"graphs for {name}", str(error)), stacklevel=2)
                capturer = None  # a pool that has lost all its graphs cannot be used again
