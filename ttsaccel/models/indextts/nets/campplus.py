"""CAM++, the speaker encoder of 2 and 2.5. Small, so always float32."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ttsaccel.models.indextts.nets.layers import BatchNorm

NAMES = [
    (r"(nonlinear\d?)\.(\w+)$", r"\1.batchnorm.\2"),
    (r"\.local\.", ".cam_layer.linear_local."),
    (r"\.gate\.0\.", ".cam_layer.linear1."),
    (r"\.gate\.2\.", ".cam_layer.linear2."),
]
PLANES, WIDTH, GROWTH, SPAN = 32, 128, 32, 100


def named(**parts: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(parts))


def plane_conv(inputs: int = PLANES, size: int = 3, stride: int = 1) -> nn.Conv2d:
    """Strides along frequency only."""
    return nn.Conv2d(inputs, PLANES, size, (stride, 1), size // 2, bias=False)


class ResBlock(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = plane_conv(stride=stride), plane_conv()
        self.bn1, self.bn2 = BatchNorm(PLANES), BatchNorm(PLANES)
        self.shortcut = nn.Sequential(*([plane_conv(size=1, stride=stride), BatchNorm(PLANES)] if stride > 1 else []))

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.shortcut(x)).relu()


class Grow(nn.Module):
    """Appends GROWTH channels, gated by the mean of the clip and of the nearby SPAN frames."""

    def __init__(self, inputs: int, dilation: int) -> None:
        super().__init__()
        self.nonlinear1, self.nonlinear2 = BatchNorm(inputs), BatchNorm(WIDTH)
        self.linear1 = nn.Conv1d(inputs, WIDTH, 1, bias=False)
        self.local = nn.Conv1d(WIDTH, GROWTH, 3, 1, dilation, dilation, bias=False)
        self.gate = nn.Sequential(
            nn.Conv1d(WIDTH, WIDTH // 2, 1), nn.ReLU(), nn.Conv1d(WIDTH // 2, GROWTH, 1), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.nonlinear2(self.linear1(self.nonlinear1(x).relu())).relu()
        context = F.avg_pool1d(y, SPAN, ceil_mode=True) + y.mean(2, keepdim=True)
        gate = self.gate(context).repeat_interleave(SPAN, 2)[..., : y.shape[2]]
        return torch.cat([x, self.local(y) * gate], 1)


class Pool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x.mean(2), x.std(2)], 1)


class CamPlus(nn.Module):
    """[1, frames, 80] to [1, size]."""

    def __init__(self, size: int) -> None:
        super().__init__()
        layer1, layer2 = (nn.Sequential(ResBlock(2), ResBlock(1)) for _ in range(2))
        self.head = named(
            conv1=plane_conv(1), bn1=BatchNorm(PLANES), relu1=nn.ReLU(), layer1=layer1,
            layer2=layer2, conv2=plane_conv(stride=2), bn2=BatchNorm(PLANES), relu2=nn.ReLU(),
        )  # fmt: skip
        first = nn.Conv1d(10 * PLANES, WIDTH, 5, 2, 2, bias=False)
        parts: dict[str, nn.Module] = {"tdnn": named(linear=first, nonlinear=BatchNorm(WIDTH), relu=nn.ReLU())}
        width = WIDTH
        for index, (depth, dilation) in enumerate([(12, 1), (24, 2), (16, 2)], 1):
            parts[f"block{index}"] = named(
                **{f"tdnnd{i + 1}": Grow(width + i * GROWTH, dilation) for i in range(depth)}
            )
            width = (width + depth * GROWTH) // 2
            halve = nn.Conv1d(2 * width, width, 1, bias=False)
            parts[f"transit{index}"] = named(nonlinear=BatchNorm(2 * width), relu=nn.ReLU(), linear=halve)
        dense = named(linear=nn.Linear(2 * width, size, bias=False), nonlinear=BatchNorm(size, affine=False))
        self.xvector = named(**parts, out_nonlinear=BatchNorm(width), relu=nn.ReLU(), pool=Pool(), dense=dense)

    def forward(self, x: Tensor) -> Tensor:
        return self.xvector(self.head(x.mT[:, None]).flatten(1, 2))
