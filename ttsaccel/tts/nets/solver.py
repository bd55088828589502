"""Integrates the flow model for several segments at once.

Segments are padded on the left. Rotary positions are relative, so that changes nothing, and each
segment's true end stays at the tensor's end, where the WaveNet reflects.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.accel.graphs import Replayed
from ttsaccel.tts.nets.flow import Flow

GUIDANCE = 0.7
MOST_FRAMES = 8192  # in a batch, which bounds memory
BUCKET = 128  # frames. With graphs, lengths are rounded up to this so that they recur


class Problem(NamedTuple):
    content: Tensor  # [1, prompt and new frames, content]
    prompt: Tensor  # [1, mels, frames]
    style: Tensor  # [1, style]
    noise: Tensor  # [1, mels, new frames]


def pad_to(x: Tensor, frames: int) -> Tensor:
    return F.pad(x, (0, 0, frames - x.shape[1], 0))


class Solver:
    def __init__(self, model: Flow, graphs: bool) -> None:
        self.model, self.bucket = model, BUCKET if graphs else 1
        self.advance: Callable[..., Tensor] = Replayed(self.step, "the flow model") if graphs else self.step

    @property
    def kernels(self) -> str:
        """What runs the flow model, as `doctor` shows it."""
        return self.model.kernels

    def self_check(self) -> None:
        """Raises if the kernels differ from their reference implementations at this model's sizes."""
        self.model.self_check()

    def __call__(self, problems: list[Problem], steps: int) -> list[Tensor]:
        """The mel that continues each prompt, shaped like its noise."""
        size = max(1, MOST_FRAMES // max(problem.content.shape[1] for problem in problems))
        return [mel for at in range(0, len(problems), size) for mel in self.solve(problems[at : at + size], steps)]

    def solve(self, problems: list[Problem], steps: int) -> list[Tensor]:
        device = problems[0].noise.device
        lengths, fresh = [p.content.shape[1] for p in problems], [p.noise.shape[2] for p in problems]
        frames, new = (-(-max(sizes) // self.bucket) * self.bucket for sizes in (lengths, fresh))
        x = torch.cat([pad_to(p.noise.mT, new) for p in problems])
        given = torch.stack([pad_to(self.model.given(*p[:3]), frames) for p in problems], 1).flatten(0, 1)
        is_new = (torch.arange(new, 0, -1) <= torch.tensor(fresh)[:, None])[..., None].to(device)
        mask = None  # with none, attention takes its fastest kernel
        if min(lengths) < frames or self.bucket > 1:
            mask = (torch.arange(frames, 0, -1) <= torch.tensor(2 * lengths)[:, None])[:, None, None].to(device)

        spans, times = torch.linspace(0, 1, steps + 1).diff(), [torch.zeros(())]
        for span in spans[:-1]:  # summed in float32 as upstream does: the clock multiplies errors by 1000
            times.append(times[-1] + span)
        tables, turns = self.model.timetable(torch.stack(times).to(device)), self.model.turns(frames).to(device)
        for row in zip(spans.to(device), *tables, strict=True):
            x = self.advance(x, is_new, given, turns, mask, *row)
        return [mel[None, -count:].mT for mel, count in zip(x, fresh, strict=True)]

    def step(
        self, x: Tensor, is_new: Tensor, given: Tensor, turns: Tensor, mask: Tensor | None, span: Tensor, *row: Tensor
    ) -> Tensor:
        guided, free = self.model.velocity(x, given, turns, mask, *row).chunk(2)
        return torch.where(is_new, x + span * ((1 + GUIDANCE) * guided - GUIDANCE * free), 0)
