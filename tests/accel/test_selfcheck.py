"""The start-up check reaches each kind of kernel launch, and can be run again on any backend."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from tests.support import models
from ttsaccel.accel import Decoder, Engine, Sampling, selfcheck
from ttsaccel.accel.cuda_graphs import buckets
from ttsaccel.kernels import reference


def build(positions=96, **options):
    decoder = Decoder.from_transformers(models.tiny(32, 2, layers=1, positions=positions))
    return Engine(replace(decoder, position_offset=1), device="cpu", max_rows=33, **options)


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_it_passes_on_a_used_engine_and_leaves_it_as_it_was(precision):
    engine = build(precision=precision)
    sampling = Sampling(max_new_tokens=9, num_beams=2, seed=0)
    before = engine.generate([[9, 10], [11]], sampling)
    selfcheck.check(engine.scheduler.runner)
    assert engine.scheduler.runner.sequences.step[:33].min() >= 1
    assert engine.generate([[9, 10], [11]], sampling) == before


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_attention_across_packed_prompts_is_caught(monkeypatch, precision):
    runner = build(precision=precision).scheduler.runner
    prefill = type(runner.model).prefill
    monkeypatch.setattr(
        type(runner.model), "prefill", lambda self, x, bounds, *rest: prefill(self, x, [0, len(x)], *rest)
    )
    with pytest.raises(RuntimeError, match="self-check: prefill"):
        selfcheck.check(runner)


def test_a_wrong_numba_sampler_is_caught(monkeypatch):
    runner = build().scheduler.runner
    choose = runner.model.choose
    monkeypatch.setattr(runner.model, "choose", lambda logits, *rest: choose(-logits, *rest))
    with pytest.raises(RuntimeError, match="self-check: sampling"):
        selfcheck.check(runner)


def test_a_fault_past_512_positions_is_caught_with_the_803_of_indextts_1_5(monkeypatch):
    runner = build(803, precision="float32").scheduler.runner

    def attention(sequences, rows, lengths, shape):
        lengths = torch.where(lengths > 512, lengths - 512, lengths)
        return lambda qkv, kv: reference.decode_attention(qkv[:, 0], kv, sequences.slot_table, rows, lengths)

    baseline = selfcheck.reference_backend(runner.model)
    monkeypatch.setattr(selfcheck, "reference_backend", lambda model: baseline)
    monkeypatch.setattr(runner.model, "decode_attention", attention)
    with pytest.raises(RuntimeError, match="self-check: logits"):
        selfcheck.check(runner)


def test_the_batches_reach_every_split_of_both_attention_kernels(triton, monkeypatch):
    monkeypatch.setattr("ttsaccel.kernels.triton_ops.attention.launch", lambda kernel, splits, *rest: splits)

    def launch(rows, has_beams):
        queries = [None] * min(size for size in buckets(128) if size >= rows)
        if has_beams:
            return "beams", triton.beam_attention(queries, *[None] * 6)
        return "plain", triton.decode_attention(queries, *[None] * 4)

    rows = [sum(beams for beams, _, _ in batch) for batch in selfcheck.BATCHES]
    checked = {launch(count, count > len(batch)) for count, batch in zip(rows, selfcheck.BATCHES, strict=True)}
    assert checked == {launch(count, has_beams) for count in buckets(128) for has_beams in (False, True)}


@pytest.mark.slow
def test_the_sampler_compiles_for_turing(triton):
    program = """
import torch
from tests.kernels import compile_for
from ttsaccel.kernels import controls, state, triton_ops

def launch():
    cpu = torch.device("cpu")
    rows = torch.zeros(3, dtype=torch.int32)
    sequences = state.SequenceState.zeros(4, 8194, 1280, 2454, 16, cpu)
    logits = torch.zeros(3, 8208)[:, :8194]
    candidates = triton_ops.sample_candidates(logits, sequences, rows, controls.Controls.zeros(4, 8194, 1024, cpu))
    triton_ops.beam_step(candidates, sequences, rows)

compile_for.launch_vocoder = launch  # all that it launches for Turing
compile_for.main(75)
"""
    run = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    kernels = json.loads(run.stdout)
    assert {kernel["name"] for kernel in kernels} == {"sample_candidates_kernel", "beam_step_kernel"}
    assert all(kernel["shared"] <= 64 * 1024 and kernel["spilled"] == 0 for kernel in kernels)
