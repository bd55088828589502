"""Executors render take requests. This one uses a model in this process; `workers.py` has the one on Ray."""

import functools
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, Protocol

from ttsaccel.batch.rows import Reference
from ttsaccel.batch.store.takes import TakeRequest
from ttsaccel.errors import Error
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.speech import Speech
from ttsaccel.tts.voice_cache import CACHED, Source, open_voice
from ttsaccel.util import request_warnings

Responses = Generator[tuple[TakeRequest, Speech | Error], None, None]


class Executor(Protocol):
    """Renders takes with one model, which `fingerprint` identifies."""

    fingerprint: str

    def speak(self, requests: Sequence[TakeRequest]) -> Responses:
        """Yield each request with its speech or its error, in any order."""


class LocalExecutor:
    """Renders takes in this process, in the order of the requests."""

    def __init__(self, tts: IndexTTS) -> None:
        self.tts = tts
        self.fingerprint = tts.fingerprint

    def speak(self, requests: Sequence[TakeRequest]) -> Responses:
        calls = (request.call for request in requests)
        speeches = infer_calls(self.tts, calls, lambda reference: reference.path)
        with closing(speeches):
            yield from zip(requests, speeches, strict=True)


def infer_calls(
    tts: IndexTTS, calls: Iterable[Mapping[str, Any]], source_of: Callable[[Reference], Source]
) -> Generator[Speech | Error, None, None]:
    """Run `infer_each` on calls whose clips are `Reference`s.

    Args:
        tts: The loaded model.
        calls: The keywords of `infer`, for each take.
        source_of: Gives a reference's path or content.

    Returns:
        The speech or the error of each call, in order.
    """

    @functools.lru_cache(CACHED)  # or each row would decode its clip again
    def load_voice(reference: Reference) -> Source:
        try:
            with request_warnings.collect([]):  # they were given when the file was checked
                return open_voice(source_of(reference), tts.family)
        except Error:
            return source_of(reference)  # the row meets the error itself, and fails alone

    def with_voices(call: Mapping[str, Any]) -> dict[str, Any]:
        return {name: load_voice(value) if isinstance(value, Reference) else value for name, value in call.items()}

    return tts.infer_each(with_voices(call) for call in calls)
