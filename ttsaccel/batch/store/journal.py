"""What has been rendered and written for one folder. docs/batch.md gives the format.

A take's audio is on disk before its record, and a file's record is on disk before the file. So wherever a run
is cut, a recorded take is whole, and a file of ours is known as ours.
"""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from ttsaccel.audio.writer import Writer
from ttsaccel.batch.cast import digest
from ttsaccel.batch.store.takes import Take, TakeRequest, key_of
from ttsaccel.errors import InputError
from ttsaccel.tts.speech import Speech

FOLDER, FORMAT, VERSION = ".ttsaccel", "ttsaccel.journal", 1


@dataclass(slots=True)
class Written:
    file: str  # from the folder, as `source` is
    digest: str
    source: str
    recipe: str  # a key of all that went into it; empty if that is not known, or a row was missing
    takes: list[str]
    series: str  # shared by the files that one job numbers


class Journal:
    def __init__(self, folder: Path, source: Path) -> None:
        self.folder = Path(os.path.realpath(folder))
        self.path, self.audio = self.folder / FOLDER / "journal.jsonl", self.folder / FOLDER / "takes"
        self.source = self.name(source)
        self.takes: dict[str, Take] = {}
        self.files: dict[str, list[Written]] = {}  # the last may not have replaced the one before

    def name(self, path: Path) -> str:
        real = os.path.realpath(path)
        with suppress(ValueError):  # on another drive
            real = os.path.relpath(real, self.folder)
        return Path(real).as_posix()

    def _records(self) -> Iterator[tuple[Take | Written, bytes]]:
        """A line that was torn or damaged is passed over: its work is done again."""
        if not os.path.isfile(self.path):
            return
        with self.path.open("rb") as file:
            for line in file:
                try:
                    record = json.loads(line)
                    newer = record.get("format") == FORMAT and record["version"] > VERSION
                    kind = Take if "key" in record else Written
                    entry = None if newer else kind(*(record[field.name] for field in fields(kind)))
                except (ValueError, KeyError, TypeError, AttributeError):
                    continue
                if entry is None:
                    raise InputError(f"{self.path} has format {record['version']}; upgrade ttsaccel to read it.")
                yield entry, line.strip()

    def load(self) -> None:
        self.takes, self.files = {}, {}
        for entry, _ in self._records():
            self._remember(entry)

    def _remember(self, entry: Take | Written) -> None:
        if isinstance(entry, Take):
            self.takes[entry.key] = entry
        else:
            self.files.setdefault(entry.file, []).append(entry)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock of a process that is killed."""
        self.audio.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path.with_name("lock")).acquire(timeout=0)
        except filelock.Timeout as error:
            raise InputError(f"Another run is writing to {self.folder}. Wait, or use another folder.") from error
        with lock:
            self.load()
            yield

    def add(self, entry: Take | Written, order: TakeRequest | None = None) -> None:
        with self.path.open("a+b") as file:
            if file.seek(0, os.SEEK_END) == 0:
                file.write(encoded({"format": FORMAT, "version": VERSION}))
            else:
                file.seek(-1, os.SEEK_END)
                file.write(b"" if file.read(1) == b"\n" else b"\n")  # ends a torn line
            file.write(encoded(asdict(entry) | (order.about if order else {})))
            synced(file)
        self._remember(entry)

    def audio_of(self, key: str) -> Path:
        return self.audio / f"{key}.flac"

    def stored(self, key: str) -> Take | None:
        """The take, if its audio is still there."""
        with suppress(OSError):
            if (take := self.takes.get(key)) and self.audio_of(key).stat().st_size == take.size:
                return take
        return None

    def store(self, order: TakeRequest, speech: Speech) -> Take:
        take = Take.of(order, speech, self.source)
        with self.audio_of(take.key).open("wb") as file:
            with Writer(file, ".flac", take.rate) as writer:
                writer.write(speech.audio)
            take.size = synced(file)
        self.add(take, order)
        return take

    def written(self, path: Path) -> Written | None:
        """The record of what is at `path` now, if we wrote it."""
        entries = self.files.get(self.name(path))
        found = digest(path) if entries and os.path.isfile(path) else None
        return next((entry for entry in reversed(entries or []) if entry.digest == found), None)

    def check_ours(self, path: Path) -> None:
        if not os.path.exists(path) or ((entry := self.written(path)) and entry.source == self.source):
            return
        cause = "was changed after it was written" if self.name(path) in self.files else "exists, and is not this job's"
        cause = f"was made from {entry.source}" if entry else cause
        raise InputError(f"{path} {cause}. Move it, or replace it with --force.")

    @contextmanager
    def writing(
        self, path: Path, force: bool, recipe: str = "", takes: Collection[str] = (), series: str = ""
    ) -> Iterator[BinaryIO]:
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        # The same name in every run, so that the next one clears away what a kill left.
        draft = target.with_name(f".{key_of(str(self.folder), target.name)[:16]}.part")
        try:
            with draft.open("wb") as file:
                yield file
                synced(file)
            if not force:  # again: hours have passed
                self.check_ours(path)
            self.add(Written(self.name(path), digest(draft), self.source, recipe, list(takes), series))
            draft.replace(target)
            del self.files[self.name(path)][:-1]
        finally:
            draft.unlink(missing_ok=True)

    def tidy(self, used: set[str]) -> None:
        """Forgets files that are gone, and this source's takes that neither the job nor any file uses."""
        files = {name: entries for name, entries in self.files.items() if os.path.exists(self.folder / name)}
        kept = used | {key for entries in files.values() for entry in entries for key in entry.takes}
        kept |= {key for key, take in self.takes.items() if take.source != self.source}
        with (draft := self.path.with_suffix(".part")).open("wb") as file:
            file.write(encoded({"format": FORMAT, "version": VERSION}))
            for entry, line in self._records():
                if isinstance(entry, Take):
                    current = entry.key in kept and entry.listener == self.takes[entry.key].listener
                else:
                    current = entry in files.get(entry.file, [])
                file.write(line + b"\n" if current else b"")
            synced(file)
        draft.replace(self.path)
        for path in self.audio.glob("*.flac"):
            if path.stem not in kept:
                path.unlink()


def encoded(record: dict[str, Any]) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"


def synced(file: BinaryIO) -> int:
    """Returns its size."""
    file.flush()
    os.fsync(file.fileno())
    return os.fstat(file.fileno()).st_size
