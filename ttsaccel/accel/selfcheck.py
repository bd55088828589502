"""A few steps of the real model, with the chosen kernels and graphs compared with the twins."""

import torch
from torch import Tensor

from ttsaccel.accel.backends import Backend, TorchBackend
from ttsaccel.accel.job import Job
from ttsaccel.accel.runner import Runner
from ttsaccel.accel.sampling import Sampling
from ttsaccel.kernels import plain
from ttsaccel.kernels.state import Lanes

STEPS = 3
# Relative errors: rounding through a whole model stays well inside these; a wrong kernel gives
# about 1.
TOLERANCES = {torch.float32: 0.01, torch.float16: 0.03, torch.bfloat16: 0.1}


def check(runner: Runner) -> None:
    """Raises on a difference. Borrows the lanes and pages, so no request may be running."""
    model = runner.model
    assert isinstance(model, TorchBackend)
    twin = TorchBackend.__new__(TorchBackend)
    twin.__dict__ |= vars(model) | {"ops": plain}  # the same weights
    length = min(20, len(model.positions) // 2)
    for beams in sorted({1, min(3, runner.max_rows, runner.page_count // 2 or 1)}):
        sampling = Sampling(max_new_tokens=STEPS, num_beams=beams, top_k=30, top_p=0.8, repetition_penalty=2, seed=1)
        for size in (length, 2):  # a tiny cache takes the shorter prompt
            job = Job([(37 * i + 11) % model.vocab for i in range(size)], sampling, model)
            if sum(job.pages_short(STEPS)) <= runner.page_count:
                break
        numbers = iter(range(1, runner.page_count + 1))
        job.lanes = list(range(beams))
        job.pages = [[next(numbers) for _ in range(count)] for count in job.pages_short(STEPS)]
        runner.map_pages(job)
        runner.start([job])
        close("prefill", encode(model, job.prompt), encode(twin, job.prompt), model)
        for _ in range(STEPS):
            check_step(runner, twin, job)
            job.launched += 1


def encode(model: Backend, x: Tensor) -> Tensor:
    cells = torch.arange(len(x), dtype=torch.int32, device=x.device)
    return model.prefill(x.clone(), [0, len(x)], model.new_cache(1, len(x)), cells)


def check_step(runner: Runner, twin: Backend, job: Job) -> None:
    shape = runner.line_up([job])
    rows, before = runner.rows[: shape.rows], runner.lanes.clone()
    expected = before.clone()
    expected_logits = twin.decode(expected, rows, runner.kv, shape)[2]
    logits = runner.step(shape)
    close("logits", logits[: job.beams], expected_logits[: job.beams], twin)
    twin.choose(logits, expected, rows)  # from the same logits, or a near-tie could flip
    same_choices("sampling", runner.lanes, expected)
    if runner.graphs:
        eager = runner.lanes.clone()
        for field, saved in zip(runner.lanes, before, strict=True):
            field.copy_(saved)
        runner.graphs[shape].replay()
        same_choices("the captured step", runner.lanes, eager)


def close(what: str, ours: Tensor, theirs: Tensor, model: Backend) -> None:
    error = float((ours - theirs).norm() / theirs.norm())
    if not error <= TOLERANCES[model.cache_dtype]:
        raise RuntimeError(f"self-check: {what} and its twin differ by {error:.2g}")


def same_choices(what: str, ours: Lanes, theirs: Lanes) -> None:
    names = ("status", "step", "token", "seen", "history")
    same = all(torch.equal(getattr(ours, name), getattr(theirs, name)) for name in names)
    if not (same and torch.allclose(ours.score, theirs.score, rtol=1e-3, atol=1e-3)):
        raise RuntimeError(f"self-check: {what} and its twin chose differently")
