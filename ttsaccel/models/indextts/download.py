"""Fetches a model ahead of its use."""

from contextlib import suppress
from pathlib import Path

from ttsaccel.errors import InputError, MissingError
from ttsaccel.models import aligner
from ttsaccel.models.checkpoint import check_file
from ttsaccel.models.indextts import hub
from ttsaccel.models.indextts.folder import AUXILIARY, FILES, QWEN, QWEN_FILES, Auxiliary, ModelFiles
from ttsaccel.util.files import writable


def download(repo: str, target: Path | None, emotion_text: bool, force: bool) -> Path:
    """Download every file that a model needs.

    Args:
        repo: The model's hub id.
        target: A folder to fill in upstream's layout, or None for the hub's cache.
        emotion_text: Whether to include the model that reads emotion from text.
        force: Whether to replace usable files. Without it, a fine-tune in `target` is left alone.

    Returns:
        The model's folder.

    Raises:
        InputError: `target` cannot be written or holds another version, or the model has no emotion control.
        DownloadError: The hub could not serve a file.
    """
    hub.fetch(repo, "config.yaml", force=force)
    remote = ModelFiles(repo)
    if emotion_text and remote.version == "1.5":
        raise InputError("--emotion-text needs IndexTTS 2 or 2.5.")
    if target is not None:
        check_target(target, remote.version)

    names = ["config.yaml"]
    names += [remote.name_of(usual) for usual in FILES[remote.version]]
    if emotion_text:
        names += [f"{remote.name_of(QWEN)}/{name}" for name in QWEN_FILES]
    wanted = []
    for name in names:
        present = target / name if target else hub.cached(repo, name, remote.commit)
        if force or not is_usable(present):
            wanted.append(name)
    hub.fetch_all(repo, wanted, target, force, remote.commit)

    by_repo: dict[str, list[Auxiliary]] = {}
    for file in AUXILIARY[remote.version]:
        present = file.path_in(target) if target else hub.cached(file.repo, file.name)
        if force or not is_usable(present):
            by_repo.setdefault(file.repo, []).append(file)
    for files in by_repo.values():
        download_auxiliary(files, target, force)
    return target or remote.path


def download_aligner(target: Path | None, force: bool) -> Path:
    """Download the default aligner, and check that it loads.

    Args:
        target: A folder to fill, or None for the hub's cache.
        force: Whether to replace usable files.

    Returns:
        Its folder.

    Raises:
        InputError: `target` cannot be written.
        MissingError: The hub could not serve a file, or `target` holds another model's.
    """
    if target is None:
        folder = aligner.fetch(aligner.DEFAULT, force)
    else:
        folder = writable(target / aligner.FILES[0]).parent
        wanted = [name for name in aligner.FILES if force or not is_usable(folder / name)]
        hub.fetch_all(aligner.DEFAULT, wanted, folder, force)
    aligner.Aligner(folder).load()
    return folder


def check_target(target: Path, version: str) -> None:
    if is_usable(target / "config.yaml"):
        held = ModelFiles(target).version
        if held != version:
            raise InputError(f"{target} holds IndexTTS {held}. Choose another folder for {version}.")
    else:
        writable(target / "config.yaml")


def is_usable(path: Path | None) -> bool:
    if path is None:
        return False
    try:
        check_file(path)
    except MissingError:  # absent, empty or a Git LFS pointer
        return False
    return True


def download_auxiliary(files: list[Auxiliary], target: Path | None, force: bool) -> None:
    """Download files of one repository, into the hub's cache or to where upstream keeps them under `target`."""
    repo = files[0].repo
    names = [file.name for file in files]
    if target is None:
        hub.fetch_all(repo, names, None, force)
        return
    folder = files[0].path_in(target).parent
    hub.fetch_all(repo, names, folder, force)
    for file in files:
        downloaded = folder / file.name
        if downloaded != file.path_in(target):  # upstream renames MaskGCT's codec
            downloaded.replace(file.path_in(target))
            with suppress(OSError):  # the folder may hold other files
                downloaded.parent.rmdir()
