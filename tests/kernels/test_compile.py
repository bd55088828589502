import json
import os
import subprocess
import sys

import pytest

SHARED_KB = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 120: 99}
VOCODER = {"add_snake", "add_to_mean"}  # all that Turing gets
FLOW = {"add_norm", "add_concat", "rotate", "packed_attention", "swiglu", "wavenet_gate", "wavenet_add"}
KERNELS = {"embed", "linear", "prefill", "decode", "beams", "merge", "sample_candidates", "beam_step", *VOCODER, *FLOW}
TENSOR_CORES = {"linear", "prefill", "beams", "packed_attention"}
WIDE_LOADS = {*TENSOR_CORES, "decode", "sample_candidates", *FLOW}
# A thread's registers. At 168, three programs of four warps fit on a multiprocessor.
REGISTERS = {"linear": 168, "decode": 168, "beams": 168, "add_snake": 96}


@pytest.mark.slow
@pytest.mark.parametrize("capability", SHARED_KB)
def test_every_kernel_compiles_within_its_budget(triton, capability):
    command = [sys.executable, "-m", "tests.kernels.compile_for", str(capability)]
    run = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    kernels = json.loads(run.stdout)
    assert {kernel["name"].removesuffix("_kernel") for kernel in kernels} == (VOCODER if capability == 75 else KERNELS)
    for kernel in kernels:
        assert kernel["shared"] <= 1024 * SHARED_KB[capability], kernel
        if kernel["dtype"] != "float32":
            assert kernel["spilled"] == 0, kernel
            name = kernel["name"].removesuffix("_kernel")
            assert kernel["registers"] <= REGISTERS.get(name, 255), kernel
            if name == "linear":  # three programs must fit in shared memory too
                assert kernel["shared"] <= 1024 * SHARED_KB[capability] / 3, kernel
            assert kernel["tensor_cores"] or name not in TENSOR_CORES, kernel
            assert kernel["wide_loads"] or name not in WIDE_LOADS, kernel
