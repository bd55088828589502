"""A model's YAML and JSON settings, with errors that name the file and the key."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ttsaccel.errors import MissingError
from ttsaccel.models.checkpoint import REMEDY, check_file

REQUIRED = object()


def read_settings(path: Path, remedy: str = REMEDY) -> Any:
    """Parse a JSON or YAML file. If it is damaged, raise a `MissingError` that ends with `remedy`."""
    data = path.read_bytes()  # from bytes, both parsers follow a byte-order mark
    try:
        if path.suffix == ".json":
            return json.loads(data)
        return yaml.safe_load(data)
    except (ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise MissingError(f"{path} is damaged, or not UTF-8 ({cause}). {remedy}") from error


def dotted(section: str, name: str) -> str:
    """Return the key of a setting. The top level's section is the empty string."""
    return f"{section}.{name}" if section else name


class Config:
    """One settings file.

    Args:
        path: The file.
        values: The settings, if they are not to be read from it.

    Raises:
        MissingError: The file is absent or damaged.
    """

    def __init__(self, path: Path, values: Any = None) -> None:
        self.path = path
        self.values = values or read_settings(check_file(path))

    def get(self, key: str, default: Any = REQUIRED) -> Any:
        """Return the setting at a dotted key. Without a default, an absent or null one is a `MissingError`."""
        value = self.values
        for part in key.split("."):
            value = value.get(part, default) if isinstance(value, Mapping) else default
        if value is REQUIRED or (value is None and default is REQUIRED):
            raise MissingError(f"{self.path} has no {key}: it is cut short, or another model's. {REMEDY}")
        return value

    def size(self, key: str) -> int:
        """Return a setting that must be a positive integer."""
        value = self.get(key)
        if type(value) is not int or value < 1:
            raise MissingError(f"{key} in {self.path} must be a positive whole number, not {value!r}.")
        return value

    def expect(self, section: str, **supported: Any) -> None:
        """Refuse other values of settings that change no tensor's shape, and so would go unnoticed."""
        for name, value in supported.items():
            key = dotted(section, name)
            if self.get(key, value) != value:
                raise MissingError(f"{self.path} has {key}: {self.get(key)!r}. Only {value!r} is supported.")
