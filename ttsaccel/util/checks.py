"""Checks on settings, worded alike wherever a setting is taken.

Each raises an `InputError` whose `param` is the setting's name. Where `name` is a longer phrase for the message,
the caller gives `param` separately.
"""

import difflib
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from ttsaccel.errors import InputError


def number(
    name: str, value: Any, low: float, high: float = math.inf, whole: bool = False, *, param: str | None = None
) -> None:
    """Require a finite number within a range. A bool is not a number.

    Args:
        name: What the message calls the value.
        value: The value that was given.
        low: The smallest value allowed.
        high: The largest value allowed.
        whole: Whether it must be an integer.
        param: The keyword at fault, if that is not `name`.

    Raises:
        InputError: It is not such a number.
    """
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if is_number and low <= value <= high and value != math.inf:
        return
    noun = "a whole number" if whole else "a number"
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    raise InputError(f"{name} must be {noun} {span}, not {value!r}.", param=param or name)


def flag(name: str, value: Any) -> None:
    """Raise an `InputError` that names `name`, unless the value is True or False."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be True or False, not {value!r}.", param=name)


def text(name: str, value: Any) -> None:
    """Raise an `InputError` that names `name`, unless the value is a string that is not blank."""
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{name} must be some text, not {value!r:.80}.", param=name)


def one_of(name: str, value: Any, choices: Collection[str], *, param: str | None = None) -> None:
    """Require one of some strings.

    Args:
        name: What the message calls the value.
        value: The value that was given.
        choices: The strings allowed.
        param: The keyword at fault, if that is not `name`.

    Raises:
        InputError: It is none of them.
    """
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r:.80}.", param=param or name)


def known_keywords(given: Collection[str], known: Collection[str]) -> None:
    """Require every keyword to be known.

    Args:
        given: The keywords of a call.
        known: The keywords that it takes.

    Raises:
        InputError: One is unknown. The message suggests the closest.
    """
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
            raise InputError(f"Unknown keyword {name!r}. {hint}", param=name)
