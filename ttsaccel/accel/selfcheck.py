"""A few steps of the real model, with the chosen kernels and graphs compared with the reference implementation."""

import copy
from dataclasses import replace
from itertools import accumulate
from itertools import count as count_from

import torch
from torch import Tensor

from ttsaccel.accel.backends import Backend, TorchBackend
from ttsaccel.accel.devices import working_on
from ttsaccel.accel.model_runner import ModelRunner
from ttsaccel.accel.sampling import Sampling
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.kernels import reference
from ttsaccel.kernels.state import SequenceState

Batch = list[tuple[int, int, bool]]

STEPS = 3
# Batches of (beams, prompt length, controls) that between them reach each kind of kernel.
BATCHES: list[Batch] = [
    [(1, 150, False)],
    [(3, 150, False)],
    [(1, 2 + i, False) for i in range(17)],
    [(1, 70, False)] * 5,  # attention in 4 splits; the batches above take 8 and 1
    [(3, 20, False)] * 4,  # the widest split products
    [(3, 70, False)] * 6,  # beam attention in 4 splits
    [(3, 70, False)] * 11,  # and in 1
    [(1, 600, False)],  # each split reads several blocks, and torch takes a wider graph
    [(1, 9, True)],
    [(2, 9, True), (3, 5, False)],
]
# Relative errors. Rounding through a whole model stays well inside these.
TOLERANCES = {torch.float32: 0.01, torch.float16: 0.03, torch.bfloat16: 0.1}


