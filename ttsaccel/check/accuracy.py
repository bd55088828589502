"""Each stage beside plain float32 on the CPU, from the same input.

The model under test is recorded first and then closed, so the two are never in memory together.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves, tree_map

from ttsaccel.accel.devices import working_on
from ttsaccel.audio.reader import Clip
from ttsaccel.bench import stages
from ttsaccel.check.plan import PROBE_TEXT, CheckPlan
from ttsaccel.check.report import CheckReport
from ttsaccel.models.family import Family, Features
from ttsaccel.tts.decoding import sampling_of
from ttsaccel.tts.indextts import IndexTTS


class GptErrors(NamedTuple):
    divergence: float  # the mean KL divergence, in nats
    agreement: float  # the least share of positions with the same likeliest code
    logprob_error: float  # the mean for the chosen codes, in nats


GPT_BOUNDS = {
    "float32": GptErrors(0.0001, 0.97, 0.01),
    "float16": GptErrors(0.002, 0.9, 0.05),
    "bfloat16": GptErrors(0.02, 0.8, 0.2),
    "int8": GptErrors(0.02, 0.8, 0.2),
}
# float32's leaves room for the TF32 convolutions of a GPU.
RELATIVE_ERROR_BOUNDS = {"float32": 0.005, "int16": 0.01, "float16": 0.03, "bfloat16": 0.1}


class Decoded(NamedTuple):
    """What the engine's own steps made of a prompt."""

    prompt: Tensor  # [length, width]
    codes: Tensor  # [count]
    hidden_states: Tensor  # [count, width]: what the head saw for each code
    logprobs: Tensor  # [count]


class StageCall(NamedTuple):
    """One call of an audio stage."""

    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    result: Any


@dataclass
class Recording:
    """What the model under test did, on the CPU. A stage that failed has left nothing."""

    precisions: dict[str, str]
    voice: Features = field(default_factory=dict)
    decoded: list[Decoded] = field(default_factory=list)
    calls: dict[str, StageCall] = field(default_factory=dict)


def snapshot(value: Any) -> Any:
    """A copy on the CPU in float32, of every tensor and random generator inside `value`."""

    def copied(leaf: Any) -> Any:
        if isinstance(leaf, torch.Generator):
            return torch.Generator().set_state(leaf.get_state())
        if isinstance(leaf, Tensor):
            dtype = torch.float32 if leaf.is_floating_point() else leaf.dtype
            return leaf.to("cpu", dtype, copy=True)
        return leaf

    return tree_map(copied, value)


def record_gpt(tts: IndexTTS, clip: Clip, plan: CheckPlan) -> list[Decoded]:
    """Decode with the default beams and with one, since the two run different kernels."""
    family = tts.family
    utterance = tts.utterance(PROBE_TEXT, clip, {"seed": 0})
    prompt = utterance.segment_state(0, utterance.script.segments[0]).prompt
    sampling = replace(
        sampling_of(utterance.options),
        max_new_tokens=round(plan.gpt_seconds * family.codes_per_second),
        output_hidden_states=True,
    )
    decoded = []
    for beams in (sampling.num_beams, 1):
        result = family.gpt.engine.submit(prompt, replace(sampling, num_beams=beams)).result()
        codes = torch.tensor(result.tokens)
        decoded.append(Decoded(snapshot(prompt), codes, snapshot(result.hidden_states), torch.tensor(result.logprobs)))
    return decoded


