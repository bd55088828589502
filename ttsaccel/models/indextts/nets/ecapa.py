"""ECAPA-TDNN, the speaker encoder inside 1.5's vocoder. Small, so always float32."""

import torch
from torch import Tensor, nn

from ttsaccel.models.indextts.nets.any_length import AnyLengthConv1d
from ttsaccel.models.indextts.nets.layers import BatchNorm

NAMES = [
    (r"(conv\d?|fc)\.(weight|bias)$", r"\1.conv.\2"),
    (r"(norm|asp_bn)\.(\w+)$", r"\1.norm.\2"),
    (r"\.bands\.", ".res2net_block.blocks."),
    (r"\.(conv[12])\.", r".se_block.\1."),
    (r"^attention\.0\.", "asp.tdnn."),
    (r"^attention\.2\.", "asp.conv.conv."),
]
WIDTH = 512
BANDS = 8  # groups of channels in a Res2Net block
BOTTLENECK = 128


class TDNNBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int = 1, dilation: int = 1) -> None:
        super().__init__()
        padding = dilation * (size // 2)
        self.conv = AnyLengthConv1d(inputs, outputs, size, padding=padding, dilation=dilation, padding_mode="reflect")
        self.norm = BatchNorm(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x).relu())


class SERes2Block(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.tdnn1 = TDNNBlock(WIDTH, WIDTH)
        self.tdnn2 = TDNNBlock(WIDTH, WIDTH)
        self.bands = nn.ModuleList(TDNNBlock(WIDTH // BANDS, WIDTH // BANDS, 3, dilation) for _ in range(BANDS - 1))
        self.conv1 = AnyLengthConv1d(WIDTH, BOTTLENECK, 1)
        self.conv2 = AnyLengthConv1d(BOTTLENECK, WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        # Res2Net: the first band passes through, and each later one takes in the output before it.
        first, *bands = self.tdnn1(x).chunk(BANDS, 1)
        outputs = [first]
        previous: Tensor | int = 0
        for band, block in zip(bands, self.bands, strict=True):
            outputs.append(block(band + previous))
            previous = outputs[-1]
        hidden = self.tdnn2(torch.cat(outputs, 1))
        # Squeeze and excitation.
        squeezed = self.conv1(hidden.mean(2, keepdim=True)).relu()
        return x + hidden * self.conv2(squeezed).sigmoid()


def moments(x: Tensor, weights: Tensor | float) -> Tensor:
    """The weighted mean and standard deviation over time, [1, 2 channels, 1]."""
    mean = (weights * x).sum(2, keepdim=True)
    variance = (weights * (x - mean) ** 2).sum(2, keepdim=True)
    return torch.cat([mean, variance.clamp_min(1e-12).sqrt()], 1)


class Ecapa(nn.Module):
    """[1, mels, frames] to [1, size, 1]."""

    def __init__(self, mels: int, size: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([TDNNBlock(mels, WIDTH, 5), SERes2Block(2), SERes2Block(3), SERes2Block(4)])
        self.mfa = TDNNBlock(3 * WIDTH, 3 * WIDTH)
        self.attention = nn.Sequential(
            TDNNBlock(9 * WIDTH, BOTTLENECK), nn.Tanh(), AnyLengthConv1d(BOTTLENECK, 3 * WIDTH, 1)
        )
        self.asp_bn = BatchNorm(6 * WIDTH)
        self.fc = AnyLengthConv1d(6 * WIDTH, size, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = []
        for block in self.blocks:
            x = block(x)
            levels.append(x)
        x = self.mfa(torch.cat(levels[1:], 1))
        # Attentive statistics pooling, whose attention also sees the whole clip's statistics.
        overall = moments(x, 1 / x.shape[2]).expand(-1, -1, x.shape[2])
        weights = self.attention(torch.cat([x, overall], 1)).softmax(2)
        return self.fc(self.asp_bn(moments(x, weights)))
