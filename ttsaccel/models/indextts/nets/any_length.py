"""Convolutions for which a new length costs nothing extra.

cuDNN makes a plan for each shape that it meets, which takes longer than a small convolution does, and for a
float16 depthwise one it may even compile. So where torch would call cuDNN, these layers run as matrix products.
"""

from typing import cast

from torch import Tensor, nn
from torch.nn import functional as F

CUDNN_DEVICES = {"cuda"}  # the types of device on which torch calls cuDNN


def convolve_as_product(layer: nn.Conv1d | nn.Conv2d, x: Tensor) -> Tensor:
    """Compute `layer(x)` from a copy of each position's window. The layer is either dense or depthwise."""
    padding = []
    for size in reversed(cast(tuple[int, ...], layer.padding)):
        padding += [size, size]
    windows = x
    if any(padding):
        windows = F.pad(x, padding, "constant" if layer.padding_mode == "zeros" else layer.padding_mode)
    for axis, (size, stride, dilation) in enumerate(zip(layer.kernel_size, layer.stride, layer.dilation, strict=True)):
        span = dilation * (size - 1) + 1
        windows = windows.unfold(2 + axis, span, stride)[..., ::dilation]
    channel_axis = x.ndim - 1
    windows = windows.movedim(1, channel_axis)  # [batch, *positions, inputs, *taps]

    weight = layer.weight.flatten(1)
    if layer.groups == 1:
        product = F.linear(windows.flatten(channel_axis), weight, layer.bias)
    else:
        product = (windows.flatten(channel_axis + 1).float() * weight).sum(-1)
        if layer.bias is not None:
            product = product + layer.bias
    return product.to(x.dtype).movedim(-1, 1)


class AnyLengthConv1d(nn.Conv1d):
    def forward(self, input: Tensor) -> Tensor:
        if input.device.type in CUDNN_DEVICES:
            return convolve_as_product(self, input)
        return super().forward(input)


class AnyLengthConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if input.device.type in CUDNN_DEVICES:
            return convolve_as_product(self, input)
        return super().forward(input)
