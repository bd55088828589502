"""Runs a checked job: finds or renders a take for each row, and writes each file when it has them all."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path

from ttsaccel.batch import verify
from ttsaccel.batch.executor import Executor
from ttsaccel.batch.output.track import samples_of
from ttsaccel.batch.output.writer import OutputWriter, disk_errors_named
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.report import Report, Result
from ttsaccel.batch.rows import Output, Place, Row, listed
from ttsaccel.batch.store.takes import Outcome, Take, TakeRequest
from ttsaccel.batch.word_times import WordTimer
from ttsaccel.errors import Error, InputError, UnavailableError

logger = logging.getLogger(__name__)

OnOutput = Callable[[list[Result], list[Path]], object]


class Run:
    """One run of a job.

    Args:
        plan: The checked job, whose journal must be locked.
        executor: Renders the takes that are not stored.
        transcriber: Checks each take, with `--verify`.
        timer: Times each take's words, if the job needs them.
        progress: Called with (done, total) rows.
        on_result: Called with each row's result, once its take is stored.
        on_output: Called when a file has been written or kept, with its rows' results and its and its captions' paths.
    """

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        transcriber: verify.Transcriber | None,
        timer: WordTimer | None,
        progress: Callable[[int, int], object],
        on_result: Callable[[Result], object] | None = None,
        on_output: OnOutput | None = None,
    ) -> None:
        self.plan = plan
        self.journal = plan.journal
        self.executor = executor
        self.transcriber = transcriber
        self.timer = timer
        self.progress = progress
        self.on_result = on_result
        self.on_output = on_output
        self.output_of = {row: output for output, row in plan.rows()}
        self.rows_left = {output: len(output.rows) for output in plan.outputs}
        self.best: dict[Row, Outcome] = {}
        self.used_keys: set[str] = set()
        self.rows_given: list[Row] = []  # to `on_result`
        self.rows_done = 0
        self.takes_rendered = 0
        self.writer = OutputWriter(plan, plan.journal, self._first_key, self._report_progress)

    def finish(self, model: str) -> Report:
        """Take the job to its end.

        Args:
            model: The model's name, for the report.

        Returns:
            What became of each row.
        """
        try:
            waiting = self._skip_finished_outputs()
            self._report_progress()
            for attempt in range(verify.ATTEMPTS):
                waiting = self._attempt_rows(waiting, attempt)
            results, files = self.writer.close(model)
            freed = self._prune() if self.plan.settings.prune else 0
            self._report_progress()
        except UnavailableError:  # a full disk, after which the same command must ask for the same takes
            raise
        except Exception:
            self._save_history(heard=self.rows_given)
            raise
        self._save_history(heard=self.output_of.keys() - self.writer.unwritten)
        notes = listed(self.plan.diagnostics.notes)
        return Report(model, results, files, notes, self.takes_rendered, freed)

    def _save_history(self, heard: Iterable[Row]) -> None:
        self.plan.history.finish(heard)
        with disk_errors_named():
            self.plan.history.save()

    def _prune(self) -> int:
        """Delete the takes that are no longer used, say so in a note, and return the bytes freed."""
        used_as_voices = {key for key in self.journal.takes if self.journal.audio_of(key) in self.plan.inputs}
        with disk_errors_named():
            sizes = self.journal.prune(self.used_keys | used_as_voices)
        noun = "take" if len(sizes) == 1 else "takes"
        self.plan.diagnostics.note(Place(), f"Pruned {len(sizes):,} {noun}, which freed {sum(sizes) / 1e6:,.2f} MB.")
        return sum(sizes)

    def _request(self, row: Row, attempt: int) -> TakeRequest:
        return TakeRequest.of(row, self.plan.settings.seed, self.executor.fingerprint, attempt)

    def _first_key(self, row: Row) -> str:
        return self._request(row, 0).key

    def _report_progress(self) -> None:
        self.progress(self.rows_done, len(self.output_of))

    def _report_output(self, output: Output) -> None:
        if self.on_output:
            paths = [path for path in (output.path, *output.captions) if path in self.writer.files]
            self.on_output(self.writer.results[output], paths)

    def _skip_finished_outputs(self) -> list[Row]:
        """Return the rows of the files that are not up to date."""
        waiting = []
        for output in self.plan.outputs:
            takes = self.writer.finished_takes(output)
            if not takes:
                waiting += output.rows
                continue
            logger.debug("%s is up to date", output.path)
            self._time_finished_file(output, takes)
            self.writer.write(output, takes, audio=False)
            self.rows_done += len(output.rows)
            # Takes that Whisper turned down count as used, or an edit to another row would render them again.
            attempts = range(verify.ATTEMPTS if self.transcriber else 1)
            for row in output.rows:
                self.used_keys.update(self._request(row, attempt).key for attempt in attempts)
            if self.on_result:
                self.rows_given += output.rows
                for result in self.writer.results[output]:
                    self.on_result(result)
            self._report_output(output)
        with disk_errors_named():
            self.journal.share(self.used_keys)
        return waiting

    def _time_finished_file(self, output: Output, takes: list[Take]) -> None:
        """A book takes minutes to align, so progress is reported on the way."""
        if self.timer is None:
            return
        timed_rows = self.timer.time_finished_file(output, takes)
        with closing(timed_rows):
            for rows_timed in count(1):
                with disk_errors_named():  # not around `progress`, whose errors are the caller's
                    if next(timed_rows, None) is None:
                        return
                self.progress(self.rows_done + rows_timed, len(self.output_of))

    def _attempt_rows(self, rows: list[Row], attempt: int) -> list[Row]:
        """Get a take for each row, and return the rows that need another."""
        requests: dict[str, TakeRequest] = {}
        rows_by_key: dict[str, list[Row]] = {}  # identical rows share a take
        for row in rows:
            request = self._request(row, attempt)
            key = request.key
            requests.setdefault(key, request)
            rows_by_key.setdefault(key, []).append(row)
        self.used_keys.update(requests)
        with disk_errors_named():
            self.journal.share(requests)

        to_retry = []
        with closing(self._find_or_render(requests)) as outcomes:
            for request, outcome in self._transcribed(outcomes):
                for row in rows_by_key[request.key]:
                    self._keep_best(row, outcome)
                    if self._needs_retry(row, attempt):
                        logger.debug("Retrying %s, which Whisper heard otherwise", row.place)
                        to_retry.append(row)
                    else:
                        self._finish_row(row)
        return to_retry

    def _find_or_render(self, requests: dict[str, TakeRequest]) -> Generator[tuple[TakeRequest, Outcome], None, None]:
        """Yield the stored takes first, and then the others as they are rendered and stored."""
        missing = []
        for key, request in requests.items():
            with disk_errors_named():
                take = self.journal.stored(request)
            if take:
                logger.debug("Reusing take %s for %s", key, request.row.place)
                yield request, take
            else:
                missing.append(request)
        with closing(self.executor.speak(missing)) as responses:
            for request, speech in responses:
                if isinstance(speech, Error):
                    yield request, str(speech)
                    continue
                with disk_errors_named():
                    take = self.journal.store(request, speech)
                self.takes_rendered += 1
                yield request, take

    def _transcribed(self, outcomes: Iterator[tuple[TakeRequest, Outcome]]) -> Iterator[tuple[TakeRequest, Outcome]]:
        """Pass the outcomes on. With `--verify`, Whisper first checks the takes that it has not yet heard."""
        if self.transcriber is None:
            yield from outcomes
            return
        while True:
            group = list(islice(outcomes, verify.BATCH))
            if not group:
                return
            unchecked = [
                (request, take)
                for request, take in group
                if isinstance(take, Take) and take.listener != self.transcriber.name
            ]
            recordings = [
                (request.row, take, samples_of(take, self.journal.audio_of(take.key))) for request, take in unchecked
            ]
            self.transcriber.judge(recordings)
            with disk_errors_named():
                for request, take in unchecked:
                    self.journal.add(take, request)
            yield from group

    def _keep_best(self, row: Row, outcome: Outcome) -> None:
        """Keep the take that is closest to the row's text."""
        best = self.best.setdefault(row, outcome)
        if isinstance(outcome, Take) and isinstance(best, Take) and outcome.mismatch < best.mismatch:
            self.best[row] = outcome

    def _needs_retry(self, row: Row, attempt: int) -> bool:
        best = self.best[row]
        if self.transcriber is None or not isinstance(best, Take):
            return False
        return best.mismatch > verify.MOST_MISMATCH and attempt < verify.retries_allowed(row)

    def _finish_row(self, row: Row) -> None:
        output = self.output_of[row]
        best = self.best[row]
        if self.timer and isinstance(best, Take):
            try:
                with disk_errors_named():
                    self.timer.time_take(row, best)
            except InputError as error:
                self.best[row] = str(error)
        if self.on_result:
            self.rows_given.append(row)
            self.on_result(self.writer.result(output, row, self.best[row], start=0))
        self.rows_left[output] -= 1
        self.rows_done += 1
        if self.rows_left[output] == 0:
            outcomes = [self.best.pop(finished) for finished in output.rows]
            self.writer.write(output, outcomes)
            self._report_output(output)
        self._report_progress()
