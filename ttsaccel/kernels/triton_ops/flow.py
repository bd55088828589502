"""Triton kernels for what lies between the flow model's products. `reference.flow` documents each one.

Tensors are contiguous. A count of rows is never specialised on, so no new length compiles anything.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels.reference.flow import NORM_EPSILON

TILE = 2048  # elements for one program


def tiling(rows: int, width: int) -> tuple[tuple[int], int, int]:
    """Return the grid, and the rows and columns of a tile that holds whole rows."""
    columns = triton.next_power_of_2(width)
    tile_rows = max(1, TILE // columns)
    return (triton.cdiv(rows, tile_rows),), tile_rows, columns


@triton.jit
def tile(rows: tl.int32, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    """This program's rows [ROWS, 1] and columns [1, COLUMNS], and which of their places exist."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, COLUMNS)[None, :]
    return row, column, (row < rows) & (column < WIDTH)


@triton.jit(do_not_specialize=["rows"])
def add_norm_kernel(
    Total: tl.tensor,
    Normed: tl.tensor,
    Residual: tl.tensor,
    Product: tl.tensor,
    Modulation: tl.tensor,
    rows: tl.int32,
    EPSILON: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, column, inside = tile(rows, WIDTH, ROWS, COLUMNS)
    place = row * WIDTH + column
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    if Residual is not None:
        total += tl.load(Residual + place, inside, 0.0)
    if Product is not None:
        total += tl.load(Product + place, inside, 0.0).to(tl.float32)
    tl.store(Total + place, total, inside)
    mean_square = tl.sum(total * total, 1)[:, None] / WIDTH
    scale = tl.load(Modulation + column, column < WIDTH, 0.0)
    shift = tl.load(Modulation + WIDTH + column, column < WIDTH, 0.0)
    normed = total * tl.rsqrt(mean_square + EPSILON) * scale + shift
    tl.store(Normed + place, normed.to(Normed.dtype.element_ty), inside)


def add_norm(
    residual: Tensor | None, product: Tensor | None, modulation: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    like = product if residual is None else residual
    assert like is not None
    total = like.new_empty(like.shape, dtype=torch.float32)
    normed = like.new_empty(like.shape, dtype=dtype)
    width = like.shape[-1]
    rows = like.numel() // width
    grid, *shape = tiling(rows, width)
    add_norm_kernel[grid](total, normed, residual, product, modulation, rows, NORM_EPSILON, width, *shape)
    return total, normed


@triton.jit(do_not_specialize=["rows"])
def add_concat_kernel(
    Out: tl.tensor,
    Residual: tl.tensor,
    Product: tl.tensor,
    Skip: tl.tensor,
    rows: tl.int32,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, column, inside = tile(rows, WIDTH, ROWS, COLUMNS)
    place = row * WIDTH + column
    total = tl.load(Residual + place, inside, 0.0) + tl.load(Product + place, inside, 0.0).to(tl.float32)
    skip = tl.load(Skip + place, inside, 0.0)
    out = Out + row * 2 * WIDTH + column
    tl.store(out, total.to(Out.dtype.element_ty), inside)
    tl.store(out + WIDTH, skip.to(Out.dtype.element_ty), inside)


def add_concat(residual: Tensor, product: Tensor, skip: Tensor) -> Tensor:
    width = product.shape[-1]
    rows = product.numel() // width
    out = product.new_empty(*product.shape[:-1], 2 * width)
    grid, *shape = tiling(rows, width)
    add_concat_kernel[grid](out, residual, product, skip, rows, width, *shape)
    return out


@triton.jit(do_not_specialize=["rows"])
def rotate_kernel(
    Out: tl.tensor,
    QKV: tl.tensor,
    Turns: tl.tensor,
    rows: tl.int32,
    SIZE: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, column, inside = tile(rows, WIDTH, ROWS, COLUMNS)
    turns = tl.load(Turns + (row // 2) * SIZE + column % SIZE, inside, 0.0)  # a frame has two rows
    cosine, sine = tl.split(tl.reshape(turns, (ROWS, COLUMNS // 2, 2)))
    for part in tl.static_range(2):  # queries, then keys
        x = tl.load(QKV + (row * 3 + part) * WIDTH + column, inside, 0.0).to(tl.float32)
        real, imaginary = tl.split(tl.reshape(x, (ROWS, COLUMNS // 2, 2)))
        pairs = tl.join(real * cosine - imaginary * sine, real * sine + imaginary * cosine)
        rotated = tl.reshape(pairs, (ROWS, COLUMNS))
        tl.store(Out + (row * 2 + part) * WIDTH + column, rotated.to(Out.dtype.element_ty), inside)


def rotate(qkv: Tensor, turns: Tensor) -> Tensor:
    frames, _, _, heads, size = qkv.shape
    out = qkv.new_empty(frames, 2, 2, heads, size)
    grid, *shape = tiling(2 * frames, heads * size)
    rotate_kernel[grid](out, qkv, turns, 2 * frames, size, heads * size, *shape)
    return out


@triton.jit(do_not_specialize=["rows"])
def swiglu_kernel(
    Out: tl.tensor, Gate: tl.tensor, Value: tl.tensor, rows: tl.int32, WIDTH: tl.constexpr, TILE: tl.constexpr
) -> None:
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = place < rows * WIDTH  # a known multiple of WIDTH, which allows wide loads
    gate = tl.load(Gate + place, inside, 0.0).to(tl.float32)
    value = tl.load(Value + place, inside, 0.0).to(tl.float32)
    tl.store(Out + place, (gate * tl.sigmoid(gate) * value).to(Out.dtype.element_ty), inside)


def swiglu(gate: Tensor, value: Tensor) -> Tensor:
    out = torch.empty_like(gate)
    width = gate.shape[-1]
    swiglu_kernel[(triton.cdiv(gate.numel(), TILE),)](out, gate, value, gate.numel() // width, width, TILE)
    return out


@triton.jit(do_not_specialize=["rows"])
def wavenet_gate_kernel(
    Out: tl.tensor,
    Product: tl.tensor,
    Bias: tl.tensor,
    Sources: tl.tensor,
    rows: tl.int32,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, column, inside = tile(rows, WIDTH, ROWS, COLUMNS)
    first_row = tl.program_id(1) * rows  # with the conditions, or without
    source = first_row + tl.load(Sources + row, row < rows, 0)
    values = Product + source * 2 * WIDTH + column
    value = tl.load(values, inside, 0.0).to(tl.float32) + tl.load(Bias + column, column < WIDTH, 0.0)
    gate = tl.load(values + WIDTH, inside, 0.0).to(tl.float32) + tl.load(Bias + WIDTH + column, column < WIDTH, 0.0)
    tanh = 2 * tl.sigmoid(2 * value) - 1
    gated = tanh * tl.sigmoid(gate)
    tl.store(Out + (first_row + row) * WIDTH + column, gated.to(Out.dtype.element_ty), inside)


def wavenet_gate(product: Tensor, bias: Tensor, sources: Tensor) -> Tensor:
    batch, rows, channels = product.shape
    width = channels // 2
    out = product.new_empty(batch, rows, width)
    grid, *shape = tiling(rows, width)
    wavenet_gate_kernel[(*grid, batch)](out, product, bias, sources, rows, width, *shape)
    return out


@triton.jit(do_not_specialize=["rows"])
def wavenet_add_kernel(
    NewResidual: tl.tensor,
    NewSkips: tl.tensor,
    Narrowed: tl.tensor,
    Residual: tl.tensor,
    Skips: tl.tensor,
    Product: tl.tensor,
    rows: tl.int32,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, column, inside = tile(rows, WIDTH, ROWS, COLUMNS)
    place = row * WIDTH + column
    product = Product + row * 2 * WIDTH + column
    residual = tl.load(Residual + place, inside, 0.0) + tl.load(product, inside, 0.0).to(tl.float32)
    skips = tl.load(Skips + place, inside, 0.0) + tl.load(product + WIDTH, inside, 0.0).to(tl.float32)
    tl.store(NewResidual + place, residual, inside)
    tl.store(NewSkips + place, skips, inside)
    tl.store(Narrowed + place, residual.to(Narrowed.dtype.element_ty), inside)


def wavenet_add(residual: Tensor, skips: Tensor, product: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    results = torch.empty_like(residual), torch.empty_like(skips), product.new_empty(residual.shape)
    width = residual.shape[-1]
    rows = residual.numel() // width
    grid, *shape = tiling(rows, width)
    wavenet_add_kernel[grid](*results, residual, skips, product, rows, width, *shape)
    return results
