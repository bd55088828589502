"""What the HTTP routes and the WebSocket share: the parts of a running server, and the account of one speech."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, NamedTuple

from ttsaccel.errors import InputError
from ttsaccel.server.engine_client import AudioChunk, EngineClient, SpeechRequest
from ttsaccel.server.errors import ApiError, as_http_error
from ttsaccel.server.limits import Queue
from ttsaccel.server.metrics import Metrics
from ttsaccel.server.voices import Store


class Service(NamedTuple):
    """The parts of a running server."""

    engines: EngineClient
    store: Store
    queue: Queue
    metrics: Metrics
    quality: str  # of a request that names none
    warnings: tuple[str, ...]  # that every speech gets


class MeteredSpeech:
    """Makes the speech of one response or context, and accounts for it in the metrics and the log.

    Attributes:
        outcome: "done", "refused" or "failed" once it has ended by itself, and until then "cancelled".
        seconds: The audio that has been made.
        warnings: All so far, each once.
        first_audio_seconds: How long the first audio took, or None until it has come.
    """

    def __init__(self, service: Service) -> None:
        self.outcome = "cancelled"
        self.seconds = 0.0
        self.warnings = list(service.warnings)
        self.first_audio_seconds: float | None = None
        self._engines = service.engines
        self._metrics = service.metrics
        self._notes = list(service.warnings)  # unlike the model's warnings, these never quote the text
        self._format: str | None = None  # None until a request has gone to the engines
        self._start = 0.0

    async def speak(self, request: SpeechRequest) -> AsyncGenerator[AudioChunk, None]:
        """Speak a request as `EngineClient.speak` does. A context may make several, one after another."""
        if self._format is None:
            self._start = time.perf_counter()
        self._format = request.format
        self._notes = list(dict.fromkeys(self._notes + request.warnings))
        seconds_before = self.seconds
        try:
            async with aclosing(self._engines.speak(request)) as chunks:
                async for chunk in chunks:
                    self._count_audio(seconds_before + chunk.seconds)
                    self.warnings = list(dict.fromkeys(self.warnings + request.warnings + chunk.warnings))
                    yield chunk
        except InputError as error:
            message = str(error)
            if error.param == "max_mel_tokens":  # a name that the client has never seen
                message = message.replace("max_mel_tokens", "max_new_tokens")
            raise ApiError(400, message, request.field_names.get(error.param or "")) from error

    def _count_audio(self, seconds: float) -> None:
        if self.first_audio_seconds is None:
            self.first_audio_seconds = round(time.perf_counter() - self._start, 3)
            self._metrics.first_audio.observe(self.first_audio_seconds)
        self._metrics.audio.inc(seconds - self.seconds)
        self.seconds = seconds

    def finish(self) -> None:
        self.outcome = "done"
        if self._format is not None:
            self._metrics.warnings.inc(len(self.warnings))
            self._metrics.speaking.observe(time.perf_counter() - self._start)

    def fail(self, error: Exception) -> None:
        self.outcome = "refused" if as_http_error(error).status_code < 500 else "failed"

    def report(self, fields: dict[str, Any]) -> None:
        """Count the outcome, and add what became of the speech to the fields of a log line."""
        if self._format is not None:
            self._metrics.speeches.labels(self.outcome).inc()
            fields["format"] = self._format
        if self.first_audio_seconds is not None:
            fields["audio_seconds"] = round(self.seconds, 3)
            fields["first_audio_seconds"] = self.first_audio_seconds
            fields["warnings"] = len(self.warnings)
        if self._notes:
            fields["note"] = " ".join(self._notes)
        fields["outcome"] = self.outcome
