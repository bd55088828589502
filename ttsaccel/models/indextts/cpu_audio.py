"""Chooses the kernels that run the flow model and the vocoder on a CPU.

The choice rests on the processor's features and never on a timing, so that a seed keeps its sound.
"""

import importlib
import warnings

from ttsaccel.accel.devices import working_on
from ttsaccel.errors import FallbackWarning
from ttsaccel.kernels import reference
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.nets.bigvgan import BigVGAN, Vocoder
from ttsaccel.models.indextts.nets.flow import Flow
from ttsaccel.models.indextts.nets.solver import Solver

HEAD_MULTIPLE = 32  # the attention kernel rotates each half of a head in whole registers


def gains_from_int16(features: set[str]) -> bool:
    """Whether a processor with these LLVM features multiplies int16 faster than float32."""
    if "+avx512vnni" in features:
        return True
    if "+avx512f" in features:  # without VNNI, a multiplication and an addition share float32's two pipes
        return False
    before_zen_3 = "+sse4a" in features and "+vaes" not in features  # these have one integer multiplier
    return "+avx2" in features and not before_zen_3


def wants_int16(runtime: Runtime) -> bool:
    if runtime.precision != "int8" or runtime.backend not in ("auto", "numba"):
        return False
    try:
        from ttsaccel.kernels.numba_ops.jit import FEATURES
    except ImportError:  # the engine reports why Numba cannot be used
        return False
    return gains_from_int16(FEATURES)


def warn_of_fallback(what: str, error: Exception) -> None:
    warnings.warn(FallbackWarning(what, str(error)), stacklevel=3)


def flow_solver(model: Flow, runtime: Runtime) -> Solver:
    head_size = model.sizes.width // model.sizes.heads
    if wants_int16(runtime) and head_size % HEAD_MULTIPLE == 0:
        try:
            from ttsaccel.models.indextts.nets.int16_flow import Int16Flow

            with working_on(runtime.device):
                packed = Int16Flow(model)
                packed.self_check()
            return Solver(packed)
        except Exception as error:  # compilers raise anything
            warn_of_fallback("the flow model's int16 kernels", error)
    return Solver(model)


def vocoder(model: BigVGAN, runtime: Runtime) -> Vocoder:
    if wants_int16(runtime):
        try:
            from ttsaccel.models.indextts.nets.int16_bigvgan import Int16BigVGAN

            with working_on(runtime.device):
                packed = Int16BigVGAN(model)
                packed.self_check()
            return packed
        except Exception as error:
            warn_of_fallback("the vocoder's int16 kernels", error)
    try:
        model.use(importlib.import_module("ttsaccel.kernels.numba_ops").snake)
        with working_on(runtime.device):
            model.self_check()
        model.kernels = "torch, with the snake in numba"
    except Exception as error:
        warn_of_fallback("the fused vocoder kernel", error)
        model.use(reference.snake)
    return model
