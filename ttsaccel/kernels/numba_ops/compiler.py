"""Makes a kernel give the same bits whether it was just compiled or was loaded from the cache.

Numba compiles each function on its own, and then again inside every caller that links it. With sums free to be
reordered, these copies can round differently. They share one weak symbol, so the first to be loaded serves every
caller: the function's own copy in a process that compiles, but the caller's in one that reads the cache.
"""

from collections.abc import Callable
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class SelfContainedLibrary(JITCodeLibrary):
    """The machine code of one kernel, which calls only its own copies of the functions that it links."""

    def _finalize_final_module(self) -> None:
        linked = [function for function in self._final_module.functions if function.linkage == Linkage.linkonce_odr]
        for function in linked:
            function.linkage = Linkage.internal
        super()._finalize_final_module()  # generates the machine code
        # Callers link this module in turn, and LLVM would inline private functions by other rules.
        for function in linked:
            function.linkage = Linkage.linkonce_odr


class KernelCompiler(Compiler):
    """Numba's usual pipeline, compiling into a `SelfContainedLibrary`."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library = SelfContainedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        return super().compile_extra(function)
