"""Compiles the kernels of a split decode step at IndexTTS's shapes, for a GPU that is not there.

`python -m tests.kernels.compile_split 90` prints what each kernel needs as JSON, for every tile, block of rows and
precision. `python -m tests.kernels.compile_split 90 bfloat16:4 int8:16` does so for the usual tiles of those steps.
"""

import json
import re
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from tests.kernels.compile_for import describe
from ttsaccel.accel.tuning.candidates import usual_tiles, with_other_tiles
from ttsaccel.kernels.step_plan import FUSED_NORM_ROWS, ROW_BLOCKS, StepPlan
from ttsaccel.kernels.triton_ops import attention
from ttsaccel.kernels.triton_ops.split_linear import SplitProducts
from ttsaccel.kernels.weights import Layer, Linear, Norm

PRECISIONS = {"bfloat16": torch.bfloat16, "float16": torch.float16, "int8": torch.bfloat16}


def empty_layer(precision):
    def linear(outputs, inputs):
        bias = torch.empty(outputs, dtype=PRECISIONS[precision])
        if precision == "int8":
            return Linear(torch.empty(outputs, inputs, dtype=torch.int8), bias, torch.empty(outputs))
        return Linear(bias.new_empty(outputs, inputs), bias)

    norm = Norm(torch.empty(1280), torch.empty(1280), 1e-5)
    return Layer(norm, linear(3840, 1280), linear(1280, 1280), norm, linear(5120, 1280), linear(1280, 5120))


def launch_layer(layer, plan, rows):
    products = SplitProducts(plan, [layer])
    x = torch.empty(rows, 1280)
    kv = layer.qkv.bias.new_empty(2, 20, 1024, 64)
    indices = torch.empty(rows, dtype=torch.int32)
    q = products.norm_qkv(x, layer.attention_norm, layer.qkv, kv, indices)[:, 0]
    if plan.dependent:
        slot_table = torch.empty(rows, 2464, dtype=torch.int32)
        attention.decode_attention(q, kv, slot_table, indices, indices, True)
        attention.beam_attention(q, kv, slot_table, indices, indices, indices, indices, True)
    products.add_linear(x, kv.new_empty(rows, 1280), layer.project)
    products.add_linear(x, products.norm_gelu(x, layer.mlp_norm, layer.up), layer.down)


def before_wait(ptx, names):
    """What a kernel does ahead of `griddepcontrol.wait`, or None if it has none.

    Returns the pointer arguments that it loads through, and its other instructions that touch global memory or jump.
    """
    ahead, wait, _ = ptx.partition("griddepcontrol.wait")
    if not wait:
        return None
    origins = {}  # by register: the pointer arguments that its value comes from
    loaded = set()
    others = ["predicated wait"] if "@" in ahead.rpartition("\n")[2] else []
    body = re.sub(r"//.*|(?m:^\s*\.loc\s.*)", "", ahead[ahead.index("{", ahead.index(".entry")) :])
    for statement in body.split(";"):
        found = re.search(r"^[\s{}]*(?:\$\w+:\s*)*(?:@!?%?\w+\s+)?([a-z][\w.:]*)(.*)", statement, re.DOTALL)
        if not found:
            continue
        operation, operands = found.groups()
        registers = re.findall(r"%\w+", operands)
        if operation.startswith("ld.param"):
            origins[registers[0]] = {names[int(re.search(r"param_(\d+)", operands)[1])]}
        elif operation.startswith("ld.global"):
            address = re.search(r"\[\s*(%\w+)", operands)[1]
            loaded |= {name for name in origins[address] if name[0].isupper()} or {"unknown"}
        elif re.match(r"(st|ld)(?!\.shared|matrix)|atom|red\.|cp\.|bra|ret|call", operation):
            others.append(operation)
        elif registers:
            origins[registers[0]] = set().union(*(origins.get(register, ()) for register in registers[1:]))
    return {"loads": sorted(loaded), "others": others}


def examine(kernel):
    ptx = kernel.asm["ptx"]
    names = [name for name, kind in kernel.src.signature.items() if kind != "constexpr"]
    return describe(kernel) | {
        "warps": kernel.metadata.num_warps,
        "dependent": kernel.metadata.launch_pdl,
        "arguments": names,
        "before_wait": before_wait(ptx, names),
        "atomics": bool(re.search(r"\b(atom|red)\.", ptx)),
        "incoherent_loads": "ld.global.nc" in ptx,  # these may be moved across the wait
        "prefetches": "prefetch.global.L2" in ptx,
    }


def main(capability, steps):
    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
        get_current_device=lambda: capability,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(driver)
    run = JITFunction.run
    compiled = {}

    def compile_only(self, *args, warmup, **kwargs):
        kernel = run(self, *args, warmup=True, **kwargs)
        if kernel.hash not in compiled:
            compiled[kernel.hash] = examine(kernel) | {"step": step, "plan": str(plan)}

    JITFunction.run = compile_only
    for step in steps or [f"{precision}:{rows}" for precision in PRECISIONS for rows in ROW_BLOCKS]:
        precision, rows = step.split(":")
        layer = empty_layer(precision)
        for fused_norm in {False, int(rows) <= FUSED_NORM_ROWS}:
            usual = StepPlan(usual_tiles(layer), fused_norm, prefetch=True, dependent=capability >= 90)
            others = [] if steps else [plan for index in range(4) for plan in with_other_tiles(usual, layer, index)]
            for plan in [usual, *others]:
                launch_layer(layer, plan, int(rows))
    print(json.dumps(list(compiled.values())))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
