"""Weights files, memory-mapped, and the strict filling of a module from one."""

import datetime
import errno
import hashlib
import pickle
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from ttsaccel.errors import Error, MissingError, UnavailableError

Module = TypeVar("Module", bound=nn.Module)
WRAPPERS = ("model", "generator", "net", "state_dict", "model_state_dict")
REMEDY = "Fetch it again, with `ttsaccel download --force` or by hand."
MERGE_FIRST = (
    "Merge the adapter into the base weights first, as PEFT's `merge_and_unload` does, "
    "and name the merged file in the config's `gpt_checkpoint`."
)

_allowing = threading.Lock()


class Mixed(nn.Module):
    """Marks a layer whose weights take the model's precision. All others stay float32."""


def check_file(path: Path) -> Path:
    try:
        with path.open("rb") as file:
            start = file.read(40)
    except OSError as error:
        raise MissingError(f"{path} cannot be opened ({error.strerror}). {REMEDY}") from error
    if start.startswith(b"version https://git-lfs"):
        raise MissingError(f"{path} is a Git LFS pointer. Run `git lfs pull` there, or use `ttsaccel download`.")
    if not start:
        raise MissingError(f"{path} is empty. {REMEDY}")
    return path


def read(path: Path) -> Any:
    """Load a weights file without running any code in it, memory-mapped where possible.

    Args:
        path: A safetensors file, or one written by `torch.save`.

    Returns:
        What was saved, with its tensors on the CPU.

    Raises:
        MissingError: The file is absent, unreadable or damaged, or holds arbitrary Python objects.
        UnavailableError: There is too little memory to hold it.
    """
    check_file(path)
    try:
        with path.open("rb") as file:
            start = file.read(10)
        if path.suffix == ".safetensors" or is_safetensors(start):
            return read_safetensors(path)
        return read_pickled(path, zipped=start.startswith(b"PK"))
    except Exception as error:  # a cut-off file fails in many ways
        raise diagnose(path, error) from error


def is_safetensors(start: bytes) -> bool:
    """By a file's first ten bytes: the header's length, then JSON."""
    return start[4:10] == b'\0\0\0\0{"'


def read_safetensors(path: Path) -> dict[str, Tensor]:
    with suppress(OSError, RuntimeError):  # some network and virtual file systems refuse mmap
        return safetensors.torch.load_file(path)
    return safetensors.torch.load(path.read_bytes())


def read_pickled(path: Path, zipped: bool) -> Any:
    # torch keeps one list of allowed types for the process, and leaving the context removes what it added.
    with _allowing:
        already_allowed = torch.serialization.get_safe_globals()
        added = [entry for entry in training_leftovers() if entry not in already_allowed]
        with torch.serialization.safe_globals(added):
            if zipped:  # torch's older format cannot be mapped
                with suppress(OSError, RuntimeError):  # as in read_safetensors
                    return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
            return torch.load(path, map_location="cpu", weights_only=True, mmap=False)


def training_leftovers() -> list[Any]:
    """The plain data that trainers save beside weights: dates, and numpy's numeric arrays and scalars."""
    numeric_codes = "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]
    allowed: list[Any] = [datetime.datetime, datetime.timedelta, np.ndarray, np.dtype]
    allowed += [type(np.dtype(code)) for code in numeric_codes]
    for example in (np.zeros(1), np.float64(0)):
        rebuild: Any = example.__reduce__()[0]
        for package in ("numpy.core", "numpy._core"):  # as numpy 1 and numpy 2 name it in a file
            allowed.append((rebuild, f"{package}.multiarray.{rebuild.__name__}"))
    return allowed


def diagnose(path: Path, error: Exception) -> Error:
    """Why a file did not load. It is called damaged only when nothing else explains the failure."""
    message = str(error)
    if isinstance(error, MemoryError) or re.search("allocate memory|not enough memory", message):
        return UnavailableError(f"There is not enough memory to load {path}.")
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL is a seek in a cut-off file
        return MissingError(f"{path} cannot be read ({error.strerror}). Check the drive, or copy it to another.")
    if re.search("unsupported global|can only build", message, re.IGNORECASE):
        return MissingError(f"{path} holds Python objects, which are unsafe to load. Save its tensors alone.")
    if f"Unsupported operand {pickle.FRAME[0]}" in message:
        return MissingError(
            f"{path} uses a pickle protocol that cannot be loaded safely. Save it with torch's default."
        )
    return MissingError(f"{path} is truncated or damaged. {REMEDY}")


