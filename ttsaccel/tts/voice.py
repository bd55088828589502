"""A voice: a reference clip and what one model made of it."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ttsaccel.audio.reader import Clip
from ttsaccel.errors import InputError
from ttsaccel.models.checkpoint import is_safetensors
from ttsaccel.util.files import PathLike, atomic, writable

FORMAT, VERSION = "ttsaccel.voice", 1
LARGEST = 2**28  # bytes. The longest clip at the highest rate takes a third of this


@dataclass(frozen=True, eq=False)
class Voice:
    """Made by `IndexTTS.voice`. It keeps its clip, so other weights can encode it afresh."""

    model: str
    clip: Clip = field(repr=False)
    encoder: str = field(repr=False)  # identifies the weights that made `features`
    features: dict[str, Tensor] = field(repr=False)  # on the CPU

    def save(self, path: PathLike) -> Path:
        """As safetensors. The file's path is then a voice wherever one is taken."""
        tensors = {f"features.{name}": t.contiguous().clone() for name, t in self.features.items()}
        metadata = {
            "format": FORMAT,
            "version": str(VERSION),
            "model": self.model,
            "encoder": self.encoder,
            "sample_rate": str(self.clip.rate),
        }
        with atomic(target := writable(path)) as file:
            file.write(safetensors.torch.save(tensors | {"clip": torch.tensor(self.clip.samples)}, metadata))
        return target


def is_saved_voice(path: Path) -> bool:
    """By its suffix, or else by its content."""
    with path.open("rb") as file:
        start = file.read(10)
    return path.suffix.lower() == ".voice" or is_safetensors(start)


def load(path: Path) -> Voice:
    if path.stat().st_size > LARGEST:
        raise InputError(f"{path} is over {LARGEST >> 20} MiB, so it is not a saved voice.")
    try:
        data = path.read_bytes()  # not mapped, which some file systems refuse
        tensors = {name: tensor.clone() for name, tensor in safetensors.torch.load(data).items()}
        header_length = int.from_bytes(data[:8], "little")
        about = json.loads(data[8 : 8 + header_length]).get("__metadata__") or {}
        if about.get("format") != FORMAT:
            raise InputError(f"{path} is not a voice saved by ttsaccel.")
        if int(about["version"]) > VERSION:
            raise InputError(f"{path} has voice format {about['version']}; upgrade ttsaccel to read it.")
        clip = Clip(tensors.pop("clip").numpy(), int(about["sample_rate"]))
        sound = clip.samples.ndim == 1 and clip.samples.size and np.isfinite(clip.samples).all()
        if not (sound and 4000 <= clip.rate <= 768000 and all(t.isfinite().all() for t in tensors.values())):
            raise ValueError("it holds impossible values")
        features = {name.removeprefix("features."): t for name, t in tensors.items()}
        return Voice(about["model"], clip, about["encoder"], features)
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is a damaged voice file ({error}). Save it again from its clip.") from error
