"""The answer to input such as "👍" or "…". Voice assistants send it, and some drop their whole reply after an error."""

import io

import numpy as np

from ttsaccel.audio.writer import Writer
from ttsaccel.text.clean import clean
from ttsaccel.text.tags import split_at_pauses

SECONDS = 0.25
WARNING = "input has no words, so the audio is a brief silence."


def is_wordless(text: str) -> bool:
    """Tell whether a text has only symbols, markup or pauses."""
    spoken = "".join(clean(part) for part, _ in split_at_pauses(text))
    return not any(character.isalnum() for character in spoken)


def silence(audio_format: str, sample_rate: int) -> bytes:
    """Return a whole file of `SECONDS` of silence. `audio_format` is an extension without its dot."""
    file = io.BytesIO()
    with Writer(file, f".{audio_format}", sample_rate) as writer:
        writer.write(np.zeros(round(SECONDS * sample_rate), np.float32))
    return file.getvalue()
