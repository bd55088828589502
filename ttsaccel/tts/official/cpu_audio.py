"""Chooses the kernels that run the flow model and the vocoder on a CPU."""

import importlib
import warnings

import torch

from ttsaccel.accel.devices import working_on
from ttsaccel.kernels import plain
from ttsaccel.tts.gpt import Runtime
from ttsaccel.tts.nets.bigvgan import BigVGAN
from ttsaccel.tts.nets.flow import Flow
from ttsaccel.tts.nets.solver import Solver


def flow_solver(model: Flow, runtime: Runtime) -> Solver:
    return Solver(model, graphs=runtime.device.type == "cuda")


def vocoder(model: BigVGAN, runtime: Runtime) -> BigVGAN:
    try:
        fused = importlib.import_module("ttsaccel.kernels.cpu").snake
        generator = torch.Generator().manual_seed(0)
        trial = [torch.rand(shape, generator=generator) for shape in ([1, 2, 600], [2], [2], [1, 1, 12], [1, 1, 12])]
        with working_on(runtime.device):
            ours = fused(*(tensor.to(runtime.device) for tensor in trial))
        torch.testing.assert_close(ours.cpu(), plain.snake(*trial), rtol=1e-3, atol=1e-3)
    except Exception as error:  # compilers and drivers raise anything
        warnings.warn(f"ttsaccel cannot use the fused vocoder kernel, and will be slower. {error}", stacklevel=2)
        return model
    model.use(fused)
    return model
