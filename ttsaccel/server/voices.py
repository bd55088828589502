"""The voices that a request may name: the built-in ones, OpenAI's names for them, and those in a folder.

An upload is ID.voice, as `Voice.save` writes it, and ID.json. The record is written last and removed first: a voice
exists exactly when its record does. Any other clip in the folder is a voice named after its file. A request's name is
hashed or looked up in the folder's listing, and is never part of a path.
"""

import hashlib
import json
import logging
import os
import re
import time
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from ttsaccel.batch.voices import voices_in
from ttsaccel.errors import InputError
from ttsaccel.server import limits
from ttsaccel.server.errors import ApiError
from ttsaccel.server.speech_options import Keywords, read_voice_options
from ttsaccel.tts import voice as saved
from ttsaccel.tts.voice import Voice
from ttsaccel.tts.voice_cache import BUILT_IN
from ttsaccel.util.files import atomic, writable

logger = logging.getLogger(__name__)

FORMAT = "ttsaccel.server.voice"
VERSION = 2  # 1 had no `options`
FIELDS = ("name", "created_at", "consent", "seconds")
ID = re.compile(r"voice_[0-9a-f]{24}")
# The names that need no upload, and the built-in voice that each stands for.
STOCK = {name: name for name in BUILT_IN}
STOCK |= dict.fromkeys("alloy coral marin nova sage shimmer".split(), "alto")
STOCK |= dict.fromkeys("ash ballad cedar echo fable onyx verse".split(), "baritone")
LONGEST_NAME = 200
Record = dict[str, Any]


class NamedVoice(NamedTuple):
    source: Voice | bytes | str  # a saved voice, an audio file's bytes, or a built-in voice's name
    options: Keywords  # its defaults


def folded(name: str) -> str:
    """Return the form in which names are compared."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def identify(name: str) -> str:
    """Return the id for a name or an id. Stored files depend on this, so it must never change."""
    name = folded(name)
    if ID.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()
    return f"voice_{digest[:24]}"


def check_label(param: str, text: str) -> None:
    """Refuse a name or a consent that is not one short line."""
    has_control_characters = any(unicodedata.category(character) in ("Cc", "Cs") for character in text)
    if has_control_characters or not 0 < len(text.strip()) <= LONGEST_NAME:
        raise ApiError(400, f"{param} must be one line of 1 to {LONGEST_NAME} characters.", param)


def unknown_voice(status: int, name: str, param: str = "voice") -> ApiError:
    message = f"There is no voice {name[:LONGEST_NAME]!r}. GET /v1/audio/voices lists them."
    return ApiError(status, message, param, "voice_not_found")


def named_record(name: str, **details: Any) -> Record:
    """Describe a voice that was not uploaded, and so has its name for an id."""
    return {"id": name, "object": "audio.voice", "type": "audio_sample", "name": name, "created_at": 0} | details


def read_clip(name: str, paths: list[Path]) -> NamedVoice:
    """Read a voice that was put in the folder by hand. `paths` are the files that have its name."""
    path, *others = paths
    if others:
        raise InputError(f"Voice {name!r} could be {path.name} or {others[0].name}. Keep one.")
    try:
        if path.stat().st_size > saved.LARGEST:
            raise InputError(f"{path.name} is over {saved.LARGEST >> 20} MiB. Some 15 s of speech is enough.")
        source = saved.load(path) if saved.is_saved_voice(path) else path.read_bytes()
        return NamedVoice(source, options_in(path.parent, path.stem))
    except OSError as error:
        raise InputError(f"The files of voice {name!r} cannot be read: {error.strerror}.") from error


def options_in(folder: Path, name: str) -> Keywords:
    """Read the default options in the JSON file that has a voice's name, if there is one."""
    for path in folder.glob("*.[jJ][sS][oO][nN]"):
        if folded(path.stem) == folded(name):
            try:
                return read_voice_options(path.read_bytes(), path.name)
            except OSError as error:
                raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error
    return {}


