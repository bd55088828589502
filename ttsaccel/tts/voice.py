"""A voice, which is a reference clip and one model's encoding of it, and the file that it is saved in."""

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

FORMAT = "ttsaccel.voice"
VERSION = 1
LARGEST = 2**28  # bytes. The longest clip at the highest rate takes a third of this


@dataclass(frozen=True, eq=False)
class Voice:
    """An encoded reference clip, made by `IndexTTS.voice`.

    Attributes:
        model: The name of the model that encoded it.
        clip: The reference audio. It is kept so that other weights can encode it afresh.
        encoder: A fingerprint of the weights that made `features`.
        features: What the model made of the clip, on the CPU.
        source: The file that it was read from, which no output may replace.
    """

    model: str
    clip: Clip = field(repr=False)
    encoder: str = field(repr=False)
    features: dict[str, Tensor] = field(repr=False)
    source: Path | None = field(default=None, repr=False)

    def save(self, path: PathLike) -> Path:
        """Write the voice as a safetensors file, atomically. The file holds the recording too.

        Args:
            path: Where to write, usually with the extension `.voice`.

        Returns:
            The file's path, which can be given wherever a voice is taken.

        Raises:
            InputError: The file cannot be written, or is the clip that the voice was made from.
        """
        tensors = {f"features.{name}": tensor.contiguous().clone() for name, tensor in self.features.items()}
        tensors["clip"] = torch.tensor(self.clip.samples)
        metadata = {
            "format": FORMAT,
            "version": str(VERSION),
            "model": self.model,
            "encoder": self.encoder,
            "sample_rate": str(self.clip.rate),
        }
        from_clip = self.source is not None and self.source.is_file() and not is_saved_voice(self.source)
        target = writable(path, [self.source] if from_clip else [])
        with atomic(target) as file:
            file.write(safetensors.torch.save(tensors, metadata))
        return target


def is_saved_voice(path: Path) -> bool:
    """Tell a saved voice from an audio file, by its extension or else by its first bytes."""
    with path.open("rb") as file:
        start = file.read(10)
    return path.suffix.lower() == ".voice" or is_safetensors(start)


def load(path: Path) -> Voice:
    """Read a saved voice.

    Args:
        path: A file written by `Voice.save`.

    Returns:
        The voice, with its clip and features.

    Raises:
        InputError: The file is too large, damaged, of a later format or not a voice.
    """
    if path.stat().st_size > LARGEST:
        raise InputError(f"{path} is over {LARGEST >> 20} MiB, so it is not a saved voice.")
    data = path.read_bytes()  # not mapped, which some file systems refuse
    try:
        return _parse(data, path)
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is a damaged voice file ({error}). Save it again from its clip.") from error


def _parse(data: bytes, path: Path) -> Voice:
    tensors = {name: tensor.clone() for name, tensor in safetensors.torch.load(data).items()}
    header_length = int.from_bytes(data[:8], "little")
    header = json.loads(data[8 : 8 + header_length])
    metadata = header.get("__metadata__") or {}
    if metadata.get("format") != FORMAT:
        raise InputError(f"{path} is not a voice saved by ttsaccel.")
    if int(metadata["version"]) > VERSION:
        raise InputError(f"{path} has voice format {metadata['version']}; upgrade ttsaccel to read it.")

    clip = Clip(tensors.pop("clip").numpy(), int(metadata["sample_rate"]))
    features = {name.removeprefix("features."): tensor for name, tensor in tensors.items()}
    features_are_finite = all(tensor.isfinite().all() for tensor in features.values())
    if not _is_possible(clip) or not features_are_finite:
        raise ValueError("it holds impossible values")
    return Voice(metadata["model"], clip, metadata["encoder"], features, path.absolute())


def _is_possible(clip: Clip) -> bool:
    if clip.samples.ndim != 1 or clip.samples.size == 0:
        return False
    return 4000 <= clip.rate <= 768000 and bool(np.isfinite(clip.samples).all())
