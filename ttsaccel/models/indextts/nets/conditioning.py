"""The conformer and perceiver that turn a clip's features into a few vectors."""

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


class ConformerLayer(nn.Module):
    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__()
        self.norm_mha, self.norm_conv, self.norm, self.norm_ff, self.norm_final = (
            nn.LayerNorm(width) for _ in range(5)
        )
        self.linear_q, self.linear_k, self.linear_v, self.linear_out = (MixedLinear(width, width) for _ in range(4))
        self.linear_pos = MixedLinear(width, width, bias=False)
        self.pos_bias_u, self.pos_bias_v = (parameter(heads, width // heads) for _ in range(2))
        self.pointwise_conv1, self.pointwise_conv2 = MixedLinear(width, 2 * width), MixedLinear(width, width)
        self.depthwise_conv = Conv(width, width, 15, groups=width)
        self.w_1, self.w_2 = MixedLinear(width, inner), MixedLinear(inner, width)

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        # A score is content . key + content' . position, so lay the two side by side in each head.
        y, (heads, size) = self.norm_mha(x), self.pos_bias_u.shape
        q, k, p = (
            t.unflatten(2, (heads, size)) for t in (self.linear_q(y), self.linear_k(y), self.linear_pos(positions))
        )
        q, k = torch.cat([q + self.pos_bias_u, q + self.pos_bias_v], 3), torch.cat([k, p], 3)
        x = x + self.linear_out(attend(q.flatten(2), k.flatten(2), self.linear_v(y), heads, torch.float32, size**-0.5))
        y = self.depthwise_conv(F.glu(self.pointwise_conv1(self.norm_conv(x))).mT).mT
        x = x + self.pointwise_conv2(F.silu(self.norm(y)))
        return self.norm_final(x + self.w_2(F.silu(self.w_1(self.norm_ff(x)))))


class Conformer(nn.Module):
    """[1, frames, features] to [1, frames / 2, width]."""

    def __init__(self, features: int, width: int, heads: int, inner: int, depth: int) -> None:
        super().__init__()
        self.subsample = nn.Conv2d(1, width, 3, 2)
        self.merge = MixedLinear(width * ((features - 1) // 2), width)
        self.positions = parameter(1, 5000, width)  # the stored table: it is a rounded sinusoid
        self.encoders = nn.ModuleList(ConformerLayer(width, heads, inner) for _ in range(depth))
        self.after_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        # A subsampled frame is 1 MB at full size, so take 64 at a time.
        parts = (self.subsample(x[:, None, at : at + 129]).relu_() for at in range(0, x.shape[1] - 2, 128))
        x = torch.cat([self.merge(part.transpose(1, 2).flatten(2)) for part in parts], 1)
        x = x * x.shape[2] ** 0.5
        for layer in self.encoders:
            x = layer(x, self.positions[:, : x.shape[1]])
        return self.after_norm(x)


class PerceiverLayer(nn.Module):
    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__()
        self.heads = heads
        self.to_q, self.to_kv = (MixedLinear(width, n * 64 * heads, bias=False) for n in (1, 2))
        self.to_out = MixedLinear(64 * heads, width, bias=False)
        self.up, self.down = MixedLinear(width, 2 * inner), MixedLinear(inner, width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        k, v = self.to_kv(torch.cat([x, context], 1)).chunk(2, 2)
        x = x + self.to_out(attend(self.to_q(x), k, v, self.heads, torch.float32))
        value, gate = self.up(x).chunk(2, 2)
        return x + self.down(value * F.gelu(gate))


class Perceiver(nn.Module):
    """[1, frames, features] to [1, count, width]."""

    def __init__(self, features: int, width: int, heads: int, expansion: float, count: int) -> None:
        super().__init__()
        self.latents, self.gain = parameter(count, width), parameter(width)
        self.proj_context = nn.Identity() if features == width else MixedLinear(features, width)
        self.layers = nn.ModuleList(PerceiverLayer(width, heads, int(width * expansion * 2 / 3)) for _ in range(2))

    def forward(self, context: Tensor) -> Tensor:
        x, context = self.latents[None], self.proj_context(context)
        for layer in self.layers:
            x = layer(x, context)
        return F.rms_norm(x, self.gain.shape, self.gain, 1e-24)
