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
    """Return `path`, or raise `MissingError` if the file is absent, empty or a Git LFS pointer."""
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
    if "not in the zipfile format" in message and is_in_old_format(path):
        return MissingError(
            f"{path} is in torch's format from before 1.6, which torch {torch.__version__} cannot load safely. "
            "With torch 2.13, load it and save it again."
        )
    return MissingError(f"{path} is truncated or damaged. {REMEDY}")


def is_in_old_format(path: Path) -> bool:
    """New versions of torch say this of any file that is no zip, so look for the number that opens such a file."""
    opening = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)
    with path.open("rb") as file:
        return file.read(len(opening)) == opening


def flatten(content: Mapping[Any, Any], prefix: str = "") -> dict[str, Tensor]:
    """Return the tensors of nested mappings by dotted name, without the optimizer and any `module.` prefix."""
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


def unwrap(content: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Return the weights from inside keys such as "model" or "state_dict", however deeply they are nested."""
    for key in WRAPPERS:
        if isinstance(content.get(key), Mapping):
            return unwrap(content[key])
    return content


class Checkpoint:
    """The tensors of one weights file, by name. A file that holds a bare tensor calls it "tensor".

    Args:
        path: The file.

    Raises:
        MissingError: The file cannot be loaded, or holds an unmerged LoRA adapter.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        content = read(path)
        if not isinstance(content, Mapping):
            content = {"tensor": content}
        refuse_adapters(path, flatten(content))
        self.tensors = flatten(unwrap(content))

    def again(self) -> "Checkpoint":
        """Map the file a second time. The pages read through that mapping are freed along with it."""
        return Checkpoint(self.path)

    def get(self, name: str, *shape: int) -> Tensor:
        """Return a tensor, with weight norm folded in. A convolution of width 1 may be asked for as a matrix.

        Args:
            name: The tensor's name.
            *shape: The shape that it must have.

        Raises:
            MissingError: There is no such tensor, or it has another shape.
        """
        if name not in self.tensors:
            if f"{name}_v" in self.tensors and shape:
                return self._fold_weight_norm(name, shape)
            raise MissingError(f"{self.path} has no tensor {name}. Is it from another version? {REMEDY}")
        tensor = self.tensors[name]
        if len(shape) == 2 and tensor.shape[2:] == (1,):
            tensor = tensor[..., 0]
        if tensor.shape != shape:
            raise MissingError(
                f"{name} in {self.path} has shape {list(tensor.shape)}, and the config calls for {list(shape)}. "
                f"Is one of them from another version? {REMEDY}"
            )
        return tensor

    def _fold_weight_norm(self, name: str, shape: tuple[int, ...]) -> Tensor:
        inner_dims = tuple(range(1, len(shape)))
        gain_shape = [shape[0]] + [1] * len(inner_dims)
        direction = self.get(f"{name}_v", *shape).float()
        gain = self.get(f"{name}_g", *gain_shape).float()
        norm = torch.linalg.vector_norm(direction, dim=inner_dims, keepdim=True)
        return direction * (gain / norm)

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
        """Build a module and fill it from this file. Tensors that the module lacks are not read.

        Args:
            make: Constructs the module. It runs on the meta device, so it allocates nothing.
            prefix: What the file puts before each of the module's names.
            device: Where the weights go.
            dtype: The type of the `Mixed` layers. The others are float32.
            rename: Pairs for `re.sub`, applied in order, that turn the module's names into the file's.
            whole: Whether every layer takes `dtype`.
            copy: Whether to copy the tensors that could stay mapped. Where most are folded, and so copied anyway,
                this lets the file's pages be freed.

        Returns:
            The module, ready for inference.

        Raises:
            MissingError: A tensor is absent or has another shape.
        """
        with torch.device("meta"):
            module = make()
        state = {}
        loaded: dict[str, Tensor] = {}  # by the file's name, so that tied weights stay one tensor
        for name, placeholder in module.state_dict().items():
            stored_name = name
            for pattern, replacement in rename:
                stored_name = re.sub(pattern, replacement, stored_name)
            if stored_name not in loaded:
                layer = module.get_submodule(name.rpartition(".")[0])
                layer_dtype = dtype if whole or isinstance(layer, Mixed) else torch.float32
                tensor = self.get(prefix + stored_name, *placeholder.shape)
                loaded[stored_name] = tensor.to(device, layer_dtype, copy=copy)
            state[name] = loaded[stored_name]
        module.load_state_dict(state, assign=True)
        return module.eval().requires_grad_(False)

    def fingerprint(self, pattern: str) -> str:
        """Hash the start of each tensor whose name begins with a match, which tells a fine-tune from its base.

        Saved voices and batch journals hold these hashes, so the recipe must not change.
        """
        digest = hashlib.sha256()
        for name in sorted(self.tensors):
            if re.match(pattern, name):
                start = self.tensors[name].flatten()[:64]
                digest.update(start.float().numpy().tobytes())
        return digest.hexdigest()[:16]
