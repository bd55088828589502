"""What the form asked for: a job's uploads and settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ttsaccel.tts.voice_cache import BUILT_IN

FILE_CONTROLS = ("file", "named", "clip", "emo_audio_prompt", "cover", "video", "background", "glossary")
FILE_SETTINGS = ("voice", "emotion_audio", "cover", "video", "background", "glossary")


@dataclass(frozen=True)
class BatchRequest:
    """A job's uploads and settings. The names of the fields are a stored job's JSON keys.

    Attributes:
        uploads: The paths of the manifest, book or subtitles, and then of the files that it names.
        settings: Keywords of `batch.render`, but for the outputs.
        format: The outputs' extension, without its dot.
        join: Whether to make one file.
        form: What the controls held, by name, so that they can be set again.
    """

    uploads: list[str]
    settings: dict[str, Any]
    format: str
    join: bool
    form: dict[str, Any]

    @property
    def name(self) -> str:
        """The name of the file to render."""
        return Path(self.uploads[0]).name

    def with_paths(self, move: Callable[[str], Any]) -> "BatchRequest":
        """Return a copy in which each file's path is replaced by what `move` gives for it."""
        settings = dict(self.settings)
        for name in FILE_SETTINGS:
            if name in settings and settings[name] not in BUILT_IN:
                settings[name] = move(settings[name])
        form = dict(self.form)
        for name in FILE_CONTROLS:
            value = form.get(name)
            if value:
                form[name] = [move(path) for path in value] if isinstance(value, list) else move(value)
        return replace(self, uploads=[move(path) for path in self.uploads], settings=settings, form=form)

    def paths(self) -> set[str]:
        """Return the path of every file."""
        paths: set[str] = set()
        self.with_paths(paths.add)
        return paths
