"""Picks the fastest backend that applies and works, and says why the faster ones do not."""

import gc
import importlib.metadata
import importlib.util
import os
import re
import warnings
from typing import NamedTuple

import torch

from ttsaccel.accel import backends, cuda_graphs, diagnosis, selfcheck
from ttsaccel.accel.decoder import Decoder
from ttsaccel.accel.devices import AMPERE, TURING, activation_dtype
from ttsaccel.accel.model_runner import ModelRunner
from ttsaccel.accel.triton_sampler import TritonSamplerBackend
from ttsaccel.accel.tuning.choice import Choice
from ttsaccel.accel.tuning.choose import choose
from ttsaccel.errors import FallbackWarning, InputError, UnavailableError
from ttsaccel.util import checks

BACKENDS = backends.BACKENDS | {TritonSamplerBackend.name: TritonSamplerBackend}
WITHOUT_CHOICE = "To run the standard kernels, start again with the environment variable TTSACCEL_TUNE=0."
WITHOUT_KERNELS = 'To run without our kernels, start again with --backend torch, or backend="torch" in Python.'
WITHOUT_ENGINE = "To run without the engine, start again with --no-accel, or accel=False in Python."


class Level(NamedTuple):
    """One way to start an engine."""

    backend: str
    graphs: bool
    choice: Choice | None = None  # Triton's kernels, in place of the card's own choice


def triton_obstacle(device: torch.device, oldest: tuple[int, int] = TURING) -> str | None:
    """Say why Triton kernels cannot be tried on a device.

    Triton does not promise Turing, so a caller must check its kernel's result before relying on it.

    Args:
        device: Where the kernels would run.
        oldest: The compute capability that they need. Those with matrix products need `AMPERE`.

    Returns:
        The reason, or None if there is none.
    """
    if device.type == "cuda":
        capability = torch.cuda.get_device_capability(device)
        if capability < oldest:
            return "it needs compute capability {}.{}, and this GPU has {}.{}".format(*oldest, *capability)
    elif os.environ.get("TRITON_INTERPRET") != "1":
        return "it needs a CUDA GPU"
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed (on Windows: pip install triton-windows)"
    return None


def obstacle(name: str, decoder: Decoder, device: torch.device, precision: str) -> str | None:
    """Find out whether a backend applies.

    Args:
        name: The backend.
        decoder: The model that it would run.
        device: Where it would run.
        precision: The precision of the weights.

    Returns:
        Why it does not apply, or None if it does.
    """
    if name == "torch":
        return None
    if name == "numba":
        return None if (device.type, precision) == ("cpu", "int8") else "it runs int8 on a CPU only"
    if name == "triton-sampler":
        return triton_obstacle(device)
    reason = triton_obstacle(device, AMPERE)
    if reason or name == "triton":
        return reason
    return flash_obstacle(decoder, device, precision)


def flash_obstacle(decoder: Decoder, device: torch.device, precision: str) -> str | None:
    try:
        version = importlib.metadata.version("flash-attn")
    except importlib.metadata.PackageNotFoundError:
        return "flash-attn is not installed (it is optional)"
    release = tuple(int(number) for number in re.findall(r"\d+", version)[:3])
    if not (2, 5, 0) <= release < (2, 8, 4):
        return f"flash-attn is {version}; its paged decoding can be captured from 2.5 to 2.8.3"
    if activation_dtype(precision, device) == torch.float32:
        return "flash-attn needs half precision"
    size = decoder.tokens.shape[1] // decoder.heads
    if size > 256 or size % 8:
        return f"flash-attn cannot take heads of {size}"
    return None


def automatic(device: torch.device) -> list[str]:
    """The backends that `auto` tries, in order.

    flash-attn is not among them: beams decode in Triton anyway, and its pages are 16 times as large.
    """
    if device.type == "cpu":
        return ["numba", "torch"]
    if device.type != "cuda":
        return ["torch"]
    if torch.cuda.get_device_capability(device) == TURING:
        return ["triton", "triton-sampler", "torch"]
    return ["triton", "torch"]


