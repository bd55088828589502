"""Turns anything that names a voice into a `Voice`, encoding each clip once."""

import hashlib
import os
import threading
from collections import OrderedDict
from pathlib import Path
from typing import Any

from ttsaccel.audio import reader
from ttsaccel.errors import InputError, MissingError
from ttsaccel.models.family import Family, Features
from ttsaccel.tts import voice
from ttsaccel.tts.voice import Voice
from ttsaccel.util.files import PathLike

BUILT_IN = {name: Path(__file__).parent / "builtin" / f"{name}.wav" for name in ("alto", "baritone")}
CACHED = 32  # voices, of a few MB each
Source = PathLike | bytes | tuple[Any, int] | Voice | None


class VoiceCache:
    def __init__(self, family: Family) -> None:
        self.family = family
        self._cache: OrderedDict[bytes, Voice] = OrderedDict()
        self._lock = threading.Lock()
        self._encoding = threading.Lock()

    def get(self, source: Source) -> Voice:
        if source is None or isinstance(source, str | os.PathLike):
            source = open_path(source)
        if isinstance(source, Voice):
            if source.model != self.family.name:
                raise InputError(
                    f"This voice belongs to model {source.model}, not {self.family.name}. "
                    "Make it again from its clip: tts.voice(voice.clip)."
                )
            return source if source.encoder == self.family.encoder else self._encode(source.clip)
        if isinstance(source, Path | bytes) or (isinstance(source, tuple) and len(source) == 2):
            return self._encode(reader.read(source, self.family.clip_seconds))
        raise InputError(
            f"A voice is a path, bytes, (samples, rate), a Voice or one of {', '.join(BUILT_IN)}; "
            f"not {type(source).__name__}."
        )

    def _encode(self, clip: reader.Clip) -> Voice:
        key = hashlib.sha256(b"%d:%b" % (clip.rate, clip.samples.tobytes())).digest()
        if found := self._cached(key):
            return found
        with self._encoding:  # threads that bring the same new clip encode it once
            if found := self._cached(key):
                return found
            features = self.family.side.run(lambda: self._features(clip))
            made = Voice(self.family.name, clip, self.family.encoder, features)
            with self._lock:
                self._cache[key] = made
                if len(self._cache) > CACHED:
                    self._cache.popitem(last=False)
        return made

    def _features(self, clip: reader.Clip) -> Features:
        return {name: tensor.float().cpu() for name, tensor in self.family.encode_voice(clip).items()}

    def _cached(self, key: bytes) -> Voice | None:
        with self._lock:
            if key in self._cache:
                self._cache.move_to_end(key)
            return self._cache.get(key)


def open_path(name: PathLike | None) -> Path | Voice:
    if name is None or (isinstance(name, str) and name in BUILT_IN):
        return BUILT_IN[name or "alto"]
    path = Path(os.path.expanduser(name))
    if not os.path.isfile(path):  # unlike Path's, this takes any string
        raise MissingError(f"There is no voice file {str(name)[:200]!r}. Built-in voices: {', '.join(BUILT_IN)}.")
    try:
        return voice.load(path) if voice.is_saved_voice(path) else path
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}") from error
