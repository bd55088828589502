"""The store behind `--takes`, which several output folders and jobs use at once. docs/batch.md gives the format.

Every change is made under one short lock. A take's audio is in place before its record, so readers need no lock.
A job claims each take before it looks for it, and pruning spares every claimed take.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from ttsaccel.batch.store.records import read_record, relative_name, replacing, write_record
from ttsaccel.batch.store.takes import Take, delete_audio, key_of
from ttsaccel.errors import InputError

TAKE_FORMAT = "ttsaccel.take"
CLAIMS_FORMAT = "ttsaccel.claims"


class SharedStore:
    """One job's view of a shared store. Nothing is made on disk until something is written.

    Args:
        folder: The store.
        output_folder: The job's output folder.
        source: The job's input file.
    """

    def __init__(self, folder: Path, output_folder: Path, source: Path) -> None:
        self.folder = Path(os.path.realpath(folder))
        self.audio_folder = self.folder / "takes"
        self._job = {"folder": relative_name(output_folder, self.folder), "source": relative_name(source, self.folder)}
        self._claims_path = self.folder / "claims" / f"{key_of(self._job)}.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for the store's lock. The system frees that of a process that is killed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.folder / "ttsaccel.lock"):
            yield

    def audio_of(self, key: str) -> Path:
        """Return the path of a take's audio."""
        return self.audio_folder / f"{key}.flac"

    def get(self, key: str) -> Take | None:
        """Return a take, if its record and its audio are both whole."""
        audio_path = self.audio_of(key)
        record = read_record(audio_path.with_suffix(".json"), TAKE_FORMAT)
        if record is None:
            return None
        try:
            take = Take.from_record(record)
            size = audio_path.stat().st_size
        except (KeyError, TypeError, ValueError, FileNotFoundError):
            return None
        return take if take.key == key and take.size == size else None

    def put(self, take: Take, audio: bytes) -> Take:
        """Store a take, unless another job has just done so. Return the one that is stored."""
        with self.locked():
            existing = self.get(take.key)
            if existing:
                return existing
            audio_path = self.audio_of(take.key)
            with replacing(audio_path) as file:
                file.write(audio)
            write_record(audio_path.with_suffix(".json"), TAKE_FORMAT, take.to_record())
        return take

    def update(self, take: Take) -> None:
        """Store a take's record again, if the store has the same audio."""
        with self.locked():
            existing = self.get(take.key)
            if existing and existing.size == take.size:
                write_record(self.audio_of(take.key).with_suffix(".json"), TAKE_FORMAT, take.to_record())

    def claim(self, keys: Collection[str]) -> None:
        """Protect takes from other jobs' pruning, until this job is pruned itself."""
        with self.locked():
            claimed = read_claims(self._claims_path) or set()
            if not claimed.issuperset(keys):
                self._write_claims(claimed.union(keys))

    def prune(self, kept: Collection[str]) -> dict[str, int]:
        """Give up this job's claims but for `kept`, and delete the takes that no job claims.

        Returns:
            The bytes freed, by each take's key.

        Raises:
            InputError: Another job's claims are damaged, so that nothing can safely be deleted.
        """
        with self.locked():
            self._write_claims(kept)
            claimed: set[str] = set()
            for path in self._claims_path.parent.glob("*.json"):
                keys = read_claims(path)
                if keys is None:
                    raise InputError(f"{path} is damaged. Run its job again, or delete it.")
                claimed.update(keys)
            freed = delete_audio(self.audio_folder, claimed)
            for key in freed:
                self.audio_of(key).with_suffix(".json").unlink(missing_ok=True)
        return freed

    def _write_claims(self, keys: Collection[str]) -> None:
        write_record(self._claims_path, CLAIMS_FORMAT, {**self._job, "takes": sorted(keys)})


def read_claims(path: Path) -> set[str] | None:
    record = read_record(path, CLAIMS_FORMAT)
    if record is None or not isinstance(record.get("takes"), list):
        return None
    return set(record["takes"])
