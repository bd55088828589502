"""How the kernels are compiled, and for which processor."""

import platform
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.registry import cpu_target

from ttsaccel.kernels.numba_ops.compile_cache import cache_for
from ttsaccel.kernels.numba_ops.compiler import KernelCompiler

Array = np.ndarray[Any, Any]
FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
X86 = platform.machine().lower() in ("x86_64", "amd64")
if X86 and "+f16c" not in FEATURES:
    raise ImportError("this processor has no F16C instructions, which the float16 KV cache needs")

# Sums may be reordered so that loops vectorise. NaN and infinity keep their meaning.
VECTORISE = {"reassoc", "contract", "nsz"}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function on its first call, or load it from the cache. It runs without the GIL."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", pipeline_class=KernelCompiler, **options)
    dispatcher._cache = cache_for(function)  # noqa: SLF001  Numba has no public way to give it another
    return dispatcher


def shared(function: Callable[..., Any]) -> Any:
    """For code that threads run together: no reference counts to fight over, so no allocation."""
    return kernel(function, _nrt=False, fastmath=VECTORISE)


def arrays(tensors: Any) -> Any:
    """A named tuple of tensors as the same tuple of numpy views. Views pass through, so a caller may keep them."""
    if isinstance(tensors[0], np.ndarray):
        return tensors
    return tensors._make(field.numpy() for field in tensors)
