"""The conformer and perceiver that turn a clip's features into a few vectors."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ttsaccel.models.indextts.nets.layers import Conv, MixedLinear, attend, parameter

CONFORMER_NAMES = [
    (r"^subsample\.", "embed.conv.0."),
    (r"^merge\.", "embed.out.0."),
    (r"^positions$", "embed.pos_enc.pe"),
    (r"\.(linear_|pos_bias)", r".self_attn.\1"),
    (r"\.w_", ".feed_forward.w_"),
    (r"\.(pointwise|depthwise|norm\.)", r".conv_module.\1"),
]
PERCEIVER_NAMES = [(r"\.to_", ".0.to_"), (r"\.up\.", ".1.0."), (r"\.down\.", ".1.2."), ("^gain", "norm.gamma")]
SUBSAMPLED_AT_ONCE = 24  # frames, of 1 MB each at full size. From 32 MB, glibc would map fresh pages each time
PERCEIVER_HEAD_SIZE = 64


class ConformerLayer(nn.Module):
    """Attention with relative positions, a convolution, and a feed-forward network."""

    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__()
        self.norm_mha = nn.LayerNorm(width)
        self.linear_q = MixedLinear(width, width)
        self.linear_k = MixedLinear(width, width)
        self.linear_v = MixedLinear(width, width)
        self.linear_pos = MixedLinear(width, width, bias=False)
        self.pos_bias_u = parameter(heads, width // heads)
        self.pos_bias_v = parameter(heads, width // heads)
        self.linear_out = MixedLinear(width, width)

        self.norm_conv = nn.LayerNorm(width)
        self.pointwise_conv1 = MixedLinear(width, 2 * width)
        self.depthwise_conv = Conv(width, width, 15, groups=width)
        self.norm = nn.LayerNorm(width)
        self.pointwise_conv2 = MixedLinear(width, width)

        self.norm_ff = nn.LayerNorm(width)
        self.w_1 = MixedLinear(width, inner)
        self.w_2 = MixedLinear(inner, width)
        self.norm_final = nn.LayerNorm(width)

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        x = x + self.attention(self.norm_mha(x), positions)
        x = x + self.convolution(self.norm_conv(x))
        x = x + self.w_2(F.silu(self.w_1(self.norm_ff(x))))
        return self.norm_final(x)

    def attention(self, x: Tensor, positions: Tensor) -> Tensor:
        heads, head_size = self.pos_bias_u.shape
        query = self.linear_q(x).unflatten(2, (heads, head_size))
        key = self.linear_k(x).unflatten(2, (heads, head_size))
        position_key = self.linear_pos(positions).unflatten(2, (heads, head_size))
        value = self.linear_v(x)
        # A score is (query + u) . key + (query + v) . position_key. Side by side in a head, that is one product.
        query = torch.cat([query + self.pos_bias_u, query + self.pos_bias_v], 3).flatten(2)
        key = torch.cat([key, position_key], 3).flatten(2)
        return self.linear_out(attend(query, key, value, heads, torch.float32, scale=head_size**-0.5))

    def convolution(self, x: Tensor) -> Tensor:
        gated = F.glu(self.pointwise_conv1(x))
        mixed = self.depthwise_conv(gated.mT).mT
        return self.pointwise_conv2(F.silu(self.norm(mixed)))


class Subsampler(nn.Conv2d):
    """[frames, features] to [frames / 2, width, features / 2]. As products, it writes that order with no copy."""

    def __init__(self, width: int) -> None:
        super().__init__(1, width, 3, 2)

    def forward(self, input: Tensor) -> Tensor:
        windows = input.unfold(0, 3, 2).unfold(1, 3, 2)
        taps = windows.flatten(2).mT  # [frames / 2, 9, features / 2]
        weight = self.weight.flatten(1).expand(len(taps), -1, -1)
        return torch.baddbmm(cast(Tensor, self.bias)[:, None], weight, taps)


class Conformer(nn.Module):
    """[1, frames, features] to [1, frames / 2, width]."""

    def __init__(self, features: int, width: int, heads: int, inner: int, depth: int) -> None:
        super().__init__()
        self.subsample = Subsampler(width)
        self.merge = MixedLinear(width * ((features - 1) // 2), width)
        self.positions = parameter(1, 5000, width)  # the stored table: it is a rounded sinusoid
        self.encoders = nn.ModuleList(ConformerLayer(width, heads, inner) for _ in range(depth))
        self.after_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        step = 2 * SUBSAMPLED_AT_ONCE
        parts = []
        for start in range(0, x.shape[1] - 2, step):
            planes = self.subsample(x[0, start : start + step + 1]).relu_()
            parts.append(self.merge(planes.flatten(1)[None]))
        x = torch.cat(parts, 1)
        x = x * x.shape[2] ** 0.5
        for layer in self.encoders:
            x = layer(x, self.positions[:, : x.shape[1]])
        return self.after_norm(x)


class PerceiverLayer(nn.Module):
    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__()
        self.heads = heads
        attention_width = heads * PERCEIVER_HEAD_SIZE
        self.to_q = MixedLinear(width, attention_width, bias=False)
        self.to_kv = MixedLinear(width, 2 * attention_width, bias=False)
        self.to_out = MixedLinear(attention_width, width, bias=False)
        self.up = MixedLinear(width, 2 * inner)
        self.down = MixedLinear(inner, width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        keys, values = self.to_kv(torch.cat([x, context], 1)).chunk(2, 2)
        attended = attend(self.to_q(x), keys, values, self.heads, torch.float32)
        x = x + self.to_out(attended)
        value, gate = self.up(x).chunk(2, 2)
        return x + self.down(value * F.gelu(gate))


class Perceiver(nn.Module):
    """[1, frames, features] to [1, count, width]."""

    def __init__(self, features: int, width: int, heads: int, expansion: float, count: int) -> None:
        super().__init__()
        inner = int(width * expansion * 2 / 3)
        self.latents = parameter(count, width)
        self.gain = parameter(width)
        self.proj_context = nn.Identity() if features == width else MixedLinear(features, width)
        self.layers = nn.ModuleList(PerceiverLayer(width, heads, inner) for _ in range(2))

    def forward(self, context: Tensor) -> Tensor:
        context = self.proj_context(context)
        x = self.latents[None]
        for layer in self.layers:
            x = layer(x, context)
        return F.rms_norm(x, self.gain.shape, self.gain, 1e-24)
