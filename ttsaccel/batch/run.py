"""Takes a checked job to its end: finds or renders a take for each row, and writes each file when it has them all."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice

from ttsaccel.batch import verify
from ttsaccel.batch.executor import Executor
from ttsaccel.batch.output.track import samples_of
from ttsaccel.batch.output.writer import OutputWriter, disk_errors_named
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.report import Report
from ttsaccel.batch.rows import Row, listed
from ttsaccel.batch.store.journal import Journal
from ttsaccel.batch.store.takes import Take, TakeRequest
from ttsaccel.errors import Error


class Run:
    def __init__(
        self,
        plan: Plan,
        journal: Journal,
        speaker: Executor,
        listener: verify.Transcriber | None,
        progress: Callable[[int, int], object],
    ) -> None:
        self.plan, self.journal, self.speaker, self.listener = plan, journal, speaker, listener
        self.output_of = {row: output for output, row in plan.rows()}
        self.unsettled = {output: len(output.rows) for output in plan.outputs}
        self.best: dict[Row, Take | str] = {}  # or why it has none
        self.used: set[str] = set()
        self.done = self.rendered = 0
        self.tick = lambda: progress(self.done, len(self.output_of))
        self.delivery = OutputWriter(plan, journal, lambda row: self.order(row, 0).key, self.tick)

    def order(self, row: Row, attempt: int) -> TakeRequest:
        return TakeRequest.of(row, self.plan.settings.seed, self.speaker.fingerprint, attempt)

    def finish(self, model: str) -> Report:
        waiting: list[Row] = []
        for output in self.plan.outputs:
            if self.delivery.keep(output):
                self.done += len(output.rows)
                if self.listener:  # after an edit, takes that were turned down need not be made again
                    self.used.update(self.order(row, n).key for row in output.rows for n in range(verify.ATTEMPTS))
            else:
                waiting += output.rows
        self.tick()
        for attempt in range(verify.ATTEMPTS):
            waiting = self.round(waiting, attempt)
        results, files = self.delivery.close(model, self.used)
        self.tick()
        return Report(model, results, files, listed(self.plan.findings.notes), self.rendered)

    def round(self, rows: list[Row], attempt: int) -> list[Row]:
        """Returns the rows that need another take."""
        alike: dict[str, list[Row]] = {}  # identical rows share a take
        for row in rows:
            alike.setdefault(self.order(row, attempt).key, []).append(row)
        self.used |= alike.keys()
        again = []
        with closing(self.takes({key: self.order(same[0], attempt) for key, same in alike.items()})) as takes:
            for order, take in self.heard(takes, self.listener) if self.listener else takes:
                again += [row for row in alike[order.key] if not self.settle(row, take, attempt)]
        return again

    def takes(self, orders: dict[str, TakeRequest]) -> Generator[tuple[TakeRequest, Take | str], None, None]:
        missing = []
        for key, order in orders.items():
            if take := self.journal.stored(key):
                yield order, take
            else:
                missing.append(order)
        with closing(self.speaker.speak(missing)) as answers:
            for order, speech in answers:
                if isinstance(speech, Error):
                    yield order, str(speech)
                    continue
                with disk_errors_named():
                    take = self.journal.store(order, speech)
                self.rendered += 1
                yield order, take

    def heard(
        self, takes: Iterator[tuple[TakeRequest, Take | str]], listener: verify.Transcriber
    ) -> Iterator[tuple[TakeRequest, Take | str]]:
        while group := list(islice(takes, verify.BATCH)):
            new = [(order, take) for order, take in group if isinstance(take, Take) and take.listener != listener.name]
            listener.judge(
                [(order.row, take, samples_of(take, self.journal.audio_of(take.key))) for order, take in new]
            )
            with disk_errors_named():
                for order, take in new:
                    self.journal.add(take, order)
            yield from group

    def settle(self, row: Row, take: Take | str, attempt: int) -> bool:
        """Keeps the closest take so far. Returns whether the row is done with."""
        best = self.best.setdefault(row, take)
        if isinstance(take, Take) and isinstance(best, Take) and take.mismatch < best.mismatch:
            best = self.best[row] = take
        doubted = self.listener and isinstance(best, Take) and best.mismatch > verify.MOST_MISMATCH
        if doubted and attempt < verify.retakes(row):
            return False
        self.unsettled[output := self.output_of[row]] -= 1
        if not self.unsettled[output]:
            self.delivery.write(output, [self.best.pop(row) for row in output.rows])
        self.done += 1
        self.tick()
        return True
