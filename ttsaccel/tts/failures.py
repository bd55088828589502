"""Turns whatever a stage raises into an error of ours."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from ttsaccel.errors import Error, SynthesisError


@contextmanager
def stage_errors(stage: str, memory_advice: Callable[[], str]) -> Iterator[None]:
    """`memory_advice` says what would help this model, should the device run out of memory."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # or its tensors would live as long as the error does
        if isinstance(error, torch.OutOfMemoryError):
            cause = f"The device ran out of memory. {memory_advice()}"
        else:
            cause = f"{type(error).__name__}: {error}"
        raise SynthesisError(f"{stage} failed. {cause}") from error
