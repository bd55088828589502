"""The stages between the codes and the flow model, for a GPU: 2.5's codec and the length regulator, in graphs."""

import functools

import torch
from torch import Tensor, nn

from ttsaccel.accel.cuda_graphs import GraphCapturer
from ttsaccel.kernels.reference.padding import zero_past
from ttsaccel.models.indextts.nets.codec import Dequantiser
from ttsaccel.models.indextts.nets.fixed_sizes import FixedSizes
from ttsaccel.models.indextts.nets.flow import LengthRegulator
from ttsaccel.models.indextts.nets.layers import Conv
from ttsaccel.models.indextts.nets.solver import MOST_FRAMES

GROWTH = 2  # both stages together cost less than one flow step, so few sizes matter more than little padding


def dequantise(codec: Dequantiser, codes: Tensor, length: Tensor) -> Tensor:
    return codec(codes[None], length)


class PaddedDequantiser(nn.Module):
    """Computes what `codec` does, at fixed sizes of up to `most_codes`."""

    def __init__(self, codec: Dequantiser, most_codes: int) -> None:
        super().__init__()
        self.width = codec.up.out_channels
        device = codec.up.weight.device
        codes = torch.zeros(most_codes, dtype=torch.int64, device=device)
        features = torch.zeros(most_codes, 2 * self.width, device=device)  # two frames for each code
        self.padded = FixedSizes(functools.partial(dequantise, codec), codes, features, GROWTH)

    def capture(self, capturer: GraphCapturer) -> None:
        self.padded.capture(capturer)

    def forward(self, codes: Tensor) -> Tensor:
        return self.padded(codes[0]).reshape(1, -1, self.width)


def group_norm(norm: nn.GroupNorm, x: Tensor, length: Tensor) -> Tensor:
    """Apply a norm of one group to [frames, channels], with the statistics of the first `length` frames."""
    count = length * x.shape[1]
    mean = zero_past(x, length).sum() / count
    centred = zero_past(x - mean, length)
    variance = centred.square().sum() / count
    return centred * (variance + norm.eps).rsqrt() * norm.weight + norm.bias


def smooth(regulator: LengthRegulator, x: Tensor, length: Tensor) -> Tensor:
    """Apply the regulator's layers to [frames, width], of which only the first `length` frames are real."""
    for layer in regulator.model:
        if isinstance(layer, Conv):
            x = layer(zero_past(x, length).T[None])[0].T
        elif isinstance(layer, nn.GroupNorm):
            x = group_norm(layer, x, length)
        else:
            x = layer(x)
    return x


class PaddedRegulator(nn.Module):
    """Computes what `regulator` does, with all that follows the stretch at fixed sizes of up to `most_frames`."""

    def __init__(self, regulator: LengthRegulator, most_frames: int = MOST_FRAMES) -> None:
        super().__init__()
        self.regulator = regulator
        projection = regulator.content_in_proj
        stretched = torch.zeros(most_frames, projection.out_features, device=projection.weight.device)
        self.padded = FixedSizes(functools.partial(smooth, regulator), stretched, torch.zeros_like(stretched), GROWTH)

    def capture(self, capturer: GraphCapturer) -> None:
        self.padded.capture(capturer)

    def forward(self, x: Tensor, length: int) -> Tensor:
        stretched = self.regulator.stretch(x, length)
        return self.padded(stretched[0].T)[None]
