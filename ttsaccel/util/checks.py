"""Checks on settings, worded alike wherever a setting is taken."""

import difflib
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from ttsaccel.errors import InputError


def number(name: str, value: Any, low: float, high: float = math.inf, whole: bool = False) -> None:
    kind, noun = (Integral, "a whole number") if whole else (Real, "a number")
    right_kind = isinstance(value, kind) and not isinstance(value, bool)
    if right_kind and low <= value <= high and value != math.inf:
        return
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    raise InputError(f"{name} must be {noun} {span}, not {value!r}.")


def flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def known_keywords(given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
            raise InputError(f"Unknown keyword {name!r}. {hint}")
