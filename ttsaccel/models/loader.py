"""Decides which model a name, a folder or no choice at all stands for, and loads it."""

import functools
import logging
import os
import re
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch

from ttsaccel.errors import InputError, MissingError
from ttsaccel.models.family import Family, ModelConfig
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.folder import REPOS, ModelFiles
from ttsaccel.models.indextts.hub import DownloadError
from ttsaccel.models.nano.model import SIZES, Nano, read_frontend
from ttsaccel.util.files import PathLike

logger = logging.getLogger(__name__)

DEFAULT = "2.5"
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class CustomFolder(str):
    """A checkpoint folder's absolute path, for a model whose config or auxiliary models lie elsewhere.

    Attributes:
        config: The config file.
        auxiliary: For an auxiliary model's hub id, its folder or its one file.
    """

    config: Path
    auxiliary: Mapping[str, Path]

    def __new__(cls, folder: PathLike, config: Path, auxiliary: Mapping[str, Path]) -> Self:
        custom = super().__new__(cls, os.path.abspath(folder))
        custom.config = config.absolute()
        custom.auxiliary = {repo: path.absolute() for repo, path in auxiliary.items()}
        return custom


def resolve(model: PathLike | None, fetch_weights: bool = False) -> str:
    """Name a model so that every later step, and every worker process, loads the same one.

    An entry point calls this once and passes the answer on. The hub is then tried once, and the fall back to nano
    is announced once.

    Args:
        model: A version, "nano", a checkpoint folder or a hub id. None means TTSACCEL_MODEL, else ./checkpoints,
            else IndexTTS-2.5, else nano with a warning if the hub cannot serve 2.5.
        fetch_weights: Whether all of 2.5 must download before it is chosen as the default. If not, its config is
            enough, so a request can be checked before a long download.

    Returns:
        "nano", a version such as "2.5", an absolute folder or a hub id.

    Raises:
        InputError: `model` is neither a string nor a path.
        MissingError: There is no such model.
    """
    if isinstance(model, CustomFolder):
        return model
    if model is None:
        model = os.environ.get("TTSACCEL_MODEL") or None
    if model is None and Path("checkpoints/config.yaml").exists():
        model = "checkpoints"
    if model is None:
        return default_model(fetch_weights)
    if model == "nano":
        return "nano"
    source = locate(model)
    if isinstance(source, Path):
        return str(source.absolute())
    return str(model)


def default_model(fetch_weights: bool) -> str:
    try:
        files = ModelFiles(REPOS[DEFAULT])
        if fetch_weights:
            files.gather()
    except DownloadError as error:
        warnings.warn(f"Using the small built-in model nano, which does not clone voices. {error}", stacklevel=5)
        return "nano"
    return DEFAULT


def locate(model: PathLike) -> Path | str:
    """Find where the files of an IndexTTS model come from.

    Args:
        model: A version, a checkpoint folder or a hub id.

    Returns:
        A folder as a `Path`, or a hub id as a string.

    Raises:
        InputError: `model` is neither a string nor a path.
        MissingError: There is no such model.
    """
    if not isinstance(model, str | os.PathLike) or model == "":
        raise InputError(f"model must be a name such as '2.5', a folder or a hub id, not {model!r}.")
    if model in REPOS:
        return REPOS[str(model)]
    path = Path(os.path.expanduser(model))
    if os.path.isdir(path):
        return path
    # Where a folder "models" exists, "models/typo" is a mistyped path and not a hub id.
    if isinstance(model, str) and HUB_ID.fullmatch(model) and not os.path.exists(path.parent):
        return model
    raise MissingError(
        f"There is no model {str(model)!r}. Give {', '.join(REPOS)}, nano, a checkpoint folder or a hub id."
    )


def open_files(model: PathLike) -> ModelFiles:
    """Read the config of an IndexTTS model, which is a version, a checkpoint folder or a hub id."""
    if isinstance(model, CustomFolder):
        return ModelFiles(Path(model), model.config, model.auxiliary)
    return ModelFiles(locate(model))


def load(model: PathLike | None, runtime: Runtime) -> Family:
    """Load a model's weights, downloading them if need be.

    Args:
        model: As for `resolve`.
        runtime: Where and how the model runs.

    Returns:
        The loaded model.

    Raises:
        MissingError: The model or one of its files is absent, damaged or cannot be downloaded.
    """
    model = resolve(model, fetch_weights=True)
    family: Family
    if model == "nano":
        started = time.perf_counter()
        family = Nano(runtime)
    else:
        files = open_files(model)
        files.gather()
        started = time.perf_counter()
        family = build(files, runtime)
    if runtime.device.type == "cuda":  # renders read the weights from a stream of their own
        torch.cuda.default_stream(runtime.device).synchronize()

    seconds = time.perf_counter() - started
    logger.info("Loaded model %s on %s at precision %s in %.1f s", model, runtime.device, runtime.precision, seconds)
    if runtime.device.type == "cpu" and family.name in ("2", "2.5"):
        mention_speed()
    return family


def read_config(model: PathLike | None) -> ModelConfig:
    """Read a model's config and tokenizer, but not its weights.

    Args:
        model: As for `resolve`.

    Returns:
        What is needed to check and plan a request.

    Raises:
        MissingError: The model, its config or its tokenizer is absent.
    """
    model = resolve(model)
    if model == "nano":
        return ModelConfig(Nano, read_frontend(), SIZES.most_codes)

    from ttsaccel.models.indextts.shared import gpt_sizes

    files = open_files(model)
    sizes = gpt_sizes(files.config, None, prefix=0, position_offset=0)  # neither bears on text or codes
    return ModelConfig(family_class(files), files.frontend(sizes), sizes.most_codes)


def build(files: ModelFiles, runtime: Runtime) -> Family:
    """Build an IndexTTS model from its files."""
    return family_class(files)(files, runtime)


def family_class(files: ModelFiles) -> Any:
    if files.version == "1.5":
        from ttsaccel.models.indextts.v1 import V1

        return V1
    from ttsaccel.models.indextts.v2 import V2, V25

    return V2 if files.version == "2" else V25


@functools.cache  # once a process
def mention_speed() -> None:
    advice = "IndexTTS 2 and 2.5 are slow on a CPU. Quality 'fast' helps, and model '1.5' is much faster there."
    warnings.warn(advice, stacklevel=4)
