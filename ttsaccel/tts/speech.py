"""What synthesis returns, and how it is saved."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ttsaccel.audio.writer import SUFFIXES, Writer
from ttsaccel.errors import InputError
from ttsaccel.util.files import PathLike, atomic, writable


@dataclass(frozen=True)
class Segment:
    text: str  # as it was spoken
    start: float  # seconds
    end: float
    codes: list[int] = field(repr=False)  # without the stop token
    finish_reason: str  # "stop", or "length" if it was cut off
    retries: int = 0  # takes that ran away before this one


@dataclass(frozen=True, eq=False)
class Speech:
    audio: np.ndarray = field(repr=False)  # float32, mono, -1 to 1
    sample_rate: int
    seed: int
    model: str
    timings: dict[str, float]  # seconds spent in each stage, or waiting for it
    segments: list[Segment] = field(repr=False)  # in a stream, those that this chunk ends
    warnings: list[str] = field(default_factory=list)
    overflow: float = 0.0  # seconds by which it runs past the `duration` asked for

    @property
    def duration(self) -> float:
        return len(self.audio) / self.sample_rate

    def save(self, path: PathLike) -> Path:
        """The format follows the extension."""
        target = output_path(path)
        with atomic(target) as file, Writer(file, target.suffix.lower(), self.sample_rate) as writer:
            writer.write(self.audio)
        return target


def output_path(path: PathLike) -> Path:
    if isinstance(path, str | os.PathLike) and Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. End it in {', '.join(SUFFIXES)}.")
    return writable(path)
