"""The answer to input such as "👍" or "…". Voice assistants send it, and some drop their whole reply after an error."""

import numpy as np

from ttsaccel.text.clean import clean
from ttsaccel.text.tags import split_at_pauses
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.speech import Speech

SECONDS = 0.25
WARNING = "input has no words, so the audio is silence."


def is_wordless(text: str) -> bool:
    """Tell whether a text has only symbols, markup or pauses."""
    spoken = "".join(clean(part) for part, _ in split_at_pauses(text))
    return not any(character.isalnum() for character in spoken)


def silence(tts: IndexTTS, text: str, duration: float | None) -> Speech:
    """An agent may flush a pause by itself. That is silence on purpose, so it gets its length and no warning."""
    pause_seconds = sum(pause or 0 for _, pause in split_at_pauses(text))
    seconds = duration or pause_seconds or SECONDS
    samples = np.zeros(round(seconds * tts.sample_rate), np.float32)
    warnings = [] if pause_seconds else [WARNING]
    return Speech(samples, tts.sample_rate, seed=0, model=tts.model, timings={}, segments=[], warnings=warnings)
