"""Catches arguments that are each valid, and together a mistake."""

import os
from pathlib import Path

from ttsaccel.audio.writer import SUFFIXES
from ttsaccel.errors import InputError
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


def check_kept(output: Path, *clips: object) -> None:
    """Refuse to write over a reference clip, which may be the only copy of a recording.

    Raises:
        InputError: `output` is the same file as one of `clips`.
    """
    for clip in clips:
        if _is_same_file(output, clip):
            raise InputError(f"The output would overwrite the reference clip {clip}.")


def _looks_like_voice(value: str) -> bool:
    return value in BUILT_IN or value.lower().endswith((*SUFFIXES, ".voice"))


def _is_same_file(output: Path, clip: object) -> bool:
    if not isinstance(clip, str | os.PathLike):
        return False
    try:
        return output.samefile(os.path.expanduser(clip))
    except (OSError, ValueError):  # one of them does not exist, or is no valid path
        return False
