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
from ttsaccel.util.advice import Advice, Advised
from ttsaccel.util.files import InputFiles, PathLike


def folded(name: object) -> str:
    """Return a name in the form in which Windows and macOS compare names."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def digest(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class VoiceResolver:
    """Turns the names and paths of voices into `Reference`s.

    Args:
        file: The job's input. Paths written in it start from its folder.
        settings: Gives the default voice and the named ones.
        root: A folder that no path written in the file may leave.

    Attributes:
        default: The voice of rows that name none.
        inputs: Every file that the job reads. No output may replace one.

    Raises:
        MissingError: A voice or folder that the settings name does not exist.
    """

    def __init__(self, file: Path, settings: Settings, root: PathLike | None) -> None:
        self.folder = file.absolute().parent.resolve()
        self.root = None if root is None else Path(root).resolve()
        self.inputs = InputFiles([file, settings.glossary_file, settings.video, settings.background])
        self._digests: dict[Path, str] = {}
        self._named = {name: [path] for name, path in BUILT_IN.items()}
        if settings.voices:
            self._named.update(voices_in(settings.voices))
        self._unused: dict[str, str] = {}  # the speakers' names as given, until a row has their voice
        self.film_gives_voices = settings.video is not None and settings.voice is None
        self.default = self.given(settings.voice or "alto")
        for name, voice in settings.speakers.items():
            self._named[folded(name)] = [self.given(voice).path]
        self._named.setdefault("default", [self.default.path])
        self._unused = {folded(name): name for name in settings.speakers if folded(name) != "default"}

    def unused_speakers(self) -> list[str]:
        """Return the names from `--speaker` that the input has not asked for."""
        return list(self._unused.values())

    def knows(self, name: str) -> bool:
        """Return whether a voice has this name."""
        return folded(name) in self._named

    def named(self, name: str) -> Reference:
        """Return the voice of this name.

        Raises:
            MissingError: No voice has the name.
            InputError: Two clips have it.
        """
        if not self.knows(name):
            known = ", ".join(sorted(self._named)[:20])
            raise MissingError(Advised(f"There is no voice {name[:200]!r}.", Advice.ADD_VOICE, f"Known: {known}."))
        first, *others = self._named[folded(name)]
        if others:
            raise InputError(f"Voice {name!r} could be {first.name} or {others[0].name}. Keep one.")
        self._unused.pop(folded(name), None)
        return self._reference(name, first)

    def given(self, voice: PathLike) -> Reference:
        """Resolve a voice from a setting: a name, or a path from the working folder."""
        name = str(voice)
        if self.knows(name):
            return self.named(name)
        return self._reference(name, Path(os.path.expanduser(name)))

    def written(self, name: str) -> Reference:
        """Resolve a voice from the input file: a name, or a path from the file's folder."""
        if self.knows(name):
            return self.named(name)
        path = self.path(name)
        self._unused.pop(folded(path.stem), None)  # the demo names a speaker after each uploaded clip
        return self._reference(name, path)

    def path(self, name: str) -> Path:
        """Resolve a path that is written in the input file.

        Raises:
            InputError: It cannot be a path, or lies outside `root`.
        """
        try:
            written = name.replace("\\", "/")
            if written.startswith("~/"):
                written = os.path.expanduser(written)
            path = self.folder / written
            # First by its spelling: on Windows, resolving \\host\share would connect to the host.
            self._check_inside_root(name, Path(os.path.normpath(path)))
            resolved = path.resolve()
            self._check_inside_root(name, resolved)
        except InputError:
            raise
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{name[:200]!r} cannot be a path.") from error
        return resolved

    def _check_inside_root(self, name: str, path: Path) -> None:
        if self.root and not path.is_relative_to(self.root):
            raise InputError(f"{name[:200]!r} lies outside the job's folder.")

    def _reference(self, name: str, path: Path) -> Reference:
        if path not in self._digests:
            if not os.path.isfile(path):
                raise MissingError(Advised(f"There is no voice file {name[:200]!r}.", Advice.CHECK_VOICE_PATH))
            try:
                self._digests[path] = digest(path)
            except OSError as error:
                raise InputError(f"Cannot read {name}: {error.strerror}.") from error
            self.inputs.add(path)
        return Reference(name, path, self._digests[path])


def voices_in(folder: Path) -> dict[str, list[Path]]:
    """Name each voice in a folder after its file. A saved voice wins over the clip beside it."""
    clips: dict[str, list[Path]] = {}
    saved_voices: dict[str, list[Path]] = {}
    for path in voice_files(folder):
        name = folded(path.stem)
        if path.suffix.lower() == ".voice":
            saved_voices[name] = [path]
        else:
            clips.setdefault(name, []).append(path)
    return clips | saved_voices


def voice_files(folder: Path) -> list[Path]:
    """Return the clips and saved voices in a folder, or raise MissingError."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise MissingError(f"Cannot read the folder of voices {folder}: {error.strerror}.") from error
    return [path for path in paths if path.suffix.lower() in (*writer.SUFFIXES, ".voice")]
