"""Which model a name, a folder or no choice at all stands for."""

import functools
import os
import re
import warnings
from pathlib import Path
from typing import Any

from ttsaccel.errors import InputError, MissingError
from ttsaccel.models.family import Family, ModelConfig
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.folder import REPOS, ModelFiles
from ttsaccel.models.indextts.hub import DownloadError
from ttsaccel.models.nano.model import SIZES, Nano, read_frontend
from ttsaccel.util.files import PathLike

DEFAULT = "2.5"


def locate(model: PathLike) -> Path | str:
    """A folder, or a hub id."""
    if not isinstance(model, str | os.PathLike) or model == "":
        raise InputError(f"model must be a name such as '2.5', a folder or a hub id, not {model!r}.")
    if model in REPOS:
        return REPOS[str(model)]
    if os.path.isdir(path := Path(os.path.expanduser(model))):
        return path
    if isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model) and not os.path.exists(path.parent):
        return model
    raise MissingError(
        f"There is no model {str(model)!r}. Give {', '.join(REPOS)}, nano, a checkpoint folder or a hub id."
    )


def find(model: PathLike | None, whole: bool) -> ModelFiles | None:
    """None stands for nano. `whole` fetches every file now, so that a gap shows early."""
    if model is None:
        model = os.environ.get("TTSACCEL_MODEL") or None
    if model is None and Path("checkpoints/config.yaml").exists():
        model = "checkpoints"
    if model == "nano":
        return None
    try:
        folder = ModelFiles(locate(DEFAULT if model is None else model))
        if whole:
            folder.gather()
    except DownloadError as error:
        if model is not None:
            raise
        warnings.warn(f"Using the small built-in model nano, which does not clone voices. {error}", stacklevel=4)
        return None
    return folder


def load(model: PathLike | None, runtime: Runtime) -> Family:
    if (folder := find(model, whole=True)) is None:
        return Nano(runtime)
    family = build(folder, runtime)
    if runtime.device.type == "cpu" and family.name != "1.5":
        mention_speed()
    return family


def outline(model: PathLike | None) -> ModelConfig:
    if (folder := find(model, whole=False)) is None:
        return ModelConfig(Nano, read_frontend(), SIZES.most_codes)
    from ttsaccel.models.indextts.shared import gpt_sizes

    sizes = gpt_sizes(folder.config, None, prefix=0, position_offset=0)  # neither bears on text or codes
    return ModelConfig(kind_of(folder), folder.frontend(sizes), sizes.most_codes)


def build(folder: ModelFiles, runtime: Runtime) -> Family:
    return kind_of(folder)(folder, runtime)


def kind_of(folder: ModelFiles) -> Any:
    if folder.version == "1.5":
        from ttsaccel.models.indextts.v1 import V1

        return V1
    from ttsaccel.models.indextts.v2 import V2, V25

    return V2 if folder.version == "2" else V25


@functools.cache
def mention_speed() -> None:
    advice = "IndexTTS 2 and 2.5 are slow on a CPU. Quality 'fast' helps, and model '1.5' is much faster there."
    warnings.warn(advice, stacklevel=4)
