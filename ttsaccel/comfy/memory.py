"""Puts a model under ComfyUI's memory management."""

from typing import Any

import torch
from comfy import model_management
from comfy.model_patcher import ModelPatcher

from ttsaccel.models import loader
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.reloading import ReloadingModel

# The room that ComfyUI is asked to make before a load. These are estimates, to which it adds a margin of its own.
ROOM = {"nano": 1 << 28, "1.5": 3 << 30, "2": 5 << 30, "2.5": 5 << 30}


class IndexTTSWeights(torch.nn.Module):
    """Empty: ComfyUI wants a module to track, and logs its class's name. The engine holds the weights."""


class ManagedModel(ModelPatcher):
    """A model that ComfyUI loads and unloads as it does its own, but only as a whole.

    Args:
        model: A version, "nano" or a checkpoint folder.
        device: Where it runs.
        precision: As `IndexTTS` takes it.

    Raises:
        MissingError: The model's config or tokenizer is absent.
    """

    def __init__(self, model: str, device: torch.device, precision: str) -> None:
        super().__init__(IndexTTSWeights(), device, torch.device("cpu"))
        self.reloading = ReloadingModel(model, device=device, precision=precision)
        self.size = ROOM[loader.read_config(model).family.name]

    def tts(self) -> IndexTTS:
        """Return the loaded model, after ComfyUI has made room for it."""
        model_management.load_models_gpu([self], force_full_load=True)
        return self.reloading.load()

    # The rest is what ComfyUI calls.

    def loaded_size(self) -> int:
        return self.size if self.reloading.is_loaded else 0

    def current_loaded_device(self) -> torch.device:
        return self.load_device if self.reloading.is_loaded else self.offload_device

    def partially_load(self, *args: Any, **kwargs: Any) -> int:
        """Load all of it, and return the bytes that this took."""
        before = self.loaded_size()
        self.reloading.load()
        return self.size - before

    def partially_unload(self, *args: Any, **kwargs: Any) -> int:
        """Free nothing, so that ComfyUI goes on to `detach`."""
        return 0

    def detach(self, unpatch_all: bool = True) -> torch.nn.Module:
        if unpatch_all:  # it is false when ComfyUI only moves a loaded model to the front of its list
            self.reloading.unload()
        return self.model
