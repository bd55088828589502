"""Integrates the flow model for several segments at once.

Segments are padded on the left. Rotary positions are relative, so that changes nothing, and each
segment's true end stays at the tensor's end, where the WaveNet reflects.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.accel.interruption import interruptible_steps
from ttsaccel.models.indextts.nets.flow import FlowModel

GUIDANCE = 0.7
MOST_FRAMES = 8192  # in a batch, which bounds memory


class FlowInput(NamedTuple):
    content: Tensor  # [1, prompt and new frames, content]
    prompt: Tensor  # [1, mels, frames]
    style: Tensor  # [1, style]
    noise: Tensor  # [1, mels, new frames]


def pad_to(x: Tensor, frames: int) -> Tensor:
    return F.pad(x, (0, 0, frames - x.shape[1], 0))


def unpadded(lengths: list[int], frames: int) -> Tensor:
    """Mark the frames that are not padding, [batch, frames]."""
    return torch.arange(frames, 0, -1) <= torch.tensor(lengths)[:, None]


def schedule(steps: int) -> tuple[Tensor, Tensor]:
    """Return the time at which each Euler step starts and how long it is, both on the CPU."""
    spans = torch.linspace(0, 1, steps + 1).diff()
    times = [torch.zeros(())]
    for span in spans[:-1]:  # summed in float32 as upstream does: the embedding scales errors by 1000
        times.append(times[-1] + span)
    return torch.stack(times), spans


class Solver:
    """Runs the model's own `velocity` eagerly, whether that is in torch or in int16."""

    def __init__(self, model: FlowModel) -> None:
        self.model = model

    @property
    def kernels(self) -> str:
        """What runs the flow model, as `doctor` shows it."""
        return self.model.kernels

    def self_check(self) -> None:
        """Raises if the kernels differ from their reference implementations at this model's sizes."""
        self.model.self_check()

    def __call__(self, segments: list[FlowInput], steps: int) -> list[Tensor]:
        """The mel that continues each prompt, shaped like its noise."""
        mels = []
        for batch in self.batches(segments):
            mels += self.solve(batch, steps)
        return mels

    def batches(self, segments: list[FlowInput]) -> Iterator[list[FlowInput]]:
        size = max(1, MOST_FRAMES // max(segment.content.shape[1] for segment in segments))
        for at in range(0, len(segments), size):
            yield segments[at : at + size]

    def solve(self, segments: list[FlowInput], steps: int) -> list[Tensor]:
        """Integrate one batch with Euler steps."""
        device = segments[0].noise.device
        lengths = [segment.content.shape[1] for segment in segments]
        new_lengths = [segment.noise.shape[2] for segment in segments]
        frames = max(lengths)
        new = max(new_lengths)

        x = torch.cat([pad_to(segment.noise.mT, new) for segment in segments])
        conditions = [self.model.given(segment.content, segment.prompt, segment.style) for segment in segments]
        given = torch.stack([pad_to(condition, frames) for condition in conditions], 1).flatten(0, 1)
        is_new = unpadded(new_lengths, new)[..., None].to(device)
        mask = None  # with none, attention takes its fastest kernel
        if min(lengths) < frames:
            mask = unpadded(lengths + lengths, frames)[:, None, None].to(device)  # for both halves of the guidance

        times, spans = schedule(steps)
        tables = self.model.timetable(times.to(device))
        turns = self.model.turns(frames).to(device)
        for row in interruptible_steps(zip(spans.to(device), *tables, strict=True), device):
            x = self.step(x, is_new, given, turns, mask, *row)
        return [mel[None, -count:].mT for mel, count in zip(x, new_lengths, strict=True)]

    def step(
        self, x: Tensor, is_new: Tensor, given: Tensor, turns: Tensor, mask: Tensor | None, span: Tensor, *row: Tensor
    ) -> Tensor:
        conditional, unconditional = self.model.velocity(x, given, turns, mask, *row).chunk(2)
        velocity = (1 + GUIDANCE) * conditional - GUIDANCE * unconditional
        return torch.where(is_new, x + span * velocity, 0)
