"""BigVGAN's anti-aliased activation: upsample by two, snake, and filter back down."""

import torch
from torch import Tensor
from torch.nn import functional as F


def snake(x: Tensor, frequency: Tensor, gain: Tensor, up: Tensor, down: Tensor) -> Tensor:
    """Apply x + gain * sin(frequency * x)^2 at twice the sample rate.

    Args:
        x: [batch, channels, length], in float32.
        frequency: [channels].
        gain: [channels].
        up: The upsampling filter's 12 taps.
        down: The downsampling filter's 12 taps.

    Returns:
        A tensor like `x`.
    """
    channels = x.shape[1]
    up = (2 * up).expand(channels, 1, 12)
    down = down.expand(channels, 1, 12)
    y = F.conv_transpose1d(F.pad(x, (5, 5), "replicate"), up, stride=2, groups=channels)[..., 15:-15]
    y = torch.addcmul(y, gain[:, None], torch.sin(y * frequency[:, None]).square_())
    return F.conv1d(F.pad(y, (5, 6), "replicate"), down, stride=2, groups=channels)
