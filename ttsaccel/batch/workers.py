"""Spreads orders over Ray actors. Voices go out and audio comes back through Ray, so no disk is shared."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ttsaccel import cluster
from ttsaccel.batch.executor import Answers, spoken
from ttsaccel.batch.rows import Reference
from ttsaccel.batch.store.takes import TakeRequest
from ttsaccel.errors import Error, SynthesisError, UnavailableError
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.speech import Speech
from ttsaccel.tts.voice_cache import Source, open_path

ROWS, CHARACTERS = 32, 8000  # the most in a parcel: what a worker's death can cost, and what one reply holds
AT_ONCE = 2  # parcels for each worker, so that its engine is full while one of them ends
RETRIES = 2


class Worker:
    def __init__(self, loading: dict[str, Any]) -> None:
        self.loading, self.lock = loading, threading.Lock()
        self.tts: IndexTTS | None = None

    def loaded(self) -> IndexTTS:
        """Not in `__init__`, whose errors Ray reports only as a death."""
        with self.lock:
            self.tts = self.tts or IndexTTS(**self.loading)
            return self.tts

    def fingerprint(self) -> str | Error:
        try:
            return self.loaded().fingerprint
        except Error as error:
            return error

    def speak(
        self, calls: dict[int, dict[str, Any]], clips: dict[Reference, Source], fingerprint: str
    ) -> dict[int, Speech | Error]:
        if self.loaded().fingerprint != fingerprint:
            raise SynthesisError("A worker restarted with other weights or another precision.")
        return dict(zip(calls, spoken(self.loaded(), calls.values(), clips.__getitem__), strict=True))


@contextmanager
def hire(count: int, address: str | None, loading: dict[str, Any]) -> Iterator["RayExecutor"]:
    with cluster.connect(count, address, loading.get("device")) as share:
        import ray

        loading = loading | {"model": cluster.portable(loading.get("model")), "device": share.device}
        options = share.options | {"max_restarts": -1, "max_task_retries": RETRIES, "max_concurrency": AT_ONCE}
        actors: list[Any] = [ray.remote(Worker).options(**options).remote(loading) for _ in range(count)]
        try:
            yield RayExecutor(actors)
        finally:
            for actor in actors:
                ray.kill(actor)


class RayExecutor:
    def __init__(self, actors: list[Any]) -> None:
        import ray

        try:
            prints = ray.get([actor.fingerprint.remote() for actor in actors])
        except ray.exceptions.RayError as error:
            raise UnavailableError(f"A worker could not start: {error}") from error
        for found in prints:
            if isinstance(found, Error):
                raise found
        if len(set(prints)) > 1:
            raise UnavailableError("The workers differ in weights or precision. Give --model and --precision.")
        self.actors, self.fingerprint = actors, prints[0]

    def speak(self, orders: Sequence[TakeRequest]) -> Answers:
        """Ray restarts a dead worker and repeats its parcels. What is lost even so goes round again, row by row."""
        import ray

        left, cause = dict(enumerate(orders)), "No worker is left."

        def send(actor: Any, parcel: dict[int, TakeRequest]) -> Any:
            calls = {number: order.call for number, order in parcel.items()}
            clips = {value for call in calls.values() for value in call.values() if isinstance(value, Reference)}
            return actor.speak.remote(calls, {clip: content(clip) for clip in clips}, self.fingerprint)

        for size in (min(ROWS, -(-len(left) // (AT_ONCE * len(self.actors)))), 1):
            pool, waiting = ray.util.ActorPool(self.actors * AT_ONCE), parcels(dict(left), size)
            while True:
                while pool.has_free() and (parcel := next(waiting, None)):
                    pool.submit(send, parcel)
                if not pool.has_next():
                    break
                try:
                    answers = pool.get_next_unordered()
                except ray.exceptions.RayError as error:
                    cause = f"Its worker failed: {str(error).strip().splitlines()[-1]}"
                else:
                    yield from ((left.pop(number), answer) for number, answer in answers.items())
        yield from ((order, SynthesisError(cause)) for order in left.values())


def parcels(orders: dict[int, TakeRequest], size: int) -> Iterator[dict[int, TakeRequest]]:
    parcel: dict[int, TakeRequest] = {}
    for number, order in orders.items():
        parcel[number] = order
        if len(parcel) == size or sum(len(order.row.text) for order in parcel.values()) >= CHARACTERS:
            yield parcel
            parcel = {}
    if parcel:
        yield parcel


def content(clip: Reference) -> Source:
    try:
        source = open_path(clip.path)
        return source.read_bytes() if isinstance(source, Path) else source
    except (Error, OSError):
        return clip.path  # gone since the check: its rows fail alone
