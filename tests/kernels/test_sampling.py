"""The kernels that start and end a decode step, against the reference implementation and the mathematics."""

import importlib
import math

import pytest
import torch

from tests.support import CPU, GPU, hf_reference
from ttsaccel.accel import Sampling
from ttsaccel.kernels import reference, state
from ttsaccel.kernels.controls import Controls
from ttsaccel.kernels.reference.noise import gumbel, philox
from ttsaccel.kernels.state import SequenceState

pytestmark = pytest.mark.gpu

SETTINGS = [
    Sampling(temperature=0, repetition_penalty=10),
    Sampling(temperature=0.7),
    Sampling(top_k=1),
    Sampling(top_p=0),
    Sampling(top_k=5, top_p=0.6, temperature=1.3, repetition_penalty=2),
    Sampling(temperature=0, num_beams=2, length_penalty=2),
    Sampling(top_k=30, top_p=0.8, num_beams=3, repetition_penalty=10, length_penalty=0),
    Sampling(top_k=1, top_p=0.01, num_beams=4),
]


@pytest.fixture
def kernels(request):
    if request.param == "triton":
        return request.getfixturevalue("triton"), GPU
    return importlib.import_module(f"ttsaccel.kernels.{request.param}"), CPU


def kernel_sets(*names):
    return pytest.mark.parametrize("kernels", names, indirect=True)


def make_sequences(settings, vocab, device, limit=12, stop=-1):
    """Sequences in reverse order, with a padding row at the end."""
    count = sum(s.num_beams for s in settings)
    sequences = SequenceState.zeros(count + 1, vocab, 8, 32, 16, CPU)
    sequence = count
    for seed, s in enumerate(settings):
        for beam in range(s.num_beams):
            sequence -= 1
            values = dict(
                status=state.RUNNING,
                beam=beam,
                beams=s.num_beams,
                limit=limit,
                prefilled=10,
                position=2,
                live_bound=seed % 2,
                stop=stop,
                draws=2 * s.num_beams if s.num_beams > 1 else 1,
                enough=1,
                top_k=s.top_k,
                seed=seed * (2**33 + 1),
                temperature=s.temperature,
                top_p=s.top_p,
                penalty=s.repetition_penalty,
                length_penalty=s.length_penalty,
                pool=-math.inf,
                score=-math.inf if beam else 0,
                first_input=sequence,
                seen=0x1234,
                page_table=torch.tensor([2 * sequence + 1, 2 * sequence + 2]),
            )
            for name, value in values.items():
                getattr(sequences, name)[sequence] = value
    rows = torch.tensor([*range(count - 1, -1, -1), count], dtype=torch.int32, device=device)
    return SequenceState(*(field.to(device) for field in sequences)), rows


def sample_candidates(ops, logits, sequences, rows):
    """With controls that no sequence uses."""
    unused = Controls.zeros(1, logits.shape[1], 1, logits.device) if "triton" in ops.__name__ else None
    return ops.sample_candidates(logits, sequences, rows, unused)


def test_noise_is_standard_philox():
    assert hf_reference.philox(0, 0, 0, 0) == 0x6627E8D5
    for words in [(0, 0, 0, 0), (2**63 - 1, 8193, 1499, 15), (7, 1, 2, 3)]:
        assert philox(*map(torch.tensor, words)) == hf_reference.philox(*words)
        assert gumbel(*map(torch.tensor, words)).item() == pytest.approx(hf_reference.noise(*words), abs=1e-5)


@kernel_sets("numba_ops", "triton")
@pytest.mark.parametrize(
    ("vocab", "steps", "settings"),
    [(5, 12, SETTINGS[4:]), (70, 4, SETTINGS), (8194, 2, SETTINGS[1::5]), (40, 2, [Sampling(num_beams=16)])],
    ids=["ends", "mixed", "indextts", "widest"],
)
@pytest.mark.slow
def test_steps_equal_the_reference(kernels, vocab, steps, settings):
    ops, device = kernels
    generator = torch.Generator().manual_seed(vocab)
    ours, rows = make_sequences(settings, vocab, device, stop=3)
    theirs = ours.clone()
    tables = [torch.randn(size, 8, generator=generator).to(device) for size in (vocab, 20)]
    for _ in range(steps):
        logits = 3 * torch.randn(len(rows), vocab, generator=generator).to(device)
        opened = []
        for kernel, sequences in ((ops, ours), (reference, theirs)):
            opened.append(kernel.embed(sequences, rows, *tables, 16))
            kernel.beam_step(sample_candidates(kernel, logits, sequences, rows), sequences, rows)
        torch.testing.assert_close(*opened)
        torch.testing.assert_close(
            *(x._replace(pool=x.pool.sort().values)._asdict() for x in (ours, theirs)), rtol=1e-5, atol=1e-4
        )
    assert ours.step.max() > 1
    assert not any(field[-1].any() for field in ours), "the padding sequence was written to"


