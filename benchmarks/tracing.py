"""Counts what GPU code would launch, move, plan and allocate, by running it on tensors that hold no data."""

import bisect
import functools
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ttsaccel.accel import cuda_graphs
from ttsaccel.models.indextts import gpu_audio
from ttsaccel.models.indextts.nets import any_length

aten = torch.ops.aten
DEVICE = torch.device("lazy")  # a build of torch without CUDA cannot fake "cuda". This too refuses host tensors
MIB = 1 << 20
ONE_KERNEL_ON_A_GPU = (aten.scaled_dot_product_attention.default, aten.rms_norm.default)  # and several elsewhere


def on_device(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor) and leaf.device.type == DEVICE.type]


def stored_bytes(tensor: Tensor) -> int:
    """Return the size of a tensor's elements. A broadcast dimension counts once."""
    count = tensor.element_size()
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        count *= size if stride else 1
    return count


class Pool:
    """A model of one pool of torch's caching allocator: best fit, split on use, merged when freed, never returned."""

    def __init__(self) -> None:
        self.reserved = 0
        self.free_blocks: dict[bool, list[tuple[int, int]]] = {True: [], False: []}  # (address, size), small or not

    def allocate(self, size: int) -> tuple[bool, int, int]:
        size = round_up(max(size, 1), 512)
        is_small = size <= MIB
        free = self.free_blocks[is_small]
        fitting = [block for block in free if block[1] >= size]
        if fitting:
            address, room = min(fitting, key=lambda block: block[1])
            free.remove((address, room))
        else:
            room = segment_size(size)
            address = 2 * self.reserved  # with a gap, since segments never merge
            self.reserved += room
        if room - size <= (0 if is_small else MIB):
            return is_small, address, room
        bisect.insort(free, (address + size, room - size))
        return is_small, address, size

    def release(self, is_small: bool, address: int, size: int) -> None:
        merged: list[tuple[int, int]] = []
        for start, length in sorted([*self.free_blocks[is_small], (address, size)]):
            follows_on = merged and sum(merged[-1]) == start
            if follows_on:
                previous_start, previous_length = merged.pop()
                merged.append((previous_start, previous_length + length))
            else:
                merged.append((start, length))
        self.free_blocks[is_small] = merged


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def segment_size(size: int) -> int:
    """Return the bytes that the allocator reserves when no free block holds `size`."""
    if size <= MIB:
        return 2 * MIB
    if size < 10 * MIB:
        return 20 * MIB
    return round_up(size, 2 * MIB)


class Trace(TorchDispatchMode):
    """Every operator that computes on the device is one launch, which moves each of its tensors once.

    Args:
        inside_graphs: Whether a replay counts as all that its graph holds, or as the host's one launch.

    Attributes:
        launches: So far.
        plans: The convolutions' shapes and settings so far. cuDNN makes a plan for each.
        captures: The graphs so far.
        moved: Bytes read and written so far.
        live: Bytes of the tensors that exist now.
        peak: The most that `live` has been.
        pool: The memory of the CUDA graphs.
    """

    def __init__(self, inside_graphs: bool) -> None:
        super().__init__()
        self.inside_graphs = inside_graphs
        self.launches = 0
        self.plans: set[str] = set()
        self.captures = 0
        self.captured_functions: set[object] = set()
        self.moved = 0
        self.live = 0
        self.peak = 0
        self.pool = Pool()
        self.capturing = False
        self.storages: set[int] = set()

    def launch(self, tensors: list[Tensor]) -> None:
        self.launches += 1
        self.moved += sum(map(stored_bytes, tensors))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "prim":  # a fake tensor is asked for its device
            return func(*args, **kwargs)
        if func in ONE_KERNEL_ON_A_GPU:
            result = torch.empty_like(args[0])
        else:
            with self:  # inference mode hands over `linear` and its like whole
                result = func.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result
            result = self.convolve(*args) if func is aten.convolution.default else func(*args, **kwargs)
        outputs = on_device(result)
        for tensor in outputs:
            self.note_storage(tensor.untyped_storage())
        is_view = func.is_view or func.name() == "aten::_unsafe_view"
        computes = not is_view and "empty" not in func.__name__
        is_download = func.name() == "aten::_to_copy" and bool(on_device(args))
        if computes and (outputs or is_download):
            self.launch(self.inputs_read(func, args, outputs) + outputs)
        return result

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
        """As torch does with cuDNN: the result keeps a channels-last layout, and the bias is a launch of its own."""
        result = aten.convolution.default(x, weight, bias, *settings)
        self.plans.add(repr([x.shape, weight.shape, x.dtype, settings]))
        if x.ndim == 4 and x.is_contiguous(memory_format=torch.channels_last):
            result = torch.empty_like(result, memory_format=torch.channels_last)
        if bias is not None:
            self.launch(on_device([result, result]))
        return result

    def inputs_read(self, func: Any, args: Any, outputs: list[Tensor]) -> list[Tensor]:
        if func is aten.index_select.default:  # only the rows that it selects
            return outputs
        if func is aten.copy_.default:
            return on_device(args[1:])
        return on_device(args)

    def note_storage(self, storage: torch.UntypedStorage) -> None:
        if id(storage) in self.storages:
            return
        self.storages.add(id(storage))
        self.live += storage.nbytes()
        self.peak = max(self.peak, self.live)
        weakref.finalize(storage, self.forget_storage, id(storage), storage.nbytes())
        if self.capturing:
            weakref.finalize(storage, self.pool.release, *self.pool.allocate(storage.nbytes()))

    def forget_storage(self, key: int, size: int) -> None:
        self.storages.remove(key)
        self.live -= size

    def triton_launch(self, *args: Any, **kwargs: Any) -> None:
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        if len(on_device(tensors)) < len(tensors):
            raise RuntimeError("A Triton kernel was given a host tensor.")
        self.launch(tensors)

    def capture(self, capturer: object, run: functools.partial[Tensor]) -> Any:
        """Run a function with its memory in `pool`, and return a stand-in for its graph.

        Tracing is slow, so of a function's sizes only the first runs: the largest, in whose memory the others fit.
        """
        if run.func not in self.captured_functions:
            self.captured_functions.add(run.func)
            self.capturing = True
            run()
            self.capturing = False
        self.captures += 1
        return SimpleNamespace(replay=functools.partial(self.replay, run))

    def replay(self, run: Callable[[], object]) -> None:
        if self.inside_graphs:
            run()
        else:
            self.launches += 1


@contextmanager
def tracing(inside_graphs: bool = False) -> Iterator[Trace]:
    """Within this, tensors on `DEVICE` are fake, and Triton kernels and graph captures are only counted."""
    from triton.runtime.interpreter import InterpretedFunction
    from triton.runtime.jit import JITFunction

    trace = Trace(inside_graphs)
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(JITFunction, "run", trace.triton_launch))
        stack.enter_context(mock.patch.object(InterpretedFunction, "run", trace.triton_launch))
        stack.enter_context(mock.patch.object(cuda_graphs, "capture_checked", trace.capture))
        stack.enter_context(mock.patch.object(cuda_graphs, "GraphCapturer"))
        stack.enter_context(mock.patch.object(any_length, "CUDNN_DEVICES", {DEVICE.type}))
        stack.enter_context(mock.patch.object(gpu_audio, "triton_obstacle", return_value=None))
        for stage in (gpu_audio.PackedSolver, gpu_audio.FusedBigVGAN):  # there are no values to check
            stack.enter_context(mock.patch.object(stage, "self_check"))
        stack.enter_context(torch.inference_mode())
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        stack.enter_context(trace)
        yield trace
