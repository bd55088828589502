"""The keywords that upstream passes on to `transformers.generate`. `infer` lacks them, so transformers decodes."""

import functools
import warnings
import weakref
from contextvars import ContextVar
from typing import Any

from torch import Tensor

from ttsaccel.accel import Sampling
from ttsaccel.errors import FallbackWarning
from ttsaccel.models.baseline import Baseline
from ttsaccel.tts.indextts import Progress
from ttsaccel.tts.reloading import ReloadingModel
from ttsaccel.tts.speech import Speech

PASSED_ON = {  # each with the value that turns it off
    "no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "min_p": 0,
    "typical_p": 1,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "bad_words_ids": [],
    "sequence_bias": [],
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
    "exponential_decay_length_penalty": None,
    "early_stopping": False,
    "renormalize_logits": False,
    "remove_invalid_values": False,
}

_of_this_call: ContextVar[dict[str, Any] | None] = ContextVar("generate_keywords", default=None)


def split(keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the keywords for `infer`, and those for transformers that are turned on."""
    own = {name: value for name, value in keywords.items() if name not in PASSED_ON}
    passed_on = {name: value for name, value in keywords.items() if name in PASSED_ON and value != PASSED_ON[name]}
    return own, passed_on


def infer(model: ReloadingModel, text: str, voice: Any, progress: Progress | None, keywords: dict[str, Any]) -> Speech:
    """As `IndexTTS.infer`, with the keywords of `PASSED_ON` too."""
    own, passed_on = split(keywords)
    if passed_on:
        use_transformers(model, f"Only transformers honours {', '.join(passed_on)}.")
    token = _of_this_call.set(passed_on)
    try:
        return model.load().infer(text, voice, progress=progress, **own)
    finally:
        _of_this_call.reset(token)


def use_transformers(model: ReloadingModel, reason: str) -> None:
    """Reload the model with `accel=False`, for good: programs repeat their keywords, and a load takes long."""
    if model.settings.get("accel", True):
        warnings.warn(FallbackWarning("its engine", reason), stacklevel=6)
        model.unload()
        model.settings["accel"] = False
        model.settings.pop("backend", None)  # these three are the engine's
        model.settings.pop("cache_bytes", None)
        if model.settings.get("precision") == "int8":
            del model.settings["precision"]
    baseline: Any = model.load().family.gpt.engine
    # By a proxy: with a cycle, a model that is dropped would keep its memory until the next collection.
    baseline.generate = functools.partial(generate_with_keywords, weakref.proxy(baseline))


def generate_with_keywords(baseline: Any, prompts: Tensor, sampling: Sampling, **options: Any) -> list[list[int]]:
    passed_on = _of_this_call.get() or {}
    return Baseline.generate(baseline, prompts, sampling, **options, **passed_on)
