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


def frame_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the weighted errors of the spectral envelope, pitch contour, voicing and aperiodicity."""
    envelope_error, contour_error, _, aperiodicity_error = (predicted - target).split(FRAME_PARTS, dim=-1)
    voicing_logits = predicted.split(FRAME_PARTS, dim=-1)[2]
    voiced = target.split(FRAME_PARTS, dim=-1)[2]
    cepstrum = dct_matrix(FRAME_PARTS[0])[:, 1:25]
    return (
        envelope_error.abs().mean()
        + (envelope_error @ cepstrum).float().abs().mean()
        + 0.5 * envelope_error.diff(dim=1).abs().mean()
        + 0.2 * (contour_error.abs() * (0.2 + 0.8 * voiced)).mean()
        + 0.2 * F.binary_cross_entropy_with_logits(voicing_logits, voiced)
        + 0.5 * (aperiodicity_error.abs() * voiced).mean()
    )


def train(clips: list[Clip], units: Units, steps: int) -> dict[str, Tensor]:
    """Train the vocoder.

    Args:
        clips: The teachers' clips.
        units: The units.
        steps: The number of optimiser steps.

    Returns:
        The weights of a `NanoVocoder`.
    """
    model = NanoVocoder()
    rng = random.Random(0)
    table = Factorised(3 * units.centroids, model.bases.embedding_dim, free=0.02, shared=0.04)
    model.units = table
    for base in (0, 1):
        own = [clip for clip in clips if clip["base"] == base]
        model.mean_frames[base] = torch.cat([clip["frames"] for clip in own]).float().mean(0)
        model.timbres[base] = torch.stack([clip["timbre"] for clip in own]).mean(0)

    # A unit can start at any of four frames, so each clip gives four examples.
    examples = []
    for clip in clips:
        for offset in range(FRAMES_PER_UNIT):
            codes, _ = units.encode(clip["ids"], clip["durations"], offset)
            codes = codes[:-1]  # the last may be short of frames
            if len(codes) >= CROP:
                examples.append((codes, clip["frames"][offset:], clip["base"]))

    def crop(codes: Tensor, frames: Tensor, base: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # Overshooting, then clamping, shows a clip's two ends as often as its middle.
        last_start = len(codes) - CROP
        start = rng.randint(-10, last_start + 10)
        start = min(max(start, 0), last_start)
        end = start + CROP
        return codes[start:end], frames[FRAMES_PER_UNIT * start : FRAMES_PER_UNIT * end].float(), base

    def loss_at(step: int) -> Tensor:
        crops = [crop(*example) for example in rng.sample(examples, 32)]
        codes, frames, bases = map(torch.stack, zip(*crops, strict=True))
        return frame_loss(model(codes, bases), frames)

    fit(model, loss_at, steps, muon_lr=0.01, adam_lr=3e-3, decay=0.05)
    state = {name: t for name, t in model.state_dict().items() if not name.startswith("units.")}
    return state | {"units.weight": table.table().detach()}
