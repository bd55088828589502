"""A few steps of the real model, with the chosen kernels and graphs compared with the twins."""

import copy
from dataclasses import replace
from itertools import accumulate

import torch
from torch import Tensor

from ttsaccel.accel.backends import Backend, TorchBackend
from ttsaccel.accel.devices import working_on
from ttsaccel.accel.model_runner import ModelRunner
from ttsaccel.accel.sampling import Sampling
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.kernels import reference
from ttsaccel.kernels.state import SequenceState

STEPS = 3
# Batches of (beams, prompt length, controls) that between them reach each kind of kernel.
BATCHES = [
    [(1, 150, False)],
    [(3, 150, False)],
    [(1, 2 + i, False) for i in range(17)],
    [(1, 70, False)] * 5,  # attention in 4 splits; the batches above take 8 and 1
    [(3, 70, False)] * 6,  # beam attention in 4 splits
    [(3, 70, False)] * 11,  # and in 1
    [(1, 600, False)],  # each split reads several blocks, and torch takes a wider graph
    [(1, 9, True)],
    [(2, 9, True), (3, 5, False)],
]
# Relative errors. Rounding through a whole model stays well inside these.
TOLERANCES = {torch.float32: 0.01, torch.float16: 0.03, torch.bfloat16: 0.1}


