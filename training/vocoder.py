"""Trains the vocoder to predict the teachers' frames from units."""

import random

import torch
from torch import Tensor
from torch.nn import functional as F

from training.clips import Clip
from training.fit import Factorised, fit
from training.units import Units
from ttsaccel.models.nano.vocoder import FRAME_PARTS, FRAMES_PER_UNIT, NanoVocoder, dct_matrix

CROP = 40  # units


def frame_loss(guess: Tensor, target: Tensor) -> Tensor:
    envelope, contour, _, aperiodicity = (guess - target).split(FRAME_PARTS, dim=-1)
    voicing, voiced = (frames.split(FRAME_PARTS, dim=-1)[2] for frames in (guess, target))
    return (
        envelope.abs().mean()
        + (envelope @ dct_matrix(FRAME_PARTS[0])[:, 1:25]).float().abs().mean()
        + 0.5 * envelope.diff(dim=1).abs().mean()
        + 0.2 * (contour.abs() * (0.2 + 0.8 * voiced)).mean()
        + 0.2 * F.binary_cross_entropy_with_logits(voicing, voiced)
        + 0.5 * (aperiodicity.abs() * voiced).mean()
    )


def train(clips: list[Clip], units: Units, steps: int) -> dict[str, Tensor]:
    model, rng = NanoVocoder(), random.Random(0)
    table = model.units = Factorised(3 * units.centroids, model.bases.embedding_dim, 0.02, 0.04)
    for base in (0, 1):
        own = [clip for clip in clips if clip["base"] == base]
        model.mean_frames[base] = torch.cat([clip["frames"] for clip in own]).float().mean(0)
        model.timbres[base] = torch.stack([clip["timbre"] for clip in own]).mean(0)

    # Every clip at all four grid offsets, as (units, frames, base).
    takes = [
        (units.encode(c["ids"], c["durations"], offset)[0][:-1], c["frames"][offset:], c["base"])
        for c in clips
        for offset in range(FRAMES_PER_UNIT)
    ]
    takes = [take for take in takes if len(take[0]) >= CROP]

    def crop(codes: Tensor, frames: Tensor, base: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # Overshooting, then clamping, shows a clip's two ends as often as its middle.
        at = min(max(rng.randint(-10, len(codes) - CROP + 10), 0), len(codes) - CROP)
        frames = frames[FRAMES_PER_UNIT * at : FRAMES_PER_UNIT * (at + CROP)]
        return codes[at : at + CROP], frames.float(), base

    def loss_at(step: int) -> Tensor:
        crops = (crop(*take) for take in rng.sample(takes, 32))
        codes, frames, bases = map(torch.stack, zip(*crops, strict=True))
        return frame_loss(model(codes, bases), frames)

    fit(model, loss_at, steps, muon_lr=0.01, adam_lr=3e-3, decay=0.05)
    state = {name: t for name, t in model.state_dict().items() if not name.startswith("units.")}
    return state | {"units.weight": table.table().detach()}
