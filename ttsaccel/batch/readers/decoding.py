"""Reads a job's text files, within the limits on their size."""

import os
from pathlib import Path

from ttsaccel.batch.rows import Diagnostics, LimitError, Place
from ttsaccel.errors import InputError, MissingError
from ttsaccel.util import encoding as encodings

MOST_BYTES = 64 * 2**20
MOST_LINES = 2_000_000


def read(path: Path, encoding: str | None, diagnostics: Diagnostics) -> str:
    """Read a text file.

    Args:
        path: The file.
        encoding: Its encoding, unless it is Unicode: a job's files need not agree. By default it is detected.
        diagnostics: Gets a note if the encoding was a guess.

    Returns:
        The text, with Unix line ends.

    Raises:
        MissingError: The file does not exist.
        InputError: It is unreadable, is not text, or is past a limit.
    """
    if not os.path.isfile(path):
        raise MissingError(f"There is no file {str(path)[:300]!r}.")
    try:
        if path.stat().st_size > MOST_BYTES:
            raise LimitError(f"{path.name} is larger than {MOST_BYTES >> 20} MB. Split it.")
        return decode(path.read_bytes(), path.name, encoding, diagnostics)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def decode(data: bytes, name: str, encoding: str | None, diagnostics: Diagnostics) -> str:
    """As `read`, for bytes that are already in memory."""
    if encoding and not data.isascii():
        detected = encodings.detect(data)
        if detected in encodings.UNICODE:
            encoding = detected
    text, note = encodings.decode(data, name, encoding)
    if note:
        diagnostics.note(Place(), note)
    if text.count("\n") > MOST_LINES:
        raise LimitError(f"{name} has more than {MOST_LINES:,} lines. Split it.")
    return text
