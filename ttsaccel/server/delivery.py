"""Sends the audio of one speech request.

One task writes the audio to a temporary file as it is made, and another sends it from there. So a slow reader holds
up only itself.
"""

import asyncio
import base64
import json
import time
from collections.abc import Callable
from contextlib import aclosing
from tempfile import SpooledTemporaryFile
from typing import Any
from urllib.parse import quote

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ttsaccel.server import limits
from ttsaccel.server.engine_client import AudioChunk, EngineClient, SpeechRequest
from ttsaccel.server.errors import as_http_error, describe, error_response
from ttsaccel.server.logs import log_error, log_fields
from ttsaccel.server.metrics import Metrics

MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
BLOCK = 48 * 1024  # bytes; as base64 this stays under the 128 KiB line that some SSE clients can read
LONGEST_HEADER = 2000


def sse_event(**fields: Any) -> bytes:
    return f"data: {json.dumps(fields)}\n\n".encode()


class AudioResponse(Response):
    """A response that is sent while its speech is made.

    The status waits for the first audio, so that whatever fails before then is an ordinary error response.

    Args:
        engines: Where the speech is made.
        request: What to say.
        sse: Whether to send server-sent events instead of the bare audio.
        queue: Counts the bytes that clients have yet to read.
        leave_queue: Gives up the request's place in the queue. It may be called twice.
        metrics: Where the timings and the outcome are counted.
    """

    def __init__(
        self,
        engines: EngineClient,
        request: SpeechRequest,
        sse: bool,
        queue: limits.Queue,
        leave_queue: Callable[[], None],
        metrics: Metrics,
    ) -> None:
        super().__init__()
        self.engines = engines
        self.request = request
        self.sse = sse
        self.queue = queue
        self.leave_queue = leave_queue
        self.metrics = metrics

        self.last_chunk: AudioChunk | None = None
        self.failure: Exception | None = None
        self.outcome: str | None = None  # "done", "refused" or "failed", once synthesis has ended by itself
        self.first_audio_seconds: float | None = None
        self.bytes_written = 0
        self.changed = asyncio.Event()  # set when there is more to send, or when synthesis ends

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with SpooledTemporaryFile(limits.MIB) as self.buffer:
            speaking = asyncio.create_task(self.speak())
            sending = asyncio.create_task(self.send(scope, receive, send))
            disconnect = asyncio.create_task(wait_for_disconnect(receive))
            tasks = [speaking, sending, disconnect]
            is_dropped = False
            try:
                done, _ = await asyncio.wait([sending, disconnect], return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()  # raises the task's error, if it had one
            except TimeoutError:
                is_dropped = True
            finally:
                for task in tasks:
                    task.cancel()
                self.leave_queue()
                self.metrics.speeches.labels(self.outcome or "cancelled").inc()
                await asyncio.wait(tasks)
                self.queue.unread -= self.bytes_written
                self.log(scope, is_dropped)

    def log(self, scope: Scope, is_dropped: bool) -> None:
        """Add what became of the speech to the request's log line."""
        fields = log_fields(scope)
        fields["format"] = self.request.format
        if self.last_chunk is not None:
            fields["audio_seconds"] = round(self.last_chunk.seconds, 3)
            fields["first_audio_seconds"] = self.first_audio_seconds
            fields["warnings"] = len(self.last_chunk.warnings)
        if self.request.warnings:  # unlike the model's, these never quote the text
            fields["note"] = " ".join(self.request.warnings)
        if self.failure is not None:
            log_error(scope, self.failure)
        if is_dropped:
            fields["outcome"] = "dropped"
        else:
            fields["outcome"] = self.outcome or "cancelled"

    async def speak(self) -> None:
        """Write the speech to the buffer as it is made."""
        start = time.perf_counter()
        try:
            async with aclosing(self.engines.speak(self.request)) as chunks:
                async for chunk in chunks:
                    if self.last_chunk is None:
                        self.first_audio_seconds = round(time.perf_counter() - start, 3)
                        self.metrics.first_audio.observe(self.first_audio_seconds)
                    self.write_audio(chunk)
            self.finish()
            self.metrics.speaking.observe(time.perf_counter() - start)
        except Exception as error:
            self.fail(error)
        finally:
            self.leave_queue()
            self.changed.set()

    def write_audio(self, chunk: AudioChunk) -> None:
        seconds_before = self.last_chunk.seconds if self.last_chunk else 0
        self.metrics.audio.inc(chunk.seconds - seconds_before)
        self.last_chunk = chunk
        for start in range(0, len(chunk.data), BLOCK):
            block = chunk.data[start : start + BLOCK]
            if self.sse:
                block = sse_event(type="speech.audio.delta", audio=base64.b64encode(block).decode())
            self.write(block)

    def finish(self) -> None:
        assert self.last_chunk
        warnings = self.last_chunk.warnings
        self.metrics.warnings.inc(len(warnings))
        if self.sse:
            characters = len(self.request.text)
            codes = self.last_chunk.codes
            usage = {"input_tokens": characters, "output_tokens": codes, "total_tokens": characters + codes}
            self.write(sse_event(type="speech.audio.done", usage=usage, warnings=warnings))
        self.outcome = "done"

    def fail(self, error: Exception) -> None:
        self.failure = error
        self.outcome = "refused" if as_http_error(error).status_code < 500 else "failed"
        if self.sse and self.last_chunk is not None:
            self.write(sse_event(type="error", error=describe(error)))

    def write(self, data: bytes) -> None:
        self.buffer.seek(self.bytes_written)
        self.buffer.write(data)
        self.bytes_written += len(data)
        self.queue.unread += len(data)
        self.changed.set()

    async def send(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Send the buffer to the client as it fills."""
        await self.changed.wait()
        can_end_with_error_event = self.sse and self.last_chunk is not None
        if self.failure and not can_end_with_error_event:
            response = error_response(self.failure)
            await response(scope, receive, send)
            return

        await send({"type": "http.response.start", "status": 200, "headers": self.audio_headers()})
        bytes_sent = 0
        while bytes_sent < self.bytes_written or self.outcome is None:
            if bytes_sent == self.bytes_written:
                self.changed.clear()
                await self.changed.wait()
                continue
            self.buffer.seek(bytes_sent)
            block = self.buffer.read(BLOCK)
            bytes_sent += len(block)
            async with asyncio.timeout(limits.READING):
                await send({"type": "http.response.body", "body": block, "more_body": True})

        # Without its last chunk the connection is cut, and no client can take part of the audio for all of it.
        if self.sse or not self.failure:
            async with asyncio.timeout(limits.READING):
                await send({"type": "http.response.body"})

    def audio_headers(self) -> list[tuple[bytes, bytes]]:
        assert self.last_chunk
        headers = {
            "content-type": "text/event-stream" if self.sse else MEDIA_TYPES[self.request.format],
            "cache-control": "no-store",
            "x-accel-buffering": "no",  # or nginx holds the stream back
            "x-model": self.engines.about.model,
            "x-seed": str(self.request.options["seed"]),
        }
        if self.request.whole:
            headers["content-length"] = str(len(self.last_chunk.data))
        if self.last_chunk.warnings:
            headers["x-warning"] = warning_header(self.last_chunk.warnings)
        return [(name.encode(), value.encode()) for name, value in headers.items()]


def warning_header(warnings: list[str]) -> str:
    """Join warnings into the value of `X-Warning`. They may quote the request, so they are percent-encoded."""
    encoded = quote(" ".join(warnings), safe=" ,:;'=()")
    return encoded[:LONGEST_HEADER].strip()


async def wait_for_disconnect(receive: Receive) -> None:
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            return
