"""w2v-BERT 2.0's encoder: conformer layers whose attention knows how far apart two frames are.

Only the feed-forward and attention products take half precision: wholly in float16, the trained model errs by several
percent. In float32, neither its attention nor its depthwise convolution goes to cuDNN, so a new length plans nothing.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ttsaccel.models.indextts.nets.layers import MixedLinear, Table, product, split_heads

NAMES = [(r"^layers\.", "encoder.layers."), (r"^(layer_norm|projection)\.", r"feature_projection.\1.")]


class W2vSizes(NamedTuple):
    features: int
    width: int
    heads: int
    inner: int
    kernel: int
    furthest_back: int  # frames. Keys that are further from their query count as this far
    furthest_ahead: int
    depth: int


class Float32Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return product(input, self.weight, self.bias)


class W2vFeedForward(nn.Module):
    def __init__(self, sizes: W2vSizes) -> None:
        super().__init__()
        self.intermediate_dense = MixedLinear(sizes.width, sizes.inner)
        self.output_dense = MixedLinear(sizes.inner, sizes.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.output_dense(F.silu(self.intermediate_dense(x), inplace=True))


class DistanceAttention(nn.Module):
    """A score is the query times the sum of the key and an embedding of their distance."""

    def __init__(self, sizes: W2vSizes) -> None:
        super().__init__()
        self.heads = sizes.heads
        self.linear_q = MixedLinear(sizes.width, sizes.width)
        self.linear_k = MixedLinear(sizes.width, sizes.width)
        self.linear_v = MixedLinear(sizes.width, sizes.width)
        self.linear_out = MixedLinear(sizes.width, sizes.width)
        self.distance_embedding = Table(sizes.furthest_back + 1 + sizes.furthest_ahead, sizes.width // sizes.heads)

    def forward(self, x: Tensor, distances: Tensor) -> Tensor:
        query = split_heads(self.linear_q(x), self.heads)  # [1, heads, frames, head size]
        key = split_heads(self.linear_k(x), self.heads)
        value = split_heads(self.linear_v(x), self.heads)
        # There are few distances, so each query meets each once, and its scores are then looked up.
        by_distance = query @ self.distance_embedding.weight.T * query.shape[3] ** -0.5
        by_distance = F.pad(by_distance, (0, 1), value=-torch.inf)
        bias = by_distance.gather(3, distances.expand(1, self.heads, -1, -1))
        attended = F.scaled_dot_product_attention(query, key, value, bias)
        return self.linear_out(attended.transpose(1, 2).flatten(2))


class CausalConvolution(nn.Module):
    def __init__(self, sizes: W2vSizes) -> None:
        super().__init__()
        width = sizes.width
        self.layer_norm = nn.LayerNorm(width)
        self.pointwise_conv1 = Float32Linear(width, 2 * width, bias=False)
        self.depthwise_conv = nn.Conv1d(width, width, sizes.kernel, groups=width, bias=False)
        self.depthwise_layer_norm = nn.LayerNorm(width)
        self.pointwise_conv2 = Float32Linear(width, width, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        gated = F.glu(self.pointwise_conv1(self.layer_norm(x) * mask[..., None]))
        earlier_frames = self.depthwise_conv.kernel_size[0] - 1
        mixed = self.depthwise_conv(F.pad(gated.mT, (earlier_frames, 0)).contiguous()).mT
        return self.pointwise_conv2(F.silu(self.depthwise_layer_norm(mixed), inplace=True))


class W2vLayer(nn.Module):
    def __init__(self, sizes: W2vSizes) -> None:
        super().__init__()
        self.ffn1_layer_norm = nn.LayerNorm(sizes.width)
        self.ffn1 = W2vFeedForward(sizes)
        self.self_attn_layer_norm = nn.LayerNorm(sizes.width)
        self.self_attn = DistanceAttention(sizes)
        self.conv_module = CausalConvolution(sizes)
        self.ffn2_layer_norm = nn.LayerNorm(sizes.width)
        self.ffn2 = W2vFeedForward(sizes)
        self.final_layer_norm = nn.LayerNorm(sizes.width)

    def forward(self, x: Tensor, mask: Tensor, distances: Tensor) -> Tensor:
        x = x.add(self.ffn1(self.ffn1_layer_norm(x)), alpha=0.5)
        x = x + self.self_attn(self.self_attn_layer_norm(x), distances)
        x = x + self.conv_module(x, mask)
        x = x.add(self.ffn2(self.ffn2_layer_norm(x)), alpha=0.5)
        return self.final_layer_norm(x)


class W2vBert(nn.Module):
    """[1, frames, features] to [1, frames, width]. No frame sees those where `mask`, [1, frames], is false."""

    def __init__(self, sizes: W2vSizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.layer_norm = nn.LayerNorm(sizes.features)
        self.projection = MixedLinear(sizes.features, sizes.width)
        self.layers = nn.ModuleList(W2vLayer(sizes) for _ in range(sizes.depth))

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        x = self.projection(self.layer_norm(features)) * mask[..., None]
        distances = self.distances(mask)
        for layer in self.layers:
            x = layer(x, mask, distances)
        return x

    def distances(self, mask: Tensor) -> Tensor:
        """[queries, keys]: rows of the distance embedding, or one past its end for a key that is masked."""
        back = self.sizes.furthest_back
        ahead = self.sizes.furthest_ahead
        positions = torch.arange(mask.shape[1], device=mask.device)
        rows = (positions - positions[:, None]).clamp(-back, ahead) + back
        return torch.where(mask, rows, back + 1 + ahead)
