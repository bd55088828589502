"""From semantic features to a mel spectrogram: the length regulator and flow matching."""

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
        stages = [(Conv(width, width, 3), nn.GroupNorm(1, width), nn.Mish()) for _ in range(depth)]
        self.model = nn.Sequential(*(part for stage in stages for part in stage), Conv(width, width, 1))

    def forward(self, x: Tensor, length: int) -> Tensor:
        return self.model(F.interpolate(self.content_in_proj(x).mT, length, mode="nearest")).mT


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
        self.gain, self.project_layer = parameter(width), nn.Linear(width, 2 * width)

    def table(self, clock: Tensor) -> Tensor:
        """[steps, scale and shift, width], for `adaptive_norm`."""
        scale, shift = self.project_layer(clock).chunk(2, 1)
        return torch.stack([scale * self.gain, shift], 1)


def adaptive_norm(x: Tensor, row: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], row[0], 1e-5) + row[1]


class DiTBlock(nn.Module):
    def __init__(self, width: int, heads: int, takes_skip: bool) -> None:
        super().__init__()
        self.heads, inner = heads, -(-(8 * width // 3) // 256) * 256
        self.attention_norm, self.ffn_norm = AdaptiveNorm(width), AdaptiveNorm(width)
        self.wqkv, self.wo = MixedLinear(width, 3 * width, bias=False), MixedLinear(width, width, bias=False)
        self.w1, self.w3 = (MixedLinear(width, inner, bias=False) for _ in range(2))
        self.w2 = MixedLinear(inner, width, bias=False)
        if takes_skip:
            self.skip_in_linear = MixedLinear(2 * width, width)

    def forward(self, x: Tensor, norms: Tensor, turns: Tensor, mask: Tensor | None) -> Tensor:
        qkv = self.wqkv(adaptive_norm(x, norms[0])).unflatten(2, (3, -1))
        pairs = torch.view_as_complex(qkv[:, :, :2].unflatten(3, (self.heads, -1, 2)))
        q, k = torch.view_as_real(pairs * turns[:, None, None]).flatten(3).unbind(2)
        x = x + self.wo(attend(q, k, qkv[:, :, 2], self.heads, self.wo.weight.dtype, mask=mask))
        y = adaptive_norm(x, norms[1])
        return x + self.w2(F.silu(self.w1(y)) * self.w3(y))


class WaveNet(nn.Module):
    def __init__(self, width: int, depth: int, kernel: int) -> None:
        super().__init__()
        self.reach = depth * (kernel // 2)
        self.cond_layer = nn.Linear(width, 2 * width * depth)
        self.in_layers = nn.ModuleList(Conv(width, 2 * width, kernel, mode="reflect") for _ in range(depth))
        self.res_skip_layers = nn.ModuleList(Conv(width, width * (1 + (i < depth - 1)), 1) for i in range(depth))

    def forward(self, x: Tensor, biases: Tensor) -> Tensor:
        out, width = torch.zeros_like(x), x.shape[1]
        for conv, mix, bias in zip(self.in_layers, self.res_skip_layers, biases.view(-1, 2 * width, 1), strict=True):
            value, gate = (conv(x) + bias).chunk(2, 1)
            y = mix(value.tanh() * gate.sigmoid())
            x, out = x + y[:, :width], out + y[:, -width:]
        return out


class Flow(nn.Module):
    """The state, the times, the norms, the rotations and the first and last layers stay float32."""

    kernels = "torch"  # what runs it, as `doctor` shows it

    def __init__(self, sizes: FlowSizes) -> None:
        super().__init__()
        self.sizes, width, mels = sizes, sizes.width, sizes.mels
        self.cond_projection = nn.Linear(sizes.content, width)
        self.cond_x_merge_linear = nn.Linear(2 * mels + width + sizes.style, width)
        self.t_embedder, self.t_embedder2 = TimestepEmbedding(width), TimestepEmbedding(width)
        self.layers = nn.ModuleList(DiTBlock(width, sizes.heads, i > sizes.depth // 2) for i in range(sizes.depth))
        self.norm, self.skip_linear = AdaptiveNorm(width), MixedLinear(width + mels, width)
        self.conv1, self.res_projection, self.final_linear = (MixedLinear(width, width) for _ in range(3))
        self.wavenet = WaveNet(width, sizes.wavenet_depth, sizes.wavenet_kernel)
        self.final_modulation, self.conv2 = nn.Linear(width, 2 * width), nn.Linear(width, mels)

    def self_check(self) -> None:
        """Raises if its kernels differ from their reference implementations. Plain torch has none to compare."""

    def timetable(self, times: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What depends on time alone, by step: norms, WaveNet biases, the last modulation."""
        clock = self.t_embedder(times)
        norms = [module.table(clock) for module in self.modules() if isinstance(module, AdaptiveNorm)]
        return (
            torch.stack(norms, 1),
            self.wavenet.cond_layer(self.t_embedder2(times)),
            self.final_modulation(F.silu(clock)),
        )

    def given(self, content: Tensor, prompt: Tensor, style: Tensor) -> Tensor:
        """The conditions' share of the input, with them and with zeros: [2, frames, width]."""
        frames, merge = content.shape[1], self.cond_x_merge_linear
        prompt, style = (F.pad(prompt, (0, frames - prompt.shape[2])).mT, style[:, None].expand(-1, frames, -1))
        content, prompt, style = (torch.cat([t, torch.zeros_like(t)]) for t in (content, prompt, style))
        joined = torch.cat([prompt, self.cond_projection(content), style], 2)
        return F.linear(joined, merge.weight[:, self.sizes.mels :], merge.bias)

    def turns(self, frames: int) -> Tensor:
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
        """For x [batch, new, mels]: [2 batch, new, mels], with conditions and then without.

        The state of the frames before the new ones is zero.
        """
        new = x.shape[1]
        x = F.pad(x, (0, 0, given.shape[1] - new, 0))
        y = given + F.linear(x, self.cond_x_merge_linear.weight[:, : self.sizes.mels]).repeat(2, 1, 1)
        skips: list[Tensor] = []
        for index, block in enumerate(self.layers):
            if isinstance(merge := getattr(block, "skip_in_linear", None), MixedLinear):
                y = merge(torch.cat([y, skips.pop()], 2))
            y = block(y, norms[2 * index :], turns, mask)
            if index < len(self.layers) // 2:
                skips.append(y)
        # From here on nothing looks further than the WaveNet reaches.
        y, x = (t[:, -(new + self.wavenet.reach) :] for t in (y, x.repeat(2, 1, 1)))
        y = self.skip_linear(torch.cat([adaptive_norm(y, norms[-1]), x], 2))
        y = (self.wavenet(self.conv1(y).mT, biases).mT + self.res_projection(y))[:, -new:]
        shift, scale = modulation.chunk(2)
        return self.conv2(self.final_linear(F.layer_norm(y, shift.shape, 1 + scale, shift, 1e-6)))
