"""From semantic features to a mel spectrogram: the length regulator and flow matching."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ttsaccel.models.indextts.nets.layers import Conv, MixedLinear, attend, parameter

NAMES = [
    (r"\.(wqkv|wo)\.", r".attention.\1."),
    (r"\.(w[123])\.", r".feed_forward.\1."),
    (r"^(layers|norm)\.", r"transformer.\1."),
    (r"\.gain$", ".norm.weight"),
    (r"^(wavenet\..*)\.(weight|bias)$", r"\1.conv.conv.\2"),
    (r"^final_linear", "final_layer.linear"),
    (r"^final_modulation", "final_layer.adaLN_modulation.1"),
]


class LengthRegulator(nn.Module):
    """[1, frames, features] to [1, length, width]."""

    def __init__(self, features: int, width: int, depth: int) -> None:
        super().__init__()
        self.content_in_proj = MixedLinear(features, width)
        layers: list[nn.Module] = []
        for _ in range(depth):
            layers += [Conv(width, width, 3), nn.GroupNorm(1, width), nn.Mish()]
        self.model = nn.Sequential(*layers, Conv(width, width, 1))

    def forward(self, x: Tensor, length: int) -> Tensor:
        return self.model(self.stretch(x, length)).mT

    def stretch(self, x: Tensor, length: int) -> Tensor:
        """Project the frames, and repeat them to [1, width, length]."""
        projected = self.content_in_proj(x).mT
        return F.interpolate(projected, length, mode="nearest")


@dataclass(frozen=True, kw_only=True)
class FlowSizes:
    mels: int
    content: int
    style: int
    width: int
    heads: int
    depth: int
    wavenet_depth: int
    wavenet_kernel: int


class FlowModel(Protocol):
    """What a solver needs of the flow model, whichever kernels run it. `Flow` describes each method."""

    kernels: str
    sizes: FlowSizes

    def self_check(self) -> None: ...

    def timetable(self, times: Tensor) -> tuple[Tensor, Tensor, Tensor]: ...

    def given(self, content: Tensor, prompt: Tensor, style: Tensor) -> Tensor: ...

    def turns(self, frames: int) -> Tensor: ...

    def velocity(
        self,
        x: Tensor,
        given: Tensor,
        turns: Tensor,
        mask: Tensor | None,
        norms: Tensor,
        biases: Tensor,
        modulation: Tensor,
    ) -> Tensor: ...


class TimestepEmbedding(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.freqs = parameter(128)
        self.mlp = nn.Sequential(nn.Linear(256, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, times: Tensor) -> Tensor:
        angles = 1000 * times[:, None] * self.freqs
        return self.mlp(torch.cat([angles.cos(), angles.sin()], 1))


class AdaptiveNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = parameter(width)
        self.project_layer = nn.Linear(width, 2 * width)

    def table(self, time_embedding: Tensor) -> Tensor:
        """[steps, scale and shift, width], for `adaptive_norm`."""
        scale, shift = self.project_layer(time_embedding).chunk(2, 1)
        return torch.stack([scale * self.gain, shift], 1)


def adaptive_norm(x: Tensor, scale_and_shift: Tensor) -> Tensor:
    scale, shift = scale_and_shift
    return F.rms_norm(x, x.shape[-1:], scale, 1e-5) + shift


class DiTBlock(nn.Module):
    """Attention with rotary positions and a SwiGLU feed-forward network, each after a norm that follows the time."""

    def __init__(self, width: int, heads: int, takes_skip: bool) -> None:
        super().__init__()
        self.heads = heads
        inner = 256 * math.ceil((8 * width // 3) / 256)
        # `Flow.timetable` lists the norms in this order.
        self.attention_norm = AdaptiveNorm(width)
        self.ffn_norm = AdaptiveNorm(width)
        self.wqkv = MixedLinear(width, 3 * width, bias=False)
        self.wo = MixedLinear(width, width, bias=False)
        self.w1 = MixedLinear(width, inner, bias=False)
        self.w3 = MixedLinear(width, inner, bias=False)
        self.w2 = MixedLinear(inner, width, bias=False)
        if takes_skip:
            self.skip_in_linear = MixedLinear(2 * width, width)

    def forward(self, x: Tensor, norms: Tensor, turns: Tensor, mask: Tensor | None) -> Tensor:
        qkv = self.wqkv(adaptive_norm(x, norms[0])).unflatten(2, (3, -1))  # [batch, frames, 3, width]
        pairs = torch.view_as_complex(qkv[:, :, :2].unflatten(3, (self.heads, -1, 2)))
        rotated = torch.view_as_real(pairs * turns[:, None, None])
        query, key = rotated.flatten(3).unbind(2)
        value = qkv[:, :, 2]
        x = x + self.wo(attend(query, key, value, self.heads, self.wo.weight.dtype, mask=mask))

        hidden = adaptive_norm(x, norms[1])
        return x + self.w2(F.silu(self.w1(hidden)) * self.w3(hidden))


class WaveNet(nn.Module):
    """Gated convolutions on [batch, width, frames]. The result is the sum of the layers' skip outputs."""

    def __init__(self, width: int, depth: int, kernel: int) -> None:
        super().__init__()
        self.reach = depth * (kernel // 2)  # frames on each side
        self.cond_layer = nn.Linear(width, 2 * width * depth)
        self.in_layers = nn.ModuleList(Conv(width, 2 * width, kernel, mode="reflect") for _ in range(depth))
        # Each layer gives a residual and a skip output, but the last needs only the skip.
        self.res_skip_layers = nn.ModuleList(Conv(width, 2 * width, 1) for _ in range(depth - 1))
        self.res_skip_layers.append(Conv(width, width, 1))

    def forward(self, x: Tensor, biases: Tensor) -> Tensor:
        width = x.shape[1]
        skips = torch.zeros_like(x)
        for conv, mix, bias in zip(self.in_layers, self.res_skip_layers, biases.view(-1, 2 * width, 1), strict=True):
            value, gate = (conv(x) + bias).chunk(2, 1)
            output = mix(value.tanh() * gate.sigmoid())
            x = x + output[:, :width]
            skips = skips + output[:, -width:]
        return skips


class Flow(nn.Module):
    """Predicts the velocity of flow matching: a diffusion transformer with U-Net skips, and then a WaveNet.

    The state, the times, the norms, the rotations and the first and last layers stay float32.
    """

    kernels = "torch"  # what runs it, as `doctor` shows it

    def __init__(self, sizes: FlowSizes) -> None:
        super().__init__()
        self.sizes = sizes
        width = sizes.width
        self.cond_projection = nn.Linear(sizes.content, width)
        self.cond_x_merge_linear = nn.Linear(2 * sizes.mels + width + sizes.style, width)
        self.t_embedder = TimestepEmbedding(width)
        self.t_embedder2 = TimestepEmbedding(width)
        self.layers = nn.ModuleList(
            DiTBlock(width, sizes.heads, takes_skip=index > sizes.depth // 2) for index in range(sizes.depth)
        )
        self.norm = AdaptiveNorm(width)
        self.skip_linear = MixedLinear(width + sizes.mels, width)
        self.conv1 = MixedLinear(width, width)
        self.res_projection = MixedLinear(width, width)
        self.final_linear = MixedLinear(width, width)
        self.wavenet = WaveNet(width, sizes.wavenet_depth, sizes.wavenet_kernel)
        self.final_modulation = nn.Linear(width, 2 * width)
        self.conv2 = nn.Linear(width, sizes.mels)

    def self_check(self) -> None:
        """Raises if its kernels differ from their reference implementations. Plain torch has none to compare."""

    def timetable(self, times: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What depends on time alone, by step: norms, WaveNet biases, the last modulation."""
        time_embedding = self.t_embedder(times)
        norms = [module.table(time_embedding) for module in self.modules() if isinstance(module, AdaptiveNorm)]
        return (
            torch.stack(norms, 1),
            self.wavenet.cond_layer(self.t_embedder2(times)),
            self.final_modulation(F.silu(time_embedding)),
        )

    def given(self, content: Tensor, prompt: Tensor, style: Tensor) -> Tensor:
        """Project the conditions, which are the same at every step.

        Returns:
            Their share of the transformer's input, [2, frames, width]: with them, and with zeros in their place
            for classifier-free guidance.
        """
        return self.project_conditions(with_zeros(content), with_zeros(prompt), with_zeros(style))

    def project_conditions(self, content: Tensor, prompt: Tensor, style: Tensor) -> Tensor:
        """[batch, frames, width], for a batch of the conditions."""
        frames = content.shape[1]
        prompt = F.pad(prompt, (0, frames - prompt.shape[2])).mT
        style = style[:, None].expand(-1, frames, -1)
        conditions = [prompt, self.cond_projection(content), style]
        merge = self.cond_x_merge_linear  # its first columns are the state's
        return F.linear(torch.cat(conditions, 2), merge.weight[:, self.sizes.mels :], merge.bias)

    def turns(self, frames: int) -> Tensor:
        """The rotary position embedding as complex rotations, [frames, head size / 2]."""
        size = self.sizes.width // self.sizes.heads
        rates = 1 / 10000 ** (torch.arange(0, size, 2) / size)
        angles = torch.arange(frames)[:, None] * rates
        return torch.polar(torch.ones_like(angles), angles)

    def velocity(
        self,
        x: Tensor,
        given: Tensor,
        turns: Tensor,
        mask: Tensor | None,
        norms: Tensor,
        biases: Tensor,
        modulation: Tensor,
    ) -> Tensor:
        """Predict the velocity of the new frames at one step.

        Args:
            x: Their state, [batch, new, mels]. The state of the prompt's frames is zero.
            given: From `given`, [2 batch, frames, width].
            turns: From `turns`.
            mask: The frames that attention may see, or None for all.
            norms: This step's row of the first table of `timetable`.
            biases: Its row of the second.
            modulation: Its row of the third.

        Returns:
            [2 batch, new, mels], with the conditions and then without.
        """
        new = x.shape[1]
        x = F.pad(x, (0, 0, given.shape[1] - new, 0))
        state_weight = self.cond_x_merge_linear.weight[:, : self.sizes.mels]
        hidden = given + F.linear(x, state_weight).repeat(2, 1, 1)

        skips: list[Tensor] = []
        for index, block in enumerate(self.layers):
            merge_skip = getattr(block, "skip_in_linear", None)
            if merge_skip is not None:
                hidden = merge_skip(torch.cat([hidden, skips.pop()], 2))
            hidden = block(hidden, norms[2 * index :], turns, mask)
            if index < len(self.layers) // 2:
                skips.append(hidden)

        # From here on nothing looks further than the WaveNet reaches.
        window = new + self.wavenet.reach
        hidden = adaptive_norm(hidden[:, -window:], norms[-1])
        x = x.repeat(2, 1, 1)[:, -window:]
        hidden = self.skip_linear(torch.cat([hidden, x], 2))
        hidden = self.wavenet(self.conv1(hidden).mT, biases).mT + self.res_projection(hidden)

        shift, scale = modulation.chunk(2)
        hidden = F.layer_norm(hidden[:, -new:], shift.shape, 1 + scale, shift, 1e-6)
        return self.conv2(self.final_linear(hidden))


def with_zeros(condition: Tensor) -> Tensor:
    """Double a batch with zeros, for the unconditional half of classifier-free guidance."""
    return torch.cat([condition, torch.zeros_like(condition)])
