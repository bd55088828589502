"""Puts the engine inside a model object that another package made, and takes it out again."""

from typing import Any, TypeVar

from ttsaccel.util import checks
from ttsaccel.wrap.patch import Patch
from ttsaccel.wrap.structure import locate

__all__ = ["accelerate", "restore"]

Model = TypeVar("Model")


def accelerate(model: Model, *, precision: str | None = None, **options: Any) -> Model:
    """Replace the `generate` of the GPT in `model` with the engine.

    Args:
        model: IndexTTS's, XTTS's or Tortoise's own object or its GPT, or a `GPT2LMHeadModel`.
        precision: As for `Engine`. Defaults to the model's own dtype.
        **options: The engine's `backend`, `graphs`, `max_rows` and `cache_bytes`.

    Returns:
        `model`, changed in place.

    Raises:
        InputError: An option is unknown or invalid, or the model is not a GPT-2 that the engine can run.
        UnavailableError: The chosen backend cannot run here.
    """
    checks.known_keywords(options, ["precision", "backend", "graphs", "max_rows", "cache_bytes"])
    owner, gpt = locate(model)
    Patch(gpt, precision, options).apply(owner)
    return model


def restore(model: Model) -> Model:
    """Undo `accelerate`. A model that is not accelerated is left as it is.

    Args:
        model: Anything that `accelerate` takes.

    Returns:
        `model`, changed in place.

    Raises:
        InputError: There is no GPT in `model`.
    """
    _, gpt = locate(model)
    patch = Patch.on(gpt)
    if patch is not None:
        patch.undo()
    return model
