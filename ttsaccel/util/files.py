"""Writing files so that a failure leaves what was there."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ttsaccel.errors import InputError

PathLike = str | os.PathLike[str]


def writable(path: PathLike) -> Path:
    """Check, ahead of long work, that a file can be written, and make its folder.

    Args:
        path: The file. It may start with `~`.

    Returns:
        The expanded path.

    Raises:
        InputError: The path is invalid, is a folder, or lies in a read-only one.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The output must be a path, not {type(path).__name__}.")
    target = Path(os.path.expanduser(path))  # pathlib's own raises for a name such as ~draft.wav
    try:
        if "\0" in str(target):
            raise ValueError("it holds a null character")
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir():
            raise OSError("it is a folder")
        if not os.access(target.parent, os.W_OK):
            raise OSError("the folder is read-only")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {target}: {error}") from error
    return target


@contextmanager
def atomic(path: PathLike) -> Iterator[BinaryIO]:
    """Write to a temporary file, which replaces `path` only if the block ends without an error.

    Args:
        path: The file to write. One that exists keeps its permissions.

    Yields:
        The temporary file, open for writing bytes.

    Raises:
        InputError: The file cannot be written.
    """
    target = writable(path).resolve()  # through a link, not over it
    temporary = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with temporary.open("xb") as file:
            with suppress(OSError):  # a private file stays private
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error}") from error
    finally:
        temporary.unlink(missing_ok=True)
