"""Catches arguments that are each valid, and together a mistake."""

import os
from pathlib import Path

from ttsaccel.audio.writer import SUFFIXES
from ttsaccel.errors import InputError
from ttsaccel.tts.voice import Voice
from ttsaccel.tts.voice_cache import BUILT_IN


def check_order(text: object, voice: object) -> None:
    """Refuse a text and a voice that were swapped. Upstream takes the voice first, so its users do swap them.

    Raises:
        InputError: The text looks like a voice, and the voice does not.
    """
    if not isinstance(text, str) or not isinstance(voice, str):
        return
    if _looks_like_voice(text) and not _looks_like_voice(voice) and not os.path.isfile(voice):
        raise InputError(f"{text!r} looks like the voice. The text comes first: infer(text, voice).")


def source_file(source: object) -> Path | None:
    """Return the file that a voice or a glossary comes from, by a path that outlasts a change of directory."""
    if isinstance(source, Voice):
        return source.source
    if not isinstance(source, str | os.PathLike):
        return None
    path = BUILT_IN.get(source, source) if isinstance(source, str) else source
    return Path(os.path.expanduser(path)).absolute()


def _looks_like_voice(value: str) -> bool:
    return value in BUILT_IN or value.lower().endswith((*SUFFIXES, ".voice"))
