"""The one training loop: Muon for the blocks' matrices, AdamW for the rest."""

import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

WARM_UP = 30


def fit(
    model: nn.Module, loss_at: Callable[[int], Tensor], steps: int, *, muon_lr: float, adam_lr: float, decay: float
) -> None:
    """Flat, then falling linearly over the last 70%.

    Runs in bfloat16: slow without native support.
    """
    named = dict(model.named_parameters())
    matrices = [name for name, p in named.items() if "blocks" in name and p.ndim == 2]
    rest = [p for name, p in named.items() if name not in matrices]
    optimisers = [
        torch.optim.Muon([named[n] for n in matrices], muon_lr, decay, momentum=0.9, ns_steps=4),
        torch.optim.AdamW(rest, adam_lr, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    model.train()
    started, total = time.monotonic(), 0.0
    for step in range(steps):
        with torch.autocast("cpu", torch.bfloat16):
            loss = loss_at(step)
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        scale = min((step + 1) / WARM_UP, 1.0, 0.02 + (1 - step / steps) / 0.7)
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
    """A table whose rows share what their fixed features share. `table()` folds it for export."""

    features: Tensor

    def __init__(self, features: Tensor, width: int, free: float, shared: float) -> None:
        super().__init__()
        self.register_buffer("features", features)
        self.free = nn.Parameter(free * torch.randn(len(features), width))
        self.mix = nn.Parameter(shared * torch.randn(features.shape[1], width))

    def table(self) -> Tensor:
        return self.free + self.features @ self.mix

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.table())
