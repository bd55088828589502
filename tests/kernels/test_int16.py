"""The int16 kernels of the flow model and the vocoder against torch in float64."""

import math
import os
import subprocess
import sys

import pytest
import torch
from torch.nn import functional as F

from tests.support import error
from ttsaccel.kernels import reference
from ttsaccel.kernels.numba_ops import flow, flow_attention, int16_product, vocoder
from ttsaccel.kernels.numba_ops.int16_layer import empty, pack, to_array
from ttsaccel.kernels.numba_ops.jit import FEATURES

CLOSE = 1e-3


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def linear(x, weight, bias=None):
    layer = pack(weight, bias)
    out = flow.linear(empty(len(x), len(layer.bias)), to_array(x), layer)
    return torch.from_numpy(out[:, : len(weight)])


@pytest.mark.parametrize(("frames", "inputs", "outputs"), [(1, 1, 1), (7, 24, 5), (9, 80, 33), (150, 512, 96)])
def test_a_linear_layer(frames, inputs, outputs):
    x = torch.randn(frames, inputs)
    weight = torch.randn(outputs, inputs)
    bias = torch.randn(outputs)
    assert error(linear(x, weight, bias), F.linear(x, weight, bias)) < CLOSE


@pytest.mark.parametrize("depth", [2, 3, 4, 5, 31, 32, 33, 516, 20_000])
def test_sums_never_overflow(depth):
    """Rows that point the same way have the largest product, and one large entry has the largest sum of two."""
    signs = torch.randn(depth).sign()
    rows = torch.stack([torch.ones(depth), -torch.ones(depth), signs, *torch.eye(depth, depth)[:5]])
    exact = rows.double() @ rows.double().T
    lengths = rows.norm(dim=1)
    assert ((linear(rows, rows) - exact).abs() <= 4e-3 * lengths * lengths[:, None]).all()


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e15])
def test_an_outlier_costs_only_its_own_frame(scale):
    x = scale * torch.randn(20, 512)
    weight = torch.randn(64, 512)
    clean = linear(x, weight)
    x[3, 7] = 300 * scale
    ours = linear(x, weight)
    assert torch.equal(ours[4:], clean[4:])
    assert error(ours[3].double(), F.linear(x, weight)[3].double()) < CLOSE


@pytest.mark.parametrize("level", [0.0, 1e-42, 1e-25])
def test_silence_stays_silent(level):
    out = linear(level * torch.randn(5, 64), torch.randn(32, 64))
    assert out.abs().max() <= 100 * level


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_what_is_not_finite_never_becomes_a_number(bad):
    x = torch.randn(3, 40)
    weight = torch.randn(8, 40)
    x[1, 39] = bad
    weight[2, 0] = bad
    finite = torch.ones(3, 8, dtype=torch.bool)
    finite[1] = False
    finite[:, 2] = False
    assert torch.equal(linear(x, weight).isfinite(), finite)


def test_every_processor_has_the_same_integer_sums():
    """With scales of one, small whole numbers are exact, whether or not Winograd's inner product is used."""
    x = torch.randint(-200, 200, (11, 100)).float()
    weight = torch.randint(-200, 200, (40, 100)).float()
    x[:, 0] = int16_product.INPUT_PEAK
    weight[:, :2] = torch.tensor([0, int16_product.WEIGHT_PEAK])
    assert torch.equal(linear(x, weight).round(), x @ weight.T)


@pytest.mark.parametrize("gain", [0.1, 10], ids=["soft gates", "saturated gates"])
def test_the_feed_forward_network(gain):
    x = torch.randn(83, 64)
    norm = torch.randn(2, 64)
    w1, w3 = torch.randn(2, 96, 64) * gain
    w2 = torch.randn(64, 96)
    y = F.rms_norm(x, [64], norm[0], 1e-5) + norm[1]
    expected = x + (F.silu(y @ w1.T) * (y @ w3.T)) @ w2.T
    ours = to_array(x)
    flow.add_feed_forward(ours, norm.numpy(), 1e-5, flow.pack_gated(w3, w1), pack(w2))
    assert error(torch.from_numpy(ours), expected) < CLOSE


@pytest.mark.parametrize("frames", [3, 100])
def test_a_wavenet_layer(frames):
    x = torch.randn(2, frames, 64)
    conv = torch.randn(64, 32, 5) / 8
    mix = torch.randn(64, 32)
    bias, mix_bias = torch.randn(2, 64)
    value, gate = F.conv1d(F.pad(x[..., :32].mT, (2, 2), "reflect"), conv, bias).chunk(2, 1)
    expected = x + F.linear((value.tanh() * gate.sigmoid()).mT, mix, mix_bias)
    ours = empty(2, frames, 64)
    interleaved = flow.interleave(*bias.chunk(2)).numpy()
    flow.wavenet_layer(ours, to_array(x), flow.pack_gated(*conv.chunk(2)), interleaved, pack(mix, mix_bias))
    assert error(torch.from_numpy(ours), expected) < CLOSE


