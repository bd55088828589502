"""Gives the large products of the voice encoders the CPU's int16 kernels."""

import warnings
from typing import Any

from torch import nn

from ttsaccel.errors import FallbackWarning
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.cpu_audio import wants_int16

FEWEST_WEIGHTS = 2**19  # a smaller layer gains little
INPUT_MULTIPLE = 16  # the kernels read whole registers


def pack_on_first_use(network: nn.Module, runtime: Runtime) -> None:
    """Have `network` pack its layers when it first runs. A program that uses saved voices then never reads them."""
    if runtime.device.type != "cpu" or not wants_int16(runtime):
        return

    def pack_once(module: nn.Module, _: Any) -> None:
        try:
            pack_layers(module)
        except Exception as error:  # compilers raise anything
            warnings.warn(FallbackWarning("the voice encoders' int16 kernels", str(error)), stacklevel=2)
        hook.remove()

    hook = network.register_forward_pre_hook(pack_once)


def pack_layers(network: nn.Module) -> None:
    """Replace the large linear layers, and copy the other weights, so that the file's mapping is freed."""
    from ttsaccel.models.indextts.nets.int16_linear import Int16Linear

    for name, layer in list(network.named_modules()):
        is_large = isinstance(layer, nn.Linear) and layer.weight.numel() >= FEWEST_WEIGHTS
        if is_large and layer.in_features % INPUT_MULTIPLE == 0:
            network.set_submodule(name, Int16Linear(layer))
    for parameter in network.parameters():
        parameter.data = parameter.clone()
