"""Files from the Hugging Face hub. Its client honours HF_ENDPOINT, HF_HOME and offline mode."""

import glob
import os
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ttsaccel.errors import MissingError
from ttsaccel.models.checkpoint import check_file

PROBE_SECONDS = 5
# Where ModelScope's id differs from the hub's.
MODELSCOPE_IDS = {
    "facebook/w2v-bert-2.0": "AI-ModelScope/w2v-bert-2.0",
    "funasr/campplus": "iic/speech_campplus_sv_zh-cn_16k-common",
    "nvidia/bigvgan_v2_22khz_80band_256x": "nv-community/bigvgan_v2_22khz_80band_256x",
}

_answered: set[str] = set()  # endpoints; after one answer, a dropped connection is left to the client's retries


class DownloadError(MissingError):
    """The hub could not serve a file."""


def cached(repo: str, name: str, revision: str | None = None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repo, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def probe(repo: str, name: str = "config.json") -> None:
    """Fail within seconds if the hub is blocked, where its client would retry for minutes.

    Call it just before a download, once the cache is known to lack the file. It sends nothing in
    offline mode, or if the endpoint has already answered this process. Any HTTP status is an answer.

    Args:
        repo: The hub id of the model that is about to be downloaded.
        name: A file in it.

    Raises:
        DownloadError: The configured endpoint cannot be reached.
    """
    from huggingface_hub import constants

    endpoint = constants.ENDPOINT
    if constants.HF_HUB_OFFLINE or endpoint in _answered:
        return
    seconds = constants.HF_HUB_ETAG_TIMEOUT if os.environ.get("HF_HUB_ETAG_TIMEOUT") else PROBE_SECONDS
    # In a thread, because a socket's timeout leaves out the name lookup and starts afresh for each address.
    outcome: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()
    threading.Thread(target=lambda: outcome.put(connection_error(repo, name, seconds)), daemon=True).start()
    try:
        error = outcome.get(timeout=seconds)
    except queue.Empty:
        why = f"{endpoint} did not answer in {seconds} s; HF_HUB_ETAG_TIMEOUT sets the wait"
        raise download_error(repo, name, why, "Check the connection") from None
    if error is not None:
        why = f"{endpoint} cannot be reached: {summary(error)}"
        raise download_error(repo, name, why, "Check the connection") from error
    _answered.add(endpoint)


def connection_error(repo: str, name: str, seconds: float) -> Exception | None:
    """Asks for a file's metadata through the hub's own client, so that its proxies and certificates apply."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    failure = None
    for _ in range(2):  # one reset connection is not a blocked hub
        try:
            get_hf_file_metadata(hf_hub_url(repo, name), timeout=2 * seconds)  # the caller's deadline comes first
        except Exception as error:  # each of the client's HTTP libraries has its own
            if status_of(error) is None:
                failure = error
                continue
        return None
    return failure


def status_of(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def summary(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"


def download_error(repo: str, name: str, why: str, remedy: str) -> DownloadError:
    known_as = f" ({MODELSCOPE_IDS[repo]})" if repo in MODELSCOPE_IDS else ""
    return DownloadError(
        f"Could not download {name} from {repo} ({why}). {remedy}. If the hub is blocked, set HF_ENDPOINT "
        f"to a mirror and HF_HUB_DISABLE_XET=1, or download from ModelScope{known_as} and give a checkpoint "
        "folder as the model."
    )


def fetch(repo: str, name: str, force: bool = False, revision: str | None = None) -> Path:
    """Find a file in the hub's cache, or download it there. A cached file costs no request.

    Args:
        repo: A hub id.
        name: The file's path in the repository.
        force: Whether to download a cached file again.
        revision: A commit. Without it, a download moves the cache on to the latest commit, which hides the files
            of the last one.

    Returns:
        The file's path in the cache.

    Raises:
        DownloadError: The hub could not serve the file.
    """
    from huggingface_hub import hf_hub_download

    with download_errors(repo, name):
        path = None if force else cached(repo, name, revision)
        if path is not None:
            return path
        probe(repo, name)
        return Path(hf_hub_download(repo, name, revision=revision, force_download=force))


def fetch_all(repo: str, names: list[str], folder: Path | None, force: bool, revision: str | None = None) -> None:
    """Download several files of one repository side by side.

    Args:
        repo: A hub id.
        names: The files' paths in the repository. If there are none, no request is sent.
        folder: Where they go, or None for the hub's cache.
        force: Whether to download files that the client already has.
        revision: As for `fetch`.

    Raises:
        DownloadError: The hub could not serve one of the files.
    """
    from huggingface_hub import snapshot_download

    if not names:
        return
    patterns = [glob.escape(name) for name in names]
    with download_errors(repo, ", ".join(names)):
        probe(repo, names[0])
        root = snapshot_download(
            repo, revision=revision, allow_patterns=patterns, local_dir=folder, force_download=force
        )
    # The client raises nothing for a name that the repository lacks, or when it falls back on what is in `folder`.
    for name in names:
        if not Path(root, name).is_file():
            raise download_error(repo, name, "the hub did not list it", "Check the name and the connection")
        check_file(Path(root, name))


@contextmanager
def download_errors(repo: str, name: str) -> Iterator[None]:
    """Turn whatever the hub's client raises into a `DownloadError` that says what to do."""
    from huggingface_hub import constants

    try:
        yield
    except DownloadError:
        raise
    except Exception as error:  # the client, its HTTP library and the disk each have their own
        cause = error.__cause__ or error
        status = status_of(error) or status_of(cause)
        if constants.HF_HUB_OFFLINE:
            why = "offline mode is on"
            remedy = "Unset HF_HUB_OFFLINE"
        elif status in (401, 403, 404):
            why = f"{constants.ENDPOINT} answered {status}"
            remedy = "Check the name, or log in with `hf auth login`"
        else:
            why = summary(cause)
            remedy = "Check the connection and free disk space, and try again"
        raise download_error(repo, name, why, remedy) from error