@pytest.mark.parametrize("vocab", [5, 33, 500])
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("settings", [SETTINGS, SETTINGS[4:], SETTINGS[:1], [Sampling(top_k=100, top_p=0.99)]])
def test_a_shortlist_changes_no_candidate(vocab, ties, settings):
    sequences, rows = make_sequences(settings, vocab, CPU, stop=3)
    logits = 3 * torch.randn(len(rows), vocab, generator=torch.Generator().manual_seed(vocab))
    if ties:
        logits = logits.round()
    whole = reference.sample_candidates(logits, sequences, rows)
    short = reference.sample_candidates(logits, sequences, rows, may_sync=True)
    assert torch.equal(short.key, whole.key)
    offered = whole.key > -math.inf
    assert offered.any()
    for ours, theirs in zip(short, whole, strict=True):
        assert torch.equal(ours[offered], theirs[offered])


@kernel_sets("reference", "numba_ops", "triton")
def test_ties_survive_top_k_and_greedy_takes_the_first(kernels):
    ops, device = kernels
    sequences, rows = make_sequences([Sampling(top_k=2, num_beams=4), Sampling(temperature=0)], 8, device)
    logits = torch.tensor([0.0, 2, 2, -1, 2, 1, 2, -math.inf], device=device).repeat(len(rows), 1)
    candidates = sample_candidates(ops, logits, sequences, rows)
    assert sorted(candidates.token[0][candidates.key[0] > -math.inf].tolist()) == [1, 2, 4, 6]
    assert candidates.token[4, 0] == 1


@kernel_sets("reference", "numba_ops", "triton")
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_bad_logits_fail_their_own_request(kernels, bad):
    ops, device = kernels
    sequences, rows = make_sequences([Sampling(), Sampling(num_beams=2), Sampling()], 8, device)
    logits = torch.zeros(len(rows), 8, device=device)
    logits[:3, 5] = bad
    ops.beam_step(sample_candidates(ops, logits, sequences, rows), sequences, rows)
    assert sequences.status[rows].tolist() == [state.FAILED] * 3 + [state.RUNNING, state.IDLE]


@kernel_sets("reference", "numba_ops", pytest.param("triton", marks=pytest.mark.slow))
@pytest.mark.parametrize("s", [SETTINGS[1], Sampling(top_k=8, top_p=0.9, temperature=1.5, repetition_penalty=2)])
def test_sampling_matches_the_exact_distribution(kernels, s):
    ops, device = kernels
    draws = 400 if "triton" in ops.__name__ and device == CPU else 20000  # the interpreter is slow
    sequences, _ = make_sequences([s], 16, device)
    sequences = SequenceState(*(field[:1].repeat_interleave(draws, 0) for field in sequences))
    rows = torch.arange(draws, dtype=torch.int32, device=device)
    sequences.seed.copy_(rows // 20)
    sequences.step.copy_(rows % 20)
    logits = torch.linspace(-1, 1.2, 16)
    tokens = sample_candidates(ops, logits.repeat(draws, 1).to(device), sequences, rows).token[:, 0].cpu()

    expected = draws * hf_reference.filtered(logits, [2, 4, 5, 9, 12], s).softmax(0).double()
    counts = tokens.bincount(minlength=16)
    possible = expected > 0
    assert counts[~possible].sum() == 0
    chi_squared = ((counts - expected)[possible] ** 2 / expected[possible]).sum()
    p_value = torch.special.gammaincc((possible.sum() - 1) / 2, chi_squared / 2)
    assert p_value > 0.001
