"""ECAPA-TDNN, the speaker encoder inside 1.5's vocoder. Small, so always float32."""

import torch
from torch import Tensor, nn

from ttsaccel.models.indextts.nets.layers import BatchNorm

NAMES = [
    (r"(conv\d?|fc)\.(weight|bias)$", r"\1.conv.\2"),
    (r"(norm|asp_bn)\.(\w+)$", r"\1.norm.\2"),
    (r"\.bands\.", ".res2net_block.blocks."),
    (r"\.(conv[12])\.", r".se_block.\1."),
    (r"^attention\.0\.", "asp.tdnn."),
    (r"^attention\.2\.", "asp.conv.conv."),
]
WIDTH, BANDS, BOTTLENECK = 512, 8, 128


class Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv1d(inputs, outputs, size, 1, dilation * (size // 2), dilation, padding_mode="reflect")
        self.norm = BatchNorm(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x).relu())


class SERes2Block(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.tdnn1, self.tdnn2 = Unit(WIDTH, WIDTH), Unit(WIDTH, WIDTH)
        self.bands = nn.ModuleList(Unit(WIDTH // BANDS, WIDTH // BANDS, 3, dilation) for _ in range(BANDS - 1))
        self.conv1, self.conv2 = nn.Conv1d(WIDTH, BOTTLENECK, 1), nn.Conv1d(BOTTLENECK, WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        bands, carried = list(self.tdnn1(x).chunk(BANDS, 1)), 0
        for index, unit in enumerate(self.bands, 1):
            carried = bands[index] = unit(bands[index] + carried)
        y = self.tdnn2(torch.cat(bands, 1))
        return x + y * self.conv2(self.conv1(y.mean(2, keepdim=True)).relu()).sigmoid()


def moments(x: Tensor, weights: Tensor | float) -> Tensor:
    mean = (weights * x).sum(2, keepdim=True)
    variance = (weights * (x - mean) ** 2).sum(2, keepdim=True)
    return torch.cat([mean, variance.clamp_min(1e-12).sqrt()], 1)


class Ecapa(nn.Module):
    """[1, mels, frames] to [1, size, 1]."""

    def __init__(self, mels: int, size: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([Unit(mels, WIDTH, 5), *map(SERes2Block, (2, 3, 4))])
        self.mfa = Unit(3 * WIDTH, 3 * WIDTH)
        self.attention = nn.Sequential(Unit(9 * WIDTH, BOTTLENECK), nn.Tanh(), nn.Conv1d(BOTTLENECK, 3 * WIDTH, 1))
        self.asp_bn, self.fc = BatchNorm(6 * WIDTH), nn.Conv1d(6 * WIDTH, size, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = [x := block(x) for block in self.blocks]
        x = self.mfa(torch.cat(levels[1:], 1))
        overall = moments(x, 1 / x.shape[2]).expand(-1, -1, x.shape[2])
        weights = self.attention(torch.cat([x, overall], 1)).softmax(2)
        return self.fc(self.asp_bn(moments(x, weights)))
