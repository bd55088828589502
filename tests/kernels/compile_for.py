"""Runs the engine's own launch code at IndexTTS's shapes, compiling for a GPU that is not there.

`python -m tests.kernels.compile_for 90` prints what each kernel needs, as JSON.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from ttsaccel.accel import Decoder
from ttsaccel.accel.backends import Shape, TritonBackend
from ttsaccel.accel.graphs import buckets
from ttsaccel.kernels.controls import Controls
from ttsaccel.kernels.state import Lanes
from ttsaccel.kernels.weights import Layer, Linear, Norm


def launch_everything(dtype, int8):
    def linear(outputs, inputs):
        return Linear(torch.zeros(outputs, inputs), torch.zeros(outputs))

    cpu, norm = torch.device("cpu"), Norm(torch.ones(1280), torch.zeros(1280), 1e-5)
    layer = Layer(norm, linear(3840, 1280), linear(1280, 1280), norm, linear(5120, 1280), linear(1280, 5120))
    decoder = Decoder(
        layers=[layer], heads=20, final_norms=[norm, norm], head=linear(8194, 1280), stop_id=8193,
        tokens=torch.zeros(8194, 1280), positions=torch.zeros(1818, 1280), context=2454,
    )  # fmt: skip
    model = TritonBackend(decoder, cpu, dtype)
    model.layers = [layer.to(cpu, model.cache_dtype, int8)]
    lanes, kv = Lanes.zeros(129, 8194, 1280, 2454, 16, cpu), model.new_cache(1, 1024)
    controls = Controls.zeros(129, 8194, 1024, cpu)
    for count in buckets(128):
        rows = torch.zeros(count, dtype=torch.int32)
        for variant in model.variants():
            model.choose(model.decode(lanes, rows, kv, Shape(count, *variant))[2], lanes, rows, controls)
        model.prefill(torch.zeros(count, 1280), [0, count], kv, rows)
    model.ops.snake(torch.zeros(1, 24, 1000), *map(torch.zeros, (24, 24, 12, 12)))


def describe(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        tool = triton.knobs.nvidia.cuobjdump.path
        usage = subprocess.check_output([tool, "--dump-resource-usage", file.name], text=True)
    ptx = kernel.asm["ptx"]
    return {
        "name": kernel.name,
        "shared": kernel.metadata.shared,
        "spilled": int(re.search(r"STACK:(\d+)", usage)[1]),
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "wide_loads": bool(re.search(r"ld\.global\S*\.v4|cp\.async", ptx)),
        "tensor_cores": "mma" in ptx,
    }


def main(capability):
    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
        get_current_device=lambda: capability,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(driver)
    run, compiled, report = JITFunction.run, {}, []

    def compile_only(self, *args, warmup, **kwargs):
        kernel = run(self, *args, warmup=True, **kwargs)
        compiled[kernel.hash] = kernel

    JITFunction.run = compile_only
    for name in ("empty", "empty_like"):  # nothing runs, so indices must start out valid
        setattr(torch, name, getattr(torch, name.replace("empty", "zeros")))
    for dtype, int8 in [("bfloat16", False), ("bfloat16", True), ("float16", False), ("float32", False)]:
        compiled.clear()
        launch_everything(dtype, int8)
        report += [describe(kernel) | {"dtype": dtype, "int8": int8} for kernel in compiled.values()]
    print(json.dumps(report))


if __name__ == "__main__":
    main(int(sys.argv[1]))
