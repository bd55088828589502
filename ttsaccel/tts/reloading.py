"""A model that gives its memory back between runs, for hosts that share a GPU among many models."""

import threading
from typing import Any

from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.util.files import PathLike


class ReloadingModel:
    """Loads an `IndexTTS` when it is needed, and again after `unload`.

    Its weights cannot wait in host memory, because the engine's graphs hold their addresses on the device.

    Args:
        model: As `IndexTTS` takes it.
        **settings: Keywords of `IndexTTS`.

    Attributes:
        settings: Those keywords. A change applies at the next load.
    """

    def __init__(self, model: PathLike, **settings: Any) -> None:
        self.model = model
        self.settings = settings
        self._tts: IndexTTS | None = None
        self._lock = threading.Lock()

    @property
    def is_loaded(self) -> bool:
        return self._tts is not None

    def load(self) -> IndexTTS:
        """Return the loaded model. It raises what `IndexTTS` does."""
        with self._lock:
            if self._tts is None:
                self._tts = IndexTTS(self.model, **self.settings)
            return self._tts

    def unload(self) -> None:
        """Free the model's memory. Calls that are under way fail."""
        with self._lock:
            if self._tts is not None:
                self._tts.close()
            self._tts = None
