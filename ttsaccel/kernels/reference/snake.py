"""BigVGAN's anti-aliased activation: upsample by two, snake, and filter back down."""

import torch
from torch import Tensor
from torch.nn import functional as F


def snake(x: Tensor, frequency: Tensor, gain: Tensor, up: Tensor, down: Tensor) -> Tensor:
    """[batch, channels, length] in float32.

    Frequency and gain are [channels]; the filters have 12 taps.
    """
    channels = x.shape[1]
    up, down = (taps.expand(channels, 1, 12) for taps in (2 * up, down))
    y = F.conv_transpose1d(F.pad(x, (5, 5), "replicate"), up, stride=2, groups=channels)[..., 15:-15]
    y = torch.addcmul(y, gain[:, None], torch.sin(y * frequency[:, None]).square_())
    return F.conv1d(F.pad(y, (5, 6), "replicate"), down, stride=2, groups=channels)
