"""The one training loop: Muon for the blocks' matrices, AdamW for the rest."""

import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

WARM_UP = 30


def fit(
    model: nn.Module, loss_at: Callable[[int], Tensor], steps: int, *, muon_lr: float, adam_lr: float, decay: float
) -> None:
    """Train a model in place, under bfloat16 autocast, which is slow without native support.

    The learning rates warm up, stay flat, and fall linearly over the last 70% of the steps.

    Args:
        model: The model, which is left in evaluation mode.
        loss_at: Gives the loss of a new batch, from the step's number.
        steps: The number of optimiser steps.
        muon_lr: The peak learning rate of the blocks' matrices.
        adam_lr: That of all other parameters.
        decay: The weight decay of the blocks' matrices.
    """
    named = dict(model.named_parameters())
    matrices = [name for name, p in named.items() if "blocks" in name and p.ndim == 2]
    rest = [p for name, p in named.items() if name not in matrices]
    optimisers = [
        torch.optim.Muon([named[n] for n in matrices], muon_lr, decay, momentum=0.9, ns_steps=4),
        torch.optim.AdamW(rest, adam_lr, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    model.train()
    started = time.monotonic()
    total = 0.0
    for step in range(steps):
        with torch.autocast("cpu", torch.bfloat16):
            loss = loss_at(step)
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        warm_up = (step + 1) / WARM_UP
        cool_down = 0.02 + (1 - step / steps) / 0.7
        scale = min(warm_up, 1.0, cool_down)
        for optimiser, rate in zip(optimisers, (muon_lr, adam_lr), strict=True):
            optimiser.param_groups[0]["lr"] = rate * scale
            optimiser.step()
        total += loss.item()
        if (step + 1) % 100 == 0:
            seconds = time.monotonic() - started
            print(f"step {step + 1}/{steps}  loss {total / 100:.4f}  {seconds:.0f} s", flush=True)
            total = 0.0
    model.eval()


class Factorised(nn.Module):
    """An embedding whose rows are a free part plus a learned mix of fixed features, so that like rows learn together.

    Args:
        features: [rows, features], which are not trained.
        width: The width of a row.
        free: The initial standard deviation of the free part.
        shared: That of the mixing matrix.
    """

    features: Tensor

    def __init__(self, features: Tensor, width: int, free: float, shared: float) -> None:
        super().__init__()
        self.register_buffer("features", features)
        self.free = nn.Parameter(free * torch.randn(len(features), width))
        self.mix = nn.Parameter(shared * torch.randn(features.shape[1], width))

    def table(self) -> Tensor:
        """Return the plain embedding matrix, as it is exported."""
        return self.free + self.features @ self.mix

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.table())
