"""One-dimensional convolutions on [batch, length, channels].

Tensor cores want the channels last. `conv1d` always puts them first, and cuDNN then transposes the input,
the weight and the output at every call. A `conv2d` of height 1 keeps the layout that it is given.
"""

from torch import Tensor, nn
from torch.nn import functional as F


def store_channels_last(layer: nn.Conv1d | nn.ConvTranspose1d) -> None:
    """Reorder a layer's weight in memory. Its shape and values stay, so the layer itself still works."""
    layer.weight = nn.Parameter(layer.weight.mT.contiguous().mT, requires_grad=False)


def convolve(layer: nn.Conv1d | nn.ConvTranspose1d, x: Tensor) -> Tensor:
    """Apply a layer with zero padding and without its bias, which torch would add in a launch of its own.

    Args:
        layer: One that `store_channels_last` has prepared.
        x: [length, inputs] or [batch, length, inputs], contiguous, in the weight's type.

    Returns:
        The product, contiguous and laid out like `x`.
    """
    image = x.view(-1, 1, *x.shape[-2:]).permute(0, 3, 1, 2)
    function = F.conv_transpose2d if layer.transposed else F.conv2d
    product = function(
        image,
        layer.weight.unsqueeze(2),
        stride=(1, layer.stride[0]),
        padding=(0, int(layer.padding[0])),
        dilation=(1, layer.dilation[0]),
    )
    return product.permute(0, 2, 3, 1).contiguous().view(*x.shape[:-2], -1, layer.out_channels)


def convolve_unplanned(layer: nn.Conv1d, x: Tensor) -> Tensor:
    """As `convolve` for a layer with no dilation, but as a matrix product, so that cuDNN has no length to plan."""
    [size] = layer.kernel_size
    windows = F.pad(x, (0, 0, size // 2, size // 2)).unfold(-2, size, 1).mT  # [..., length, taps, inputs]
    return F.linear(windows.flatten(-2), layer.weight.mT.flatten(1))
