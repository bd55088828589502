"""A few steps of the real model, with the chosen kernels and graphs compared with the twins."""

from dataclasses import replace

import torch
from torch import Tensor

from ttsaccel.accel.backends import Backend, TorchBackend
from ttsaccel.accel.job import Job
from ttsaccel.accel.runner import Runner
from ttsaccel.accel.sampling import Sampling
from ttsaccel.kernels import plain
from ttsaccel.kernels.state import Lanes

STEPS = 3
# Batches of (beams, prompt length, controls) that between them reach each kind of kernel.
BATCHES = [
    [(1, 150, False)],
    [(3, 150, False)],
    [(1, 2 + i, False) for i in range(17)],
    [(1, 9, True)],
    [(2, 9, True), (3, 5, False)],
]
# Relative errors. Rounding through a whole model stays well inside these.
TOLERANCES = {torch.float32: 0.01, torch.float16: 0.03, torch.bfloat16: 0.1}


def check(runner: Runner) -> None:
    """Raises on a difference. Borrows the lanes and pages, so no request may be running."""
    model = runner.model
    twin = TorchBackend.__new__(TorchBackend)
    twin.__dict__ |= vars(model) | {"ops": plain}  # the same weights
    longest = min(len(model.positions) // 2, runner.page_count * model.page // 2)
    for batch in BATCHES:
        jobs = []
        for seed, (beams, length, controlled) in enumerate(batch):
            prompt = [(37 * i + 11) % model.vocab for i in range(min(length, longest))]
            sampling = Sampling(
                max_new_tokens=STEPS, num_beams=beams, top_k=30, top_p=0.8, repetition_penalty=2, seed=seed
            )
            jobs.append(Job(prompt, steered(sampling, prompt) if controlled else sampling, model, runner.small))
        rows, pages = sum(job.beams for job in jobs), sum(sum(job.pages_short(STEPS)) for job in jobs)
        if rows > runner.max_rows or pages > runner.page_count:
            continue  # this engine will never see such a batch
        lanes, numbers = iter(range(rows)), iter(range(1, pages + 1))
        for job in jobs:
            job.lanes = [next(lanes) for _ in range(job.beams)]
            job.pages = [[next(numbers) for _ in range(count)] for count in job.pages_short(STEPS)]
            runner.map_pages(job)
        used, *_ = [kv[:, :, :, : (pages + 1) * model.page].zero_() for kv in runner.caches]
        runner.start(jobs)
        for ours, theirs in zip(encode(model, jobs[0].prompt), encode(twin, jobs[0].prompt), strict=True):
            close("prefill", ours, theirs, model)
        for _ in range(STEPS):
            check_step(runner, twin, jobs, used)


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


def encode(model: Backend, x: Tensor) -> tuple[Tensor, Tensor]:
    """The hidden states, and the last layer's keys and values."""
    cells, kv = torch.arange(1, len(x) + 1, dtype=torch.int32, device=x.device), model.new_cache(1, len(x) + 1)
    return model.prefill(x.clone(), [0, len(x)], kv.zero_(), cells), kv


def check_step(runner: Runner, twin: Backend, jobs: list[Job], kv: Tensor) -> None:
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

    def compare(what: str, chosen: Lanes) -> None:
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
    twin.choose(logits, expected, rows, controls)  # from the same logits, or a near-tie could flip
    compare("sampling", expected)
    if not torch.equal(masks[cells], controls.masks[cells]):
        raise RuntimeError("self-check: sampling and its twin kept different tokens")
    if runner.graphs:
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


def same_choices(what: str, ours: Lanes, theirs: Lanes) -> None:
    names = ("status", "step", "token", "seen", "history")
    same = all(torch.equal(getattr(ours, name), getattr(theirs, name)) for name in names)
    if not (same and torch.allclose(ours.score, theirs.score, rtol=1e-3, atol=1e-3)):
        raise RuntimeError(f"self-check: {what} and its twin chose differently")
