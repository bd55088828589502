"""LLVM instructions that Numba has no words for. Arrays are addressed flat, by element."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ttsaccel.kernels.numba_ops.jit import X86

I8 = ir.IntType(8)
I16 = ir.IntType(16)
I32 = ir.IntType(32)
I64 = ir.IntType(64)
F16 = ir.HalfType()
F32 = ir.FloatType()
VOID = ir.VoidType()
CHANNELS = 64  # of a head, handled at once


def instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turns `emit(builder, *values)` into a Numba function. Arrays arrive as data pointers."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = []
            for kind, argument in zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True):
                if isinstance(kind, types.Array):
                    values.append(context.make_array(kind)(context, builder, argument).data)
                else:
                    values.append(argument)
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.void else value

        def typer(context: Any, *kinds: Any) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), generate

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return decorate


def call(builder: Any, name: str, result: Any, values: Sequence[Any], **flags: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, **flags)


def address(builder: Any, data: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())


def load(builder: Any, data: Any, index: Any, kind: Any) -> Any:
    return builder.load(address(builder, data, index, kind), align=1)


def store(builder: Any, data: Any, index: Any, value: Any) -> None:
    builder.store(value, address(builder, data, index, value.type), align=1)


def splat(builder: Any, value: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(I32, count)(None))


def load_halves(builder: Any, data: Any, index: Any) -> Any:
    halves = load(builder, data, index, ir.VectorType(F16, CHANNELS))
    return builder.fpext(halves, ir.VectorType(F32, CHANNELS))


@instruction(types.float32)
def dot_halves(builder: Any, floats: Any, i: Any, halves: Any, j: Any) -> Any:
    """floats[i : i + 64] @ halves[j : j + 64]"""
    right = load_halves(builder, halves, j)
    fast = ("reassoc", "contract", "nsz")
    products = builder.fmul(load(builder, floats, i, right.type), right, flags=fast)
    return call(builder, f"llvm.vector.reduce.fadd.v{CHANNELS}f32", F32, [F32(0), products], fastmath=fast)


@instruction(types.void)
def add_halves(builder: Any, floats: Any, i: Any, halves: Any, j: Any, factor: Any) -> None:
    """floats[i : i + 64] += factor * halves[j : j + 64]"""
    right = load_halves(builder, halves, j)
    values = [splat(builder, factor, CHANNELS), right, load(builder, floats, i, right.type)]
    store(builder, floats, i, call(builder, f"llvm.fmuladd.v{CHANNELS}f32", right.type, values))


@instruction(types.int16)
def half_bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(builder.fptrunc(value, F16), I16)


@instruction(types.int32)
def float_bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, I32)


@instruction(types.float32)
def bits_float(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, F32)


@instruction(types.float32)
def exp(builder: Any, x: Any) -> Any:
    """Within 1e-6 for float32 x, clamped to 87 either way. Unlike libm's, it vectorises."""
    for comparison, bound in (("<", F32(-87)), (">", F32(87))):
        x = builder.select(builder.fcmp_ordered(comparison, x, bound), bound, x)
    whole = call(builder, "llvm.rint.f32", F32, [builder.fmul(x, F32(1.442695041))])
    for part in (0.693359375, -2.12194440e-4):  # ln 2, in two parts for accuracy
        x = builder.fsub(x, builder.fmul(whole, F32(part)))
    series = F32(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1):
        series = call(builder, "llvm.fmuladd.f32", F32, [series, x, F32(coefficient)])
    # Adding 2^23 + 127 leaves the biased exponent in the low bits.
    exponent = builder.shl(builder.bitcast(builder.fadd(whole, F32(2**23 + 127)), I32), I32(23))
    return builder.fmul(series, builder.bitcast(exponent, F32))


@instruction(types.float32)
def sine_squared(builder: Any, x: Any) -> Any:
    """Within 1e-6 for float32 x up to the thousands. It vectorises too."""
    turns = call(builder, "llvm.rint.f32", F32, [builder.fmul(x, F32(0.3183098862))])
    for part in (3.140625, 9.67653589793e-4):  # pi
        x = call(builder, "llvm.fmuladd.f32", F32, [turns, F32(-part), x])
    square = builder.fmul(x, x)
    series = F32(-1 / 39916800)
    for coefficient in (1 / 362880, -1 / 5040, 1 / 120, -1 / 6, 1):
        series = call(builder, "llvm.fmuladd.f32", F32, [series, square, F32(coefficient)])
    return builder.fmul(builder.fmul(series, series), square)


@instruction(types.int64)
def atomic_increment(builder: Any, counters: Any, i: Any) -> Any:
    """Returns the old value."""
    return builder.atomic_rmw("add", builder.gep(counters, [i]), I64(1), "acq_rel")


@instruction(types.int64)
def atomic_read(builder: Any, counters: Any, i: Any) -> Any:
    return builder.load_atomic(builder.gep(counters, [i]), "acquire", 8)


@instruction(types.void)
def pause(builder: Any, long_wait: Any) -> None:
    """After a long wait, the thread that we wait for may need this core."""
    if X86:
        call(builder, "llvm.x86.sse2.pause", VOID, [])
    if sys.platform != "win32":
        with builder.if_then(long_wait):
            call(builder, "sched_yield", I32, [])
