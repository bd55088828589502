"""Spreads take requests over Ray actors. Voices go out and audio comes back through Ray, so no disk is shared."""

import logging
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ttsaccel import cluster
from ttsaccel.batch.executor import Responses, infer_calls
from ttsaccel.batch.rows import Reference
from ttsaccel.batch.store.takes import TakeRequest
from ttsaccel.errors import Error, SynthesisError, UnavailableError
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.speech import Speech
from ttsaccel.tts.voice_cache import Source, open_path

logger = logging.getLogger(__name__)

# The most in one Ray task: what a worker's death can cost, and what one reply holds.
TASK_ROWS = 32
TASK_CHARACTERS = 8000
TASKS_PER_WORKER = 2  # so that its engine is full while one of them ends
TASK_RETRIES = 2

Requests = dict[int, TakeRequest]  # by their numbers


class Worker:
    """The Ray actor. It holds one model, loaded with the keywords in `loading`."""

    def __init__(self, loading: dict[str, Any]) -> None:
        self.loading = loading
        self.lock = threading.Lock()
        self.tts: IndexTTS | None = None

    def loaded(self) -> IndexTTS:
        """Load the model on first use. Ray reports an error in `__init__` only as a death."""
        with self.lock:
            if self.tts is None:
                self.tts = IndexTTS(**self.loading)
            return self.tts

    def fingerprint(self) -> str | Error:
        try:
            return self.loaded().fingerprint
        except Error as error:
            return error

    def speak(
        self, calls: dict[int, dict[str, Any]], clips: dict[Reference, Source], fingerprint: str
    ) -> dict[int, Speech | Error]:
        tts = self.loaded()
        if tts.fingerprint != fingerprint:
            raise SynthesisError("A worker restarted with other weights or another precision.")
        speeches = infer_calls(tts, calls.values(), lambda reference: clips[reference])
        return dict(zip(calls, speeches, strict=True))


@contextmanager
def start_workers(count: int, address: str | None, loading: dict[str, Any]) -> Iterator["RayExecutor"]:
    """Start the actors, and kill them when the context ends.

    Args:
        count: The number of actors.
        address: The cluster to join, or None for a local Ray.
        loading: The keywords of `IndexTTS`.

    Returns:
        A context that gives the executor.

    Raises:
        UnavailableError: Ray or a worker cannot start, or the workers' models differ.
    """
    with cluster.connect(count, address, loading.get("device")) as share:
        import ray

        loading = loading | {"device": share.device}
        actor_class = ray.remote(Worker).options(
            **share.options, max_restarts=-1, max_task_retries=TASK_RETRIES, max_concurrency=TASKS_PER_WORKER
        )
        actors: list[Any] = [actor_class.remote(loading) for _ in range(count)]
        try:
            yield RayExecutor(actors)
        finally:
            for actor in actors:
                ray.kill(actor)


class RayExecutor:
    """Renders takes on `Worker` actors, once they have all loaded the same model."""

    def __init__(self, actors: list[Any]) -> None:
        import ray

        try:
            fingerprints = ray.get([actor.fingerprint.remote() for actor in actors])
        except ray.exceptions.RayError as error:
            raise UnavailableError(f"A worker could not start: {error}") from error
        for fingerprint in fingerprints:
            if isinstance(fingerprint, Error):
                raise fingerprint
        if len(set(fingerprints)) > 1:
            raise UnavailableError("The workers differ in weights or precision. Give --model and --precision.")
        self.actors = actors
        self.fingerprint = fingerprints[0]
        self._last_failure = "No worker is left."

    def speak(self, requests: Sequence[TakeRequest]) -> Responses:
        """Ray restarts a dead worker and repeats its tasks. What is lost even so is sent again, row by row."""
        pending = dict(enumerate(requests))
        even_share = math.ceil(len(pending) / (TASKS_PER_WORKER * len(self.actors)))
        yield from self._run_tasks(pending, min(TASK_ROWS, even_share))
        if pending:
            logger.debug("Retrying %d rows whose workers failed", len(pending))
            yield from self._run_tasks(pending, 1)
        for request in pending.values():
            yield request, SynthesisError(self._last_failure)

    def _run_tasks(self, pending: Requests, rows_per_task: int) -> Responses:
        """Send each pending request once, and remove those that are answered."""
        import ray

        pool = ray.util.ActorPool(self.actors * TASKS_PER_WORKER)
        tasks = split_into_tasks(dict(pending), rows_per_task)
        while True:
            while pool.has_free():
                task = next(tasks, None)
                if task is None:
                    break
                pool.submit(self._submit, task)
            if not pool.has_next():
                return
            try:
                speeches = pool.get_next_unordered()
            except ray.exceptions.RayError as error:
                last_line = str(error).strip().splitlines()[-1]
                self._last_failure = f"Its worker failed: {last_line}"
                continue
            for number, speech in speeches.items():
                yield pending.pop(number), speech

    def _submit(self, actor: Any, task: Requests) -> Any:
        calls = {number: request.call for number, request in task.items()}
        references = {value for call in calls.values() for value in call.values() if isinstance(value, Reference)}
        clips = {reference: content_of(reference) for reference in references}
        return actor.speak.remote(calls, clips, self.fingerprint)


def split_into_tasks(requests: Requests, rows_per_task: int) -> Iterator[Requests]:
    task: Requests = {}
    characters = 0
    for number, request in requests.items():
        task[number] = request
        characters += len(request.row.text)
        if len(task) == rows_per_task or characters >= TASK_CHARACTERS:
            yield task
            task = {}
            characters = 0
    if task:
        yield task


def content_of(reference: Reference) -> Source:
    """Read a clip or saved voice, to send it to a worker."""
    try:
        source = open_path(reference.path)
        return source.read_bytes() if isinstance(source, Path) else source
    except (Error, OSError):
        return reference.path  # gone since the check: its rows fail alone
