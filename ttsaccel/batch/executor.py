"""Who speaks the orders: a model in this process, or Ray's workers."""

import functools
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, Protocol

from ttsaccel.batch.rows import Reference
from ttsaccel.batch.store.takes import TakeRequest
from ttsaccel.errors import Error
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.speech import Speech
from ttsaccel.tts.voice_cache import CACHED, Source
from ttsaccel.util import request_warnings

Answers = Generator[tuple[TakeRequest, Speech | Error], None, None]


class Executor(Protocol):
    fingerprint: str

    def speak(self, orders: Sequence[TakeRequest]) -> Answers:
        """One answer for each, in any order."""


class LocalExecutor:
    def __init__(self, tts: IndexTTS) -> None:
        self.tts, self.fingerprint = tts, tts.fingerprint

    def speak(self, orders: Sequence[TakeRequest]) -> Answers:
        with closing(spoken(self.tts, (order.call for order in orders), lambda clip: clip.path)) as speeches:
            yield from zip(orders, speeches, strict=True)


def spoken(
    tts: IndexTTS, calls: Iterable[Mapping[str, Any]], source_of: Callable[[Reference], Source]
) -> Generator[Speech | Error, None, None]:
    @functools.lru_cache(CACHED)  # or each row would decode its clip again
    def voice(clip: Reference) -> Source:
        try:
            with request_warnings.collect([]):  # they were given when the file was checked
                return tts.voice(source_of(clip))
        except Error:
            return source_of(clip)  # the row meets the error itself, and fails alone

    return tts.infer_each({k: voice(v) if isinstance(v, Reference) else v for k, v in call.items()} for call in calls)
