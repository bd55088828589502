"""What has been rendered and written for one folder. docs/batch.md gives the format.

A take's audio is on disk before its record, and a file's record is on disk before the file. So wherever a run
is cut, a recorded take is whole, and a file of ours is known as ours.
"""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import BinaryIO

import filelock

from ttsaccel.batch.store.records import json_line, relative_name, replacing, sync
from ttsaccel.batch.store.shared import SharedStore
from ttsaccel.batch.store.takes import Take, TakeRequest, delete_audio, encode_audio, key_of
from ttsaccel.batch.voices import digest
from ttsaccel.errors import InputError
from ttsaccel.tts.speech import Speech
from ttsaccel.util.advice import Advice, Advised
from ttsaccel.util.files import open_draft

FOLDER = ".ttsaccel"
FORMAT = "ttsaccel.journal"
VERSION = 1
HEADER = {"format": FORMAT, "version": VERSION}


@dataclass(slots=True)
class Written:
    """The record of a file that a job wrote. The names of the fields are the journal's JSON keys."""

    file: str  # from the folder, as `source` is
    digest: str
    source: str
    recipe: str  # a key of all that went into it; empty if that is not known, or a row was missing
    takes: list[str]
    series: str  # shared by the files that one job numbers


class Journal:
    """The takes and files of one output folder. Call `load` to read it, and write only inside `locked`.

    Args:
        folder: The output folder.
        source: The input file of the job that is using it.
        shared_folder: A shared store, which then gets the audio of new takes. The journal still records them.
    """

    def __init__(self, folder: Path, source: Path, shared_folder: Path | None = None) -> None:
        self.folder = Path(os.path.realpath(folder))
        self.path = self.folder / FOLDER / "journal.jsonl"
        self.audio_folder = self.folder / FOLDER / "takes"
        self.source = self.name(source)
        self.shared = SharedStore(shared_folder, folder, source) if shared_folder else None
        self.takes: dict[str, Take] = {}
        self.files: dict[str, list[Written]] = {}  # the last may not have replaced the one before
        self.texts: dict[str, str] = {}  # of each take
        # `lineage.recognise` adds to these two.
        self.own_sources = {self.source}  # the input's names, now and before it or the folder was moved
        self.exported_from: set[str] = set()  # the inputs that this one is an export of

    def name(self, path: Path) -> str:
        """Return a path as the journal writes it."""
        return relative_name(path, self.folder)

    def load(self) -> None:
        """Read the journal, if there is one.

        Raises:
            InputError: A later release wrote it.
        """
        self.takes = {}
        self.files = {}
        for entry, _ in self._entries():
            self._remember(entry)

    def _entries(self) -> Iterator[tuple[Take | Written, bytes]]:
        """Yield each entry with its line. A torn or damaged line is passed over: its work is done again."""
        if not os.path.isfile(self.path):
            return
        with self.path.open("rb") as file:
            for line in file:
                try:
                    entry = self._parse(line)
                except InputError:
                    raise
                except (ValueError, KeyError, TypeError, AttributeError):
                    continue
                if entry is not None:
                    yield entry, line.strip()

    def _parse(self, line: bytes) -> Take | Written | None:
        """Return None for the header."""
        record = json.loads(line)
        if record.get("format") == FORMAT:
            if record["version"] > VERSION:
                raise InputError(f"{self.path} has format {record['version']}; upgrade ttsaccel to read it.")
            return None
        if "key" not in record:
            return Written(**{field.name: record[field.name] for field in fields(Written)})
        if "text" in record:
            self.texts[record["key"]] = record["text"]
        return Take.from_record(record)

    def _remember(self, entry: Take | Written) -> None:
        if isinstance(entry, Take):
            self.takes[entry.key] = entry
        else:
            self.files.setdefault(entry.file, []).append(entry)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for one run. The system frees the lock of a process that is killed.

        Raises:
            InputError: Another run holds it.
        """
        self.audio_folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path.with_name("lock")).acquire(timeout=0)
        except filelock.Timeout as error:
            raise InputError(f"Another run is writing to {self.folder}. Wait, or use another folder.") from error
        with lock:
            self.load()
            yield

    def add(self, entry: Take | Written, request: TakeRequest | None = None) -> None:
        """Append a record. A take's line also says what was asked for, if `request` is given."""
        record = entry.to_record() if isinstance(entry, Take) else asdict(entry)
        if request:
            record.update(request.inputs)
        with self.path.open("a+b") as file:
            size = file.seek(0, os.SEEK_END)
            if size == 0:
                file.write(json_line(HEADER))
            else:
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # end a torn line
                    file.write(b"\n")
            file.write(json_line(record))
            sync(file)
        self._remember(entry)

    def audio_of(self, key: str) -> Path:
        """Return the path of a take's audio. The folder's own copy wins over the shared store's."""
        if self.shared and not self._own_take(key):
            return self.shared.audio_of(key)
        return self._own_audio(key)

    def _own_audio(self, key: str) -> Path:
        return self.audio_folder / f"{key}.flac"

    def _own_take(self, key: str) -> Take | None:
        take = self.takes.get(key)
        with suppress(OSError):
            if take and self._own_audio(key).stat().st_size == take.size:
                return take
        return None

    def share(self, keys: Collection[str]) -> None:
        """With a shared store, claim these takes there, and copy in those that only this folder has."""
        if self.shared is None or not keys:
            return
        self.shared.claim(keys)
        for key in keys:
            take = self._own_take(key)
            if take and self.shared.get(key) is None:
                self.shared.put(take, self._own_audio(key).read_bytes())

    def stored(self, request: TakeRequest) -> Take | None:
        """Return the take that is asked for, if its audio is in this folder or the shared store."""
        key = request.key
        own = self._own_take(key)
        if own or self.shared is None:
            return own
        shared = self.shared.get(key)
        if shared is None:
            return None
        recorded = self.takes.get(key)
        if recorded is None or (recorded.size, recorded.samples) != (shared.size, shared.samples):
            self.add(replace(shared, source=self.source), request)
        return self.takes[key]

    def store(self, request: TakeRequest, speech: Speech) -> Take:
        """Store a new take, and return its record."""
        audio = encode_audio(speech)
        take = Take.of(request, speech, self.source)
        take.size = len(audio)
        if self.shared:
            take = replace(self.shared.put(take, audio), source=self.source)
        else:
            with replacing(self._own_audio(take.key)) as file:
                file.write(audio)
        self.add(take, request)
        return take

    def written(self, path: Path) -> Written | None:
        """Return the record of what is at `path` now, if we wrote it."""
        entries = self.files.get(self.name(path))
        if not entries or not os.path.isfile(path):
            return None
        actual_digest = digest(path)
        for entry in reversed(entries):
            if entry.digest == actual_digest:
                return entry
        return None

    def may_replace(self, entry: Written) -> bool:
        """Return whether a file was written by this job, or by the one whose export it renders."""
        return entry.source in self.own_sources or entry.source in self.exported_from

    def check_ours(self, path: Path) -> None:
        """Raise InputError if a file is at `path`, unless this job wrote it and it has not changed since."""
        if not os.path.exists(path):
            return
        entry = self.written(path)
        if entry and self.may_replace(entry):
            return
        if entry:
            cause = f"was made from {entry.source}"
        elif self.name(path) in self.files:
            cause = "was changed after it was written"
        else:
            cause = "exists, and is not this job's"
        raise InputError(Advised(f"{path} {cause}.", Advice.MOVE_OR_FORCE))

    @contextmanager
    def writing(
        self, path: Path, force: bool, recipe: str = "", takes: Collection[str] = (), series: str = ""
    ) -> Iterator[BinaryIO]:
        """Write one of the job's files atomically, and record it.

        Args:
            path: The file.
            force: Whether to replace a file that is not this job's.
            recipe: See `Written`, as for `takes` and `series`.

        Returns:
            A context that gives the file to write to.

        Raises:
            InputError: A file that is not this job's is in the way.
        """
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        # The same name in every run, so that the next one clears away what a kill left.
        draft_name = key_of(str(self.folder), target.name)[:16]
        draft = target.with_name(f".{draft_name}.part")
        try:
            with open_draft(draft, target) as file:
                yield file
            if not force:  # again: hours have passed
                self.check_ours(path)
            entry = Written(self.name(path), digest(draft), self.source, recipe, list(takes), series)
            self.add(entry)
            draft.replace(target)
            self.files[entry.file] = [entry]
        finally:
            draft.unlink(missing_ok=True)

    def compact(self) -> None:
        """Rewrite the journal without the records of files that are gone or replaced, or of pruned takes."""
        self.files = self._existing_files()
        with replacing(self.path) as file:
            file.write(json_line(HEADER))
            for entry, line in self._entries():
                if isinstance(entry, Take):
                    latest = self.takes.get(entry.key)
                    is_current = latest is not None and revision_of(entry) == revision_of(latest)
                else:
                    is_current = entry in self.files.get(entry.file, [])
                if is_current:
                    file.write(line + b"\n")

    def _existing_files(self) -> dict[str, list[Written]]:
        return {name: entries for name, entries in self.files.items() if os.path.exists(self.folder / name)}

    def prune(self, used: Collection[str]) -> list[int]:
        """Delete this source's takes that neither the job nor any file in the folder uses.

        Args:
            used: The keys of the takes that the job uses.

        Returns:
            The bytes freed by each take that was deleted.
        """
        kept = set(used)
        for entries in self._existing_files().values():
            for written in entries:
                kept.update(written.takes)
        freed: Counter[str] = Counter()
        if self.shared:
            freed.update(self.shared.prune(kept))
        kept.update(key for key, take in self.takes.items() if take.source not in self.own_sources)
        freed.update(delete_audio(self.audio_folder, kept))
        self.takes = {key: take for key, take in self.takes.items() if key in kept}
        self.compact()
        return list(freed.values())


def revision_of(take: Take) -> tuple[object, ...]:
    """What differs between the records of one take."""
    return take.size, take.listener, take.aligner
