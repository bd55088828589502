"""Reference implementations of what lies between BigVGAN's convolutions.

Signals are channels-last, [length, channels]. A product is a convolution's output without its bias.
"""

import torch
from torch import Tensor

from ttsaccel.kernels.reference.snake import snake

# A snake's frequency and gain, each [channels], and its two filters of 12 taps.
SnakeWeights = tuple[Tensor, Tensor, Tensor, Tensor]


def add_snake(residual: Tensor | None, product: Tensor, bias: Tensor, weights: SnakeWeights) -> tuple[Tensor, Tensor]:
    """Add a product and its bias to the residual stream, and apply the anti-aliased activation.

    Args:
        residual: In float32, or None where the product starts a new stream.
        product: In the weights' type.
        bias: [channels] in float32.
        weights: The activation's.

    Returns:
        The sum in float32, and its activation in the product's type.
    """
    total = product.float() + bias
    if residual is not None:
        total = total + residual
    activated = snake(total.T[None], *weights)[0].T
    return total, activated.to(product.dtype).contiguous()


def bias_snake(product: Tensor, bias: Tensor, weights: SnakeWeights) -> Tensor:
    """Return the activation alone, for a product that joins no residual stream."""
    return add_snake(None, product, bias, weights)[1]


def add_to_mean(
    mean: Tensor | None, residual: Tensor, product: Tensor, bias: Tensor, share: float, dtype: torch.dtype
) -> Tensor:
    """Finish a residual block, and add its share to the mean of a level's blocks.

    Args:
        mean: The shares of the earlier blocks in float32, or None for the first.
        residual: The block's stream in float32.
        product: Its last convolution's.
        bias: [channels] in float32.
        share: One over the number of blocks.
        dtype: The type of the result.

    Returns:
        The mean so far.
    """
    total = (product.float() + bias + residual) * share
    if mean is not None:
        total = total + mean
    return total.to(dtype)
