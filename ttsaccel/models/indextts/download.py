"""Fetches a model ahead of its use."""

import shutil
import tempfile
from pathlib import Path

from ttsaccel.errors import InputError, MissingError
from ttsaccel.models.checkpoint import check_file
from ttsaccel.models.indextts import hub
from ttsaccel.models.indextts.folder import AUXILIARY, FILES, QWEN, QWEN_FILES, ModelFiles
from ttsaccel.util.files import writable


def usable(path: Path) -> bool:
    try:
        return bool(check_file(path))
    except MissingError:  # absent, empty or a Git LFS pointer
        return False


def download(repo: str, target: Path | None, emotion_text: bool, force: bool) -> Path:
    """Into the hub's cache, or into `target` in upstream's layout.

    Only `force` replaces a real file.
    """
    hub.fetch(repo, "config.yaml", force=force)
    remote = ModelFiles(repo)
    if emotion_text and remote.version == "1.5":
        raise InputError("--emotion-text needs IndexTTS 2 or 2.5.")
    if target and usable(target / "config.yaml") and (held := ModelFiles(target).version) != remote.version:
        raise InputError(f"{target} holds IndexTTS {held}. Choose another folder for {remote.version}.")
    names = ["config.yaml", *map(remote.name_of, FILES[remote.version])]
    names += [f"{remote.name_of(QWEN)}/{name}" for name in QWEN_FILES if emotion_text]
    files = [(repo, name, name) for name in names]
    files += [(file.repo, file.name, f"hf_cache/{file.kept_as}") for file in AUXILIARY[remote.version]]
    for source, name, kept_as in files:
        revision = remote.commit if source == repo else None
        if target is None:
            hub.fetch(source, name, force=force, revision=revision)
        elif force or not usable(target / kept_as):
            place = writable(target / kept_as)
            with tempfile.TemporaryDirectory(prefix=".download-", dir=target) as staging:
                if not force and (known := hub.cached(source, name, revision)):
                    Path(shutil.copyfile(known, Path(staging) / "copy")).replace(place)
                else:
                    hub.fetch(source, name, Path(staging), revision=revision).replace(place)
    return target or remote.path