def record_audio(
    tts: IndexTTS, clip: Clip, plan: CheckPlan, report: CheckReport, workaround: str
) -> dict[str, StageCall]:
    """Speak briefly, and keep what each audio stage was given and what it returned."""
    family = tts.family
    calls = {}
    entered = ["gpt"]

    def record(name: str, run: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        entered.append(name)
        given = snapshot((arguments, keywords))
        result = run(*arguments, **keywords)
        calls[name] = StageCall(given[0], given[1], snapshot(result))
        return result

    options = {"seed": 0, "max_mel_tokens": round(plan.audio_seconds * family.codes_per_second)}
    if "flow_steps" in tts.keywords:
        options["flow_steps"] = plan.flow_steps
    with stages.observing(family, record):
        [outcome] = tts.infer_each([{"text": PROBE_TEXT, "voice": clip, **options}])
    if isinstance(outcome, Exception):
        report.fail(stages.LABELS[entered[-1]], "speaking", str(outcome), workaround)
    return calls


def relative_error(ours: Any, exact: Any) -> float:
    """The worst among the tensors inside the two. It is NaN if any is."""
    errors = []
    for mine, theirs in zip(tree_leaves(ours), tree_leaves(exact), strict=True):
        difference = mine.double() - theirs.double()
        errors.append(difference.norm() / theirs.double().norm().clamp_min(1e-30))
    return float(torch.stack(errors).max())


def voice_error(reference: IndexTTS, clip: Clip, recording: Recording) -> float:
    exact = dict(reference.voice(clip).features)
    if reference.model == "2":  # it is made from quantised codes, and any rounding flips some of them
        del exact["content"]
    return relative_error([recording.voice[name] for name in exact], list(exact.values()))


def gpt_errors(reference: Family, decoded: list[Decoded]) -> GptErrors:
    """Force the engine's codes through float32, in one pass with no KV cache.

    The engine gives hidden states and not logits, so both distributions come from the float32 head.
    Its own head is judged by the log-probabilities that it gave the codes.
    """
    decoder = reference.gpt.read_decoder()
    first_position = 1 + (decoder.position_offset or 0)
    exact_states = []
    for prompt, codes, _, _ in decoded:
        fed = codes[:-1]
        embedded = decoder.tokens[fed].float() + decoder.positions[first_position:][: len(fed)].float()
        [states] = reference.gpt.engine.encode([torch.cat([prompt, embedded])])
        exact_states.append(states[-len(codes) :])

    def log_distribution(states: list[Tensor]) -> Tensor:
        logits = F.linear(torch.cat(states), decoder.head.weight.float(), decoder.head.bias.float())
        return logits.double().log_softmax(1)

    exact = log_distribution(exact_states)
    ours = log_distribution([each.hidden_states for each in decoded])
    chosen = torch.cat([each.codes for each in decoded])
    logprobs = torch.cat([each.logprobs for each in decoded])
    kl = (exact.exp() * (exact - ours)).sum(1)
    agrees = ours.argmax(1) == exact.argmax(1)
    exact_logprobs = exact.gather(1, chosen[:, None])[:, 0]
    return GptErrors(
        divergence=float(kl.mean()),
        agreement=float(agrees.double().mean()),
        logprob_error=float((exact_logprobs - logprobs).abs().mean()),
    )


def audio_error(reference: Family, name: str, call: StageCall) -> float:
    run = stages.entry_point(stages.audio_stages(reference)[name])
    return relative_error(call.result, run(*call.arguments, **call.keywords))


def compare(reference: IndexTTS, clip: Clip, recording: Recording, report: CheckReport, workaround: str) -> None:
    """Give a verdict on each stage that was recorded.

    Args:
        reference: The same model with `accel=False`, in float32 on the CPU.
        clip: The voice that the recording had.
        recording: From the model under test.
        report: Takes the verdicts.
        workaround: For a stage that strays.
    """

    def judge_error(stage: str, error: float) -> None:
        precision = recording.precisions[stage]
        subject = f"relative error, {precision} against float32"
        report.judge(stages.LABELS[stage], subject, error, RELATIVE_ERROR_BOUNDS[precision], workaround, form=".3%")

    with working_on(reference.device):
        if recording.voice:
            judge_error("voice", voice_error(reference, clip, recording))
        if recording.decoded:
            found = gpt_errors(reference.family, recording.decoded)
            bounds = GPT_BOUNDS[recording.precisions["gpt"]]
            sides = f"{recording.precisions['gpt']} against float32"
            report.judge("GPT", f"KL divergence, {sides}", found.divergence, bounds.divergence, workaround, form=".2g")
            subject = f"top-1 agreement, {sides}"
            report.judge("GPT", subject, found.agreement, bounds.agreement, workaround, form=".1%", least=True)
            subject = f"log-probability error, {sides}"
            report.judge("GPT", subject, found.logprob_error, bounds.logprob_error, workaround, form=".2g")
        for name, call in recording.calls.items():
            judge_error(name, audio_error(reference.family, name, call))
