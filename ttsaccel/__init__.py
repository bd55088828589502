"""A fast, dependable runtime for IndexTTS voice cloning."""

import importlib
from typing import TYPE_CHECKING, Any

from ttsaccel.errors import Error, InputError, MissingError, SynthesisError, UnavailableError
from ttsaccel.util.cancellation import interruptible

if TYPE_CHECKING:
    from ttsaccel.text.sentences import FLUSH
    from ttsaccel.tts.indextts import IndexTTS
    from ttsaccel.tts.speech import Segment, Speech, Word
    from ttsaccel.tts.streaming import Stream
    from ttsaccel.tts.voice import Voice
    from ttsaccel.wrap import accelerate, restore

__version__ = "0.2.0"
__all__ = [
    "FLUSH",
    "Error",
    "IndexTTS",
    "InputError",
    "MissingError",
    "Segment",
    "Speech",
    "Stream",
    "SynthesisError",
    "UnavailableError",
    "Voice",
    "Word",
    "accelerate",
    "interruptible",
    "restore",
]
_LAZY = {
    "FLUSH": "text.sentences",
    "IndexTTS": "tts.indextts",
    "Segment": "tts.speech",
    "Speech": "tts.speech",
    "Stream": "tts.streaming",
    "Voice": "tts.voice",
    "Word": "tts.speech",
    "accelerate": "wrap",
    "restore": "wrap",
}


def __getattr__(name: str) -> Any:
    """These bring torch with them, which `ttsaccel --help` should not wait for."""
    if name in _LAZY:
        return getattr(importlib.import_module(f"ttsaccel.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'ttsaccel' has no attribute {name!r}")
