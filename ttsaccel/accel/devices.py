"""Which device and number format to use, and copies that do not make the host wait."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import torch
from torch import Tensor

from ttsaccel import checks
from ttsaccel.errors import InputError, UnavailableError

Outcome = TypeVar("Outcome")
PRECISIONS = ("auto", "float32", "float16", "bfloat16", "int8")


def pick_device(wanted: str | torch.device | None) -> torch.device:
    if wanted is None or wanted == "auto":
        wanted = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    try:
        device = torch.device(wanted)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device must be like 'cpu', 'cuda:0' or 'mps', not {wanted!r}.") from error
    if device.type == "cpu":
        return torch.device("cpu")
    try:
        return torch.zeros(1, device=device).add(1).device  # with its index
    except Exception as error:  # torch raises several kinds
        cause = str(error).partition("\n")[0]
        raise UnavailableError(f"Device {device} cannot be used: {cause}") from error


def half_dtype(device: torch.device) -> torch.dtype:
    native = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.bfloat16 if native else torch.float16


def pick_precision(wanted: str, device: torch.device) -> str:
    checks.one_of("precision", wanted, PRECISIONS)
    if wanted != "auto":
        return wanted
    return "int8" if device.type == "cpu" else str(half_dtype(device)).removeprefix("torch.")


def activation_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "int8":
        return torch.float32 if device.type == "cpu" else half_dtype(device)
    return getattr(torch, precision)


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Triton launches on the current device, and one stream keeps every thread's work in order."""
    # A caller's autocast would change our precision, and be kept in any graph captured under it.
    casting = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    with torch.inference_mode(), torch.autocast(device.type, enabled=False) if casting else nullcontext():
        if device.type != "cuda":
            yield
            return
        theirs, ours = torch.cuda.current_stream(device), torch.cuda.default_stream(device)
        if theirs != ours:
            ours.wait_stream(theirs)
        with torch.cuda.device(device), torch.cuda.stream(ours):
            yield
        if theirs != ours:
            theirs.wait_stream(ours)


def hand_over(*tensors: Tensor | None) -> None:
    """Makes what the engine's stream wrote safe to read, and to drop, on the caller's own stream."""
    for tensor in tensors:
        if tensor is not None and tensor.is_cuda:
            theirs, ours = torch.cuda.current_stream(tensor.device), torch.cuda.default_stream(tensor.device)
            if theirs != ours:
                theirs.wait_stream(ours)
                tensor.record_stream(theirs)


class SideStream:
    """Runs later stages beside the engine's stream, one at a time, which bounds their memory."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._lock = threading.Lock()

    def run(self, work: Callable[[], Outcome]) -> Outcome:
        with self():
            return work()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Inputs must outlive the block: it ends only when its work has, and they may then be reused."""
        if self._stream is None:
            yield
            return
        with self._lock:
            self._stream.wait_stream(torch.cuda.current_stream())
            try:
                with torch.cuda.stream(self._stream):
                    yield
            finally:
                self._stream.synchronize()


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """torch keeps a pinned block out of use until its copy has finished."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class Download:
    """Tensors as they are at this point of the stream, to be read later."""

    def __init__(self, *tensors: Tensor) -> None:
        on_gpu = tensors[0].is_cuda
        self._copies = [tensor.to("cpu", non_blocking=on_gpu, copy=True) for tensor in tensors]
        self._arrived = torch.cuda.current_stream().record_event() if on_gpu else None

    def wait(self) -> list[Tensor]:
        if self._arrived is not None:
            self._arrived.synchronize()
        return self._copies
