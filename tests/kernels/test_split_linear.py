"""The split products: their values in the interpreter or on a GPU, and what they compile to."""

import json
import os
import subprocess
import sys

import pytest
import torch

from tests.kernels.test_compile import SHARED_KB
from tests.kernels.test_matrices import TOLERANCE, integers, linear, random
from tests.support import GPU, error
from ttsaccel.kernels import reference
from ttsaccel.kernels.step_plan import TILES, StepPlan, Tile, products_of
from ttsaccel.kernels.weights import Layer, Norm

SMALL_TILES = (Tile(32, 2, 16), Tile(16, 4, 16), Tile(64, 1, 32), Tile(16, 2, 32))
WEIGHTS = {"Weight", "Bias", "Scale", "Gain", "Shift"}
HAS_DEPENDENT_LAUNCHES = GPU.type == "cpu" or torch.cuda.get_device_capability() >= (9, 0)


def compare(plan, rows, heads, size, dtype, int8):
    from ttsaccel.kernels.triton_ops.split_linear import SplitProducts

    width = heads * size
    norm = Norm(random(width), random(1, width)[0], 1e-5)
    shapes = [(3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]
    qkv, project, up, down = (linear(*shape, dtype, int8) for shape in shapes)
    layer = Layer(norm, qkv, project, norm, up, down)
    assert all(tile.fits(product) for tile, product in zip(plan.tiles, products_of(layer), strict=True))
    x = 3 * random(rows, width) + 1
    outputs = []
    for ops in (SplitProducts(plan, [layer]), reference):
        kv = random(2, heads, 2 * rows + 2, size, dtype=dtype)
        results = [ops.norm_qkv(x, norm, qkv, kv, integers(range(2 * rows, 0, -2))), kv, ops.norm_gelu(x, norm, up)]
        for product in (project, down):
            residual = x.clone()
            ops.add_linear(residual, random(rows, product.weight.shape[1], dtype=dtype), product)
            results.append(residual - x)
        outputs.append(results)
    for ours, theirs in zip(*outputs, strict=True):
        assert ours.dtype == theirs.dtype
        assert error(ours, theirs) < TOLERANCE[dtype]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rows", "dtype", "int8", "fused_norm"),
    [
        (1, torch.float16, False, True),
        (3, torch.bfloat16, True, True),
        (5, torch.float16, True, False),
        (16, torch.bfloat16, False, False),
    ],
)
def test_split_products_equal_the_reference(triton, rows, dtype, int8, fused_norm):
    plan = StepPlan(SMALL_TILES, fused_norm, prefetch=True, dependent=HAS_DEPENDENT_LAUNCHES)
    compare(plan, rows, 2, 32, dtype, int8)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize(("rows", "int8"), [(3, False), (15, True)])
def test_every_real_tile(triton, rows, int8):
    """A GPU takes IndexTTS's width, and the interpreter the least that the tiles divide."""
    heads = 4 if GPU.type == "cpu" else 20
    tiles = (*TILES[:3], TILES[4 if int8 else 3])
    compare(StepPlan(tiles, fused_norm=rows <= 4, prefetch=True), rows, heads, 64, torch.bfloat16, int8)


# The whole grid takes minutes, so three generations get a part each. `compile_split` says how to run all of it.
@pytest.mark.slow
@pytest.mark.parametrize(("capability", "step"), [(86, "float16:16"), (90, "bfloat16:4"), (120, "int8:8")])
def test_they_compile_within_their_budget_and_wait_before_they_read(triton, capability, step):
    command = [sys.executable, "-m", "tests.kernels.compile_split", str(capability), step]
    run = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    kernels = json.loads(run.stdout)
    waiting = {"decode", "beams", "merge"} if capability >= 90 else set()
    assert {kernel["name"].removesuffix("_kernel") for kernel in kernels} == {"split_linear", "norm", *waiting}
    for kernel in kernels:
        assert_sound(kernel, capability)


def assert_sound(kernel, capability):
    assert kernel["spilled"] == 0 and kernel["shared"] <= 1024 * SHARED_KB[capability], kernel
    assert not kernel["atomics"] and not kernel["incoherent_loads"], kernel
    if kernel["name"] == "split_linear_kernel":
        assert kernel["tensor_cores"] and kernel["wide_loads"] and kernel["prefetches"], kernel
    assert kernel["dependent"] == (capability >= 90)
    if kernel["dependent"]:
        assert kernel["before_wait"] == {"loads": sorted(WEIGHTS & set(kernel["arguments"])), "others": []}, kernel
    else:
        assert kernel["before_wait"] is None


@pytest.mark.parametrize(
    ("early", "loads", "others"),
    [
        ("ld.global.b32 { %r1 }, [ %rd1 + 0 ];", ["Weight"], []),
        ("add.s64 %rd3, %rd2, 8;\n@%p1 ld.global.v2.b32 { %r1, %r2 }, [ %rd3 + 0 ];", ["X"], []),
        ("@%p1 st.global.b32 [ %rd2 + 0 ], { %r1 };", [], ["st.global.b32"]),
        ("@%p1 bra $L__BB0_2;", [], ["bra"]),
    ],
)
def test_an_early_read_write_or_jump_is_seen_in_ptx(triton, early, loads, others):
    from tests.kernels.compile_split import before_wait

    arguments = "ld.param.b64 %rd1, [k_param_0];\nld.param.b64 %rd2, [k_param_1];"
    ptx = f".entry k()\n{{\n{arguments}\n{early}\ngriddepcontrol.wait;\nld.global.b32 %r9, [%rd2];\n}}"
    assert before_wait(ptx, ["Weight", "X"]) == {"loads": loads, "others": others}
