"""Turns the arguments that upstream accepts into keywords of `IndexTTS.infer`, which is stricter."""

from collections.abc import Sequence
from typing import Any

import torch

from ttsaccel.options import SPECS

OTHER_NAMES = {
    "max_text_tokens_per_sentence": "max_text_tokens_per_segment",  # when 1.5 was released
    "max_new_tokens": "max_mel_tokens",  # in transformers
    "speech_speed": "speed",  # in ComfyUI-IndexTTS2's copy of upstream
}
# Here all segments decode together, and always with a KV cache.
WITHOUT_EFFECT = ("sentences_bucket_max_size", "segments_bucket_max_size", "use_cache")
WHOLE_NUMBERS = ("top_k", "num_beams", "max_mel_tokens", "max_text_tokens_per_segment")  # sliders send floats
DEFAULT_SEGMENT_TOKENS = 120
FEWEST_SEGMENT_TOKENS = 8
LOW_VRAM_SEGMENT_TOKENS = 40  # upstream cuts at 40 characters, which in Chinese are about as many tokens


def within_range(keyword: str, value: float) -> float:
    spec = SPECS[keyword]
    return min(max(float(value), spec.low or 0), spec.high)


def emotion_keywords(
    audio: Any, alpha: float, vector: Sequence[float] | None, use_text: bool, text: str | None, use_random: bool
) -> dict[str, Any]:
    """Upstream takes every source at once. A description wins over a vector, and a vector over a clip."""
    keywords: dict[str, Any]
    if use_text:
        keywords = {"use_emo_text": True, "emo_text": (text or "").strip() or None, "use_random": bool(use_random)}
    elif vector is not None:
        weights = [within_range("emo_vector", weight) for weight in vector]
        keywords = {"emo_vector": weights, "use_random": bool(use_random)}
    elif audio:
        keywords = {"emo_audio_prompt": audio}
    else:
        return {}
    return keywords | {"emo_alpha": within_range("emo_alpha", alpha)}


def generation_keywords(
    given: dict[str, Any], most_codes: int, most_text_tokens: int, low_vram: bool
) -> dict[str, Any]:
    """Upstream's `generation_kwargs` and segment limit, within what the model can take.

    Unless a seed is among them, one is drawn from torch's global generator, so `torch.manual_seed` repeats a take.
    """
    keywords = {name: value for name, value in given.items() if name not in WITHOUT_EFFECT}
    for other_name, name in OTHER_NAMES.items():
        value = keywords.pop(other_name, None)
        if value is not None:
            keywords[name] = value
    if keywords.get("top_k", 0) is None:  # in transformers, None turns the filter off
        keywords["top_k"] = 0
    if keywords.get("top_p", 1) is None:
        keywords["top_p"] = 1
    keywords = {name: value for name, value in keywords.items() if value is not None}
    for name in keywords.keys() & WHOLE_NUMBERS:
        keywords[name] = int(keywords[name])
    if "do_sample" in keywords:
        keywords["do_sample"] = bool(keywords["do_sample"])
    if not keywords.get("typical_sampling"):
        keywords.pop("typical_mass", None)
    if "max_mel_tokens" in keywords:
        keywords["max_mel_tokens"] = min(keywords["max_mel_tokens"], most_codes)
    limit = keywords.pop("max_text_tokens_per_segment", DEFAULT_SEGMENT_TOKENS)
    if low_vram:
        limit = min(limit, LOW_VRAM_SEGMENT_TOKENS)
    if limit != DEFAULT_SEGMENT_TOKENS:  # which leaves the model's own default: on 2.5 it follows the language
        keywords["max_text_tokens_per_segment"] = min(max(limit, FEWEST_SEGMENT_TOKENS), most_text_tokens)
    if "seed" not in keywords:
        keywords["seed"] = int(torch.randint(2**31, (), device="cpu"))
    return keywords
