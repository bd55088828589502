"""CAM++, the speaker encoder of 2 and 2.5. Small, so always float32."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ttsaccel.models.indextts.nets.any_length import AnyLengthConv1d, AnyLengthConv2d
from ttsaccel.models.indextts.nets.layers import BatchNorm

NAMES = [
    (r"(nonlinear\d?)\.(\w+)$", r"\1.batchnorm.\2"),
    (r"\.local\.", ".cam_layer.linear_local."),
    (r"\.gate\.0\.", ".cam_layer.linear1."),
    (r"\.gate\.2\.", ".cam_layer.linear2."),
]
PLANES = 32  # channels of the 2-D front end
WIDTH = 128  # of a dense layer's bottleneck
GROWTH = 32  # channels that each dense layer adds
SPAN = 100  # frames that share a gate
DENSE_BLOCKS = [(12, 1), (24, 2), (16, 2)]  # layers and dilation


def named(**parts: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(parts))


def plane_conv(inputs: int = PLANES, size: int = 3, stride: int = 1) -> nn.Conv2d:
    """Strides along frequency only."""
    return AnyLengthConv2d(inputs, PLANES, size, (stride, 1), size // 2, bias=False)


class ResBlock(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.conv1 = plane_conv(stride=stride)
        self.conv2 = plane_conv()
        self.bn1 = BatchNorm(PLANES)
        self.bn2 = BatchNorm(PLANES)
        self.shortcut = nn.Sequential()
        if stride > 1:
            self.shortcut = nn.Sequential(plane_conv(size=1, stride=stride), BatchNorm(PLANES))

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(x)).relu()
        hidden = self.bn2(self.conv2(hidden))
        return (hidden + self.shortcut(x)).relu()


class DenseTDNNLayer(nn.Module):
    """Appends GROWTH channels, gated by the mean of the clip and of the nearby SPAN frames."""

    def __init__(self, inputs: int, dilation: int) -> None:
        super().__init__()
        self.nonlinear1 = BatchNorm(inputs)
        self.nonlinear2 = BatchNorm(WIDTH)
        self.linear1 = AnyLengthConv1d(inputs, WIDTH, 1, bias=False)
        self.local = AnyLengthConv1d(WIDTH, GROWTH, 3, padding=dilation, dilation=dilation, bias=False)
        self.gate = nn.Sequential(
            AnyLengthConv1d(WIDTH, WIDTH // 2, 1), nn.ReLU(), AnyLengthConv1d(WIDTH // 2, GROWTH, 1), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.linear1(self.nonlinear1(x).relu())
        y = self.nonlinear2(y).relu()
        context = F.avg_pool1d(y, SPAN, ceil_mode=True) + y.mean(2, keepdim=True)
        gate = self.gate(context).repeat_interleave(SPAN, 2)[..., : y.shape[2]]
        return torch.cat([x, self.local(y) * gate], 1)


class StatisticsPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x.mean(2), x.std(2)], 1)


class CamPlus(nn.Module):
    """[1, frames, 80] to [1, size]."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.head = named(
            conv1=plane_conv(1),
            bn1=BatchNorm(PLANES),
            relu1=nn.ReLU(),
            layer1=nn.Sequential(ResBlock(2), ResBlock(1)),
            layer2=nn.Sequential(ResBlock(2), ResBlock(1)),
            conv2=plane_conv(stride=2),
            bn2=BatchNorm(PLANES),
            relu2=nn.ReLU(),
        )
        first = AnyLengthConv1d(10 * PLANES, WIDTH, 5, stride=2, padding=2, bias=False)
        parts: dict[str, nn.Module] = {"tdnn": named(linear=first, nonlinear=BatchNorm(WIDTH), relu=nn.ReLU())}
        width = WIDTH
        for number, (depth, dilation) in enumerate(DENSE_BLOCKS, 1):
            block = nn.Sequential()
            for layer in range(1, depth + 1):
                block.add_module(f"tdnnd{layer}", DenseTDNNLayer(width, dilation))
                width += GROWTH
            parts[f"block{number}"] = block
            halve = AnyLengthConv1d(width, width // 2, 1, bias=False)
            parts[f"transit{number}"] = named(nonlinear=BatchNorm(width), relu=nn.ReLU(), linear=halve)
            width //= 2
        dense = named(linear=nn.Linear(2 * width, size, bias=False), nonlinear=BatchNorm(size, affine=False))
        self.xvector = named(
            **parts, out_nonlinear=BatchNorm(width), relu=nn.ReLU(), pool=StatisticsPool(), dense=dense
        )

    def forward(self, x: Tensor) -> Tensor:
        planes = self.head(x.mT[:, None])  # [1, PLANES, 10 bands, frames]
        return self.xvector(planes.flatten(1, 2))
