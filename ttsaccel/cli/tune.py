"""`ttsaccel tune`"""

import typer

from ttsaccel.cli import shared
from ttsaccel.errors import UnavailableError


def tune(model: shared.Model = None, device: shared.Device = None, precision: shared.Precision = "auto") -> None:
    """Search widely for this GPU's fastest kernels, and keep them. A seed may sound different afterwards."""
    import torch

    from ttsaccel.accel import diagnosis
    from ttsaccel.accel.backends import TritonBackend
    from ttsaccel.accel.devices import AMPERE, pick_device, pick_precision, working_on
    from ttsaccel.accel.select_backend import triton_obstacle
    from ttsaccel.accel.tuning import choose
    from ttsaccel.models import loader
    from ttsaccel.models.gpt import Runtime

    chosen = pick_device(device)
    precision = pick_precision(precision, chosen)
    reason = triton_obstacle(chosen, AMPERE) if choose.is_nvidia(chosen) else "it needs an NVIDIA GPU"
    if reason:
        raise UnavailableError(f"Cannot tune on {chosen}: {reason}.")

    decoder = loader.load(model, Runtime(torch.device("cpu"), "float32", accel=False)).gpt.read_decoder()
    typer.echo("Timing the candidates, which takes a few minutes. Keep other programs off this GPU.", err=True)
    with working_on(chosen):
        try:
            choice = choose.tune(TritonBackend(decoder, chosen, precision), typer.echo)
        except UnavailableError:
            raise
        except Exception as error:  # compilers and drivers raise anything
            raise UnavailableError(f"Cannot run the standard kernels. {diagnosis.triton_failure(error)}") from error
    typer.echo(f"Chose: {choice}")
