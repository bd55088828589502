"""Turns whatever a stage raises into an error of ours."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ttsaccel.errors import Error, SynthesisError

NO_MEMORY = "The device ran out of memory. Lower cache_bytes or max_text_tokens_per_segment, or use precision='int8'."


@contextmanager
def failures_named(stage: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # or its tensors would live as long as the error does
        cause = NO_MEMORY if isinstance(error, torch.OutOfMemoryError) else f"{type(error).__name__}: {error}"
        raise SynthesisError(f"{stage} failed. {cause}") from error
