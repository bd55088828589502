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
    """Checks ahead of long work, and makes the folder."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The output must be a path, not {type(path).__name__}.")
    target = Path(os.path.expanduser(path))  # pathlib's own raises for a name such as ~draft.wav
    try:
        if "\0" in str(target):
            raise ValueError("it holds a null character")
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir() or not os.access(target.parent, os.W_OK):
            raise OSError("it is a folder" if target.is_dir() else "the folder is read-only")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {target}: {error}") from error
    return target


@contextmanager
def atomic(path: PathLike) -> Iterator[BinaryIO]:
    target = writable(path).resolve()  # through a link, not over it
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # a private file stays private
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error}") from error
    finally:
        draft.unlink(missing_ok=True)
