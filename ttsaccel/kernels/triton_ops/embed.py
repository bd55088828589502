"""Triton kernel for `reference.embed`. One program a row."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ttsaccel.kernels import state

RUNNING = tl.constexpr(state.RUNNING)


@triton.jit
def embed_kernel(
    X: tl.tensor,
    Slots: tl.tensor,
    Lengths: tl.tensor,
    Rows: tl.tensor,
    Tokens: tl.tensor,
    Positions: tl.tensor,
    Status: tl.tensor,
    Step: tl.tensor,
    Prefilled: tl.tensor,
    Position: tl.tensor,
    Token: tl.tensor,
    FirstInput: tl.tensor,
    PageTable: tl.tensor,
    SlotTable: tl.tensor,
    CONTEXT: tl.constexpr,
    PAGE: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    sequence = tl.load(Rows + row)
    live = tl.load(Status + sequence) == RUNNING
    step = tl.load(Step + sequence)
    index = tl.load(Prefilled + sequence) + step
    page = tl.load(PageTable + sequence * (CONTEXT // PAGE) + index // PAGE, live, 0)
    slot = tl.where(live, page * PAGE + index % PAGE, 0)
    tl.store(SlotTable + sequence * CONTEXT + index, slot, live)
    tl.store(Slots + row, slot)
    tl.store(Lengths + row, tl.where(live, index + 1, 0))

    i = tl.arange(0, BLOCK)
    from_prompt = (i < WIDTH) & live & (step == 0)
    from_token = (i < WIDTH) & live & (step > 0)
    x = tl.load(FirstInput + sequence * WIDTH + i, from_prompt, 0.0)
    x += tl.load(Tokens + tl.load(Token + sequence) * WIDTH + i, from_token, 0.0).to(tl.float32)
    position = tl.load(Position + sequence) + step - 1
    x += tl.load(Positions + position * WIDTH + i, from_token, 0.0).to(tl.float32)
    tl.store(X + row * WIDTH + i, x, i < WIDTH)


def embed(
    sequences: state.SequenceState, rows: Tensor, tokens: Tensor, positions: Tensor, page: int
) -> tuple[Tensor, Tensor, Tensor]:
    width = tokens.shape[1]
    x = torch.empty(len(rows), width, dtype=torch.float32, device=rows.device)
    slots = torch.empty_like(rows)
    lengths = torch.empty_like(rows)
    embed_kernel[(len(rows),)](
        x,
        slots,
        lengths,
        rows,
        tokens,
        positions,
        sequences.status,
        sequences.step,
        sequences.prefilled,
        sequences.position,
        sequences.token,
        sequences.first_input,
        sequences.page_table,
        sequences.slot_table,
        sequences.slot_table.shape[1],
        page,
        width,
        triton.next_power_of_2(width),
    )
    return x, slots, lengths