def int8_helps(device: torch.device, precision: str, backend: str) -> bool:
    """Whether to advise int8. torch widens every int8 matrix at each step, which is slower than half precision."""
    if precision == "int8":
        return False
    if backend == "auto":
        return device.type == "cpu" or (device.type == "cuda" and triton_obstacle(device, AMPERE) is None)
    return backend in ("triton", "flash")


def way_around(backend: str, choice: Choice | None) -> str:
    """How to start without what has just left the GPU unusable."""
    if choice is not None and choice.plans:
        return WITHOUT_CHOICE
    return WITHOUT_ENGINE if backend == "torch" else WITHOUT_KERNELS


def start(
    decoder: Decoder,
    device: torch.device,
    precision: str,
    backend: str,
    graphs: bool | None,
    max_rows: int,
    cache_bytes: int | None,
    draft: Decoder | None = None,
    draft_tokens: int = 0,
) -> tuple[ModelRunner, dict[str, str], Choice | None]:
    """Build a runner on the first backend that applies and passes its self-check.

    The arguments are `Engine`'s. A backend or `graphs` that was asked for by name is never replaced.

    Returns:
        The runner, the reason why each faster backend was passed over, and Triton's choice of kernels.

    Raises:
        InputError: The backend is unknown, or `cache_bytes` is too little.
        UnavailableError: No choice works, one has left the GPU unusable, or the engine does not fit in memory.
    """
    checks.one_of("backend", backend, ["auto", *BACKENDS])
    names = automatic(device) if backend == "auto" else [backend]
    try_graphs = (device.type == "cuda" and cuda_graphs.enabled()) if graphs is None else graphs
    levels = [Level(name, try_graphs) for name in names]
    if graphs is None and try_graphs:
        levels.append(Level(names[-1], False))
    fallbacks: dict[str, str] = {}
    while levels:
        level = levels.pop(0)
        name = level.backend
        label = f"{name} with graphs" if level.graphs else name
        reason = obstacle(name, decoder, device, precision) or obstacle(name, draft or decoder, device, precision)
        if reason is None:
            choice = None
            try:
                model = BACKENDS[name](decoder, device, precision)
                if name == "triton":
                    assert isinstance(model, backends.TritonBackend)
                    choice = level.choice or choose(model, may_search=level.graphs)
                    model.use_plans(choice.plans)
                draft_model = BACKENDS[name](draft, device, precision) if draft else None
                # A CPU's batch is small, so a server's requests often take turns in it.
                spare = 3 * max_rows if device.type == "cpu" else 0
                runner = ModelRunner(model, max_rows, cache_bytes, level.graphs, draft_model, draft_tokens, spare)
                if level.graphs:
                    runner.capture_starts()
                if level.graphs or name not in ("numba", "torch"):
                    selfcheck.check(runner)
                return runner, fallbacks, choice
            except (InputError, UnavailableError):
                raise
            except torch.OutOfMemoryError as error:
                chosen = backend if device.type == "cpu" else name  # a GPU may have fallen back to torch
                also = ", or use precision='int8'" if int8_helps(device, precision, chosen) else ""
                raise UnavailableError(f"The engine does not fit on {device}. Lower cache_bytes{also}.") from error
            except Exception as error:  # compilers and drivers raise anything
                if device.type == "cuda":
                    cuda_graphs.require_recovery(error, f"the backend {label}", way_around(name, choice))
                uses_triton = name not in ("numba", "torch")
                reason = diagnosis.triton_failure(error) if uses_triton else f"{type(error).__name__}: {error}"
            runner = None  # type: ignore[assignment]
            model = None  # type: ignore[assignment]
            draft_model = None
            with cuda_graphs.CAPTURING:  # freeing device memory would spoil another model's capture
                gc.collect()  # the next level sizes its cache from free memory
                torch.cuda.empty_cache()
            if choice is not None and choice.plans:
                label = "the kernels that this GPU chose"
                reason = f"{reason.rstrip('.')}. To choose again, run: ttsaccel tune"
                standard = Choice(trials=choice.trials, remark="the chosen ones failed at start-up")
                levels.insert(0, level._replace(choice=standard))
            if levels:
                warnings.warn(FallbackWarning(label, reason), stacklevel=4)
        fallbacks[label] = reason
    raise UnavailableError(" ".join(f"Cannot use {label}: {why}." for label, why in fallbacks.items()))
