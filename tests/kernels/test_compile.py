import json
import os
import subprocess
import sys

import pytest

SHARED_KB = {80: 163, 86: 99, 89: 99, 90: 227, 120: 99}
KERNELS = {"embed", "linear", "prefill", "decode", "merge", "propose", "advance"}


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
            if kernel["name"] in ("linear_kernel", "prefill_kernel"):
                assert kernel["tensor_cores"], kernel
            if kernel["name"] in ("linear_kernel", "prefill_kernel", "decode_kernel", "propose_kernel"):
                assert kernel["wide_loads"], kernel
