"""Runs the engine's and the audio stages' own launch code at IndexTTS's shapes, compiling for a GPU that is not there.

`python -m tests.kernels.compile_for 90` prints what each kernel needs, as JSON.
"""

import functools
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
from ttsaccel.accel.cuda_graphs import buckets
from ttsaccel.kernels import triton_ops
from ttsaccel.kernels.controls import Controls
from ttsaccel.kernels.state import SequenceState
from ttsaccel.kernels.triton_ops import budget
from ttsaccel.kernels.weights import Layer, Linear, Norm
from ttsaccel.models.indextts.nets.bigvgan import BigVGAN, VocoderSizes
from ttsaccel.models.indextts.nets.flow import Flow, FlowSizes
from ttsaccel.models.indextts.nets.fused_bigvgan import FusedBigVGAN
from ttsaccel.models.indextts.nets.packed_flow import PackedFlow
from ttsaccel.models.indextts.stand_in import RandomWeights


def launch_everything(dtype, int8):
    def linear(outputs, inputs):
        return Linear(torch.zeros(outputs, inputs), torch.zeros(outputs))

    cpu = torch.device("cpu")
    norm = Norm(torch.ones(1280), torch.zeros(1280), 1e-5)
    layer = Layer(norm, linear(3840, 1280), linear(1280, 1280), norm, linear(5120, 1280), linear(1280, 5120))
    decoder = Decoder(
        layers=[layer],
        heads=20,
        final_norms=[norm, norm],
        head=linear(8194, 1280),
        stop_id=8193,
        tokens=torch.zeros(8194, 1280),
        positions=torch.zeros(1818, 1280),
        context=2454,
    )
    model = TritonBackend(decoder, cpu, dtype)
    model.layers = [layer.to(cpu, model.cache_dtype, int8)]
    sequences = SequenceState.zeros(129, 8194, 1280, 2454, 16, cpu)
    kv = model.new_cache(1, 1024)
    controls = Controls.zeros(129, 8194, 1024, cpu)
    for count in buckets(128):
        rows = torch.zeros(count, dtype=torch.int32)
        for variant in model.variants():
            model.choose(model.decode(sequences, rows, kv, Shape(count, *variant))[2], sequences, rows, controls)
        model.prefill(torch.zeros(count, 1280), [0, count], kv, rows)


def launch_vocoder():
    """Every variant, and every width that a kernel could specialise on."""
    sizes = VocoderSizes(inputs=4, width=96, rates=[2, 2], rate_kernels=[4, 4], kernels=[3] * 3, dilations=[[1, 3]] * 3)
    vocoder = FusedBigVGAN(RandomWeights().build(lambda: BigVGAN(sizes), dtype=torch.float16), triton_ops)
    for frames in (1, 33):
        vocoder(torch.zeros(1, 4, frames))


def launch_flow():
    sizes = FlowSizes(mels=80, content=8, style=8, width=512, heads=8, depth=3, wavenet_depth=2, wavenet_kernel=5)
    flow = PackedFlow(RandomWeights().build(lambda: Flow(sizes), dtype=torch.float16), triton_ops, 16)
    for size in (1, 16):
        flow.transformer(size)
        flow.wavenet(size)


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
    budget.capability = lambda device: divmod(capability, 10)
    run = JITFunction.run
    compiled = {}
    report = []

    def compile_only(self, *args, warmup, **kwargs):
        kernel = run(self, *args, warmup=True, **kwargs)
        compiled[kernel.hash] = kernel

    JITFunction.run = compile_only

    def collect(launch, dtype, int8=False):
        compiled.clear()
        launch()
        report.extend(describe(kernel) | {"dtype": dtype, "int8": int8} for kernel in compiled.values())

    collect(launch_vocoder, "float16")
    if capability >= 80:  # Turing gets only the vocoder's kernels
        collect(launch_flow, "float16")
        for name in ("empty", "empty_like"):  # nothing runs, so indices must start out valid
            setattr(torch, name, getattr(torch, name.replace("empty", "zeros")))
        for dtype, int8 in [("bfloat16", False), ("bfloat16", True), ("float16", False), ("float32", False)]:
            collect(functools.partial(launch_everything, dtype, int8), dtype, int8)
    print(json.dumps(report))


if __name__ == "__main__":
    main(int(sys.argv[1]))
