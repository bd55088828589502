"""Finds the voices and other files that a job names, and checks each once."""

import hashlib
import os
import unicodedata
from pathlib import Path

from ttsaccel.audio import writer
from ttsaccel.batch.rows import Reference
from ttsaccel.batch.settings import Settings
from ttsaccel.errors import InputError, MissingError
from ttsaccel.tts.voice_cache import BUILT_IN
from ttsaccel.util.files import PathLike


def folded(name: object) -> str:
    """As Windows and macOS compare names."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class VoiceResolver:
    def __init__(self, file: Path, settings: Settings, root: PathLike | None) -> None:
        self.folder, self.root = file.absolute().parent.resolve(), None if root is None else Path(root).resolve()
        self.inputs = {file.resolve()}  # no output may replace one
        self._digests: dict[Path, str] = {}
        self._named = {name: [path] for name, path in BUILT_IN.items()} | voices_in(settings.voices)
        self.default = self.given(settings.voice or "alto")
        for name, voice in settings.speakers.items():
            self._named[folded(name)] = [self.given(voice).path]
        self._named.setdefault("default", [self.default.path])

    def knows(self, name: str) -> bool:
        return folded(name) in self._named

    def named(self, name: str) -> Reference:
        if not self.knows(name):
            known = ", ".join(sorted(self._named)[:20])
            raise MissingError(f"There is no voice {name[:200]!r}. Add it with --voices or --speaker. Known: {known}.")
        first, *others = self._named[folded(name)]
        if others:
            raise InputError(f"Voice {name!r} could be {first.name} or {others[0].name}. Keep one.")
        return self._reference(name, first)

    def given(self, voice: PathLike) -> Reference:
        """From a setting: a name, or a path from the working folder."""
        name = str(voice)
        return self.named(name) if self.knows(name) else self._reference(name, Path(os.path.expanduser(name)))

    def written(self, name: str) -> Reference:
        """From the file: a name, or a path from the file's folder."""
        return self.named(name) if self.knows(name) else self._reference(name, self.path(name))

    def path(self, name: str) -> Path:
        try:
            written = name.replace("\\", "/")
            if written.startswith("~/"):
                written = os.path.expanduser(written)
            path = self.folder / written
            # First by its spelling: on Windows, resolving \\host\share would connect to the host.
            self._confine(name, Path(os.path.normpath(path)))
            return self._confine(name, path.resolve())
        except InputError:
            raise
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{name[:200]!r} cannot be a path.") from error

    def _confine(self, name: str, path: Path) -> Path:
        if self.root and not path.is_relative_to(self.root):
            raise InputError(f"{name[:200]!r} lies outside the job's folder.")
        return path

    def _reference(self, name: str, path: Path) -> Reference:
        if path not in self._digests:
            if not os.path.isfile(path):
                raise MissingError(f"There is no voice file {name[:200]!r}.")
            try:
                self._digests[path] = digest(path)
            except OSError as error:
                raise InputError(f"Cannot read {name}: {error.strerror}.") from error
            self.inputs.add(path.resolve())
        return Reference(name, path, self._digests[path])


def voices_in(folder: Path | None) -> dict[str, list[Path]]:
    """A voice is named after its file. A saved voice wins over the clip beside it."""
    found: dict[str, list[Path]] = {}
    try:
        paths = sorted(folder.iterdir()) if folder else []
    except OSError as error:
        raise MissingError(f"Cannot read the folder of voices {folder}: {error.strerror}.") from error
    for path in paths:
        if path.suffix.lower() in writer.SUFFIXES:
            found.setdefault(folded(path.stem), []).append(path)
    return found | {folded(path.stem): [path] for path in paths if path.suffix.lower() == ".voice"}
