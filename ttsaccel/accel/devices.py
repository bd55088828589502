"""Which device and number format to use, and copies that do not make the host wait."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import torch
from torch import Tensor

from ttsaccel.accel import device_lock, diagnosis, forks, stream_pool
from ttsaccel.accel.lasting_thread import LastingThread
from ttsaccel.errors import InputError, UnavailableError
from ttsaccel.util import checks

Outcome = TypeVar("Outcome")
PRECISIONS = ("auto", "float32", "float16", "bfloat16", "int8")
TURING = diagnosis.TURING  # compute capabilities
AMPERE = (8, 0)
NO_KERNEL_IMAGE = 209  # CUDA's error code, which a `torch.AcceleratorError` carries


def pick_device(wanted: str | torch.device | None) -> torch.device:
    """Resolve a `device` option, and check that the device works.

    Args:
        wanted: A device, its name, or None or "auto" for a GPU if there is one.

    Returns:
        The device, with its index.

    Raises:
        InputError: The name is not a device's.
        UnavailableError: torch cannot use the device.
    """
    if wanted is None or wanted == "auto":
        best = torch.accelerator.current_accelerator(check_available=True)
        unusable = diagnosis.unusable_gpu() if best is None else None
        if unusable:
            warnings.warn(f"ttsaccel runs on the CPU. {unusable}", stacklevel=3)
        # Apple's GPU has no graphs, none of our kernels, and room for one thread only.
        wanted = "cpu" if best is None or best.type == "mps" else best
    try:
        device = torch.device(wanted)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device must be like 'cpu', 'cuda:0' or 'mps', not {wanted!r}.") from error
    if device.type == "cpu":
        return torch.device("cpu")
    with claimed(device):
        try:
            return torch.zeros(1, device=device).add(1).device  # with its index
        except Exception as error:  # torch raises several kinds
            cause = str(error).partition("\n")[0]
            if getattr(error, "error_code", None) == NO_KERNEL_IMAGE:
                cause = diagnosis.unsupported_gpu(device)
            elif device.type == "cuda":
                cause = diagnosis.unusable_gpu() or cause
            remedy = 'To run without it, pass --device cpu, or device="cpu" in Python.'
            raise UnavailableError(f"Device {device} cannot be used: {cause.rstrip('.')}. {remedy}") from error


def half_dtype(device: torch.device) -> torch.dtype:
    native = device.type == "cuda" and torch.cuda.get_device_capability(device) >= AMPERE
    return torch.bfloat16 if native else torch.float16


def pick_precision(wanted: str, device: torch.device) -> str:
    """Resolve a `precision` option.

    Args:
        wanted: One of `PRECISIONS`.
        device: Where the model will run.

    Returns:
        A precision other than "auto".

    Raises:
        InputError: The name is unknown.
        UnavailableError: This version of torch would give wrong results with it.
    """
    checks.one_of("precision", wanted, PRECISIONS)
    if device.type == "mps" and wanted in ("float16", "bfloat16") and torch.__version__ < "2.13":
        raise UnavailableError(
            f"{wanted} on mps needs torch 2.13 or later: before that, causal attention sees later tokens. "
            "Upgrade torch, or use precision='float32'."
        )
    if wanted != "auto":
        return wanted
    if device.type == "cpu":
        return "int8"
    return str(default_dtype(device)).removeprefix("torch.")


def default_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type in ("cpu", "mps") else half_dtype(device)


def activation_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Return the type of the activations. int8 applies to weights only, so it gets the device's default."""
    return default_dtype(device) if precision == "int8" else getattr(torch, precision)


@contextmanager
def claimed(device: torch.device) -> Iterator[None]:
    """Surrounds all work on a device, loading included. It refuses an unsafe fork, and holds the lock of mps."""
    with forks.guarded(device), device_lock.held(device):
        yield


@contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    """Surround work on the caller's own stream: in inference mode, without autocast, and with `device` current.

    Triton launches on the current device.
    """
    # A caller's autocast would change our precision, and be kept in any graph captured under it.
    casting = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    with (
        claimed(device),
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False) if casting else nullcontext(),
        torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
    ):
        yield


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """As `computing_on`, but on the engine's stream: the default one, which keeps every thread's work in order."""
    with computing_on(device):
        if device.type != "cuda":
            yield
            return
        caller_stream = torch.cuda.current_stream(device)
        engine_stream = torch.cuda.default_stream(device)
        if caller_stream != engine_stream:
            engine_stream.wait_stream(caller_stream)
        with torch.cuda.stream(engine_stream):
            yield
        if caller_stream != engine_stream:
            caller_stream.wait_stream(engine_stream)


def finish_side_work(device: torch.device) -> None:
    """Wait for the caller's stream unless it is the engine's, so that the engine's memory may be freed afterwards."""
    if device.type == "cuda" and torch.cuda.current_stream(device) != torch.cuda.default_stream(device):
        torch.cuda.current_stream(device).synchronize()


def event_after(*tensors: Tensor | None) -> torch.cuda.Event | None:
    """Return an event that passes once these tensors are written, or None if none of them is on CUDA."""
    for tensor in tensors:
        if tensor is not None and tensor.is_cuda:
            return torch.cuda.current_stream(tensor.device).record_event()
    return None


def hand_over(*tensors: Tensor | None) -> None:
    """Makes tensors from the engine's stream safe to drop while the caller's own stream still reads them."""
    for tensor in tensors:
        if tensor is not None and tensor.is_cuda:
            tensor.record_stream(torch.cuda.current_stream(tensor.device))


class SideStream:
    """Runs the later stages of a CUDA model beside the engine's stream, one at a time, which bounds their memory.

    They all run on one thread. cuDNN plans each new convolution shape once a thread, and never frees the plans.
    On other devices each caller does its own work, so that a short stream never queues behind a long render.

    A stage does not wait for the decode steps that are queued. So it may read only the weights, what it has
    made itself, and the tensors of a `Result`, which are complete when a request returns them.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = stream_pool.take(self, device) if device.type == "cuda" else None
        self._thread = LastingThread("ttsaccel-render")
        self._has_run = False

    def run(self, work: Callable[[], Outcome]) -> Outcome:
        """Run a stage in inference mode. It returns only when the device has finished, so inputs may then be reused."""
        with working_on(self._device):
            if self._stream is None:
                return work()
            stream = self._stream
            return self._thread.run(lambda: self._run_on(stream, work))

    def close(self) -> None:
        """Ends the thread, once the stage that it is running has ended."""
        self._thread.close()

    def _run_on(self, stream: torch.cuda.Stream, work: Callable[[], Outcome]) -> Outcome:
        with working_on(self._device):
            if not self._has_run:  # for the weights, if the model is still loading
                stream.wait_stream(torch.cuda.default_stream(self._device))
                self._has_run = True
            try:
                with torch.cuda.stream(stream):
                    return work()
            finally:
                stream.synchronize()


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU tensor to a device without waiting. torch keeps a pinned block out of use until its copy ends."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def upload_into(target: Tensor, source: Tensor) -> None:
    """Copy a CPU tensor over one on any device, between two decode steps.

    On a CPU numpy does it. torch would copy a large one on all its threads, which then go on spinning for
    milliseconds on the cores that the next step needs.
    """
    if target.is_cpu:
        target.numpy()[:] = source.numpy()
    else:
        target.copy_(upload(source, target.device))


class AsyncHostCopy:
    """Tensors as they are at this point of the stream, to be read later."""

    def __init__(self, *tensors: Tensor) -> None:
        on_gpu = tensors[0].is_cuda
        if tensors[0].is_cpu:  # by numpy, as in `upload_into`
            self._copies = [torch.from_numpy(tensor.numpy().copy()) for tensor in tensors]
        else:
            self._copies = [tensor.to("cpu", non_blocking=on_gpu, copy=True) for tensor in tensors]
        self._arrived = torch.cuda.current_stream().record_event() if on_gpu else None

    def wait(self) -> list[Tensor]:
        if self._arrived is not None:
            self._arrived.synchronize()
        return self._copies
