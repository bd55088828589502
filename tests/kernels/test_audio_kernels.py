"""Each fused kernel of the flow model and the vocoder against its reference, at the official widths and odd ones."""

import pytest
import torch

from tests.support import GPU, error
from ttsaccel.kernels import reference

pytestmark = pytest.mark.gpu
HALF = torch.float16
TOLERANCE = {torch.float32: 1e-5, HALF: 5e-4}


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr("torch.backends.cudnn.allow_tf32", False)
    torch.manual_seed(0)


def random(*shape, dtype=torch.float32, scale=1):
    return (scale * torch.randn(shape)).to(GPU, dtype)


def compare(triton, name, *args):
    results = [getattr(ops, name)(*args) for ops in (triton, reference)]
    ours, theirs = (result if isinstance(result, tuple) else (result,) for result in results)
    for result, expected in zip(ours, theirs, strict=True):
        assert result.dtype == expected.dtype
        assert error(result, expected) < TOLERANCE[result.dtype]


@pytest.mark.parametrize("width", [512, 40])
def test_the_kernels_of_the_residual_streams(triton, width):
    residual = random(5, 2, width, scale=1000)  # its squares would overflow float16
    product = random(5, 2, width, dtype=HALF, scale=1000)
    for terms in [(residual, product), (residual, None), (None, product)]:
        compare(triton, "add_norm", *terms, random(2, width), HALF)
    compare(triton, "add_norm", 0 * residual + 1e-4, None, random(2, width), HALF)
    compare(triton, "add_concat", residual, product, random(5, 2, width))
    compare(triton, "wavenet_add", residual, random(5, 2, width), random(5, 2, 2 * width, dtype=HALF))


@pytest.mark.parametrize("scale", [1, 60])  # exponentials overflow at the second
@pytest.mark.parametrize("width", [512, 40])
def test_the_gates(triton, width, scale):
    compare(triton, "swiglu", random(5, 2, 3 * width, dtype=HALF, scale=scale), random(5, 2, 3 * width, dtype=HALF))
    sources = torch.tensor([4, 3, 2, 3, 4, 3, 2], device=GPU)
    compare(triton, "wavenet_gate", random(2, 7, 2 * width, dtype=HALF, scale=scale), random(2 * width), sources)


@pytest.mark.parametrize(("heads", "size"), [(8, 64), (3, 12)])
def test_rotation(triton, heads, size):
    compare(triton, "rotate", random(5, 2, 3, heads, size, dtype=HALF), random(5, size // 2, 2))


@pytest.mark.parametrize(("heads", "size", "bounds"), [(1, 64, [0, 1, 1, 65, 194, 194]), (2, 12, [0, 3, 10])])
def test_packed_attention(triton, heads, size, bounds):
    qk = random(bounds[-1], 2, 2, heads, size, dtype=HALF, scale=2)
    qkv = random(bounds[-1], 2, 3, heads, size, dtype=HALF)
    compare(triton, "packed_attention", qk, qkv, torch.tensor(bounds, dtype=torch.int32, device=GPU))


def test_a_segment_of_nan_does_not_reach_its_neighbours(triton):
    qkv = random(9, 2, 3, 1, 16, dtype=HALF)
    qkv[3:6] = torch.nan
    bounds = torch.tensor([0, 3, 6, 9], dtype=torch.int32, device=GPU)
    attended = triton.packed_attention(qkv[:, :, :2].contiguous(), qkv, bounds)
    assert attended.isnan().flatten(1).any(1).tolist() == [False] * 3 + [True] * 3 + [False] * 3


def snake_weights(channels):
    return random(channels).exp(), random(channels).exp(), random(1, 1, 12, scale=0.3), random(1, 1, 12, scale=0.3)


def true_length(length):
    return torch.tensor(length, dtype=torch.int32, device=GPU)


def padded(signal, padding):
    return torch.nn.functional.pad(signal, (0, 0, 0, padding), value=torch.nan)


@pytest.mark.parametrize(
    ("length", "padding", "channels"),
    [(1, 0, 3), (2, 40, 3), (16, 0, 1), (16, 1, 1), (17, 3, 3), (18, 0, 3), (90, 10, 24)],
)
def test_the_snake_with_a_residual_ends_at_the_true_length(triton, length, padding, channels):
    product = random(length, channels)  # float32 shows small errors at the ends
    residual = random(length, channels)
    bias = random(channels)
    weights = snake_weights(channels)
    total = product + bias + residual
    expected = total, reference.snake(total.T[None], *weights)[0].T
    for ops in (triton, reference):
        results = ops.add_snake(padded(residual, padding), padded(product, padding), bias, weights, true_length(length))
        for result, unpadded in zip(results, expected, strict=True):
            assert error(result[:length], unpadded) < 1e-5
            assert result[length:].tolist() == [[0] * channels] * padding


def test_the_vocoder_kernels_in_half_precision(triton):
    product = padded(random(47, 24, dtype=HALF), 3)
    bias = random(24)
    length = true_length(47)
    compare(triton, "add_snake", None, product, bias, snake_weights(24), length)
    compare(triton, "bias_snake", product, bias, snake_weights(24), length)
    compare(triton, "add_to_mean", None, random(50, 24), product, bias, 1 / 3, torch.float32, length)
    compare(triton, "add_to_mean", random(50, 24), random(50, 24), product, bias, 1 / 3, HALF, length)