def flatten(content: Mapping[Any, Any], prefix: str = "") -> dict[str, Tensor]:
    tensors = {}
    for key, value in content.items():
        name = prefix + str(key).removeprefix("module.")
        if isinstance(value, Tensor):
            tensors[name] = value.detach()
        elif isinstance(value, Mapping) and key != "optimizer":
            tensors |= flatten(value, f"{name}.")
    return tensors


def refuse_adapters(path: Path, names: Iterable[str]) -> None:
    """Unmerged LoRA tensors would go unread, and the model would speak in its base voice."""
    for name in names:
        if "lora_" in name or "base_layer" in name:
            raise MissingError(f"{path} holds an unmerged LoRA adapter ({name}). {MERGE_FIRST}")


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        content = read(path)
        if isinstance(content, Mapping):
            refuse_adapters(path, flatten(content))
        while isinstance(content, Mapping) and (inner := [k for k in WRAPPERS if isinstance(content.get(k), Mapping)]):
            content = content[inner[0]]
        self.tensors = flatten(content if isinstance(content, Mapping) else {"tensor": content})

    def again(self) -> "Checkpoint":
        """A second mapping of the file, whose pages are let go with it."""
        return Checkpoint(self.path)

    def get(self, name: str, *shape: int) -> Tensor:
        """Folds weight norm, and takes a convolution of width 1 as a matrix."""
        if name in self.tensors:
            tensor = self.tensors[name]
        elif f"{name}_v" in self.tensors and shape:
            direction = self.get(f"{name}_v", *shape).float()
            gain = self.get(f"{name}_g", shape[0], *[1] * (len(shape) - 1)).float()
            return direction * (
                gain / torch.linalg.vector_norm(direction, dim=tuple(range(1, len(shape))), keepdim=True)
            )
        else:
            raise MissingError(f"{self.path} has no tensor {name}. Is it from another version? {REMEDY}")
        if len(shape) == 2 and tensor.shape[2:] == (1,):
            tensor = tensor[..., 0]
        if tensor.shape != shape:
            raise MissingError(
                f"{name} in {self.path} has shape {list(tensor.shape)}, and the config calls "
                f"for {list(shape)}. "
                f"Is one of them from another version? {REMEDY}"
            )
        return tensor

    def build(
        self,
        make: Callable[[], Module],
        prefix: str = "",
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
        rename: Iterable[tuple[str, str]] = (),
        whole: bool = False,
        copy: bool = False,
    ) -> Module:
        """Reads only what the module has. `rename` turns its names into the file's.

        `dtype` goes to the `Mixed` layers, or with `whole` to all. Where most weights are folded, `copy`
        takes the rest as well, so that the file's pages can be let go.
        """
        with torch.device("meta"):
            module = make()
        state = {}
        loaded: dict[str, Tensor] = {}  # tied weights stay one tensor
        for name, empty in module.state_dict().items():
            owner, stored = module.get_submodule(name.rpartition(".")[0]), name
            for pattern, replacement in rename:
                stored = re.sub(pattern, replacement, stored)
            kind = dtype if whole or isinstance(owner, Mixed) else torch.float32
            if stored not in loaded:
                loaded[stored] = self.get(prefix + stored, *empty.shape).to(device, kind, copy=copy)
            state[name] = loaded[stored]
        module.load_state_dict(state, assign=True)
        return module.eval().requires_grad_(False)

    def fingerprint(self, pattern: str) -> str:
        """Tells a fine-tune from its base by the start of each matching tensor."""
        digest = hashlib.sha256()
        for name in sorted(filter(re.compile(pattern).match, self.tensors)):
            digest.update(self.tensors[name].flatten()[:64].float().numpy().tobytes())
        return digest.hexdigest()[:16]
