"""BigVGAN for a GPU: channels-last convolutions in cuDNN and one fused kernel between each two, at fixed sizes.

The samples equal those of an unpadded input, the last included. Each convolution finds zeros past the true length,
as its own padding would be, and each activation repeats the edge there.
"""

import functools
import math
from typing import NamedTuple, cast

import torch
from torch import Tensor

from ttsaccel.accel.cuda_graphs import GraphCapturer
from ttsaccel.kernels import reference
from ttsaccel.kernels.audio_ops import VocoderOps
from ttsaccel.kernels.checked import CheckedKernels
from ttsaccel.kernels.reference.padding import zero_past
from ttsaccel.kernels.reference.vocoder import SnakeWeights
from ttsaccel.models.indextts.nets.bigvgan import AMPBlock, BigVGAN, Snake, Vocoder, VocoderConv
from ttsaccel.models.indextts.nets.channels_last import convolve, store_channels_last
from ttsaccel.models.indextts.nets.fixed_sizes import FixedSizes
from ttsaccel.models.indextts.nets.layers import Upsample
from ttsaccel.util import cancellation

CHECKED_FRAMES = 5
CHECKED_PADDING = 2
GROWTH = 1.2  # from one size to the next. Padding then adds about a tenth


class ResidualUnit(NamedTuple):
    """Two activations, each followed by a convolution. The biases are float32."""

    first_snake: SnakeWeights
    first_conv: VocoderConv
    first_bias: Tensor
    second_snake: SnakeWeights
    second_conv: VocoderConv
    second_bias: Tensor


def snake_weights(snake: Snake) -> SnakeWeights:
    frequency, gain, up, down = snake.constants()
    return frequency, gain, up.contiguous(), down.contiguous()


def float_bias(layer: VocoderConv | Upsample) -> Tensor:
    return cast(Tensor, layer.bias).float()


def residual_units(block: AMPBlock) -> list[ResidualUnit]:
    snakes = [snake_weights(snake) for snake in cast(list[Snake], block.activations)]
    firsts = cast(list[VocoderConv], block.convs1)
    seconds = cast(list[VocoderConv], block.convs2)
    units = []
    for index, (first, second) in enumerate(zip(firsts, seconds, strict=True)):
        first_snake, second_snake = snakes[2 * index : 2 * index + 2]
        units.append(ResidualUnit(first_snake, first, float_bias(first), second_snake, second, float_bias(second)))
    return units


class FusedLayers:
    """The layers of `model`, which it shares, arranged for the fused kernels."""

    def __init__(self, model: BigVGAN) -> None:
        self.model = model
        for layer in model.modules():
            if isinstance(layer, VocoderConv | Upsample):
                store_channels_last(layer)
        self.ups = cast(list[Upsample], model.ups)
        self.blocks = [residual_units(block) for block in cast(list[AMPBlock], model.resblocks)]
        self.last_snake = snake_weights(model.activation_post)
        self.no_bias = torch.zeros_like(model.activation_post.alpha)

    def run(self, ops: VocoderOps, speaker: Tensor | None, x: Tensor, length: Tensor) -> Tensor:
        """[frames, inputs] to [samples]. Only the first `length` frames are real, and only their samples are."""
        model = self.model
        x = model.conv_pre(zero_past(x, length).T[None])
        if speaker is not None:
            x = x + model.cond_layer(speaker)
        dtype = self.ups[0].weight.dtype
        x = zero_past(x[0].T, length).to(dtype).contiguous()  # [positions, channels]
        for level, rate in enumerate(model.sizes.rates):
            cancellation.checkpoint()
            length = length * rate
            is_last = level == len(self.ups) - 1
            x = self.run_level(ops, level, x, length, speaker, torch.float32 if is_last else dtype)
        activated = ops.bias_snake(x, self.no_bias, self.last_snake, length)
        return model.limit(model.conv_post(activated.T[None]).flatten())

    def run_level(
        self, ops: VocoderOps, level: int, x: Tensor, length: Tensor, speaker: Tensor | None, dtype: torch.dtype
    ) -> Tensor:
        """Upsample to `length` true positions, and return the mean of the level's residual blocks in `dtype`."""
        upsample = self.ups[level]
        upsampled = convolve(upsample, x)
        upsampled_bias = float_bias(upsample)
        if speaker is not None:
            upsampled_bias = upsampled_bias + self.model.conds[level](speaker).flatten()

        count = len(self.model.sizes.kernels)
        mean = None
        for index, units in enumerate(self.blocks[level * count : (level + 1) * count]):
            # A product and its bias join the residual stream in the kernel that follows them.
            residual = None
            product = upsampled
            bias = upsampled_bias
            for unit in units:
                residual, activated = ops.add_snake(residual, product, bias, unit.first_snake, length)
                product = convolve(unit.first_conv, activated)
                activated = ops.bias_snake(product, unit.first_bias, unit.second_snake, length)
                product = convolve(unit.second_conv, activated)
                bias = unit.second_bias
            assert residual is not None
            mean_dtype = dtype if index == count - 1 else torch.float32
            mean = ops.add_to_mean(mean, residual, product, bias, 1 / count, mean_dtype, length)
        assert mean is not None
        return mean


class FusedBigVGAN(Vocoder):
    """Computes what `model` does, and shares its layers. Call it from one thread and stream at a time.

    Args:
        model: The loaded vocoder.
        ops: `kernels.triton_ops`, or `kernels.reference` for the reference implementations.
    """

    def __init__(self, model: BigVGAN, ops: VocoderOps) -> None:
        sizes = model.sizes
        super().__init__(sizes)
        self.model = model
        self.ops = ops
        self.layers = FusedLayers(model)
        self.kernels = "torch" if ops is reference else "triton"
        device = model.conv_pre.weight.device
        self.speaker = torch.zeros(1, sizes.speaker, 1, device=device) if sizes.speaker else None
        most_frames = self.frames_per_part() + 2 * sizes.reach
        frames = torch.zeros(most_frames, sizes.inputs, device=device)
        samples = torch.zeros(most_frames, math.prod(sizes.rates), device=device)
        self.padded = FixedSizes(functools.partial(self.layers.run, ops, self.speaker), frames, samples, GROWTH)

    def self_check(self) -> None:
        """Compare every kernel with its reference implementation, at every layer.

        Raises:
            RuntimeError: One differs.
        """
        generator = torch.Generator().manual_seed(0)
        device = self.model.conv_pre.weight.device
        x = torch.randn(CHECKED_FRAMES + CHECKED_PADDING, self.sizes.inputs, generator=generator).to(device)
        length = torch.full((), CHECKED_FRAMES, dtype=torch.int32, device=device)
        self.layers.run(CheckedKernels(self.ops), None, x, length)

    def capture(self, capturer: GraphCapturer) -> None:
        self.padded.capture(capturer)
        self.kernels += " with graphs"

    @torch.inference_mode()  # the speaker's buffer may have been made in it
    def part(self, x: Tensor, speaker: Tensor | None) -> Tensor:
        if self.speaker is not None:
            assert speaker is not None
            self.speaker.copy_(speaker)
        return self.padded(x[0].T).flatten()
