"""BigVGAN: from GPT latents and a speaker in 1.5, and from a mel spectrogram in 2 and 2.5."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor, nn

from ttsaccel.kernels.reference.snake import snake
from ttsaccel.models.indextts.nets.layers import Conv, Upsample, check_close, parameter
from ttsaccel.util import cancellation

PART = 2**19  # samples, about 23 s
SNAKE_REACH = 6
NAMES = [
    (r"^(ups\.\d+)\.", r"\1.0."),
    (r"\.(alpha|beta)$", r".act.\1"),
    (r"\.up$", ".upsample.filter"),
    (r"\.down$", ".downsample.lowpass.filter"),
]


@dataclass(frozen=True, kw_only=True)
class VocoderSizes:
    inputs: int
    width: int
    rates: Sequence[int]
    rate_kernels: Sequence[int]
    kernels: Sequence[int]
    dilations: Sequence[Sequence[int]]
    speaker: int = 0  # the embedding's size, in 1.5
    tanh: bool = True
    last_bias: bool = True

    @property
    def reach(self) -> int:
        """No sample depends on an input frame further away than this."""
        pairs = zip(self.kernels, self.dilations, strict=True)
        block = max(sum((kernel // 2) * (d + 1) + 2 * SNAKE_REACH for d in dilations) for kernel, dilations in pairs)
        levels = zip(self.rate_kernels, accumulate(self.rates, operator.mul), strict=True)
        return 4 + math.ceil(sum((block + kernel) / rate for kernel, rate in levels))


class Snake(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha, self.beta = parameter(channels), parameter(channels)  # logarithms
        self.up, self.down = parameter(1, 1, 12), parameter(1, 1, 12)
        self.kernel: Callable[..., Tensor] = snake

    def constants(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The frequency, the gain and the two filters."""
        return self.alpha.exp(), 1 / (self.beta.exp() + 1e-9), self.up, self.down

    def forward(self, x: Tensor) -> Tensor:
        return self.kernel(x, *self.constants())


class AMPBlock(nn.Module):
    def __init__(self, channels: int, kernel: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.convs1 = nn.ModuleList(Conv(channels, channels, kernel, d) for d in dilations)
        self.convs2 = nn.ModuleList(Conv(channels, channels, kernel) for _ in dilations)
        self.activations = nn.ModuleList(Snake(channels) for _ in range(2 * len(dilations)))

    def forward(self, x: Tensor) -> Tensor:
        for i, (first, second) in enumerate(zip(self.convs1, self.convs2, strict=True)):
            x = x + second(self.activations[2 * i + 1](first(self.activations[2 * i](x))))
        return x


class Vocoder(nn.Module):
    """[1, inputs, frames] to [samples]: what BigVGAN is, whichever kernels run it."""

    kernels = "torch"  # what runs it, as `doctor` shows it

    def __init__(self, sizes: VocoderSizes) -> None:
        super().__init__()
        self.sizes = sizes

    def self_check(self) -> None:
        """Raises if its kernels differ from their reference implementations."""
        raise NotImplementedError

    def forward(self, x: Tensor, speaker: Tensor | None = None, start: int = 0, end: int | None = None) -> Tensor:
        """The frames from `start` to `end`. Long input goes in overlapping parts, which changes nothing."""
        hop, reach, parts = math.prod(self.sizes.rates), self.sizes.reach, [x.new_zeros(0, dtype=torch.float32)]
        most, end = max(1, PART // hop), x.shape[2] if end is None else end
        for at in range(start, end, most):
            lead, frames = min(at, reach), min(most, end - at)
            samples = self.part(x[..., at - lead : at + frames + reach], speaker)
            parts.append(samples[lead * hop : (lead + frames) * hop])
        return torch.cat(parts)

    def part(self, x: Tensor, speaker: Tensor | None) -> Tensor:
        """The samples of every frame of x."""
        raise NotImplementedError

    def limit(self, samples: Tensor) -> Tensor:
        return samples.tanh() if self.sizes.tanh else samples.clamp(-1, 1)


class BigVGAN(Vocoder):
    """In torch. The activations, sums and outer layers stay float32."""

    def __init__(self, sizes: VocoderSizes) -> None:
        super().__init__(sizes)
        widths = [sizes.width >> level for level in range(1, len(sizes.rates) + 1)]
        self.conv_pre = nn.Conv1d(sizes.inputs, sizes.width, 7, padding=3)
        self.ups = nn.ModuleList(
            Upsample(2 * width, width, kernel, rate, (kernel - rate) // 2)
            for width, rate, kernel in zip(widths, sizes.rates, sizes.rate_kernels, strict=True)
        )
        shapes = list(zip(sizes.kernels, sizes.dilations, strict=True))
        self.resblocks = nn.ModuleList(AMPBlock(width, *shape) for width in widths for shape in shapes)
        self.activation_post = Snake(widths[-1])
        self.conv_post = nn.Conv1d(widths[-1], 1, 7, padding=3, bias=sizes.last_bias)
        if sizes.speaker:
            self.cond_layer = nn.Conv1d(sizes.speaker, sizes.width, 1)
            self.conds = nn.ModuleList(nn.Conv1d(sizes.speaker, width, 1) for width in widths)

    def use(self, kernel: Callable[..., Tensor]) -> None:
        """Takes a fused kernel in place of `plain.snake`."""
        for module in self.modules():
            if isinstance(module, Snake):
                module.kernel = kernel

    def self_check(self) -> None:
        activation = self.activation_post
        generator = torch.Generator().manual_seed(0)
        x = torch.randn(1, len(activation.alpha), 600, generator=generator).to(activation.alpha.device)
        check_close("The snake", activation(x), snake(x, *activation.constants()), bound=1e-3)

    def part(self, x: Tensor, speaker: Tensor | None) -> Tensor:
        count = len(self.sizes.kernels)
        x = self.conv_pre(x) + (0 if speaker is None else self.cond_layer(speaker))
        for level, up in enumerate(self.ups):
            cancellation.checkpoint()
            x = up(x) if speaker is None else up(x) + self.conds[level](speaker)
            first, *others = (self.resblocks[level * count + i](x) for i in range(count))
            x = sum(others, first) / count
        return self.limit(self.conv_post(self.activation_post(x)).flatten())
