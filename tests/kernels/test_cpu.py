"""The Numba transformer against the reference implementation running the same int8 weights."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.support import CPU, error, models
from ttsaccel.accel import Decoder, Engine, Sampling
from ttsaccel.accel.backends import NumbaBackend
from ttsaccel.accel.selfcheck import encode
from ttsaccel.kernels.numba_ops import linear, many_rows, transformer
from ttsaccel.kernels.numba_ops.jit import X86


@pytest.mark.parametrize(("width", "heads"), [(48, 2), (192, 3), (160, 2), (1280, 20)])
def test_equals_the_reference(width, heads):
    model = models.tiny(width, heads, layers=1 if width > 1000 else 2)
    engines = [Engine.from_transformers(model, precision="int8", backend=b) for b in ("numba", "torch")]
    prompts = [models.prompt(length) for length in (1, 2, 7, 70)]
    for ours, theirs in zip(*(engine.encode(prompts) for engine in engines), strict=True):
        assert error(ours, theirs) < 1e-3
    sampling = Sampling(max_new_tokens=6, temperature=0, num_beams=3)
    for ours, theirs in zip(*(engine.generate(prompts, sampling) for engine in engines), strict=True):
        assert ours.tokens == theirs.tokens
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=5e-3)


@pytest.mark.parametrize("winograd", [False, True])
def test_a_row_is_the_same_in_any_batch_on_any_number_of_threads(monkeypatch, winograd):
    monkeypatch.setattr(many_rows, "GAINS", False)
    monkeypatch.setattr(transformer, "WORK_FOR_A_THREAD", 1)
    backend = NumbaBackend(Decoder.from_transformers(models.tiny(192, 3)), CPU, "int8")
    x = torch.randn(140, 192, generator=torch.Generator().manual_seed(0))
    backend.model.threads = 1
    whole = encode(backend, [x])[0]
    backend.model.threads = 5
    monkeypatch.setattr(many_rows, "GAINS", winograd)
    for rows in [*range(1, 10), 16, 17, 65, 128, 129, 140]:
        assert torch.equal(encode(backend, [x[:rows]])[0], whole[:rows])


def test_the_largest_sums_do_not_overflow():
    panel = torch.full((5120 * linear.PANEL,), 127, dtype=torch.int8).numpy()
    inputs = torch.full((1, 5120), 32767, dtype=torch.int16).numpy()
    tile = torch.empty(256).numpy()
    linear.tile_product(tile, panel, inputs, 0, 1, 5120)
    assert tile[: linear.PANEL] == pytest.approx(5120 * 127 * 32767, rel=1e-6)


@pytest.mark.parametrize("values", ["any", "extreme", "largest"])
def test_winograds_product_is_exact(values):
    rows = 3 * linear.TILE_ROWS - 1
    depth = 2 * linear.RUN + 64
    choices = {
        "any": (range(-127, 128), range(-32767, 32768)),
        "extreme": ([-127, -1, 127], [-32768, -32767, -32641, -32640, 0, 32640, 32641, 32767]),
        "largest": ([127], [32767]),
    }
    random = np.random.default_rng(0)
    weights = random.choice(choices[values][0], (linear.PANEL, depth)).astype(np.int8)
    x = random.choice(choices[values][1], (rows, depth)).astype(np.int16)
    panel = torch.empty(weights.size, dtype=torch.int8)
    linear.pack(torch.from_numpy(weights), panel)
    inputs = many_rows.new_inputs(rows, depth)
    for row in range(rows):
        many_rows.arrange(inputs, row, x[row].copy())
    out = np.full((rows + 1) * linear.PANEL, np.nan, np.float32)
    many_rows.block_product(out, panel.numpy(), inputs, 0, rows, depth, np.empty(many_rows.WIDENED_FLOATS, np.float32))

    expected = np.zeros((rows, linear.PANEL), np.float32)
    for start in range(0, depth, linear.RUN):
        run = slice(start, start + linear.RUN)
        expected += (x[:, run].astype(np.int64) @ weights[:, run].T).astype(np.float32)
    np.testing.assert_array_equal(out.reshape(-1, linear.PANEL)[:rows], expected)


@pytest.mark.slow
@pytest.mark.parametrize("features", ["+avx,+f16c", "+avx,+f16c,+avx2,+fma"], ids=["portable", "avx2"])
def test_other_processors(features, tmp_path):
    """Narrower vectors take other code. Off x86, the portable code is what every test runs."""
    target = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features} if X86 else {}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not other_processors and not 1280"]
    run = subprocess.run(
        command, env=os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout
