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
    data = path.read_bytes()
    try:
        if path.suffix == ".json":
            return json.loads(data)
        return yaml.safe_load(data)  # from bytes, both follow a byte-order mark
    except (ValueError, yaml.YAMLError) as error:
        raise MissingError(f"{path} is damaged, or not UTF-8 ({' '.join(str(error).split())}). {remedy}") from error


class Config:
    def __init__(self, path: Path, values: Any = None) -> None:
        self.path, self.values = path, values or read_settings(check_file(path))

    def get(self, key: str, default: Any = REQUIRED) -> Any:
        value = self.values
        for part in key.split("."):
            value = value.get(part, default) if isinstance(value, Mapping) else default
        if value is REQUIRED or (value is None and default is REQUIRED):
            raise MissingError(f"{self.path} has no {key}: it is cut short, or another model's. {REMEDY}")
        return value

    def sizes(self, section: str, names: str) -> list[int]:
        values = {key: self.get(key) for key in (f"{section}.{name}".lstrip(".") for name in names.split())}
        for key, value in values.items():
            if type(value) is not int or value < 1:
                raise MissingError(f"{key} in {self.path} must be a positive whole number, not {value!r}.")
        return list(values.values())

    def expect(self, section: str, **supported: Any) -> None:
        """Settings that change no tensor's shape, so a wrong one would otherwise go unnoticed."""
        for name, value in supported.items():
            key = f"{section}.{name}".lstrip(".")
            if self.get(key, value) != value:
                raise MissingError(f"{self.path} has {key}: {self.get(key)!r}. Only {value!r} is supported.")
