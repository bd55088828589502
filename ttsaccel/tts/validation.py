"""Arguments that are each valid, and together a slip."""

import os
from contextlib import suppress
from pathlib import Path

from ttsaccel.audio.writer import SUFFIXES
from ttsaccel.errors import InputError
from ttsaccel.tts.voice_cache import BUILT_IN


def check_order(text: object, voice: object) -> None:
    """Upstream takes the voice first, so people coming from it swap the two."""

    def is_voice(value: str) -> bool:
        return value in BUILT_IN or value.lower().endswith((*SUFFIXES, ".voice"))

    both_text = isinstance(text, str) and isinstance(voice, str)
    if both_text and is_voice(str(text)) and not (is_voice(str(voice)) or os.path.isfile(str(voice))):
        raise InputError(f"{text!r} looks like the voice. The text comes first: infer(text, voice).")


def check_kept(output: Path, *clips: object) -> None:
    """A recording may be the only one."""
    for clip in clips:
        same = False
        with suppress(OSError, ValueError):
            same = isinstance(clip, str | os.PathLike) and output.samefile(os.path.expanduser(clip))
        if same:
            raise InputError(f"The output would overwrite the reference clip {clip}.")
