"""Turns anything that names a voice into a `Voice`, encoding each clip once."""

import functools
import hashlib
import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ttsaccel.audio import reader
from ttsaccel.audio.reader import Clip
from ttsaccel.errors import InputError, MissingError
from ttsaccel.models.family import Family, Features
from ttsaccel.tts import voice
from ttsaccel.tts.voice import Voice
from ttsaccel.util.files import PathLike

BUILT_IN = {name: Path(__file__).parent / "builtin" / f"{name}.wav" for name in ("alto", "baritone")}
CACHED = 32  # voices, of a few MB each
Source = PathLike | bytes | tuple[Any, int] | Voice | None


class VoiceCache:
    """Maps a clip's hash to its `Voice`, and keeps those used most recently. Any thread may use it."""

    def __init__(self) -> None:
        self._cache: OrderedDict[bytes, Voice] = OrderedDict()
        self._cache_lock = threading.Lock()
        self._encoding_lock = threading.Lock()

    def get(self, clip: Clip, encode: Callable[[Clip], Voice]) -> Voice:
        """Look a clip up by its content.

        Args:
            clip: The reference audio.
            encode: Makes the voice if it is not cached. Threads that bring the same new clip call it once.

        Returns:
            The clip's voice.
        """
        key = hashlib.sha256(b"%d:%b" % (clip.rate, clip.samples.tobytes())).digest()
        cached = self._find(key)
        if cached is not None:
            return cached
        with self._encoding_lock:
            cached = self._find(key)
            if cached is not None:
                return cached
            encoded = encode(clip)
            with self._cache_lock:
                self._cache[key] = encoded
                if len(self._cache) > CACHED:
                    self._cache.popitem(last=False)
        return encoded

    def _find(self, key: bytes) -> Voice | None:
        with self._cache_lock:
            if key in self._cache:
                self._cache.move_to_end(key)
            return self._cache.get(key)


def resolve_voice(source: Source, family: Family, cache: VoiceCache) -> Voice:
    """Open whatever names a voice, and encode it unless that has been done.

    Args:
        source: As `IndexTTS.voice` takes it.
        family: The model that will speak with it.
        cache: That model's voices.

    Returns:
        A voice whose features are this model's.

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
        if source.encoder == family.encoder:
            return source
        clip = source.clip  # a fine-tune's features differ
    elif isinstance(source, Path) and source in BUILT_IN.values():
        clip = _built_in_clip(source, family.clip_seconds)
    elif isinstance(source, Path | bytes) or (isinstance(source, tuple) and len(source) == 2):
        clip = reader.read(source, family.clip_seconds)
    else:
        raise InputError(
            f"A voice is a path, bytes, (samples, rate), a Voice or one of {', '.join(BUILT_IN)}; "
            f"not {type(source).__name__}."
        )
    return cache.get(clip, functools.partial(_encode, family))


@functools.cache
def _built_in_clip(path: Path, seconds: float) -> Clip:
    """These files never change, and decoding one for each request would delay its first sound."""
    return reader.read(path, seconds)


def _encode(family: Family, clip: Clip) -> Voice:
    def on_device() -> Features:
        return {name: tensor.float().cpu() for name, tensor in family.encode_voice(clip).items()}

    features = family.side.run(on_device)
    return Voice(family.name, clip, family.encoder, features)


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
        return voice.load(path) if voice.is_saved_voice(path) else path
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}") from error
