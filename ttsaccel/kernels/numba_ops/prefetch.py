"""Asks for memory before it is needed, where the processor could not guess the address."""

from typing import Any

from numba import types

from ttsaccel.kernels.numba_ops import intrinsics as op
from ttsaccel.kernels.numba_ops.intrinsics import I8, I32, I64, VOID
from ttsaccel.kernels.numba_ops.jit import Array, shared

LINE = 64  # bytes
TO_L1 = 3  # LLVM's localities
TO_L2 = 2


def emit_prefetch(builder: Any, data: Any, index: Any, locality: int) -> None:
    """The address may lie outside the array: a prefetch never faults."""
    address = op.address(builder, data, index, I8)
    op.call(builder, "llvm.prefetch.p0", VOID, [address, I32(0), I32(locality), I32(1)])


@op.instruction(types.void)
def prefetch_line_to_l2(builder: Any, data: Any, index: Any) -> None:
    emit_prefetch(builder, data, builder.sext(index, I64), TO_L2)


@op.instruction(types.void)
def prefetch_line_to_l1(builder: Any, data: Any, index: Any) -> None:
    emit_prefetch(builder, data, builder.sext(index, I64), TO_L1)


@shared
def prefetch(data: Array, start: int, count: int) -> None:
    """Fetch `count` elements of a contiguous array, addressed flat, into the L2 cache."""
    for index in range(start, start + count, LINE // data.itemsize):
        prefetch_line_to_l2(data, index)
