"""Warnings about one request. Python's own cannot be told apart by thread."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

MOST_REMEMBERED = 1000

_collected: ContextVar[list[str] | None] = ContextVar("request_warnings", default=None)
_shown: dict[Any, Any] = {}


def warn(message: str) -> None:
    """Add a warning to the list that `collect` was given, or show it if nothing is collecting."""
    collected = _collected.get()
    if collected is None:
        show(message)
    elif message not in collected:
        collected.append(message)


def show(message: str) -> None:
    """Issue a Python warning, once for each distinct message."""
    if len(_shown) > MOST_REMEMBERED:  # messages quote users' text, and a server would remember every one
        _shown.clear()
    warnings.warn_explicit(message, UserWarning, "ttsaccel", 0, "ttsaccel", _shown)


@contextmanager
def collect(into: list[str]) -> Iterator[None]:
    """Gather the warnings of the block in `into`, and show none. Other threads are not affected."""
    token = _collected.set(into)
    try:
        yield
    finally:
        _collected.reset(token)
