import json
import os
import subprocess
import sys

import pytest

SHARED_KB = {80: 163, 86: 99, 89: 99, 90: 227, 120: 99}
KERNELS = {"embed", "linear", "prefill", "decode", "beams", "merge", "propose", "advance", "snake"}
TENSOR_CORES = {"linear", "prefill", "beams"}
WIDE_LOADS = {*TENSOR_CORES, "decode", "propose"}
# A thread's registers. At 168, three programs of four warps fit on a multiprocessor.
REGISTERS = {"linear": 168, "decode": 168, "beams": 168, "snake": 64}


@pytest.mark.slow
@pytest.mark.parametrize("capability", SHARED_KB)
def test_every_kernel_compiles_within_its_budget(triton, capability):
    command = [sys.executable, "-m", "tests.kernels.compile_for", str(capability)]
    run = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    kernels = json.loads(run.stdout)
    assert {kernel["name"].removesuffix("_kernel") for kernel in kernels} == KERNELS
    for kernel in kernels:
        assert kernel["shared"] <= 1024 * SHARED_KB[capability], kernel
        if kernel["dtype"] != "float32":
            assert kernel["spilled"] == 0, kernel
            name = kernel["name"].removesuffix("_kernel")
            assert kernel["registers"] <= REGISTERS.get(name, 255), kernel
            assert kernel["tensor_cores"] or name not in TENSOR_CORES, kernel
            assert kernel["wide_loads"] or name not in WIDE_LOADS, kernel
