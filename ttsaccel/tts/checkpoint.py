"""Weights files, memory-mapped, and the strict filling of a module from one."""

import datetime
import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn

from ttsaccel.errors import MissingError

Module = TypeVar("Module", bound=nn.Module)
WRAPPERS = ("model", "generator", "net", "state_dict")
REMEDY = "Fetch it again, with `ttsaccel download --force` or by hand."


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
    check_file(path)
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with path.open("rb") as file:
            zipped = file.read(2) == b"PK"  # torch's older format cannot be mapped
        allowed = torch.serialization.get_safe_globals()
        dates = [kind for kind in (datetime.datetime, datetime.timedelta) if kind not in allowed]
        with torch.serialization.safe_globals(list(dates)):  # training leftovers
            return torch.load(path, map_location="cpu", weights_only=True, mmap=zipped)
    except Exception as error:  # a cut-off file fails in many ways
        if "Unsupported global" in str(error):
            raise MissingError(
                f"{path} holds Python objects, which are unsafe to load. Save its tensors alone."
            ) from error
        raise MissingError(f"{path} is truncated or damaged. {REMEDY}") from error


def flatten(content: Mapping[Any, Any], prefix: str = "") -> dict[str, Tensor]:
    tensors = {}
    for key, value in content.items():
        name = prefix + str(key).removeprefix("module.")
        if isinstance(value, Tensor):
            tensors[name] = value
        elif isinstance(value, Mapping) and key != "optimizer":
            tensors |= flatten(value, f"{name}.")
    return tensors


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path, content = path, read(path)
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
