"""The keywords of transformers' `generate`: each becomes part of a `Sampling`, or is refused by name."""

from collections.abc import Mapping
from math import inf
from typing import Any

import torch

from ttsaccel.accel import Sampling
from ttsaccel.accel.sampling import biases, token_ids
from ttsaccel.errors import InputError
from ttsaccel.util import checks, typical

# transformers' defaults
DEFAULT_NEW_TOKENS = 20
DEFAULT_TOP_K = 50

FILTERS = ("temperature", "top_k", "top_p", "typical_p")  # these apply only when sampling
HONOURED = {
    *FILTERS,
    *"""input_ids inputs_embeds attention_mask bos_token_id eos_token_id pad_token_id max_length max_new_tokens
    min_length min_new_tokens do_sample num_beams length_penalty num_return_sequences repetition_penalty
    bad_words_ids sequence_bias suppress_tokens logits_processor return_dict_in_generate streamer use_cache""".split(),
    "typical_sampling",  # these two are IndexTTS's own
    "typical_mass",
}
# Arguments of `generate` that are not fields of `GenerationConfig`. They are known, so not taken for typos.
ARGUMENTS = """stopping_criteria prefix_allowed_tokens_fn assistant_model synced_gpus custom_generate tokenizer
negative_prompt_ids negative_prompt_attention_mask cache past_key_values position_ids token_type_ids""".split()
OUTPUTS = ("output_scores", "output_logits", "output_attentions", "output_hidden_states")
OFF_AT_ONE = ("num_beam_groups", "encoder_repetition_penalty", "guidance_scale")


