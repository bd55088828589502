"""The residual convolution that nano's vocoder and spelling model are stacks of."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ConvBlock(nn.Module):
    """Kernel 3, written as a matrix product so that Muon can train it."""

    def __init__(self, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.conv = nn.Linear(3 * width, width)
        self.drop = nn.Dropout(dropout)
        self.out = nn.Linear(width, width)
        nn.init.zeros_(self.out.weight)

    def forward(self, x: Tensor) -> Tensor:  # [batch, time, width]
        y = F.pad(self.norm(x), (0, 0, 1, 1))
        y = self.conv(torch.cat([y[:, :-2], y[:, 1:-1], y[:, 2:]], dim=-1))
        return x + self.out(self.drop(F.gelu(y)))


def conv_stack(count: int, width: int, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(*(ConvBlock(width, dropout) for _ in range(count)))
