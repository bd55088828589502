"""The controls in Numba and Triton against the reference implementation, from the same logits."""

import random
from dataclasses import replace

import pytest
import torch

from tests.kernels.test_sampling import kernel_sets, kernels  # noqa: F401
from tests.support import models
from tests.support.controls import random_controls
from ttsaccel.accel import Decoder, Sampling
from ttsaccel.accel.backends import TorchBackend
from ttsaccel.accel.model_runner import ModelRunner
from ttsaccel.accel.scheduler import Scheduler
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.kernels import reference, state

pytestmark = pytest.mark.gpu

both_sets = kernel_sets("numba_ops", pytest.param("triton", marks=pytest.mark.slow))


@torch.inference_mode()
def compare(kernel_set, settings, vocab, steps, spoil=lambda logits: None):
    """Returns each request's last status."""
    ops, device = kernel_set
    generator = torch.Generator().manual_seed(0)
    model = TorchBackend(Decoder.from_transformers(models.tiny(8, 1, 1, vocab)), device, "float32")
    runner = ModelRunner(model, sum(s.num_beams for s in settings) + 1, None, False)  # with a padding row
    scheduler = Scheduler(runner)
    groups = [SequenceGroup([20, 21], s, model) for s in settings]
    scheduler.waiting += groups
    scheduler._admit()
    for group in groups:
        scheduler._grow(group, steps)
    runner.line_up(groups)
    runner.controls.masks.zero_()
    ours = runner.sequences, runner.controls
    theirs = [tables._make(field.clone() for field in tables) for tables in ours]
    for _ in range(steps):
        logits = 2 * torch.randn(len(runner.rows), vocab, generator=generator).to(device)
        spoil(logits)
        for kernel, (sequences, controls) in ((ops, ours), (reference, theirs)):
            reference.embed(sequences, runner.rows, model.tokens, model.positions, model.page)
            kernel.beam_step(kernel.sample_candidates(logits, sequences, runner.rows, controls), sequences, runner.rows)
        states = (sequences._replace(pool=sequences.pool.sort().values)._asdict() for sequences, _ in (ours, theirs))
        torch.testing.assert_close(*states, rtol=1e-5, atol=1e-4)
        assert torch.equal(ours[1].masks[model.page :], theirs[1].masks[model.page :])
    return [int(runner.sequences.status[group.sequence_ids[0]]) for group in groups]


@both_sets
def test_random_controls_equal_the_reference(kernels):  # noqa: F811
    rng = random.Random(1)
    interpreted = "triton" in kernels[0].__name__ and kernels[1].type == "cpu"
    chances = [1, 1, 0, 0.5] if interpreted else [0, 0.2, 0.5, 1] * 15
    settings = [random_controls(rng, chance, beams=[1 + n % 2]) for n, chance in enumerate(chances)]
    compare(kernels, settings, 50, 3 if interpreted else 12)


@both_sets
def test_each_control_bites_at_indextts_vocabulary(kernels):  # noqa: F811
    """The bias makes 8193 the choice wherever it is allowed."""
    eager = Sampling(max_new_tokens=9, sequence_bias={8193: 50}, seed=0, top_k=30, output_masks=True)
    decay = {"top_p_decay": 0.5, "top_p_min": 0.2, "top_p_reset_id": 5000, "forced_prefix": [1, 5000, 1]}
    settings = [
        replace(eager, stop_sequences=[[21, 8193, 8193]]),
        replace(eager, eos_token_id=[3, 8193], min_new_tokens=1, temperature=0),
        replace(eager, eos_token_id=8193, bad_words_ids=[[20, 21, 8193]], typical_p=0.7, **decay),
        replace(eager, sequence_bias={}, typical_mass=0.3, eos_token_id=[], frequency_penalty=-9, forced_prefix=[4, 4]),
    ]
    assert compare(kernels, settings, 8194, 2) == [state.STOPPED] * 3 + [state.RUNNING]


@both_sets
def test_nan_and_a_total_ban_fail_their_own_request(kernels):  # noqa: F811
    sampling = Sampling(max_new_tokens=9, typical_mass=0.5, typical_p=0.5, eos_token_id=[], seed=0)
    settings = [sampling, replace(sampling, bad_words_ids=[[token] for token in range(50)]), sampling]
    statuses = compare(kernels, settings, 50, 1, lambda logits: logits[0, 3].fill_(torch.nan))
    assert statuses == [state.FAILED, state.FAILED, state.RUNNING]
