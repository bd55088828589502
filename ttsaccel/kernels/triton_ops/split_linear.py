"""Triton kernels for `reference.linear` on up to 16 rows, where a product is bound by the latency of memory.

A program asks for all of its weights at once, before it needs its input. Its warps each take a part of the inputs,
and their sums are added in a fixed order.

With a dependent launch, a kernel starts while those ahead of it still run. Until `gdc_wait` it may read nothing but
weights, and write nothing. Every program must then wait, since the next kernel waits for this one alone.
"""

# Triton unrolls loops over tuples that grow, and takes no annotation on them.
# mypy: disable-error-code="assignment, var-annotated"

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels.step_plan import StepPlan, Tile, products_of, row_block
from ttsaccel.kernels.triton_ops.budget import dependent_launch
from ttsaccel.kernels.triton_ops.linear import finish, load_operand
from ttsaccel.kernels.weights import Layer, Linear, Norm

HELD_INPUTS = tl.constexpr(20480)  # a program asks for up to so many inputs at once
LINE = tl.constexpr(128)  # bytes, in the L2 cache
PREFETCH_IF = tl.constexpr("{ .reg .pred p; setp.ne.u32 p, $2, 0; @p prefetch.global.L2 [$1]; mov.u32 $0, 0; }")


@triton.jit
def prefetch(Bytes: tl.tensor, lines: tl.int32, BLOCK_LINES: tl.constexpr) -> None:
    """Bring this program's share of `lines` cache lines into L2."""
    share = tl.cdiv(lines, tl.num_programs(0))
    index = tl.arange(0, BLOCK_LINES)
    line = tl.program_id(0) * share + index
    wanted = (index < share) & (line < lines)
    tl.inline_asm_elementwise(PREFETCH_IF, "=r,l,r", [Bytes + line * LINE, wanted.to(tl.int32)], tl.int32, False, 1)


@triton.jit
def held_in_registers(halves: tl.tensor) -> tl.tensor:
    """Return its argument, by a way that the compiler cannot see through.

    It would otherwise move each load of weights to shared memory at once. Few loads would then be under way
    together, and a program's weights would not fit there on consumer cards.
    """
    return tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [halves], halves.dtype, False, 2)


@triton.jit
def norm_kernel(
    Out: tl.tensor,
    X: tl.tensor,
    Gain: tl.tensor,
    Shift: tl.tensor,
    eps: tl.float32,
    K: tl.constexpr,
    BLOCK: tl.constexpr,
    DEPENDENT: tl.constexpr,
) -> None:
    """A layer norm. One program a row."""
    k = tl.arange(0, BLOCK)
    if DEPENDENT:
        tl.extra.cuda.gdc_launch_dependents()
    gain = tl.load(Gain + k, k < K, 0.0)
    shift = tl.load(Shift + k, k < K, 0.0)
    if DEPENDENT:
        tl.extra.cuda.gdc_wait()
    place = tl.program_id(0) * K + k
    x = tl.load(X + place, k < K, 0.0)
    centred = tl.where(k < K, x - tl.sum(x, 0) / K, 0.0)
    inverse_std = tl.rsqrt(tl.sum(centred * centred, 0) / K + eps)
    tl.store(Out + place, (centred * inverse_std * gain + shift).to(Out.dtype.element_ty), k < K)


