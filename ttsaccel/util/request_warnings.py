"""Warnings about one request. Python's own cannot be told apart by thread."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)
_shown: dict[Any, Any] = {}


def warn(message: str) -> None:
    """Goes to whoever is collecting, or else is shown."""
    if (collected := _collected.get()) is None:
        show(message)
    elif message not in collected:
        collected.append(message)


def show(message: str) -> None:
    if len(_shown) > 1000:  # messages quote users' text, and a server would remember every one
        _shown.clear()
    warnings.warn_explicit(message, UserWarning, "ttsaccel", 0, "ttsaccel", _shown)


@contextmanager
def collect(into: list[str]) -> Iterator[None]:
    token = _collected.set(into)
    try:
        yield
    finally:
        _collected.reset(token)
