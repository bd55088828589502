"""BigVGAN for a GPU: channels-last convolutions in cuDNN, and one fused kernel between each two."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ttsaccel.kernels.checked import CheckedKernels
from ttsaccel.kernels.reference.vocoder import SnakeWeights
from ttsaccel.models.indextts.nets.bigvgan import BigVGAN, Snake
from ttsaccel.models.indextts.nets.channels_last import convolve, store_channels_last
from ttsaccel.models.indextts.nets.layers import Conv, Upsample
from ttsaccel.util import cancellation

CHECKED_FRAMES = 5


class ResidualUnit(NamedTuple):
    """Two activations, each followed by a convolution. The biases are float32."""

    first_snake: SnakeWeights
    first_conv: Conv
    first_bias: Tensor
    second_snake: SnakeWeights
    second_conv: Conv
    second_bias: Tensor


def snake_weights(snake: Snake) -> SnakeWeights:
    return snake.alpha.exp(), 1 / (snake.beta.exp() + 1e-9), snake.up.contiguous(), snake.down.contiguous()


def residual_units(block: Any) -> list[ResidualUnit]:
    units = []
    for index, (first, second) in enumerate(zip(block.convs1, block.convs2, strict=True)):
        first_snake = snake_weights(block.activations[2 * index])
        second_snake = snake_weights(block.activations[2 * index + 1])
        units.append(ResidualUnit(first_snake, first, first.bias.float(), second_snake, second, second.bias.float()))
    return units


class FusedBigVGAN(BigVGAN):
    """Computes what `model` does, and shares its layers.

    Args:
        model: The loaded vocoder.
        ops: `kernels.triton_ops`, or `kernels.reference` for the reference implementations.
    """

    kernels = "triton"

    def __init__(self, model: BigVGAN, ops: Any) -> None:
        nn.Module.__init__(self)  # BigVGAN's would make new layers
        self.sizes = model.sizes
        self.ops = ops
        for name, child in model.named_children():
            self.add_module(name, child)
        for layer in self.modules():
            if isinstance(layer, Conv | Upsample):
                store_channels_last(layer)
        self.blocks = [residual_units(block) for block in self.resblocks]
        self.last_snake = snake_weights(self.activation_post)

    def self_check(self) -> None:
        """Compare every kernel with its reference implementation, at every layer.

        Raises:
            RuntimeError: One differs.
        """
        generator = torch.Generator().manual_seed(0)
        device = self.conv_pre.weight.device
        x = torch.randn(1, self.sizes.inputs, CHECKED_FRAMES, generator=generator).to(device)
        self.run(CheckedKernels(self.ops), x, None)

    def part(self, x: Tensor, speaker: Tensor | None) -> Tensor:
        return self.run(self.ops, x, speaker)

    def run(self, ops: Any, x: Tensor, speaker: Tensor | None) -> Tensor:
        x = self.conv_pre(x)
        if speaker is not None:
            x = x + self.cond_layer(speaker)
        dtype = self.get_parameter("ups.0.weight").dtype
        x = x[0].T.to(dtype, memory_format=torch.contiguous_format).contiguous()  # [length, channels]
        for level in range(len(self.ups)):
            cancellation.checkpoint()
            is_last = level == len(self.ups) - 1
            x = self.run_level(ops, level, x, speaker, torch.float32 if is_last else dtype)
        samples = self.conv_post(ops.snake(x.T[None], *self.last_snake)).flatten()
        return samples.tanh() if self.sizes.tanh else samples.clamp(-1, 1)

    def run_level(self, ops: Any, level: int, x: Tensor, speaker: Tensor | None, dtype: torch.dtype) -> Tensor:
        """Upsample, and return the mean of the level's residual blocks in `dtype`."""
        upsample: Any = self.ups[level]
        upsampled = convolve(upsample, x)
        upsampled_bias = upsample.bias.float()
        if speaker is not None:
            upsampled_bias = upsampled_bias + self.conds[level](speaker).flatten()

        count = len(self.sizes.kernels)
        mean: Any = None
        for index, units in enumerate(self.blocks[level * count : (level + 1) * count]):
            # A product and its bias join the residual stream in the kernel that follows them.
            residual = None
            product = upsampled
            bias = upsampled_bias
            for unit in units:
                residual, activated = ops.add_snake(residual, product, bias, unit.first_snake)
                product = convolve(unit.first_conv, activated)
                activated = ops.bias_snake(product, unit.first_bias, unit.second_snake)
                product = convolve(unit.second_conv, activated)
                bias = unit.second_bias
            mean_dtype = dtype if index == count - 1 else torch.float32
            mean = ops.add_to_mean(mean, residual, product, bias, 1 / count, mean_dtype)
        return mean
