"""Triton's products and attention, and flash-attn's, against the reference implementation."""

import pytest
import torch

from tests.support import GPU, error
from ttsaccel.kernels import numba_ops, reference
from ttsaccel.kernels.weights import Linear, Norm

pytestmark = pytest.mark.gpu

TOLERANCE = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.5e-2}
each_dtype = pytest.mark.parametrize("dtype", TOLERANCE, ids=str)


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(GPU, dtype)


def integers(values):
    return torch.tensor(values, dtype=torch.int32, device=GPU)


def linear(outputs, inputs, dtype, int8):
    return Linear(random(outputs, inputs) * inputs**-0.5, random(outputs)).to(GPU, dtype, int8)


def compare_products(ops, rows, heads, size, dtype, int8):
    width = heads * size
    x = 3 * random(rows, width) + 1
    norm = Norm(random(width), random(1, width)[0], 1e-5)
    qkv = linear(3 * width, width, dtype, int8)
    up = linear(4 * width, width, dtype, int8)
    down = linear(width, 4 * width, dtype, int8)
    head = linear(50, width, dtype, False)
    outputs = []
    for kernels in (ops, reference):
        kv = random(2, heads, 2 * rows + 2, size, dtype=dtype)
        residual = x.clone()
        kernels.add_linear(residual, random(rows, 4 * width, dtype=dtype), down)
        joined = kernels.norm_qkv(x, norm, qkv, kv, integers(range(2 * rows, 0, -2)))
        outputs.append([joined, kv, kernels.norm_gelu(x, norm, up), residual - x, kernels.head(x, head)])
    for ours, theirs in zip(*outputs, strict=True):
        assert ours.dtype == theirs.dtype
        assert error(ours, theirs) < TOLERANCE[dtype]


@each_dtype
@pytest.mark.parametrize(("rows", "int8"), [(1, False), (3, True), (16, False), (17, False), (70, True)])
def test_products(triton, dtype, rows, int8):
    compare_products(triton, rows, 3, 24, dtype, int8)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "int8"), [(torch.bfloat16, False), (torch.float16, True)])
def test_products_at_indextts_size(triton, dtype, int8):
    compare_products(triton, 3, 20, 64, dtype, int8)


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 70])
@pytest.mark.parametrize("outputs", [1024, 1031])
@pytest.mark.parametrize("input_first", [False, True])
def test_a_large_float32_product_on_a_cpu(rows, outputs, input_first):
    x = random(rows, 576).cpu()
    weight = random(outputs, 576).cpu()
    bias = random(outputs).cpu()
    stored = weight.T.contiguous().T if input_first else weight
    ours = reference.head(x, Linear(stored, bias))
    assert ours.is_contiguous()
    assert error(ours, x.double() @ weight.double().T + bias) < 1e-6


def test_padding_rows_leave_the_cache_alone(triton):
    kv = torch.zeros(2, 2, 4, 16, device=GPU)
    norm = Norm(random(32), random(32), 1e-5)
    triton.norm_qkv(random(2, 32), norm, linear(96, 32, torch.float32, False), kv, integers([0, 2]))
    assert kv.abs().sum((0, 1, 3)).bool().tolist() == [False, False, True, False]


@each_dtype
@pytest.mark.parametrize("size", [24, 64, 128])
def test_prefill_attention(triton, dtype, size):
    bounds = [0, 1, 66, 70, 200]
    qkv = random(200, 3, 2, size, dtype=dtype)
    ours, theirs = (ops.prefill_attention(qkv, integers(bounds), bounds) for ops in (triton, reference))
    assert error(ours, theirs) < TOLERANCE[dtype]


@each_dtype
@pytest.mark.parametrize(
    ("lengths", "heads", "size"),
    [([600], 2, 64), ([1, 0, 65], 2, 24), ([64, 300, 5, 0, 7], 1, 128), ([*range(0, 180, 10)], 1, 16)],
)
def test_decode_attention(triton, dtype, lengths, heads, size):
    count = len(lengths)
    q = random(count, 3, heads, size, dtype=dtype)[:, 0]
    kv = random(2, heads, 700, size, dtype=dtype)
    slot_table = 1 + random(count, 608).argsort(1).int()
    rows = integers(range(count - 1, -1, -1))
    kv[:, :, 699] = torch.nan  # an unwritten slot, named beyond each row's end
    for sequence, length in zip(rows, lengths, strict=True):
        slot_table[sequence, max(length, 1) :] = 699
    ours, theirs = (ops.decode_attention(q, kv, slot_table, rows, integers(lengths)) for ops in (triton, reference))
    assert error(ours, theirs) < TOLERANCE[dtype]
    row = lengths.index(max(lengths))
    k, v = kv[:, :, slot_table[rows[row], : lengths[row]]].float()
    expected = (q[row, :, None].float() @ k.mT * size**-0.5).softmax(-1) @ v
    assert error(theirs[row], expected.flatten()) < TOLERANCE[dtype]


@each_dtype
@pytest.mark.parametrize(
    "requests",  # beams, length, and how much of it they share
    [[(3, 300, 290)], [(1, 70, 0), (2, 0, 0), (4, 129, 64), (2, 5, 4)], [(16, 70, 3)] * 2 + [(1, 9, 0)]],
)
def test_beam_attention(triton, dtype, requests):
    count = sum(beams for beams, _, _ in requests) + 1  # and a padding row
    slot_table = random(count, 304).argsort(1).int()
    rows = integers(range(count - 1, -1, -1))
    slot_table += 304 * rows[:, None]  # no two beams have a slot in common, until they are made to
    beam = []
    beams = []
    lengths = []
    for size, length, agreed in requests:
        sequences = rows[len(beam) : len(beam) + size]
        slot_table[sequences, :agreed] = slot_table[sequences[0], :agreed].clone()
        beam = [*beam, *range(size)]
        beams = beams + [size] * size
        lengths = lengths + [length] * size
    q = random(count, 3, 2, 24, dtype=dtype)[:, 0]
    kv = random(2, 2, 304 * count, 24, dtype=dtype)
    given = (q, kv, slot_table, rows, integers([*lengths, 0]))
    ours = triton.beam_attention(*given, *(integers([0, *field[::-1]]) for field in (beam, beams)))
    assert error(ours, reference.decode_attention(*given)) < TOLERANCE[dtype]


@pytest.mark.parametrize("length", [1, 2, 7, 496, 497, 2048, 2049, 2050, 4099])
def test_snake(length):
    frequency = torch.tensor([0.1, 1, 9])
    gain = torch.tensor([3, 1, 0.2])
    given = [t.cpu() for t in (3 * random(2, 3, length), frequency, gain, random(1, 1, 12), random(1, 2, 12)[:, 1:])]
    assert error(numba_ops.snake(*given), reference.snake(*given)) < 1e-5


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_flash_attention(flash, dtype):
    bounds = [0, 1, 66, 300]
    qkv = random(300, 3, 2, 64, dtype=dtype)
    ours, theirs = (ops.prefill_attention(qkv, integers(bounds), bounds) for ops in (flash, reference))
    assert error(ours, theirs) < TOLERANCE[dtype]

    kv = random(2, 2, 5 * 256, 64, dtype=dtype)
    lengths = integers([257, 0, 3])
    pages = integers([[4, 1], [0, 0], [2, 0]])
    slot_table = (pages[..., None] * 256 + integers(range(256))).flatten(1)
    theirs = reference.decode_attention(qkv[:3, 0], kv, slot_table, integers([0, 1, 2]), lengths)
    assert error(flash.decode_attention(qkv[:3, 0], kv, pages, lengths), theirs) < TOLERANCE[dtype]
