"""BigVGAN's anti-aliased activation: upsample by two, snake, and filter back down."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.kernels.reference.padding import repeat_edges


def snake(x: Tensor, frequency: Tensor, gain: Tensor, up: Tensor, down: Tensor, length: Tensor | None = None) -> Tensor:
    """Apply x + gain * sin(frequency * x)^2 at twice the sample rate.

    Args:
        x: [batch, channels, positions], in float32.
        frequency: [channels].
        gain: [channels].
        up: The upsampling filter's 12 taps.
        down: The downsampling filter's 12 taps.
        length: How many of the positions are real, if the rest are padding.

    Returns:
        A tensor like `x`.
    """
    channels = x.shape[1]
    up = (2 * up).expand(channels, 1, 12)
    down = down.expand(channels, 1, 12)
    y = F.conv_transpose1d(repeat_edges(x, 5, 5, length), up, stride=2, groups=channels)[..., 15:-15]
    y = torch.addcmul(y, gain[:, None], torch.sin(y * frequency[:, None]).square_())
    doubled_length = None if length is None else 2 * length
    return F.conv1d(repeat_edges(y, 5, 6, doubled_length), down, stride=2, groups=channels)