def check(runner: ModelRunner) -> None:
    """Compare a runner's kernels and graphs with the reference implementation, on any backend.

    It borrows the sequences and pages, so no request may be running.

    Args:
        runner: The runner of an idle engine.

    Raises:
        RuntimeError: A result differs. The message names which.
    """
    model = runner.model
    twin = reference_backend(model)
    positions = min(model.context, len(model.positions)) - STEPS - (model.position_offset or 0)
    longest = max(1, min(positions, runner.page_count * model.page // 2))
    batches = [tuple((beams, min(length, longest), on) for beams, length, on in batch) for batch in BATCHES]
    with working_on(runner.device):
        for batch in dict.fromkeys(batches):  # a short context makes some alike
            check_batch(runner, twin, batch)


def reference_backend(model: Backend) -> Backend:
    """The same weights, run by torch.

    Only Numba's own kernels can read its packed weights. So there the transformer is compared with
    itself: prompts packed with each alone, and decoding with prefill.
    """
    if not isinstance(model, TorchBackend):
        return copy.copy(model)
    twin = TorchBackend.__new__(TorchBackend)
    twin.__dict__ |= vars(model) | {"ops": reference}
    return twin


def check_batch(runner: ModelRunner, twin: Backend, batch: tuple[tuple[int, int, bool], ...]) -> None:
    model = runner.model
    if sum(beams for beams, _, _ in batch) > runner.max_rows:
        return  # this engine will never see such a batch
    jobs = []
    for seed, (beams, length, controlled) in enumerate(batch):
        # No two prompts are alike, or reading a neighbour's would go unseen.
        prompt = [(37 * i + 5 * seed + 11) % model.vocab for i in range(length)]
        sampling = Sampling(max_new_tokens=STEPS, num_beams=beams, top_k=30, top_p=0.8, repetition_penalty=2, seed=seed)
        jobs.append(SequenceGroup(prompt, steered(sampling, prompt) if controlled else sampling, model, runner.small))
    pages = sum(sum(job.pages_short(STEPS)) for job in jobs)
    if pages > runner.page_count:
        return
    lanes = iter(range(runner.max_rows))
    numbers = iter(range(1, pages + 1))
    for job in jobs:
        job.lanes = [next(lanes) for _ in range(job.beams)]
        job.pages = [[next(numbers) for _ in range(count)] for count in job.pages_short(STEPS)]
        runner.map_pages(job)
    used, *_ = [kv[:, :, :, : (pages + 1) * model.page].zero_() for kv in runner.caches]
    runner.start(jobs)
    last_states = check_prefill(model, twin, [job.prompt for job in jobs])
    for _ in range(STEPS):
        check_step(runner, twin, jobs, used)
    first_states = torch.cat([runner.hidden_states(job, [0]) for job in jobs])
    close("the first step after prefill", first_states, last_states, model)


def check_prefill(model: Backend, twin: Backend, prompts: list[Tensor]) -> Tensor:
    """Compares the prompts packed with each alone. Returns their last hidden states, [prompts, width]."""
    hidden, kv = encode(model, prompts)
    states, caches = zip(*(encode(twin, [prompt]) for prompt in prompts), strict=True)
    close("prefill", hidden, torch.cat(states), model)
    close("prefill", kv, torch.cat(caches, 3), model)
    return torch.stack([state[-1] for state in states])


def steered(sampling: Sampling, prompt: list[int]) -> Sampling:
    """Controls that bite whatever the model: the bias makes the prompt's own ids the likely ones."""
    ids = prompt * 4
    return replace(
        sampling, sequence_bias={token: 40 + rank for rank, token in enumerate(prompt)},
        bad_words_ids=[[token, token] for token in prompt], eos_token_id=ids[:2],
        stop_sequences=[[token, ids[2]] for token in prompt], min_new_tokens=STEPS - 1,
        presence_penalty=0.5, frequency_penalty=0.25, typical_mass=0.95, typical_p=0.9,
        top_p_decay=0.8, top_p_min=0.6, top_p_reset_id=ids[3], temperature=4,
        diversity_rate=0.3 * (sampling.num_beams > 1), output_masks=True,
    )  # fmt: skip


def encode(model: Backend, prompts: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The packed prompts' hidden states, and the last layer's keys and values."""
    x = torch.cat(prompts)
    bounds = [0, *accumulate(map(len, prompts))]
    cells = torch.arange(1, len(x) + 1, dtype=torch.int32, device=x.device)  # slot 0 is for padding
    kv = model.new_cache(1, len(x) + 1).zero_()
    return model.prefill(x, bounds, kv, cells), kv[:, :, :, 1:]


def check_step(runner: ModelRunner, twin: Backend, jobs: list[SequenceGroup], kv: Tensor) -> None:
    """The twin, the kernels and the graph each start from the same state, with the new cells blank."""
    shape, count = runner.line_up(jobs), sum(job.beams for job in jobs)
    rows, before = runner.rows[: shape.rows], runner.lanes.clone()
    expected = before.clone()
    cells, _, expected_logits = twin.decode(expected, rows, runner.kv, shape)
    cells = cells[cells > 0]
    expected_kv = kv[:, :, :, cells]
    masks, fed = runner.controls.masks[: kv.shape[3]].zero_(), runner.controls.fed[: kv.shape[3]]
    controls = runner.controls._replace(masks=masks.clone(), fed=fed.clone())

    def rewind() -> None:
        kv[:, :, :, cells] = masks[cells] = 0
        for field, saved in zip(runner.lanes, before, strict=True):
            field.copy_(saved)

    def compare(what: str, chosen: SequenceState) -> None:
        close(f"the cache after {what}", kv[:, :, :, cells], expected_kv, twin)
        same_choices(what, runner.lanes, chosen)

    drafted = None
    if runner.draft:
        rewind()
        runner.step(shape)
        close("the cache after drafting", kv[:, :, :, cells], expected_kv, twin)
        drafted = runner.lanes.clone()
    rewind()
    logits = runner.single_step(shape)
    close("logits", logits[:count], expected_logits[:count], twin)
    # From the same logits, or a near-tie could flip.
    reference.beam_step(reference.sample_candidates(logits, expected, rows, controls), expected, rows)
    compare("sampling", expected)
    if not torch.equal(masks[cells], controls.masks[cells]):
        raise RuntimeError("self-check: sampling and its twin kept different tokens")
    if shape in runner.graphs:
        eager = drafted or runner.lanes.clone()
        rewind()
        runner.graphs[shape].replay()
        compare("the captured step", eager)
    for job in jobs:
        job.launched += 1


def close(what: str, ours: Tensor, theirs: Tensor, model: Backend) -> None:
    error = float((ours.float() - theirs.float()).norm() / theirs.float().norm().clamp_min(1e-30))
    if not error <= TOLERANCES[model.cache_dtype]:
        raise RuntimeError(f"self-check: {what} and its twin differ by {error:.2g}")


def same_choices(what: str, ours: SequenceState, theirs: SequenceState) -> None:
    names = ("status", "step", "token", "seen", "history")
    same = all(torch.equal(getattr(ours, name), getattr(theirs, name)) for name in names)
    if not (same and torch.allclose(ours.score, theirs.score, rtol=1e-3, atol=1e-3)):
        raise RuntimeError(f"self-check: {what} and its twin chose differently")
