"""Puts the engine inside a model object that another package made, and takes it out again."""

from typing import Any, TypeVar

from ttsaccel.util import checks
from ttsaccel.wrap.patch import Patch
from ttsaccel.wrap.structure import locate

__all__ = ["accelerate", "restore"]

Model = TypeVar("Model")


def accelerate(model: Model, *, precision: str | None = None, **options: Any) -> Model:
    """Replaces the `generate` of the GPT in `model` with the engine, and returns `model`.

    model: IndexTTS's, XTTS's or Tortoise's own object or its GPT, or a `GPT2LMHeadModel`.
    precision: as for `Engine`; by default the model's own dtype.
    options: the engine's `backend`, `graphs`, `max_rows` and `cache_bytes`.
    """
    checks.known_keywords(options, ["precision", "backend", "graphs", "max_rows", "cache_bytes"])
    owner, gpt = locate(model)
    Patch(gpt, precision, options).apply(owner)
    return model


def restore(model: Model) -> Model:
    """Undoes `accelerate`, and returns `model`. One that is not accelerated is left as it is."""
    if patch := Patch.on(locate(model)[1]):
        patch.undo()
    return model
