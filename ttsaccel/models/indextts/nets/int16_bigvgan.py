"""BigVGAN on a CPU, with int16 convolutions. `bigvgan.BigVGAN` is its reference implementation."""

import math
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from ttsaccel.kernels.numba_ops.int16_layer import Int16Layer, empty, pack, to_array
from ttsaccel.kernels.numba_ops.jit import Array
from ttsaccel.kernels.numba_ops.vocoder import convolve, pack_snake, pack_transposed
from ttsaccel.models.indextts.nets.bigvgan import AMPBlock, BigVGAN, Snake, Vocoder, VocoderSizes
from ttsaccel.models.indextts.nets.layers import check_close
from ttsaccel.util import cancellation

TRIAL_SAMPLES = 1024
TRIAL_BOUND = 0.02  # far above what rounding costs, and far below what a wrong kernel does
SPEECH_LEVEL = -5  # of a log-mel spectrogram


class SnakeConv(NamedTuple):
    snake: Array
    layer: Int16Layer
    dilation: int


class Level(NamedTuple):
    up: Int16Layer
    blocks: list[list[tuple[SnakeConv, SnakeConv]]]  # run side by side; each is a chain of residual pairs


def pack_conv(snake: Snake, conv: nn.Conv1d) -> SnakeConv:
    return SnakeConv(pack_snake(*snake.constants()), pack(conv.weight, conv.bias), conv.dilation[0])


def pack_block(block: AMPBlock) -> list[tuple[SnakeConv, SnakeConv]]:
    snakes = cast(list[Snake], block.activations)
    firsts = map(pack_conv, snakes[0::2], cast(list[nn.Conv1d], block.convs1))
    seconds = map(pack_conv, snakes[1::2], cast(list[nn.Conv1d], block.convs2))
    return list(zip(firsts, seconds, strict=True))


def with_speaker(layer: Int16Layer, shift: Tensor, phases: int = 1) -> Int16Layer:
    """The speaker adds the same to every frame, so it joins the bias."""
    return layer._replace(bias=layer.bias + np.tile(to_array(shift.flatten()), phases))


def mean_of_blocks(x: Array, blocks: list[list[tuple[SnakeConv, SnakeConv]]]) -> Array:
    total = empty(*x.shape)
    inner = empty(*x.shape)
    other = empty(*x.shape)
    for index, block in enumerate(blocks):
        out = other if index else total
        source = x
        for first, second in block:
            convolve(source, first.layer, first.dilation, first.snake, out=inner)
            source = convolve(inner, second.layer, second.dilation, second.snake, residual=source, out=out)
        if index:
            total += other
    total /= len(blocks)
    return total


def trial_inputs(sizes: VocoderSizes) -> tuple[Tensor, Tensor | None]:
    generator = torch.Generator().manual_seed(0)
    frames = math.ceil(TRIAL_SAMPLES / math.prod(sizes.rates))
    x = torch.randn(1, sizes.inputs, frames, generator=generator)
    if sizes.speaker:
        return x, torch.randn(1, sizes.speaker, 1, generator=generator)
    return x + SPEECH_LEVEL, None


class Int16BigVGAN(Vocoder):
    kernels = "numba int16"

    def __init__(self, model: BigVGAN) -> None:
        super().__init__(model.sizes)
        count = len(model.sizes.kernels)
        self.first = pack(model.conv_pre.weight, model.conv_pre.bias)
        self.levels = []
        for index, up in enumerate(cast(list[nn.ConvTranspose1d], model.ups)):
            packed_up = pack_transposed(up.weight, cast(Tensor, up.bias), up.stride[0], int(up.padding[0]))
            blocks = cast(list[AMPBlock], model.resblocks)[index * count : (index + 1) * count]
            self.levels.append(Level(packed_up, [pack_block(block) for block in blocks]))
        self.last = pack_conv(model.activation_post, model.conv_post)
        if model.sizes.speaker:
            self.cond_layer = model.cond_layer
            self.conds = model.conds
        self.trial_result = model.part(*trial_inputs(self.sizes))

    def self_check(self) -> None:
        """Against what the float32 weights gave before they were dropped."""
        check_close("The vocoder", self.part(*trial_inputs(self.sizes)), self.trial_result, TRIAL_BOUND)

    def part(self, x: Tensor, speaker: Tensor | None) -> Tensor:
        first = self.first if speaker is None else with_speaker(self.first, self.cond_layer(speaker))
        y = convolve(to_array(x[0].T), first)
        for index, (level, rate) in enumerate(zip(self.levels, self.sizes.rates, strict=True)):
            cancellation.checkpoint()
            up = level.up if speaker is None else with_speaker(level.up, self.conds[index](speaker), rate)
            y = convolve(y, up).reshape(rate * len(y), -1)
            y = mean_of_blocks(y, level.blocks)
        samples = convolve(y, self.last.layer, snake=self.last.snake)[:, 0]
        return self.limit(torch.from_numpy(samples.copy()))
