"""Sends one order's audio. Speaking fills a spool and sending drains it, so a slow reader holds up only itself."""

import asyncio
import base64
import json
import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from tempfile import SpooledTemporaryFile
from typing import Any
from urllib.parse import quote

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ttsaccel.errors import Error
from ttsaccel.server import limits
from ttsaccel.server.engine_client import AudioChunk, EngineClient, SpeechRequest
from ttsaccel.server.errors import ApiError, answer, describe, refusal
from ttsaccel.server.metrics import Metrics
from ttsaccel.util import request_warnings

log = logging.getLogger(__name__)
MEDIA = {"mp3": "audio/mpeg", "opus": "audio/ogg", "aac": "audio/aac", "flac": "audio/flac", "wav": "audio/wav"}
MEDIA["pcm"] = "audio/pcm"
BLOCK = 48 * 1024  # as base64 this stays under the 128 KiB line that some SSE clients can read
LONGEST_HEADER = 2000


def event(**fields: Any) -> bytes:
    return f"data: {json.dumps(fields)}\n\n".encode()


class AudioResponse(Response):
    """The status waits for the first audio, so that whatever fails before it is an ordinary error."""

    def __init__(
        self,
        speaker: EngineClient,
        order: SpeechRequest,
        sse: bool,
        queue: limits.Queue,
        leave: Callable[[], None],
        metrics: Metrics,
    ) -> None:
        super().__init__()
        self.speaker, self.order, self.sse = speaker, order, sse
        self.queue, self.leave, self.metrics = queue, leave, metrics
        self.latest: AudioChunk | None = None
        self.failure: Exception | None = None
        self.outcome = "cancelled"  # until speaking ends by itself
        self.written, self.changed = 0, asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with SpooledTemporaryFile(limits.MIB) as self.spool:
            speaking = asyncio.create_task(self.speak())
            ends = [asyncio.create_task(self.send(scope, receive, send)), asyncio.create_task(disconnect(receive))]
            try:
                done, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            except TimeoutError:
                log.warning("Dropped a client that read nothing for %s s.", limits.READING)
            finally:
                for task in (speaking, *ends):
                    task.cancel()
                self.leave()
                self.metrics.speeches.labels(self.outcome).inc()
                await asyncio.wait([speaking, *ends])
                self.queue.unread -= self.written

    async def speak(self) -> None:
        start = time.perf_counter()
        for warning in self.order.warnings:
            request_warnings.show(warning)
        try:
            async with aclosing(self.speaker.speak(self.order)) as pieces:
                async for piece in pieces:
                    if self.latest is None:
                        self.metrics.first_audio.observe(time.perf_counter() - start)
                    self.add_audio(piece)
            self.finish()
            self.metrics.speaking.observe(time.perf_counter() - start)
            self.outcome = "done"
        except Exception as error:
            self.failure, self.outcome = error, "refused" if refusal(error).status_code < 500 else "failed"
            if self.outcome == "failed" or self.latest:
                log.error("A speech failed: %s", error, exc_info=not isinstance(error, Error | ApiError))
            if self.sse and self.latest:
                self.add(event(type="error", error=describe(error)))
        finally:
            self.leave()
            self.changed.set()

    def add_audio(self, piece: AudioChunk) -> None:
        self.metrics.audio.inc(piece.seconds - (self.latest.seconds if self.latest else 0))
        self.latest = piece
        for at in range(0, len(piece.data), BLOCK):
            block = piece.data[at : at + BLOCK]
            self.add(event(type="speech.audio.delta", audio=base64.b64encode(block).decode()) if self.sse else block)

    def finish(self) -> None:
        assert self.latest
        self.metrics.warnings.inc(len(self.latest.warnings))
        if self.sse:
            read, said = len(self.order.text), self.latest.codes
            usage = {"input_tokens": read, "output_tokens": said, "total_tokens": read + said}
            self.add(event(type="speech.audio.done", usage=usage, warnings=self.latest.warnings))

    def add(self, data: bytes) -> None:
        self.spool.seek(self.written)
        self.spool.write(data)
        self.written += len(data)
        self.queue.unread += len(data)
        self.changed.set()

    async def send(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.changed.wait()
        if self.failure and not (self.sse and self.latest):
            await answer(self.failure)(scope, receive, send)
            return
        await send({"type": "http.response.start", "status": 200, "headers": self.head()})
        sent = 0
        while sent < self.written or self.outcome == "cancelled":
            if sent == self.written:
                self.changed.clear()
                await self.changed.wait()
                continue
            self.spool.seek(sent)
            sent += len(block := self.spool.read(BLOCK))
            async with asyncio.timeout(limits.READING):
                await send({"type": "http.response.body", "body": block, "more_body": True})
        # Without its last chunk the connection is cut, and no client can take part of the audio for all of it.
        if self.sse or not self.failure:
            async with asyncio.timeout(limits.READING):
                await send({"type": "http.response.body"})

    def head(self) -> list[tuple[bytes, bytes]]:
        assert self.latest
        headers = {
            "content-type": "text/event-stream" if self.sse else MEDIA[self.order.format],
            "cache-control": "no-store",
            "x-accel-buffering": "no",  # or nginx holds the stream back
            "x-model": self.speaker.about.model,
            "x-seed": str(self.order.options["seed"]),
        }
        if self.order.whole:
            headers["content-length"] = str(len(self.latest.data))
        if self.latest.warnings:  # they may quote the text
            headers["x-warning"] = quote(" ".join(self.latest.warnings), safe=" ,:;'=()")[:LONGEST_HEADER].strip()
        return [(name.encode(), value.encode()) for name, value in headers.items()]


async def disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
