"""Triton twin of `plain.embed`. One program a row."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels import state

RUNNING = tl.constexpr(state.RUNNING)


@triton.jit
def embed_kernel(
    X: tl.tensor, Cells: tl.tensor, Lengths: tl.tensor, Rows: tl.tensor, Tokens: tl.tensor,
    Positions: tl.tensor, Status: tl.tensor, Step: tl.tensor, Prefilled: tl.tensor,
    Position: tl.tensor, Token: tl.tensor, FirstInput: tl.tensor, Pages: tl.tensor,
    History: tl.tensor, CONTEXT: tl.constexpr, PAGE: tl.constexpr, WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0)
    lane = tl.load(Rows + row)
    live, step = tl.load(Status + lane) == RUNNING, tl.load(Step + lane)
    at = tl.load(Prefilled + lane) + step
    page = tl.load(Pages + lane * (CONTEXT // PAGE) + at // PAGE, live, 0)
    cell = tl.where(live, page * PAGE + at % PAGE, 0)
    tl.store(History + lane * CONTEXT + at, cell, live)
    tl.store(Cells + row, cell)
    tl.store(Lengths + row, tl.where(live, at + 1, 0))

    i = tl.arange(0, BLOCK)
    first, later = (i < WIDTH) & live & (step == 0), (i < WIDTH) & live & (step > 0)
    x = tl.load(FirstInput + lane * WIDTH + i, first, 0.0)
    x += tl.load(Tokens + tl.load(Token + lane) * WIDTH + i, later, 0.0).to(tl.float32)
    position = tl.load(Position + lane) + step - 1
    x += tl.load(Positions + position * WIDTH + i, later, 0.0).to(tl.float32)
    tl.store(X + row * WIDTH + i, x, i < WIDTH)


def embed(
    lanes: state.SequenceState, rows: Tensor, tokens: Tensor, positions: Tensor, page: int
) -> tuple[Tensor, Tensor, Tensor]:
    width = tokens.shape[1]
    x = torch.empty(len(rows), width, dtype=torch.float32, device=rows.device)
    cells, lengths = torch.empty_like(rows), torch.empty_like(rows)
    embed_kernel[(len(rows),)](
        x, cells, lengths, rows, tokens, positions, lanes.status, lanes.step, lanes.prefilled,
        lanes.position, lanes.token, lanes.first_input, lanes.pages, lanes.history,
        lanes.history.shape[1], page, width, triton.next_power_of_2(width),
    )  # fmt: skip
    return x, cells, lengths
