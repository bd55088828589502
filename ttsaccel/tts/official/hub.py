"""Files from the Hugging Face hub. Its client honours HF_ENDPOINT, HF_HOME and offline mode."""

from pathlib import Path

from ttsaccel.errors import MissingError


class DownloadError(MissingError):
    """The hub could not serve a file."""


def cached(repo: str, name: str, revision: str | None = None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repo, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def fetch(repo: str, name: str, folder: Path | None = None, force: bool = False, revision: str | None = None) -> Path:
    """Into `folder`, or else the hub's cache. A cached file costs no request.

    Without `revision`, a request moves the cache on to the latest commit, which hides the files of the last one.
    """
    from huggingface_hub import constants, hf_hub_download

    try:
        if not (folder or force) and (path := cached(repo, name, revision)):
            return path
        return Path(hf_hub_download(repo, name, revision=revision, local_dir=folder, force_download=force))
    except Exception as error:  # the client, its HTTP library and the disk each have their own
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if constants.HF_HUB_OFFLINE:
            why, remedy = "offline mode is on", "Unset HF_HUB_OFFLINE"
        elif status in (401, 403, 404):
            why = f"{constants.ENDPOINT} answered {status}"
            remedy = "Check the name, log in with `hf auth login` or set HF_ENDPOINT to a mirror"
        else:
            why = f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0][:200]}"
            remedy = "Check the connection and free disk space and try again, or set HF_ENDPOINT to a mirror"
        raise DownloadError(
            f"Could not download {name} from {repo} ({why}). {remedy}, or give a checkpoint folder as the model."
        ) from error