def check(runner: ModelRunner, batches: list[Batch] | None = None) -> None:
    """Compare a runner's kernels and graphs with the reference implementation, on any backend.

    It borrows the sequences and pages, so no request may be running.

    Args:
        runner: The runner of an idle engine.
        batches: Defaults to `BATCHES`.

    Raises:
        RuntimeError: A result differs. The message names which.
    """
    model = runner.model
    baseline = reference_backend(model)
    longest = max(1, min(longest_prompt(model, STEPS), runner.page_count * model.page // 2))
    shortened = []
    for batch in BATCHES if batches is None else batches:
        shortened.append(tuple((beams, min(length, longest), controlled) for beams, length, controlled in batch))
    with working_on(runner.device):
        for distinct in dict.fromkeys(shortened):  # a short context makes some alike
            check_batch(runner, baseline, distinct)


def longest_prompt(model: Backend, steps: int) -> int:
    """The most token ids that leave room for that many steps."""
    return min(model.context, len(model.positions)) - steps - (model.position_offset or 0)


def made_up_prompt(model: Backend, length: int, seed: int) -> list[int]:
    """No two seeds' prompts are alike, or reading a neighbour's would go unseen."""
    return [(37 * i + 5 * seed + 11) % model.vocab for i in range(length)]


def start_alone(runner: ModelRunner, groups: list[SequenceGroup], steps: int) -> Tensor:
    """Prefill groups without a scheduler, in the first sequences and in blank pages for that many steps.

    Returns:
        The part of the KV cache that they use.
    """
    sequence_ids = count_from(0)
    pages = count_from(1)
    for group in groups:
        group.sequence_ids = [next(sequence_ids) for _ in range(group.beams)]
        group.pages = [[next(pages) for _ in range(count)] for count in group.pages_short(steps)]
        runner.map_pages(group)
    used_slots = next(pages) * runner.model.page
    assert used_slots <= runner.kv.shape[3]
    for kv in runner.caches:
        kv[:, :, :, :used_slots].zero_()
    runner.start(groups)
    return runner.kv[:, :, :, :used_slots]


def reference_backend(model: Backend) -> Backend:
    """The same weights, run by torch.

    Only Numba's own kernels can read its packed weights. So there the transformer is compared with
    itself: prompts packed with each alone, and decoding with prefill.
    """
    if not isinstance(model, TorchBackend):
        return copy.copy(model)
    baseline = TorchBackend.__new__(TorchBackend)
    baseline.__dict__ |= vars(model) | {"ops": reference}
    return baseline


def check_batch(runner: ModelRunner, baseline: Backend, batch: tuple[tuple[int, int, bool], ...]) -> None:
    model = runner.model
    if sum(beams for beams, _, _ in batch) > runner.max_rows:
        return  # this engine will never see such a batch
    groups = []
    for seed, (beams, length, controlled) in enumerate(batch):
        prompt = made_up_prompt(model, length, seed)
        sampling = Sampling(max_new_tokens=STEPS, num_beams=beams, top_k=30, top_p=0.8, repetition_penalty=2, seed=seed)
        if controlled:
            sampling = with_controls(sampling, prompt)
        groups.append(SequenceGroup(prompt, sampling, model, runner.draft_model))
    pages = sum(sum(group.pages_short(STEPS)) for group in groups)
    if pages > runner.page_count:
        return
    used = start_alone(runner, groups, STEPS)
    last_states = check_prefill(model, baseline, [group.prompt for group in groups])
    for _ in range(STEPS):
        check_step(runner, baseline, groups, used)
    first_states = torch.cat([runner.hidden_states(group, [0]) for group in groups])
    close("the first step after prefill", first_states, last_states, model)


def check_prefill(model: Backend, baseline: Backend, prompts: list[Tensor]) -> Tensor:
    """Compares the prompts packed with each alone. Returns their last hidden states, [prompts, width]."""
    hidden, kv = encode(model, prompts)
    states, caches = zip(*(encode(baseline, [prompt]) for prompt in prompts), strict=True)
    close("prefill", hidden, torch.cat(states), model)
    close("prefill", kv, torch.cat(caches, 3), model)
    return torch.stack([state[-1] for state in states])


def with_controls(sampling: Sampling, prompt: list[int]) -> Sampling:
    """Add controls that take effect whatever the model: the bias makes the prompt's own ids the likely ones."""
    ids = prompt * 4
    return replace(
        sampling,
        sequence_bias={token: 40 + rank for rank, token in enumerate(prompt)},
        bad_words_ids=[[token, token] for token in prompt],
        eos_token_id=ids[:2],
        stop_sequences=[[token, ids[2]] for token in prompt],
        min_new_tokens=STEPS - 1,
        presence_penalty=0.5,
        frequency_penalty=0.25,
        typical_mass=0.95,
        typical_p=0.9,
        top_p_decay=0.8,
        top_p_min=0.6,
        top_p_reset_id=ids[3],
        temperature=4,
        diversity_rate=0.3 if sampling.num_beams > 1 else 0.0,
        output_masks=True,
    )


def encode(model: Backend, prompts: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The packed prompts' hidden states, and the last layer's keys and values."""
    x = torch.cat(prompts)
    bounds = [0, *accumulate(map(len, prompts))]
    slots = torch.arange(1, len(x) + 1, dtype=torch.int32, device=x.device)  # slot 0 is for padding
    kv = model.new_cache(1, len(x) + 1).zero_()
    return model.prefill(x, bounds, kv, slots), kv[:, :, :, 1:]


def check_step(runner: ModelRunner, baseline: Backend, groups: list[SequenceGroup], kv: Tensor) -> None:
    """The reference, the kernels and the graph each start from the same state, with the new slots blank."""
    shape = runner.line_up(groups)
    count = sum(group.beams for group in groups)
    rows = runner.rows[: shape.rows]
    before = runner.sequences.clone()
    expected = before.clone()
    slots, _, expected_logits = baseline.decode(expected, rows, runner.kv, shape)
    slots = slots[slots > 0]
    expected_kv = kv[:, :, :, slots]
    masks = runner.controls.masks[: kv.shape[3]].zero_()
    fed = runner.controls.fed[: kv.shape[3]]
    controls = runner.controls._replace(masks=masks.clone(), fed=fed.clone())

    def rewind() -> None:
        kv[:, :, :, slots] = 0
        masks[slots] = 0
        for field, saved in zip(runner.sequences, before, strict=True):
            field.copy_(saved)

    def compare(what: str, chosen: SequenceState) -> None:
        close(f"the cache after {what}", kv[:, :, :, slots], expected_kv, baseline)
        same_choices(what, runner.sequences, chosen)

    drafted = None
    if runner.draft:
        rewind()
        runner.step(shape)
        close("the cache after drafting", kv[:, :, :, slots], expected_kv, baseline)
        drafted = runner.sequences.clone()
    rewind()
    logits = runner.single_step(shape)
    close("logits", logits[:count], expected_logits[:count], baseline)
    # From the same logits, or a near-tie could flip.
    candidates = reference.sample_candidates(logits, expected, rows, controls)
    reference.beam_step(candidates, expected, rows)
    compare("sampling", expected)
    if not torch.equal(masks[slots], controls.masks[slots]):
        raise RuntimeError("self-check: sampling and the reference kept different tokens")
    if shape in runner.graphs:
        eager = drafted or runner.sequences.clone()
        rewind()
        runner.graphs[shape].replay()
        compare("the captured step", eager)
    for group in groups:
        group.launched += 1


def close(what: str, ours: Tensor, theirs: Tensor, model: Backend) -> None:
    error = float((ours.float() - theirs.float()).norm() / theirs.float().norm().clamp_min(1e-30))
    if not error <= TOLERANCES[model.cache_dtype]:
        raise RuntimeError(f"self-check: {what} and the reference differ by {error:.2g}")


def same_choices(what: str, ours: SequenceState, theirs: SequenceState) -> None:
    names = ("status", "step", "token", "seen", "slot_table")
    same = all(torch.equal(getattr(ours, name), getattr(theirs, name)) for name in names)
    if not (same and torch.allclose(ours.score, theirs.score, rtol=1e-3, atol=1e-3)):
        raise RuntimeError(f"self-check: {what} and the reference chose differently")
