"""Reference implementations of what lies between BigVGAN's convolutions.

Signals are channels-last, [positions, channels]. A product is a convolution's output without its bias.
Only the first `length` positions are real. Results are zero past them, whatever the arguments hold there.
"""

import torch
from torch import Tensor

from ttsaccel.kernels.reference.padding import zero_past
from ttsaccel.kernels.reference.snake import snake

# A snake's frequency and gain, each [channels], and its two filters of 12 taps.
SnakeWeights = tuple[Tensor, Tensor, Tensor, Tensor]


def add_snake(
    residual: Tensor | None, product: Tensor, bias: Tensor, weights: SnakeWeights, length: Tensor
) -> tuple[Tensor, Tensor]:
    """Add a product and its bias to the residual stream, and apply the anti-aliased activation.

    Args:
        residual: In float32, or None where the product starts a new stream.
        product: In the weights' type.
        bias: [channels] in float32.
        weights: The activation's.
        length: An int32 on the device.

    Returns:
        The sum in float32, and its activation in the product's type.
    """
    total = product.float() + bias
    if residual is not None:
        total = total + residual
    activated = snake(total.T[None], *weights, length)[0].T
    return zero_past(total, length), zero_past(activated.to(product.dtype), length).contiguous()


def bias_snake(product: Tensor, bias: Tensor, weights: SnakeWeights, length: Tensor) -> Tensor:
    """Return the activation alone, for a product that joins no residual stream."""
    return add_snake(None, product, bias, weights, length)[1]


def add_to_mean(
    mean: Tensor | None,
    residual: Tensor,
    product: Tensor,
    bias: Tensor,
    share: float,
    dtype: torch.dtype,
    length: Tensor,
) -> Tensor:
    """Finish a residual block, and add its share to the mean of a level's blocks.

    Args:
        mean: The shares of the earlier blocks in float32, or None for the first.
        residual: The block's stream in float32.
        product: Its last convolution's.
        bias: [channels] in float32.
        share: One over the number of blocks.
        dtype: The type of the result.
        length: An int32 on the device.

    Returns:
        The mean so far.
    """
    total = (product.float() + bias + residual) * share
    if mean is not None:
        total = total + mean
    return zero_past(total.to(dtype), length)
