"""BigVGAN: from GPT latents and a speaker in 1.5, and from a mel spectrogram in 2 and 2.5."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ttsaccel.kernels.reference.snake import snake
from ttsaccel.models.checkpoint import Mixed
from ttsaccel.models.indextts.nets.layers import Upsample, check_close, parameter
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
        block_reach = 0  # of the widest AMP block, in its own samples
        for kernel, dilations in zip(self.kernels, self.dilations, strict=True):
            reach = sum((kernel // 2) * (dilation + 1) + 2 * SNAKE_REACH for dilation in dilations)
            block_reach = max(block_reach, reach)

        frames = 0.0
        samples_per_frame = 1
        for kernel, rate in zip(self.rate_kernels, self.rates, strict=True):
            samples_per_frame *= rate
            frames += (block_reach + kernel) / samples_per_frame
        return 4 + math.ceil(frames)  # 4 for the first and last convolutions


class Snake(nn.Module):
    """The anti-aliased activation: upsample, add a squared sine, and downsample."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha = parameter(channels)  # the log of the frequency
        self.beta = parameter(channels)  # the log of the inverse gain
        self.up = parameter(1, 1, 12)  # low-pass filters
        self.down = parameter(1, 1, 12)
        self.kernel: Callable[..., Tensor] = snake

    def constants(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The frequency, the gain and the two filters."""
        return self.alpha.exp(), 1 / (self.beta.exp() + 1e-9), self.up, self.down

    def forward(self, x: Tensor) -> Tensor:
        return self.kernel(x, *self.constants())


class VocoderConv(nn.Conv1d, Mixed):
    """Keeps the length and the channels. Unlike `layers.Conv` it is never a product: its signals are too long."""

    def __init__(self, channels: int, size: int, dilation: int = 1) -> None:
        super().__init__(channels, channels, size, padding=dilation * (size // 2), dilation=dilation)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.to(self.weight.dtype)).float()


class AMPBlock(nn.Module):
    def __init__(self, channels: int, kernel: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.convs1 = nn.ModuleList(VocoderConv(channels, kernel, dilation) for dilation in dilations)
        self.convs2 = nn.ModuleList(VocoderConv(channels, kernel) for _ in dilations)
        self.activations = nn.ModuleList(Snake(channels) for _ in range(2 * len(dilations)))

    def forward(self, x: Tensor) -> Tensor:
        for index, (first, second) in enumerate(zip(self.convs1, self.convs2, strict=True)):
            hidden = first(self.activations[2 * index](x))
            hidden = second(self.activations[2 * index + 1](hidden))
            x = x + hidden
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
        """Vocode a range of frames. A long one goes in overlapping parts, which changes nothing.

        Args:
            x: The input, [1, inputs, frames]. Frames outside the range serve as context.
            speaker: The speaker's embedding, in 1.5.
            start: The first frame.
            end: The frame after the last. By default the end of `x`.

        Returns:
            The range's samples, in float32.
        """
        if end is None:
            end = x.shape[2]
        hop = math.prod(self.sizes.rates)
        reach = self.sizes.reach
        frames_per_part = self.frames_per_part()
        parts = [x.new_zeros(0, dtype=torch.float32)]
        for first in range(start, end, frames_per_part):
            context = min(first, reach)
            frames = min(frames_per_part, end - first)
            samples = self.part(x[..., first - context : first + frames + reach], speaker)
            parts.append(samples[context * hop : (context + frames) * hop])
        return torch.cat(parts)

    def frames_per_part(self) -> int:
        """Without the context on either side."""
        return max(1, PART // math.prod(self.sizes.rates))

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
        self.resblocks = nn.ModuleList()
        for width in widths:
            for kernel, dilations in zip(sizes.kernels, sizes.dilations, strict=True):
                self.resblocks.append(AMPBlock(width, kernel, dilations))
        self.activation_post = Snake(widths[-1])
        self.conv_post = nn.Conv1d(widths[-1], 1, 7, padding=3, bias=sizes.last_bias)
        if sizes.speaker:
            self.cond_layer = nn.Conv1d(sizes.speaker, sizes.width, 1)
            self.conds = nn.ModuleList(nn.Conv1d(sizes.speaker, width, 1) for width in widths)

    def use(self, kernel: Callable[..., Tensor]) -> None:
        """Run every activation with `kernel`, in place of `reference.snake`."""
        for module in self.modules():
            if isinstance(module, Snake):
                module.kernel = kernel

    def self_check(self) -> None:
        activation = self.activation_post
        generator = torch.Generator().manual_seed(0)
        x = torch.randn(1, len(activation.alpha), 600, generator=generator).to(activation.alpha.device)
        check_close("The snake", activation(x), snake(x, *activation.constants()), bound=1e-3)

    def part(self, x: Tensor, speaker: Tensor | None) -> Tensor:
        count = len(self.sizes.kernels)  # AMP blocks at each level, whose outputs are averaged
        x = self.conv_pre(x)
        if speaker is not None:
            x = x + self.cond_layer(speaker)
        for level, upsample in enumerate(self.ups):
            cancellation.checkpoint()
            x = upsample(x)
            if speaker is not None:
                x = x + self.conds[level](speaker)
            total = self.resblocks[level * count](x)
            for index in range(1, count):
                total = total + self.resblocks[level * count + index](x)
            x = total / count
        samples = self.conv_post(self.activation_post(x))
        return self.limit(samples.flatten())
