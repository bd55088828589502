"""What synthesis returns, and how it is saved."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ttsaccel.audio.writer import SUFFIXES, Writer
from ttsaccel.errors import InputError
from ttsaccel.util.files import PathLike, atomic, writable


@dataclass(frozen=True)
class Segment:
    """A part of the text that the model spoke in one go, usually a sentence or a few.

    Attributes:
        text: The words as they were spoken, after normalization.
        start: When it begins, in seconds from the start of the speech or stream.
        end: When it ends, in seconds.
        codes: The GPT's speech codes, without the stop token.
        finish_reason: "stop", or "length" if it was cut off.
        retries: How many attempts ran away before this one.
    """

    text: str
    start: float
    end: float
    codes: list[int] = field(repr=False)
    finish_reason: str
    retries: int = 0


@dataclass(frozen=True)
class Word:
    """A word of the text, and when it is said.

    Attributes:
        text: As it was written, with its punctuation. In Chinese and Japanese it is usually one character.
        start: When it begins, in seconds from the start of the speech or stream.
        end: When it ends, in seconds.
        span: The offsets of its first character and past its last, in the text that was given.
        estimated: Whether alignment failed, so that the times come from spreading its segment's words evenly.
    """

    text: str
    start: float
    end: float
    span: tuple[int, int]
    estimated: bool = False


@dataclass(frozen=True, eq=False)
class Speech:
    """The result of `infer`, or one chunk of a stream.

    Attributes:
        audio: Mono float32 samples, from -1 to 1.
        sample_rate: Samples a second.
        seed: The seed that repeats this speech.
        model: The name of the model that spoke it.
        timings: The seconds spent in each stage, or waiting for it.
        segments: Its segments. In a stream, those that this chunk ends.
        warnings: What the caller should know, such as that a segment was cut off.
        overflow: The seconds by which it runs past the `duration` that was asked for.
        words: With `word_timestamps`, its words. In a stream, those that have been timed since the last chunk.
        input_files: The clips and the glossary that it was made from. `save` refuses to overwrite them.
    """

    audio: np.ndarray = field(repr=False)
    sample_rate: int
    seed: int
    model: str
    timings: dict[str, float]
    segments: list[Segment] = field(repr=False)
    warnings: list[str] = field(default_factory=list)
    overflow: float = 0.0
    words: list[Word] = field(default_factory=list, repr=False)
    input_files: tuple[Path, ...] = field(default=(), repr=False)

    @property
    def duration(self) -> float:
        """Its length in seconds."""
        return len(self.audio) / self.sample_rate

    def save(self, path: PathLike) -> Path:
        """Write the audio to a file, atomically.

        Args:
            path: Where to write. The format follows the extension, and missing folders are made.

        Returns:
            The file's path.

        Raises:
            InputError: The extension is unknown, or the file is an input or cannot be written.
        """
        target = output_path(path, self.input_files)
        with atomic(target) as file, Writer(file, target.suffix.lower(), self.sample_rate) as writer:
            writer.write(self.audio)
        return target


def output_path(path: PathLike, inputs: Iterable[object] = ()) -> Path:
    """Check that audio can be saved at `path`, and return it as a `Path`.

    Raises:
        InputError: The extension is unknown, or the file is an input or cannot be written.
    """
    if isinstance(path, str | os.PathLike) and Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. End it in {', '.join(SUFFIXES)}.")
    return writable(path, inputs)
