"""Writing and reading the store's files, so that a kill or a full disk leaves each one whole."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from ttsaccel.errors import InputError
from ttsaccel.util.files import open_draft


def relative_name(path: Path, folder: Path) -> str:
    """Return a path as records give it: from their own folder, so that the two can be moved together."""
    name = os.path.realpath(path)
    with suppress(ValueError):  # on another drive
        name = os.path.relpath(name, folder)
    return Path(name).as_posix()


def json_line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"


def sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file atomically, under a lock that the caller holds.

    Unlike `util.files.atomic`, it lets an OSError through, and its draft has the same name in every run, so that
    the next one clears away what a kill left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    try:
        with open_draft(draft, path) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_record(path: Path, format_name: str, values: dict[str, Any], version: int = 1) -> None:
    """Write a JSON file that names its format and version."""
    with replacing(path) as file:
        file.write(json_line({"format": format_name, "version": version} | values))


def read_record(path: Path, format_name: str, version: int = 1) -> dict[str, Any] | None:
    """Read what `write_record` wrote, in this version of its format or an earlier one.

    Returns:
        The record, or None if the file is absent or damaged.

    Raises:
        InputError: A later release wrote it.
    """
    try:
        record = json.loads(path.read_bytes())
        is_ours = record["format"] == format_name
        is_newer = record["version"] > version
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    if is_ours and is_newer:
        raise InputError(f"{path} has format {record['version']}; upgrade ttsaccel to read it.")
    return record if is_ours else None
