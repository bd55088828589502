"""Makes Triton's interpreter round bfloat16 as a GPU does, refuse stray memory accesses, and waste less time."""

import dataclasses
import functools
from types import SimpleNamespace

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import GridExecutor, InterpreterBuilder, TensorHandle

spans = []


def wrap(owner, name):
    def decorate(replacement):
        original = getattr(owner, name)
        setattr(owner, name, lambda *args, **kwargs: replacement(original, *args, **kwargs))

    return decorate


def widen(handle):
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    return TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def check_bounds(pointers, mask):
    active = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
    if active.size and not any(low <= active.min() and active.max() < high for low, high in spans):
        raise IndexError("a kernel reached outside its tensors")


def quicken():
    """Drops work that changes no result."""
    builder = interpreter.interpreter_builder
    scopes = {}
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)  # worked out, but never asserted
    numpy_type = functools.cache(interpreter._get_np_dtype)
    interpreter._get_np_dtype = lambda kind: np.dtype(np.uint64) if kind.scalar.is_ptr() else numpy_type(kind.scalar)

    @wrap(GridExecutor, "__call__")
    def launch(original, *args, **kwargs):
        scopes.clear()
        return original(*args, **kwargs)

    @wrap(interpreter, "_patch_lang")
    def patch_once_a_launch(original, fn):  # and not at each call of a helper
        languages = frozenset(value for value in fn.__globals__.values() if value is tl or value is tl.core)
        if languages not in scopes:
            scopes[languages] = original(fn)
        return scopes[languages]


@functools.cache
def tighten():
    quicken()

    @wrap(InterpreterBuilder, "cast_impl")
    def cast(original, self, source, kind):
        source = widen(source)
        if kind.scalar != tl.bfloat16:
            return original(self, source, kind)
        bits = np.ascontiguousarray(source.data, np.float32).view(np.uint32)
        return TensorHandle(((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16), tl.bfloat16)

    @wrap(InterpreterBuilder, "binary_op")
    def compare(original, *args):  # it gives a comparison its operands' type, which Triton 3.9 then refuses as a mask
        result = original(*args)
        return TensorHandle(result.data, tl.int1) if result.data.dtype == bool else result

    @wrap(InterpreterBuilder, "create_dot")
    def dot(original, self, a, b, *rest):
        return original(self, widen(a), widen(b), *rest)

    @wrap(GridExecutor, "_init_args_hst")
    def note_spans(original, self, args, kwargs):
        args, kwargs = original(self, args, kwargs)
        spans.clear()
        for t in (arg for arg in args if isinstance(arg, torch.Tensor)):
            last = sum((size - 1) * stride for size, stride in zip(t.shape, t.stride(), strict=True))
            spans.append((t.data_ptr(), t.data_ptr() + (last + 1) * t.element_size()))
        return args, kwargs

    @wrap(InterpreterBuilder, "create_masked_load")
    def load(original, self, pointers, mask, other, *rest):
        check_bounds(pointers, mask)
        scalar = mask.data.size == 1  # the interpreter drops a scalar's `other` when it is 0
        assert other is not None or scalar or mask.data.all(), "a masked load needs `other`"
        return original(self, pointers, mask, other, *rest)

    @wrap(InterpreterBuilder, "create_masked_store")
    def store(original, self, pointers, value, mask, *rest):
        check_bounds(pointers, mask)
        return original(self, pointers, value, mask, *rest)

    def inline_asm(self, text, constraints, values, kinds, is_pure, pack):
        """Ours either copy their argument, or prefetch where their second argument is not 0."""
        if "prefetch" in text:
            check_bounds(*values)
        else:
            assert text == "mov.b32 $0, $1;"
        return SimpleNamespace(get_result=lambda index: values[-1])

    InterpreterBuilder.create_inline_asm = inline_asm
    tl.extra.cuda.gdc_wait = lambda: None  # kernels run one after another here
    tl.extra.cuda.gdc_launch_dependents = lambda: None

    @wrap(interpreter, "_patch_lang_tensor")
    def allow_range(original, tensor, scope):  # Triton 3.6 cannot loop to a run-time bound
        original(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))