class Store:
    """The server's voices. Nothing is cached, so several servers may share a folder.

    Args:
        folder: Where uploads are kept, and clips may be put. It is made at the first upload.

    Raises:
        InputError: The path exists and is not a folder.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.expanduser(folder)).absolute()
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is not a folder, so voices cannot be kept there.")

    def listing(self) -> list[Record]:
        """Return the record of each voice: the built-in ones, the clips, and then the uploads from oldest to newest."""
        uploads = []
        for path in self.folder.glob("voice_*.json"):
            try:
                uploads.append(self._record(path))
            except (InputError, FileNotFoundError) as error:  # one bad file must not hide the others
                logger.warning("%s", error)
        uploads.sort(key=lambda record: (record["created_at"], record["name"]))
        uploaded_names = {folded(record["name"]) for record in uploads}
        clips = {name: paths[0] for name, paths in self._clips().items() if name not in uploaded_names}
        taken_names = uploaded_names | set(clips)
        stock = [named_record(name, builtin=STOCK[name]) for name in STOCK if name not in taken_names]
        return stock + [named_record(path.stem, file=path.name) for path in clips.values()] + uploads

    def find(self, name: str, param: str = "voice") -> NamedVoice:
        """Find the voice that a request names.

        Args:
            name: A name or an id.
            param: The field that it came in.

        Returns:
            The upload of that name, or else the clip, or else the built-in voice.

        Raises:
            ApiError: There is no such voice.
            InputError: Its files are damaged, or of a newer format.
        """
        path = self._path(name)
        with suppress(FileNotFoundError):
            record = self._record(path)
            return NamedVoice(saved.load(path.with_suffix(".voice")), record["options"])
        clips = self._clips()
        if folded(name) in clips:
            return read_clip(name, clips[folded(name)])
        if folded(name) in STOCK:
            return NamedVoice(STOCK[folded(name)], options_in(self.folder, name))
        raise unknown_voice(400, name, param)

    def check_new(self, name: str) -> None:
        """Raise `ApiError` if no upload can be stored under this name."""
        check_label("name", name)
        if folded(name) in BUILT_IN or ID.fullmatch(folded(name)):
            raise ApiError(400, f"The name {name!r} is reserved. Choose another.", "name")
        if self._path(name).exists() or folded(name) in self._clips():
            raise ApiError(400, f"There is already a voice {name!r}. Delete it first.", "name", "voice_exists")
        stored = list(self.folder.glob("voice_*.json"))
        if len(stored) >= limits.VOICES:
            raise ApiError(400, f"The server keeps at most {limits.VOICES} voices. Delete some first.")

    def add(self, name: str, voice: Voice, consent: str | None, options: Keywords | None = None) -> Record:
        """Store an upload.

        Args:
            name: What requests will call it.
            voice: The encoded clip.
            consent: The uploader's note of consent, which is stored and not verified.
            options: Its default options, as `read_voice_options` returns them.

        Returns:
            The voice's record.

        Raises:
            ApiError: The name is bad or taken, the store is full, or the files cannot be written.
        """
        path = self._path(name)
        seconds = len(voice.clip.samples) / voice.clip.rate
        record = {
            "format": FORMAT,
            "version": VERSION,
            "name": name.strip(),
            "created_at": int(time.time()),
            "consent": consent,
            "seconds": round(seconds, 2),
            "options": options or {},
        }
        try:
            with self._lock():
                self.check_new(name)
                voice.save(path.with_suffix(".voice"))
                with atomic(path) as file:
                    file.write(json.dumps(record).encode())
                return self._record(path)
        except (InputError, OSError) as error:  # the disk's fault, not the client's
            raise ApiError(500, f"The voice was not stored. {error}") from error

    def delete(self, name: str) -> str:
        """Delete an upload.

        Args:
            name: Its name or id.

        Returns:
            Its id.

        Raises:
            ApiError: There is no such voice, or it was not uploaded.
        """
        path = self._path(name)
        if not path.exists():
            if folded(name) in self._clips():
                raise ApiError(400, f"{name!r} was not uploaded. Remove its file from the folder of voices.", "voice")
            if folded(name) in STOCK:
                raise ApiError(400, f"{name!r} is built in, and cannot be deleted.", "voice")
            raise unknown_voice(404, name)
        with self._lock():
            path.unlink(missing_ok=True)
            path.with_suffix(".voice").unlink(missing_ok=True)
        return path.stem

    def _path(self, name: str) -> Path:
        return self.folder / f"{identify(name)}.json"

    def _clips(self) -> dict[str, list[Path]]:
        """Return the files that were put in the folder by hand, by their folded names."""
        if not self.folder.is_dir():
            return {}
        files = voices_in(self.folder).items()
        return {folded(name): paths for name, paths in files if not ID.fullmatch(name) and not name.startswith(".")}

    def _lock(self) -> FileLock:
        return FileLock(writable(self.folder / ".lock"))

    def _record(self, path: Path) -> Record:
        """Read and check an upload's record, and return it as the API shows it."""
        try:
            record = json.loads(path.read_bytes())
            is_newer = record["version"] > VERSION
            if not is_newer:
                public = {name: record[name] for name in FIELDS}
                public["options"] = read_voice_options(json.dumps(record.get("options", {})), "options")
                if record["format"] != FORMAT or not isinstance(record["created_at"], int):
                    raise ValueError("it is not a voice's record")
                check_label("name", record["name"])
        except (ValueError, KeyError, TypeError, AttributeError, ApiError) as error:
            raise InputError(f"{path.name} is damaged ({error}). Delete the voice and upload it again.") from error
        if is_newer:
            raise InputError(f"{path.name} has format {record['version']}; upgrade ttsaccel to read it.")
        return {"id": path.stem, "object": "audio.voice", "type": "audio_sample"} | public
