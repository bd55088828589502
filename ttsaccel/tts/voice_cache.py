"""Turns anything that names a voice into a `Voice`, encoding each clip once."""

import functools
import hashlib
import os
import threading
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ttsaccel.audio import reader
from ttsaccel.audio.reader import Clip
from ttsaccel.errors import InputError, MissingError
from ttsaccel.models.family import Family, Features
from ttsaccel.tts.voice import Voice, is_saved_voice, load
from ttsaccel.util.files import PathLike

BUILT_IN = {name: Path(__file__).parent / "builtin" / f"{name}.wav" for name in ("alto", "baritone")}
CACHED = 64  # encodings: a few MB for a speaker, and a few kB for an emotion
Source = PathLike | bytes | tuple[Any, int] | Voice | None
Role = Literal["speaker", "emotion"]


class VoiceCache:
    """Encodes a clip once for each role, and keeps the encodings used most recently. Any thread may use it."""

    def __init__(self) -> None:
        self._cache: OrderedDict[tuple[Role, bytes], Features] = OrderedDict()
        self._cache_lock = threading.Lock()
        self._encoding_lock = threading.Lock()

    def for_call(self, family: Family, speaker: Voice, emotion: Voice | None) -> tuple[Features, Features | None]:
        """Encode only what one call needs of its clips.

        Args:
            family: The model whose cache this is.
            speaker: From `open_voice`.
            emotion: Likewise, if the emotion has a clip of its own.

        Returns:
            The features of the speaker, and those of the emotion's clip.
        """
        as_speaker = self._features(family, speaker, "speaker")
        if emotion is None:
            return as_speaker | self._features(family, speaker, "emotion"), None
        return as_speaker, self._features(family, emotion, "emotion")

    def _features(self, family: Family, voice: Voice, role: Role) -> Features:
        if voice.encoder == family.encoder:  # not so for a clip that was only read, or a voice of other weights
            return voice.features
        clip = voice.clip
        key = role, hashlib.sha256(b"%d:%b" % (clip.rate, clip.samples.tobytes())).digest()
        cached = self._find(key)
        if cached is not None:
            return cached
        with self._encoding_lock:  # threads that bring the same new clip encode it once
            cached = self._find(key)
            if cached is not None:
                return cached
            features = family.side.run(functools.partial(_encode, family, clip, role))
            with self._cache_lock:
                self._cache[key] = features
                if len(self._cache) > CACHED:
                    self._cache.popitem(last=False)
        return features

    def _find(self, key: tuple[Role, bytes]) -> Features | None:
        with self._cache_lock:
            if key in self._cache:
                self._cache.move_to_end(key)
            return self._cache.get(key)


def _encode(family: Family, clip: Clip, role: Role) -> Features:
    features = family.encode_voice(clip) if role == "speaker" else family.encode_emotion(clip)
    return {name: tensor.float().cpu() for name, tensor in features.items()}


def resolve_voice(source: Source, family: Family, cache: VoiceCache) -> Voice:
    """Open whatever names a voice, and encode it for every role. It raises what `open_voice` does."""
    opened = open_voice(source, family)
    features, _ = cache.for_call(family, opened, None)
    return replace(opened, encoder=family.encoder, features=features)


def open_voice(source: Source, family: Family) -> Voice:
    """Read whatever names a voice, and encode nothing.

    Args:
        source: As `IndexTTS.voice` takes it.
        family: The model that will speak with it.

    Returns:
        The voice. Unless it was encoded before, it has only its clip, and no encoder or features.

    Raises:
        MissingError: The file does not exist.
        InputError: The source is no voice, is unusable, or was encoded by another model.
    """
    if source is None or isinstance(source, str | os.PathLike):
        source = open_path(source)

    if isinstance(source, Voice):
        if source.model != family.name:
            raise InputError(
                f"This voice belongs to model {source.model}, not {family.name}. "
                "Make it again from its clip: tts.voice(voice.clip)."
            )
        return source
    if isinstance(source, Path) and source in BUILT_IN.values():
        clip = _built_in_clip(source, family.clip_seconds)
    elif isinstance(source, Path | bytes) or (isinstance(source, tuple) and len(source) == 2):
        clip = reader.read(source, family.clip_seconds)
    else:
        raise InputError(
            f"A voice is a path, bytes, (samples, rate), a Voice or one of {', '.join(BUILT_IN)}; "
            f"not {type(source).__name__}."
        )
    file = source.absolute() if isinstance(source, Path) else None
    return Voice(family.name, clip, encoder="", features={}, source=file)


@functools.cache
def _built_in_clip(path: Path, seconds: float) -> Clip:
    """These files never change, and decoding one for each request would delay its first sound."""
    return reader.read(path, seconds)


def open_path(name: PathLike | None) -> Path | Voice:
    """Find a voice by its path or built-in name, without a model.

    Args:
        name: A path, a built-in name, or None for "alto".

    Returns:
        A saved voice, loaded; or the path of an audio file, which is yet to be read.

    Raises:
        MissingError: There is no such file.
        InputError: The file cannot be read, or is a damaged voice.
    """
    if name is None:
        return BUILT_IN["alto"]
    if isinstance(name, str) and name in BUILT_IN:
        return BUILT_IN[name]
    path = Path(os.path.expanduser(name))
    if not os.path.isfile(path):  # unlike Path's, this takes any string
        raise MissingError(f"There is no voice file {str(name)[:200]!r}. Built-in voices: {', '.join(BUILT_IN)}.")
    try:
        return load(path) if is_saved_voice(path) else path
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}") from error
