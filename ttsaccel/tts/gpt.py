"""Where `Runtime` was first released. Programs that add a model family import it from here."""

from ttsaccel.models.gpt import Runtime, Sizes, SpeechGPT

__all__ = ["Runtime", "Sizes", "SpeechGPT"]
