"""CUDA graphs on a CPU: record a step's operations, and replay them without its Python."""

import importlib.util
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten


class CaptureError(RuntimeError):
    pass


def frozen(tree):
    return tree_map_only(torch.Tensor, aten.alias.default, tree)


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class NoHost(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        if getattr(func, "__name__", "") in ("tolist", "numpy", "cpu", "tensor", "as_tensor"):
            raise CaptureError(f"{func.__name__} moves data between host and device")
        return func(*args, **kwargs or {})


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []
        self.saved = {}
        self.replays = 0

    def protect(self, tree):
        for tensor in tensors(tree):
            storage = tensor.untyped_storage()
            if storage.data_ptr() not in self.saved:
                self.saved[storage.data_ptr()] = (storage, storage.clone())

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        with self:
            result = func.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result
        indexing = "index" in func.__name__
        if indexing and any(t.dtype == torch.bool for t in tensors(args[1:2])):
            raise CaptureError("a boolean index syncs")
        syncing = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags)
        if (syncing and not indexing) or (func is aten.lift_fresh.default and args[0].ndim):
            raise CaptureError(f"{func} syncs")
        if func._schema.is_mutable:
            self.protect((args[0], kwargs.get("out")))
        result = func(*args, **kwargs)
        if "empty" in func.__name__:
            result.zero_()  # kernels do not run now, yet torch operations will index with these
        elif not func.is_view:
            self.calls.append((func, frozen(args), frozen(kwargs), frozen(result)))
        return result

    def replay(self):
        self.replays += 1
        for func, args, kwargs, outputs in self.calls:
            for output, result in zip(tensors(outputs), tensors(func(*args, **kwargs)), strict=True):
                if output.data_ptr() != result.data_ptr():
                    output.copy_(result)


@contextmanager
def capturing(graph, pool=None, stream=None, capture_error_mode="global"):
    with pytest.MonkeyPatch.context() as patch:
        if importlib.util.find_spec("triton"):
            from triton.runtime.interpreter import InterpretedFunction

            run = InterpretedFunction.run

            def record(kernel, *args, **kwargs):  # as in real capture, the kernel does not run
                with _disable_current_modes():
                    graph.calls.append((run, (kernel, *frozen(args)), kwargs, None))

            patch.setattr(InterpretedFunction, "run", record)
        try:
            with NoHost(), graph:
                yield
        finally:
            for storage, contents in graph.saved.values():
                storage.copy_(contents)
            graph.saved.clear()


def install(monkeypatch):
    stream = SimpleNamespace(wait_stream=lambda other: None, synchronize=lambda: None)
    names = {
        "CUDAGraph": Graph,
        "graph": capturing,
        "graph_pool_handle": object,
        "Stream": lambda device: stream,
        "current_stream": lambda: stream,
        "stream": nullcontext,
    }
    for name, value in names.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr("ttsaccel.accel.backends.SYNC_IS_FREE", set())  # the CPU plays a GPU
    monkeypatch.setattr("ttsaccel.kernels.reference.cpu_linear.HAS_LIBRARIES", False)