@triton.jit(do_not_specialize=["rows", "next_lines"])
def split_linear_kernel(
    Out: tl.tensor,
    X: tl.tensor,
    Weight: tl.tensor,
    Bias: tl.tensor,
    Scale: tl.tensor,
    Gain: tl.tensor,
    Shift: tl.tensor,
    KV: tl.tensor,
    Slots: tl.tensor,
    Next: tl.tensor,
    rows: tl.int32,
    next_lines: tl.int32,
    head_stride: tl.tensor,
    eps: tl.float32,
    N: tl.constexpr,
    K: tl.constexpr,
    SIZE: tl.constexpr,
    THEN: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    SPLITS: tl.constexpr,
    CHUNK: tl.constexpr,
    BLOCK_LINES: tl.constexpr,
    DEPENDENT: tl.constexpr,
) -> None:
    """As `linear_kernel`. BLOCK_N divides N, and SPLITS * CHUNK divides K."""
    dtype = Bias.dtype.element_ty
    STEP: tl.constexpr = SPLITS * CHUNK
    n = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    m = tl.arange(0, BLOCK_M)
    k = tl.arange(0, SPLITS)[:, None] * CHUNK + tl.arange(0, CHUNK)[None, :]  # [splits, chunk]
    if DEPENDENT:
        tl.extra.cuda.gdc_launch_dependents()

    weights = ()  # each [splits, chunk, outputs]
    for start in tl.static_range(0, K, STEP):
        weights += (tl.load(Weight + n[None, None, :] * K + start + k[:, :, None], eviction_policy="evict_first"),)
    bias = tl.load(Bias + n).to(tl.float32)
    if Scale is not None:
        scale = tl.load(Scale + n)
    if Gain is not None:
        channel = k[:, None, :] + 0 * m[None, :, None]  # in the inputs' shape, and so in their layout
        gains = ()
        shifts = ()
        for start in tl.static_range(0, K, STEP):
            gains += (tl.load(Gain + start + channel),)
            shifts += (tl.load(Shift + start + channel),)
    prefetch(Next, next_lines, BLOCK_LINES)
    if DEPENDENT:
        tl.extra.cuda.gdc_wait()

    place = X + m[None, :, None] * K + k[:, None, :]  # [splits, rows, chunk]
    is_row = (m < rows)[None, :, None]
    operand = load_operand(Out, Slots, m, n, rows, N, THEN)
    HELD: tl.constexpr = BLOCK_M * K <= HELD_INPUTS or Gain is not None
    if HELD:
        inputs = ()
        for start in tl.static_range(0, K, STEP):
            inputs += (tl.load(place + start, is_row, 0.0),)
    if Gain is not None:
        sums = tl.zeros((SPLITS, BLOCK_M, CHUNK), tl.float32)
        squares = tl.zeros((SPLITS, BLOCK_M, CHUNK), tl.float32)
        for index in tl.static_range(K // STEP):
            sums += inputs[index]
            squares += inputs[index] * inputs[index]
        mean, mean_square = tl.split(tl.sum(tl.sum(tl.join(sums, squares), 2), 0) / K)
        inverse_std = tl.rsqrt(tl.maximum(mean_square - mean * mean, 0.0) + eps)

    parts = tl.zeros((SPLITS, BLOCK_M, BLOCK_N), tl.float32)
    for index in tl.static_range(K // STEP):
        x = inputs[index] if HELD else tl.load(place + index * STEP, is_row, 0.0)
        if Gain is not None:
            x = (x - mean[None, :, None]) * inverse_std[None, :, None] * gains[index] + shifts[index]
        w = weights[index]
        w = held_in_registers(w) if Scale is None else w.to(tl.float32).to(dtype)  # int8 is exact in every float type
        parts = tl.dot(x.to(dtype), w, parts)
    y = tl.sum(parts, 0)
    if Scale is not None:
        y *= scale[None, :]
    y += bias[None, :]
    finish(Out, KV, y, operand, m, n, rows, head_stride, N, SIZE, THEN)


class SplitProducts:
    """The `ProductOps` of one model's layers, in half precision or int8.

    Args:
        plan: How to run them. Each of its tiles fits its product.
        layers: The model. The operations take only these layers' own matrices.
    """

    def __init__(self, plan: StepPlan, layers: Sequence[Layer]) -> None:
        self.plan = plan
        order = [linear for layer in layers for linear in products_of(layer)]
        self._tiles: dict[int, Tile] = {}  # by the `id` of a product's weights
        self._upcoming: dict[int, Tensor] = {}  # likewise: the bytes of the next product's weights
        for index, linear in enumerate(order):
            following = order[(index + 1) % len(order)]
            self._tiles[id(linear.weight)] = plan.tiles[index % len(plan.tiles)]
            self._upcoming[id(linear.weight)] = following.weight.view(torch.uint8)

    def norm_qkv(self, x: Tensor, norm: Norm, linear: Linear, kv: Tensor, slots: Tensor) -> Tensor:
        return self._launch(kv.new_empty(len(x), 3, kv.shape[1], kv.shape[3]), x, linear, "cache", norm, kv, slots)

    def norm_gelu(self, x: Tensor, norm: Norm, linear: Linear) -> Tensor:
        return self._launch(linear.bias.new_empty(len(x), len(linear.bias)), x, linear, "gelu", norm)

    def add_linear(self, x: Tensor, y: Tensor, linear: Linear) -> None:
        self._launch(x, y, linear, "add")

    def _normalise(self, x: Tensor, norm: Norm, dtype: torch.dtype) -> Tensor:
        rows, width = x.shape
        out = x.new_empty(rows, width, dtype=dtype)
        dependent = self.plan.dependent
        norm_kernel[(rows,)](
            out, x, *norm, width, triton.next_power_of_2(width), dependent, **dependent_launch(dependent)
        )
        return out

    def _launch(
        self,
        out: Tensor,
        x: Tensor,
        linear: Linear,
        then: str,
        norm: Norm | None = None,
        kv: Tensor | None = None,
        slots: Tensor | None = None,
    ) -> Tensor:
        if norm and not self.plan.fused_norm:
            x = self._normalise(x, norm, linear.bias.dtype)
            norm = None
        tile = self._tiles[id(linear.weight)]
        upcoming = self._upcoming[id(linear.weight)]
        outputs, inputs = linear.weight.shape
        programs = outputs // tile.outputs
        gain, shift, eps = norm or (None, None, 0.0)
        next_lines = upcoming.numel() // LINE.value
        split_linear_kernel[(programs,)](
            out,
            x,
            *linear,
            gain,
            shift,
            kv,
            slots,
            upcoming,
            len(x),
            next_lines if self.plan.prefetch else 0,  # not a constant, so that both ways share one compilation
            0 if kv is None else kv.stride(1),
            eps,
            outputs,
            inputs,
            0 if kv is None else kv.shape[3],
            then,
            row_block(len(x)),
            *tile,
            triton.next_power_of_2(triton.cdiv(next_lines, programs)),
            self.plan.dependent,
            num_warps=tile.splits,
            **dependent_launch(self.plan.dependent),
        )
        return out
