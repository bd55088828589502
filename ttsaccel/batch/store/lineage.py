"""Finds what was stored for an input by what it says, since it may have been renamed, moved, edited or exported."""

import os
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ttsaccel.batch.settings import KIND_OF_SUFFIX
from ttsaccel.batch.store.choices import InputRecord
from ttsaccel.batch.store.journal import Journal

RESEMBLANCE = 0.5  # the share of their texts that two versions of one input have in common, at least


def recognise(journal: Journal, texts: Set[str]) -> None:
    """Tell a loaded journal which of its sources are earlier names of the input, or were exported to make it.

    Args:
        journal: Gets `own_sources` and `exported_from`.
        texts: The input's texts.
    """
    in_files: dict[str, set[str | None]] = {}  # the texts of each source
    for *_, entry in journal.files.values():
        if entry.takes:
            in_files.setdefault(entry.source, set()).update(map(journal.texts.get, entry.takes))
    in_takes_alone: dict[str, set[str | None]] = {}
    for take in journal.takes.values():
        if take.source not in in_files:
            in_takes_alone.setdefault(take.source, set()).add(journal.texts.get(take.key))

    own_path = PurePosixPath(journal.source)
    own_kind = KIND_OF_SUFFIX.get(own_path.suffix.lower())
    moved = {}
    for source, theirs in (in_files | in_takes_alone).items():
        share = len(theirs & texts) / len(theirs)
        if share < RESEMBLANCE:
            continue
        path = PurePosixPath(source)
        kind = KIND_OF_SUFFIX.get(path.suffix.lower())
        if own_kind == "manifest" and kind != "manifest":
            journal.exported_from.add(source)
        elif kind == own_kind and not os.path.exists(journal.folder / source):
            moved[source] = (path.name == own_path.name, share)
    # When a folder has moved, all its inputs seem to be gone. Only the closest may give up its files.
    with_files = [source for source in moved if source in in_files]
    journal.own_sources.update(sorted(with_files, key=moved.__getitem__)[-1:])
    journal.own_sources.update(moved.keys() - in_files.keys())
    for source in journal.own_sources:  # an export that was written here, however much it has been edited
        journal.exported_from.update(export.source for export in journal.files.get(source, []))


def sources_with_audio(journal: Journal) -> set[str]:
    return {entry.source for *_, entry in journal.files.values() if entry.takes}


def predecessors(journal: Journal) -> set[str]:
    """Return the sources whose audio the input is about to take over. There are none once it has its own."""
    sources = sources_with_audio(journal)
    if journal.source in sources:
        return set()
    return sources & (journal.own_sources | journal.exported_from)


def makers_of(journal: Journal, outputs: Iterable[Path]) -> set[str]:
    """Return the sources that last wrote these files."""
    names = map(journal.name, outputs)
    return {journal.files[name][-1].source for name in names if name in journal.files}


@dataclass
class Candidate:
    """A stored record, and what speaks for its being the input's."""

    path: Path
    record: InputRecord
    has_name: bool  # it names the input
    is_orphan: bool  # it names a file that is no longer there
    is_predecessor: bool  # see `predecessors`
    made_the_output: bool  # so the input is a revision of it, however few rows they share
    resemblance: float  # the share of texts in common

    @property
    def resembles(self) -> bool:
        return self.resemblance >= RESEMBLANCE or (self.made_the_output and self.resemblance > 0)

    @property
    def may_be_taken_over(self) -> bool:
        """Version 1 stored no rows, so too little is known to take a record of it from its name."""
        return self.has_name or (self.is_orphan and bool(self.record.rows))


def resemblance(record: InputRecord, texts: Set[str]) -> float:
    """Return how much a record of version 2 has in common with an input that has these hashes of texts."""
    last_texts = {row.text for row in record.rows}
    all_texts = last_texts | {row.text for row in record.gone}
    share_known = len(all_texts & texts) / max(1, len(texts))
    share_kept = len(last_texts & texts) / len(last_texts)
    return max(share_known, share_kept)


def is_new(journal: Journal, own_candidates: Sequence[Candidate]) -> bool:
    """Whether the input has no past in the job's folder. If it has, another input's choices must not change it."""
    named = [candidate for candidate in own_candidates if candidate.has_name and candidate.record.rows]
    if named:
        return not any(candidate.resembles for candidate in named)
    return sources_with_audio(journal).isdisjoint(journal.own_sources)


def best(candidates: Sequence[Candidate], file: Path, digest: str, may_inherit: bool) -> Candidate | None:
    """Return the record that the input goes on from, if there is one.

    Args:
        candidates: The records of one store.
        file: The input.
        digest: Of its content.
        may_inherit: Whether it may start from the record of another input that it resembles.
    """

    def is_eligible(candidate: Candidate) -> bool:
        if candidate.has_name:
            return True
        was_moved = candidate.may_be_taken_over or (candidate.is_orphan and candidate.is_predecessor)
        return candidate.resembles and (may_inherit or was_moved)

    def rank(candidate: Candidate) -> tuple[float, ...]:
        old_path = PurePosixPath(candidate.record.source)
        is_unchanged = candidate.record.digest == digest
        return (
            candidate.resembles,
            candidate.may_be_taken_over and is_unchanged,
            candidate.has_name,
            candidate.is_orphan and old_path.name == file.name,
            is_unchanged,
            candidate.is_orphan and old_path.suffix == file.suffix,
            candidate.is_predecessor,
            candidate.resemblance,
            candidate.record.time,
        )

    return max(filter(is_eligible, candidates), key=rank, default=None)
