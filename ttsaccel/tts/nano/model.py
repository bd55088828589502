"""Where `Nano` was first released. Programs that add a model family import it from here."""

from ttsaccel.models.nano.model import Nano

__all__ = ["Nano"]
