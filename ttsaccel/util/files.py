"""Writing files so that no input is replaced, and a failure leaves what was there."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ttsaccel.errors import InputError

PathLike = str | os.PathLike[str]


class InputFiles:
    """The files that a call reads, which none of its outputs may replace: one may be the only copy of a recording.

    A file is known under any name that leads to it, such as a link, or another letter case where the disk ignores it.

    Args:
        sources: The inputs. Those that are not the path of a file, such as None or a clip's bytes, are passed over.
    """

    def __init__(self, sources: Iterable[object] = ()) -> None:
        self._names: dict[tuple[int, int], object] = {}
        for source in sources:
            self.add(source)

    def add(self, source: object) -> None:
        """Protect one more input."""
        identity = _identity(source)
        if identity is not None:
            self._names.setdefault(identity, source)

    def __contains__(self, path: object) -> bool:
        return _identity(path) in self._names

    def check(self, output: PathLike) -> None:
        """Raise InputError if writing `output` would replace one of the inputs."""
        identity = _identity(output)
        if identity in self._names:
            raise InputError(f"The output {output} would overwrite the input {self._names[identity]}.")


def _identity(path: object) -> tuple[int, int] | None:
    """Return the device and inode of the file at a path, or None if there is none."""
    if not isinstance(path, str | os.PathLike):
        return None
    try:
        # realpath, since "new/../clip.wav" leads to the clip once the output's folders have been made.
        status = os.stat(os.path.realpath(os.path.expanduser(path)))
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def writable(path: PathLike, inputs: Iterable[object] = ()) -> Path:
    """Check, ahead of long work, that a file can be written, and make its folder.

    Args:
        path: The file. It may start with `~`.
        inputs: What the call reads, as `InputFiles` takes it.

    Returns:
        The expanded path.

    Raises:
        InputError: The path is invalid, is one of the inputs, is a folder, or lies in a read-only one.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The output must be a path, not {type(path).__name__}.")
    InputFiles(inputs).check(path)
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
def open_draft(draft: Path, target: Path) -> Iterator[BinaryIO]:
    """Open a new file that is to replace `target`, with its permissions, so that a private file stays private."""
    draft.unlink(missing_ok=True)  # left by a kill
    with draft.open("xb") as file:
        with suppress(OSError):
            shutil.copymode(target, draft)
        yield file
        file.flush()
        os.fsync(file.fileno())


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
        with open_draft(temporary, target) as file:
            yield file
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error}") from error
    finally:
        temporary.unlink(missing_ok=True)