def attention(qkv, angles, queries):
    """Ours and the exact result, for two heads of 64. In a head, real parts come before imaginary ones."""
    rotations = torch.cat([angles.cos(), angles.sin()], 1)
    ours = flow_attention.attend(empty(len(qkv), queries, 128), to_array(qkv), rotations.numpy(), 2)
    q, k, v = qkv.double().unflatten(2, (3, 2, 64)).permute(2, 0, 3, 1, 4)
    turns = torch.polar(torch.ones_like(angles), angles)
    q, k = (torch.view_as_real(torch.complex(*t.chunk(2, 3)) * turns).flatten(3) for t in (q, k))
    exact = F.scaled_dot_product_attention(q, k, v, scale=math.log(2)).transpose(1, 2).flatten(2)
    return torch.from_numpy(ours), exact[:, -queries:].float()


@pytest.mark.parametrize(("frames", "queries"), [(1, 1), (33, 33), (192, 5), (193, 17), (801, 40)])
def test_attention(frames, queries):
    qkv = torch.randn(2, frames, 384) / 2
    assert error(*attention(qkv, torch.rand(frames, 32) * 6, queries)) < CLOSE


@pytest.mark.parametrize("sink", [0, 2999])
def test_one_key_that_draws_most_attention_does_not_silence_the_rest(sink):
    """Each other key has 2^-17 of its weight, which would round to nothing on one scale."""
    qkv = torch.zeros(1, 3000, 3, 2, 64)
    qkv[:, :, 0, :, 0] = 1
    qkv[:, sink, 1, :, 0] = 17
    qkv[:, :, 2] = 1
    qkv[:, sink, 2] = 0
    ours, exact = attention(qkv.flatten(2), torch.zeros(3000, 32), 4)
    assert exact.min() > 0.02
    assert (ours - exact).abs().max() < flow_attention.KEY_BLOCK * 2**-17


@pytest.mark.parametrize("part", range(3), ids=["query", "key", "value"])
def test_attention_passes_on_nan(part):
    qkv = torch.randn(1, 400, 384)
    qkv[0, 390, 128 * part] = math.nan
    ours, _ = attention(qkv, torch.zeros(400, 32), 400)
    assert ours[0, 390, 0].isnan()
    assert ours[0, :, 64:].isfinite().all()


@pytest.mark.parametrize("frames", [1, 2, 5, 32, 33, 34, 35, 200, 2100])
@pytest.mark.parametrize(("channels", "size", "dilation"), [(6, 3, 1), (48, 11, 5)])
def test_a_snake_and_its_convolution(frames, channels, size, dilation):
    x, residual = torch.randn(2, 1, channels, frames) * 3
    snake = (torch.randn(channels).exp(), torch.randn(channels).exp(), *torch.rand(2, 1, 1, 12) / 6)
    weight = torch.randn(channels, channels, size)
    bias = torch.randn(channels)
    expected = residual + F.conv1d(reference.snake(x, *snake), weight, bias, padding="same", dilation=dilation)
    packed_snake = vocoder.pack_snake(*snake)
    ours = vocoder.convolve(to_array(x[0].T), pack(weight, bias), dilation, packed_snake, to_array(residual[0].T))
    assert error(torch.from_numpy(ours[:, :channels]), expected[0].T) < CLOSE
    assert not ours[:, channels:].any()


@pytest.mark.parametrize(("size", "rate"), [(8, 4), (4, 4), (4, 2), (16, 8), (11, 5), (9, 3)])
def test_a_transposed_convolution(size, rate):
    x = torch.randn(1, 12, 9)
    weight = torch.randn(12, 6, size)
    bias = torch.randn(6)
    padding = (size - rate) // 2
    layer = vocoder.pack_transposed(weight, bias, rate, padding)
    ours = vocoder.convolve(to_array(x[0].T), layer).reshape(9 * rate, -1)[:, :6]
    assert error(torch.from_numpy(ours), F.conv_transpose1d(x, weight, bias, rate, padding)[0].T) < CLOSE


@pytest.mark.slow
@pytest.mark.skipif("+avx2" not in FEATURES, reason="this processor cannot run the AVX2 path")
def test_the_avx2_path(tmp_path):
    """It has half the lanes, and takes no inner product by Winograd's method."""
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+f16c,+avx2,+fma"}
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not avx2_path"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
