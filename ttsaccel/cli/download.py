"""`ttsaccel download`"""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ttsaccel.errors import InputError


def download(
    model: Annotated[str, Argument(help="2.5, 2, 1.5, a hub id, or aligner for the model that times words.")] = "2.5",
    folder: Annotated[Path | None, Option("--dir", help="Fill this folder, not the hub's cache.")] = None,
    emotion_text: Annotated[
        bool, Option("--emotion-text", help="Also fetch the model that reads emotion from text (1.2 GB).")
    ] = False,
    force: Annotated[bool, Option("--force", help="Fetch files again even if they are there.")] = False,
) -> None:
    """Fetch the files that a model needs, for use offline."""
    from ttsaccel.models.indextts import download
    from ttsaccel.models.loader import locate

    if folder is not None:
        folder = Path(os.path.expanduser(folder))
    if model == "aligner":
        if emotion_text:
            raise InputError("--emotion-text needs IndexTTS 2 or 2.5.")
        typer.echo(download.download_aligner(folder, force))
        return
    if model == "nano":
        raise InputError("nano is part of the package and needs no download.")
    repo = locate(model)
    if isinstance(repo, Path):
        raise InputError(f"{model} is a folder. Name a model, and give the folder with --dir.")
    downloaded = download.download(repo, folder, emotion_text, force)
    typer.echo(downloaded)