def resolve(defaults: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Merge a call's settings: its keywords override its `generation_config`, which overrides the model's.

    Args:
        defaults: The model's `generation_config`, or None.
        given: The call's keywords. A value of None turns a setting off.

    Returns:
        The settings that have a value, by name.

    Raises:
        InputError: A keyword is unknown, or a config is not a `GenerationConfig`.
    """
    from transformers import GenerationConfig

    given = dict(given)
    call_config = given.pop("generation_config", None)
    fields = {name for name in vars(GenerationConfig()) if not name.startswith("_")}
    fields.discard("transformers_version")
    checks.known_keywords(given, sorted({*HONOURED, *ARGUMENTS, *fields}))

    settings: dict[str, Any] = {"top_k": DEFAULT_TOP_K}
    for config in (defaults, call_config):
        if config is None:
            continue
        if not hasattr(config, "to_diff_dict"):
            raise InputError(f"generation_config must be a GenerationConfig, not {type(config).__name__}.")
        settings |= {name: getattr(config, name) for name in config.to_diff_dict() if name in fields}
    settings |= given
    return {name: value for name, value in settings.items() if value is not None}


def is_off(name: str, value: Any) -> bool:
    """Whether this value turns the setting off in transformers."""
    if isinstance(value, list | tuple):
        return not value
    if name.endswith("_id"):  # 0 is a token like any other
        return False
    off_value = 1 if name in OFF_AT_ONE else 0
    return isinstance(value, int | float) and value == off_value


def refuse_unsupported(settings: Mapping[str, Any]) -> None:
    """Raise `InputError` for a setting that the engine lacks, unless it has no effect in transformers either."""
    without_effect: set[str] = set()
    if not settings.get("return_dict_in_generate"):
        without_effect.update(OUTPUTS)
    if settings.get("num_beams", 1) == 1:
        without_effect.add("early_stopping")
    for name, value in settings.items():
        if name in HONOURED or name in without_effect:
            continue
        if not is_off(name, value):
            raise InputError(
                f"The accelerated generate cannot honour {name}. Leave it out of the call and of the model's "
                "generation_config, or call ttsaccel.restore(model) first."
            )


def stop_ids(settings: Mapping[str, Any]) -> tuple[int, ...]:
    return token_ids("eos_token_id", settings.get("eos_token_id", ()), True)


def pad_id(settings: Mapping[str, Any]) -> int:
    """The id that fills a finished row: `pad_token_id`, else the first stop id, else 0."""
    stops = stop_ids(settings)
    default = stops[0] if stops else 0
    pad = settings.get("pad_token_id", default)
    if isinstance(pad, torch.Tensor):
        pad = pad.item()
    checks.number("pad_token_id", pad, -(2**63), whole=True)
    return pad


def processor_mass(processors: Any, beams: int) -> float | None:
    """The mass of a `TypicalLogitsWarper`, with which IndexTTS and Tortoise ask for typical sampling."""
    tokens_to_keep = min(beams, 2)
    for index, processor in enumerate(processors):
        name = type(processor).__name__
        if index > 0 or name != "TypicalLogitsWarper":
            raise InputError(f"logits_processor may hold one TypicalLogitsWarper and no more, so not this {name}.")
        if processor.min_tokens_to_keep != tokens_to_keep or processor.filter_value != -inf:
            raise InputError(f"logits_processor: the {name} must keep {tokens_to_keep} at least, and filter with -inf.")
    return processors[0].mass if processors else None


def typical_mass(settings: Mapping[str, Any], beams: int) -> float | None:
    """The mass of typical sampling, whether a processor or IndexTTS's keywords ask for it."""
    from_processor = processor_mass(settings.get("logits_processor", ()), beams)
    from_keywords = typical.mass_of(settings)
    if from_keywords < 1:
        if from_processor:
            raise InputError("Give typical_sampling or a TypicalLogitsWarper, not both.")
        return from_keywords
    return from_processor or None


def sampling(settings: Mapping[str, Any], prompt_length: int, vocab_size: int) -> Sampling:
    """Translate transformers' settings into the engine's.

    Args:
        settings: The result of `resolve`.
        prompt_length: The width of the batch, padding included.
        vocab_size: The number of token ids. Stop ids and suppressed ids past it are dropped,
            since a small model's config may name GPT-2's.

    Returns:
        A `Sampling` that has no seed yet.

    Raises:
        InputError: A value is out of range, or two settings conflict.
    """
    for name, minimum in {"max_length": 1, "min_length": 0, "num_beams": 1, "num_return_sequences": 1}.items():
        checks.number(name, settings.get(name, 1), minimum, whole=True)
    max_length = settings.get("max_length", prompt_length + DEFAULT_NEW_TOKENS)
    room = max_length - prompt_length
    if room < 1 and "max_new_tokens" not in settings:
        raise InputError(
            f"max_length={max_length} leaves no room after a prompt of {prompt_length}. Set max_new_tokens."
        )

    do_sample = settings.get("do_sample", False)
    beams = settings.get("num_beams", 1)
    applicable = ["repetition_penalty", "bad_words_ids", "sequence_bias"]
    if do_sample:
        applicable += FILTERS
    if beams > 1:
        applicable += ["length_penalty", "num_return_sequences"]
    elif not do_sample and settings.get("num_return_sequences", 1) > 1:
        raise InputError("num_return_sequences above 1 needs do_sample=True or num_beams above 1.")
    fields = {name: settings[name] for name in applicable if name in settings}

    fields["eos_token_id"] = [token for token in stop_ids(settings) if token < vocab_size]
    suppressed = token_ids("suppress_tokens", settings.get("suppress_tokens", ()))
    bans = {(token,): -inf for token in suppressed if token < vocab_size}
    if bans:  # as biases, because bad words spare a stop token
        given_biases = dict(biases(fields.get("sequence_bias", ())))
        fields["sequence_bias"] = given_biases | bans
    mass = typical_mass(settings, beams)
    if mass is not None:
        fields["typical_mass"] = mass

    max_new_tokens = settings.get("max_new_tokens", room)
    checks.number("max_new_tokens", max_new_tokens, 1, whole=True)
    short_of_min_length = max(0, settings.get("min_length", 0) - prompt_length)
    min_new_tokens = settings.get("min_new_tokens", short_of_min_length)
    checks.number("min_new_tokens", min_new_tokens, 0, whole=True)
    return Sampling(
        max_new_tokens=max_new_tokens,
        min_new_tokens=min(min_new_tokens, max_new_tokens),
        do_sample=do_sample,
        num_beams=beams,
        **fields,
    )


def seeds(sampling: Sampling, count: int) -> list[int]:
    """Draw seeds from torch's generator, so that `torch.manual_seed` repeats a run."""
    if sampling.greedy:  # like transformers, leave the generator untouched
        return [0] * count
    return torch.randint(2**62, (count,), device="cpu").tolist()
