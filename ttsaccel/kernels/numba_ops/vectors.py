"""A register of float32 lanes as a Numba type, for kernels whose rows are too short to vectorise well unaided.

`+`, `-`, `*` and `/` work lane by lane, and a number on either side stands for that number in every lane.
Arrays are addressed flat, by element, with no bounds check.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from ttsaccel.kernels.numba_ops import intrinsics as op
from ttsaccel.kernels.numba_ops.intrinsics import F32, I16, I32
from ttsaccel.kernels.numba_ops.jit import FEATURES

LANES = 16 if "+avx512bw" in FEATURES else 8
FLOATS = ir.VectorType(F32, LANES)
INTEGERS = ir.VectorType(I32, LANES)
SHORTS = ir.VectorType(I16, 2 * LANES)

# Adding this to a float of under 2^22 rounds it to a whole number, which is left in the sum's low bits.
ROUNDER = 1.5 * 2**23
# Polynomials fitted by least squares, from the highest power down.
EXP2_SERIES = (0.009600464571, 0.055917309803, 0.240237192572, 0.693121944443, 1.0)  # of x in [-1/2, 1/2]
SINE_SERIES = (10.742959387, -29.524810432, 42.664138812, -32.466856736, 9.869569139)  # sin(pi x)^2 / x^2, of x^2
LOWEST_EXPONENT = -40  # squares of smaller powers would be subnormal, which is slow on some processors


class VectorType(types.Type):
    """Numba's name for `FLOATS`."""


vector = VectorType("float_vector")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, FLOATS)


def as_vector(builder: Any, value: Any) -> Any:
    if value.type == FLOATS:
        return value
    if value.type == ir.DoubleType():
        value = builder.fptrunc(value, F32)
    if value.type != F32:
        value = builder.sitofp(value, F32)
    return op.splat(builder, value, LANES)


def constant(value: float) -> Any:
    return FLOATS([value] * LANES)


def define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        build = getattr(builder, instruction)
        return build(as_vector(builder, left), as_vector(builder, right), flags=["contract"])

    apply = op.instruction(vector)(emit)

    @overload(symbol)
    def on_vectors(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202  (Numba compares signatures)
        if vector not in (left, right):
            return None
        return lambda left, right: apply(left, right)


define_operator(operator.add, "fadd")
define_operator(operator.iadd, "fadd")
define_operator(operator.sub, "fsub")
define_operator(operator.mul, "fmul")
define_operator(operator.truediv, "fdiv")


@op.instruction(vector)
def full(builder: Any, value: Any) -> Any:
    return as_vector(builder, value)


@op.instruction(vector)
def load(builder: Any, data: Any, index: Any) -> Any:
    return op.load(builder, data, index, FLOATS)


@op.instruction(types.void)
def store(builder: Any, data: Any, index: Any, value: Any) -> None:
    op.store(builder, data, index, as_vector(builder, value))


def emit_rounding(builder: Any, value: Any) -> Any:
    """Integers whose low 16 bits are the nearest int16."""
    return builder.bitcast(builder.fadd(value, constant(ROUNDER), flags=["contract"]), INTEGERS)


@op.instruction(types.void)
def store_int16(builder: Any, data: Any, index: Any, value: Any) -> None:
    """Rounds each lane to the nearest int16. `index` counts int16s, whatever the array's own type."""
    rounded = builder.trunc(emit_rounding(builder, value), ir.VectorType(I16, LANES))
    op.store(builder, builder.bitcast(data, I16.as_pointer()), index, rounded)


def emit_maximum(builder: Any, bound: Any, value: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", bound, value), bound, value)


@op.instruction(vector)
def maximum(builder: Any, bound: Any, value: Any) -> Any:
    """A NaN in `value` stays NaN."""
    return emit_maximum(builder, as_vector(builder, bound), value)


@op.instruction(vector)
def minimum(builder: Any, bound: Any, value: Any) -> Any:
    """A NaN in `value` stays NaN."""
    bound = as_vector(builder, bound)
    return builder.select(builder.fcmp_ordered("<", bound, value), bound, value)


@op.instruction(vector)
def absolute(builder: Any, value: Any) -> Any:
    return op.call(builder, f"llvm.fabs.v{LANES}f32", FLOATS, [value])


@op.instruction(vector)
def square_root(builder: Any, value: Any) -> Any:
    return op.call(builder, f"llvm.sqrt.v{LANES}f32", FLOATS, [value])


def fold_lanes(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combines the two halves until one lane is left."""
    count = value.type.count
    while count > 1:
        count //= 2
        indices = ir.VectorType(I32, count)
        low = builder.shuffle_vector(value, value, indices(list(range(count))))
        high = builder.shuffle_vector(value, value, indices(list(range(count, 2 * count))))
        value = combine(low, high)
    return builder.extract_element(value, I32(0))


@op.instruction(types.float32)
def first(builder: Any, value: Any) -> Any:
    return builder.extract_element(value, I32(0))


@op.instruction(types.float32)
def lane_sum(builder: Any, value: Any) -> Any:
    return fold_lanes(builder, value, builder.fadd)


@op.instruction(types.float32)
def lane_maximum(builder: Any, value: Any) -> Any:
    return fold_lanes(builder, value, lambda low, high: emit_maximum(builder, low, high))


def emit_polynomial(builder: Any, coefficients: tuple[float, ...], x: Any) -> Any:
    total = constant(coefficients[0])
    for coefficient in coefficients[1:]:
        total = op.call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, [total, x, constant(coefficient)])
    return total


@op.instruction(vector)
def exp2(builder: Any, x: Any) -> Any:
    """2^x within 4e-6, for x up to 127. It is never below 2^LOWEST_EXPONENT."""
    x = emit_maximum(builder, constant(LOWEST_EXPONENT), as_vector(builder, x))
    whole = op.call(builder, f"llvm.rint.v{LANES}f32", FLOATS, [x])
    fraction = builder.fsub(x, whole)
    shifted = builder.fadd(whole, constant(ROUNDER + 127))  # 127 is the bias of a float32's exponent
    power = builder.shl(builder.bitcast(shifted, INTEGERS), INTEGERS([23] * LANES))
    return builder.fmul(emit_polynomial(builder, EXP2_SERIES, fraction), builder.bitcast(power, FLOATS))


@op.instruction(vector)
def sine_squared(builder: Any, half_turns: Any) -> Any:
    """sin(pi x)^2 within 1e-6."""
    whole = op.call(builder, f"llvm.rint.v{LANES}f32", FLOATS, [half_turns])
    fraction = builder.fsub(half_turns, whole)
    square = builder.fmul(fraction, fraction)
    return builder.fmul(emit_polynomial(builder, SINE_SERIES, square), square)
