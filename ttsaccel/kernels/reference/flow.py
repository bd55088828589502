"""Reference implementations of what lies between the flow model's products.

Products arrive in the weights' type and leave in it. Sums are float32. No function changes its arguments.
The transformer's tensors are [frames, 2, channels]: each frame with its conditions, and then without.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

NORM_EPSILON = 1e-5


def add_norm(
    residual: Tensor | None, product: Tensor | None, modulation: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Add a product to the residual stream, and apply the adaptive RMS norm.

    Args:
        residual: [..., width] in float32, or None where the product starts a new stream.
        product: [..., width], or None where there is nothing to add.
        modulation: [2, width], the scale and the shift.
        dtype: The type of the next product.

    Returns:
        The sum in float32, and its modulated norm in `dtype`.
    """
    terms = [term.float() for term in (residual, product) if term is not None]
    total = sum(terms[1:], terms[0])
    normed = F.rms_norm(total, total.shape[-1:], modulation[0], NORM_EPSILON) + modulation[1]
    return total, normed.to(dtype)


def add_concat(residual: Tensor, product: Tensor, skip: Tensor) -> Tensor:
    """Return [..., 2 width] in the product's type: the sum of the first two, and then the skip connection."""
    return torch.cat([residual + product, skip], -1).to(product.dtype)


def rotate(qkv: Tensor, turns: Tensor) -> Tensor:
    """Apply the rotary embedding.

    Args:
        qkv: [frames, 2, 3, heads, size].
        turns: [frames, size / 2, 2], the cosine and sine for each pair of channels.

    Returns:
        The queries and keys, [frames, 2, 2, heads, size].
    """
    pairs = torch.view_as_complex(qkv[:, :, :2].float().unflatten(4, (-1, 2)))
    rotated = pairs * torch.view_as_complex(turns)[:, None, None, None]
    return torch.view_as_real(rotated).flatten(4).to(qkv.dtype)


def packed_attention(qk: Tensor, qkv: Tensor, bounds: Tensor) -> Tensor:
    """Let each frame attend to its own segment, in both directions.

    Args:
        qk: The queries and keys from `rotate`.
        qkv: [frames, 2, 3, heads, size], of which only the values are read.
        bounds: int32, from 0 to `frames`. Segment i runs from `bounds[i]` to `bounds[i + 1]`, and may be empty.

    Returns:
        [frames, 2, heads * size].
    """
    frames = torch.arange(len(qk), device=qk.device)
    segment = (frames[:, None] >= bounds).sum(1)
    same_segment = segment[:, None] == segment
    q, k, v = (part.float().permute(1, 2, 0, 3) for part in (qk[:, :, 0], qk[:, :, 1], qkv[:, :, 2]))
    attended = F.scaled_dot_product_attention(q, k, v, same_segment)
    return attended.permute(2, 0, 1, 3).flatten(2).to(qk.dtype).contiguous()


def swiglu(gate: Tensor, value: Tensor) -> Tensor:
    """Return the feed-forward layer's activation, in its arguments' shape and type."""
    return (F.silu(gate.float()) * value.float()).to(gate.dtype)


def wavenet_gate(product: Tensor, bias: Tensor, sources: Tensor) -> Tensor:
    """Apply the WaveNet's gated activation, and renew the reflected padding around each segment.

    Args:
        product: [2, rows, 2 width], the values and then the gates.
        bias: [2 width] in float32.
        sources: [rows]. A row of padding names the row that it reflects, and any other row names itself.

    Returns:
        [2, rows, width].
    """
    value, gate = (product[:, sources].float() + bias).chunk(2, 2)
    return (value.tanh() * gate.sigmoid()).to(product.dtype).contiguous()


def wavenet_add(residual: Tensor, skips: Tensor, product: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Add a WaveNet layer's output to both of its streams.

    Args:
        residual: [..., width] in float32.
        skips: [..., width] in float32, the sum of the skip connections so far.
        product: [..., 2 width], what is added to the one and then to the other.

    Returns:
        Both sums, and the first again in the product's type.
    """
    to_residual, to_skips = product.chunk(2, -1)
    residual = residual + to_residual
    return residual, skips + to_skips, residual.to(product.dtype)
