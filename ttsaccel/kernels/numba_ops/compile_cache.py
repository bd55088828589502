"""Numba's cache of compiled kernels, made safe against upgrades and damaged files.

Numba's own notices a change to the entry point's file only, though a kernel holds the code of all that it calls.
It also trusts whatever it reads, and raises on every run once a file is damaged.
"""

import functools
import hashlib
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching, serialize

logger = logging.getLogger(__name__)


@functools.cache
def sources_digest() -> bytes:
    """Changes with any file that a kernel takes code or constants from."""
    folder = Path(__file__).parent
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.py"), *folder.parent.glob("*.py")]):
        digest.update(path.read_bytes())
    return digest.digest()


def checksum(payload: bytes) -> bytes:
    return hashlib.sha256(sources_digest() + payload).digest()


@functools.cache
def announce_compiling() -> None:
    """A warning, because that is the level which reaches the terminal when logging is not set up."""
    logger.warning("ttsaccel is compiling its CPU kernels for this processor. It takes up to a minute, once.")


class CheckedFiles(caching.IndexDataCacheFile):
    """Takes whatever is stale, unreadable or altered as absent, so that it is compiled and written again."""

    def _load_index(self) -> dict[Any, str]:
        try:
            return super()._load_index()
        except Exception:  # a damaged pickle fails in many ways
            return {}

    def save(self, key: Any, data: Any) -> None:
        # Two processes that compile at once can give one file name to different signatures.
        payload = serialize.dumps((key, data))
        with suppress(OSError):  # a full disk only costs the next run some time
            super().save(key, (checksum(payload), payload))

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            stored_checksum, payload = super().load(key)
            if stored_checksum == checksum(payload):
                stored_key, data = pickle.loads(payload)
                if stored_key == key:
                    return data
        return None


class KernelCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = CheckedFiles(self.cache_path, self._impl.filename_base, sources_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            announce_compiling()
        return compiled


class NoCache(caching.NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        announce_without_cache()


@functools.cache
def announce_without_cache() -> None:
    logger.warning(
        "ttsaccel is compiling its CPU kernels, which takes up to a minute. It has nowhere to keep them: "
        "set NUMBA_CACHE_DIR to a writable folder."
    )


def cache_for(function: Callable[..., Any]) -> Any:
    try:
        return KernelCache(function)
    except RuntimeError:  # Numba found no writable folder
        return NoCache()
