"""What earlier runs settled for one input: each row's identity, its chosen take, and how a film was cut.

A record is kept in the journal's folder and also in a shared store, so that it holds with or without `--takes`, and
in every output folder that shares the store. A renamed input takes its record along. A copy or an export starts from a
copy of it, and then goes its own way.
"""

import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from ttsaccel.batch.identity import RowSummary, renumber
from ttsaccel.batch.rows import Row
from ttsaccel.batch.store import choices, lineage
from ttsaccel.batch.store.choices import Choice, InputRecord
from ttsaccel.batch.store.journal import Journal
from ttsaccel.batch.store.lineage import RESEMBLANCE, Candidate
from ttsaccel.batch.store.records import relative_name
from ttsaccel.batch.store.takes import first_seed_of, key_of
from ttsaccel.batch.voices import digest


@dataclass
class OpenRecord:
    """The input's record in one store, brought up to date with its rows."""

    store: Path
    path: Path
    record: InputRecord


class History:
    """The records of one input. Making it gives each row its `identity`. Nothing is written before `save`.

    Args:
        file: The input.
        summaries: All its rows as they were read, in order.
        journal: The job's journal, loaded, with its shared store if it has one.
        job_seed: The `seed` setting.
        outputs: The audio files that the job is to write.
        nearby: Other stores, which are read if the job's own have no choice for the input.

    Attributes:
        decisions: JSON values for what is decided from several rows at once, such as the cues that a voice is cloned
            from. They are kept, so that an edit to one row changes no other.
        read_nearby: Those of `nearby` that had choices.

    Raises:
        InputError: A record is damaged, or a later release wrote it.
    """

    def __init__(
        self,
        file: Path,
        summaries: Mapping[Row, RowSummary],
        journal: Journal,
        job_seed: int,
        outputs: Iterable[Path] = (),
        nearby: Iterable[Path] = (),
    ) -> None:
        self._file = file
        self._digest = digest(file)
        self._summaries = summaries
        self._positions = {row: position for position, row in enumerate(summaries)}
        self._texts = {summary.text for summary in summaries.values()}
        self._journal = journal
        self._job_seed = job_seed
        self._makers = lineage.makers_of(journal, outputs) - {journal.source}
        self._readings: dict[Row, str] = {}
        self._most_takes: Counter[str] = Counter()  # by seed key, in this input and in its copies and exports

        stores = [journal.path.parent, *([journal.shared.folder] if journal.shared else [])]
        candidates = {store: self._candidates(store) for store in stores}
        is_new = lineage.is_new(journal, candidates[stores[0]])
        found = {store: lineage.best(candidates[store], file, self._digest, is_new) for store in stores}
        self.read_nearby: list[Path] = []
        if not any(has_choices(candidate) for candidate in found.values()):
            for store in nearby:
                best = lineage.best(self._candidates(store), file, self._digest, may_inherit=False)
                if has_choices(best):
                    found[store] = best
                    self.read_nearby.append(store)

        first_found = next(filter(None, found.values()), None)
        self._records = [self._open(store, best, first_found) for store, best in found.items()]
        self.decisions: dict[str, Any] = {}
        for opened in reversed(self._records):
            self.decisions.update(opened.record.decisions)
        for row, summary in zip(summaries, self._records[0].record.rows, strict=True):
            row.identity = summary.identity

    def _candidates(self, store: Path) -> list[Candidate]:
        name = relative_name(self._file, store)
        predecessors = lineage.predecessors(self._journal)
        candidates = []
        for path, record in choices.read_all(store).items():
            source = store / record.source
            candidate = Candidate(
                path,
                record,
                has_name=record.source == name,
                is_orphan=not os.path.exists(source),
                is_predecessor=self._journal.name(source) in predecessors,
                made_the_output=self._journal.name(source) in self._makers,
                resemblance=self._resemblance(record),
            )
            candidates.append(candidate)
            if candidate.resembles:
                for choice in record.choices.values():
                    self._most_takes[choice.seed_key] = max(self._most_takes[choice.seed_key], choice.takes)
        return candidates

    def _resemblance(self, record: InputRecord) -> float:
        if not record.rows:  # version 1 knows only the rows that were retaken
            return 0 if record.unclaimed.keys().isdisjoint(self._version_1_keys.values()) else RESEMBLANCE
        return lineage.resemblance(record, self._texts)

    def _open(self, store: Path, best: Candidate | None, fallback: Candidate | None) -> OpenRecord:
        """Go on with the record that was found if it is the input's own, and otherwise start one from a copy."""
        name = relative_name(self._file, store)
        origin = best or fallback
        earlier = origin.record if origin else InputRecord(name)
        rows, gone = renumber(list(self._summaries.values()), earlier.rows, earlier.gone)
        record = replace(earlier, source=name, digest=self._digest, rows=rows, gone=gone)
        record.choices = dict(earlier.choices)
        record.unclaimed = dict(earlier.unclaimed)
        if best and best.may_be_taken_over:
            return OpenRecord(store, best.path, record)
        paths = (store / choices.FOLDER / f"{key_of(name, number)}.json" for number in count())
        return OpenRecord(store, next(path for path in paths if not path.exists()), record)

    @cached_property
    def _version_1_keys(self) -> dict[Row, str]:
        """Version 1 told identical rows apart by their order alone."""
        keys = {}
        occurrences: Counter[tuple[str, str, int]] = Counter()
        for row in self._summaries:
            content = (row.text, row.voice.digest, first_seed_of(row, self._job_seed))
            keys[row] = key_of(*content, occurrences[content])
            occurrences[content] += 1
        return keys

    def restore(self, row: Row) -> Choice:
        """Return the take that was chosen for a row. Call it once for each, before a film has given it a voice.

        A choice lasts while the row's text, voice and seed do, and while a manifest gives it the same `chosen_take`.
        """
        reading = key_of(row.text, row.voice.digest, first_seed_of(row, self._job_seed), row.take, row.seed_key)
        self._readings[row] = reading
        choice = Choice(row.take, row.takes, row.seed_key or key_of(row.identity, reading))
        for opened in self._records:
            stored = opened.record.choices.get(self._key(opened, row))
            if stored is None and opened.record.unclaimed:
                stored = opened.record.unclaimed.pop(self._version_1_keys[row], None)
            if stored:
                choice = stored.merged(choice)
        if choice.time:
            self._put(row, choice)
        return choice

    def takes_made(self, choice: Choice) -> int:
        """Count the takes that a row has had, here or in a copy or an export, so that a new one is none of them."""
        return max(choice.takes, self._most_takes[choice.seed_key])

    def choose(self, row: Row, old: Choice, take: int) -> Choice:
        """Use this take from now on, and return the new choice."""
        is_unfinished = take > self.takes_made(old) or (old.unfinished and take == old.take)
        choice = Choice(take, max(take, self.takes_made(old)), old.seed_key, later_than(old), is_unfinished)
        self._put(row, choice)
        return choice

    def finish(self, rows: Iterable[Row]) -> None:
        """Note that these rows' takes could be heard, so that the next retake of one is another."""
        own = self._records[0]
        for row in rows:
            choice = own.record.choices.get(self._key(own, row))
            if choice and choice.unfinished:
                self._put(row, replace(choice, unfinished=False, time=later_than(choice)))

    def _key(self, opened: OpenRecord, row: Row) -> str:
        """Each record has its own numbers for twins, as two may have seen different versions of the input."""
        summary = opened.record.rows[self._positions[row]]
        return f"{summary.identity}/{self._readings[row]}"

    def _put(self, row: Row, choice: Choice) -> None:
        for opened in self._records:
            opened.record.choices[self._key(opened, row)] = choice

    @property
    def shapes_takes(self) -> bool:
        """Whether it holds anything that decides which takes are rendered."""
        return bool(self.decisions or self._records[0].record.choices)

    def save(self) -> None:
        """Write the records. The journal must be locked."""
        shared = self._journal.shared
        for opened in self._records:
            if opened.store in self.read_nearby:
                continue
            opened.record.time = time.time()
            opened.record.decisions = self.decisions
            with shared.locked() if shared and opened.store == shared.folder else nullcontext():
                choices.write(opened.path, opened.record)


def has_choices(candidate: Candidate | None) -> bool:
    return candidate is not None and bool(candidate.record.choices or candidate.record.unclaimed)


def later_than(choice: Choice) -> float:
    """Return the time now, or if the clock was put back, one just after the choice."""
    return max(time.time(), choice.time + 0.001)
