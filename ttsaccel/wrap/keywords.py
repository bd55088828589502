"""The keywords of transformers' `generate`: each becomes part of a `Sampling`, or is refused by name."""

from collections.abc import Mapping
from math import inf
from typing import Any

import torch

from ttsaccel.accel import Sampling
from ttsaccel.accel.sampling import biases, token_ids
from ttsaccel.errors import InputError
from ttsaccel.util import checks, typical

NEW_TOKENS, TOP_K = 20, 50  # transformers' defaults
FILTERS = ("temperature", "top_k", "top_p", "typical_p")  # these apply only when sampling
HONOURED = {
    *FILTERS,
    *"""input_ids inputs_embeds attention_mask bos_token_id eos_token_id pad_token_id max_length max_new_tokens
    min_length min_new_tokens do_sample num_beams length_penalty num_return_sequences repetition_penalty
    bad_words_ids sequence_bias suppress_tokens logits_processor return_dict_in_generate streamer use_cache""".split(),
    "typical_sampling",  # these two are IndexTTS's own
    "typical_mass",
}
ARGUMENTS = """stopping_criteria prefix_allowed_tokens_fn assistant_model synced_gpus custom_generate tokenizer
negative_prompt_ids negative_prompt_attention_mask cache past_key_values position_ids token_type_ids""".split()
OUTPUTS = ("output_scores", "output_logits", "output_attentions", "output_hidden_states")
OFF_AT_ONE = ("num_beam_groups", "encoder_repetition_penalty", "guidance_scale")


def resolve(defaults: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """The model's `generation_config`, under the call's, under the call's keywords. None turns one off."""
    from transformers import GenerationConfig

    given = dict(given)
    configs = [config for config in (defaults, given.pop("generation_config", None)) if config is not None]
    fields = {name for name in vars(GenerationConfig()) if name[0] != "_"} - {"transformers_version"}
    checks.known_keywords(given, sorted({*HONOURED, *ARGUMENTS, *fields}))
    settings: dict[str, Any] = {"top_k": TOP_K}
    for config in configs:
        if not hasattr(config, "to_diff_dict"):
            raise InputError(f"generation_config must be a GenerationConfig, not {type(config).__name__}.")
        settings |= {name: getattr(config, name) for name in config.to_diff_dict() if name in fields}
    return {name: value for name, value in (settings | given).items() if value is not None}


def refuse_the_rest(settings: Mapping[str, Any]) -> None:
    """All that the engine lacks, unless it would have no effect in transformers either."""
    idle = set() if settings.get("return_dict_in_generate") else set(OUTPUTS)
    if settings.get("num_beams", 1) == 1:
        idle.add("early_stopping")
    for name, value in settings.items():
        if name in HONOURED or name in idle:
            continue
        if isinstance(value, list | tuple):
            off = not value
        else:
            off = isinstance(value, int | float) and value == (name in OFF_AT_ONE) and not name.endswith("_id")
        if not off:
            raise InputError(
                f"The accelerated generate cannot honour {name}. Leave it out of the call and of the model's "
                "generation_config, or call ttsaccel.restore(model) first."
            )


def stop_ids(settings: Mapping[str, Any]) -> tuple[int, ...]:
    return token_ids("eos_token_id", settings.get("eos_token_id", ()), True)


def typical_mass(processors: Any, beams: int) -> float | None:
    """IndexTTS and Tortoise ask for typical sampling with a processor of their own."""
    for index, processor in enumerate(processors):
        name = type(processor).__name__
        if index or name != "TypicalLogitsWarper":
            raise InputError(f"logits_processor may hold one TypicalLogitsWarper and no more, so not this {name}.")
        if (processor.min_tokens_to_keep, processor.filter_value) != (min(beams, 2), -inf):
            raise InputError(f"logits_processor: the {name} must keep {min(beams, 2)} at least, and filter with -inf.")
    return processors[0].mass if processors else None


def sampling(settings: Mapping[str, Any], length: int, vocab: int) -> Sampling:
    """For a batch `length` wide, padding included. It has no seed yet."""
    for name in ("max_length", "min_length", "num_beams", "num_return_sequences"):
        checks.number(name, settings.get(name, 1), int(name != "min_length"), whole=True)
    most = settings.get("max_length", length + NEW_TOKENS) - length
    if most < 1 and "max_new_tokens" not in settings:
        raise InputError(f"max_length={length + most} leaves no room after a prompt of {length}. Set max_new_tokens.")
    sampled, beams = settings.get("do_sample", False), settings.get("num_beams", 1)
    names = ["repetition_penalty", "bad_words_ids", "sequence_bias", *(FILTERS if sampled else ())]
    if beams > 1:
        names += ["length_penalty", "num_return_sequences"]
    elif not sampled and settings.get("num_return_sequences", 1) > 1:
        raise InputError("num_return_sequences above 1 needs do_sample=True or num_beams above 1.")
    fields = {name: settings[name] for name in names if name in settings}

    fields["eos_token_id"] = [each for each in stop_ids(settings) if each < vocab]  # a small model may name GPT-2's
    if suppressed := [
        each for each in token_ids("suppress_tokens", settings.get("suppress_tokens", ())) if each < vocab
    ]:
        given = biases(fields.get("sequence_bias", ()))  # not as bad words, which spare a stop token
        fields["sequence_bias"] = dict(given) | {(each,): -inf for each in suppressed}
    if mass := typical_mass(settings.get("logits_processor", ()), beams):
        fields["typical_mass"] = mass
    asked_mass = typical.mass_of(settings)
    if asked_mass < 1:
        if mass:
            raise InputError("Give typical_sampling or a TypicalLogitsWarper, not both.")
        fields["typical_mass"] = asked_mass
    most = settings.get("max_new_tokens", most)
    checks.number("max_new_tokens", most, 1, whole=True)
    fewest = settings.get("min_new_tokens", max(0, settings.get("min_length", 0) - length))
    checks.number("min_new_tokens", fewest, 0, whole=True)
    return Sampling(max_new_tokens=most, min_new_tokens=min(fewest, most), do_sample=sampled, num_beams=beams, **fields)


def seeds(sampling: Sampling, count: int) -> list[int]:
    """From torch's generator, so that `torch.manual_seed` repeats a run. Like transformers, greedy draws none."""
    return [0] * count if sampling.greedy else torch.randint(2**62, (count,), device="cpu").tolist()
