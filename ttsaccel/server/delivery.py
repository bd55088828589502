"""Sends the reply to one HTTP request for speech: bare audio, server-sent events, or one JSON object."""

import asyncio
import base64
import json
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, Literal
from urllib.parse import quote

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ttsaccel.server import limits
from ttsaccel.server.engine_client import AudioChunk, SpeechRequest
from ttsaccel.server.errors import describe, error_response
from ttsaccel.server.logs import log_error, log_fields
from ttsaccel.server.service import MeteredSpeech, Service
from ttsaccel.server.spool import Spool, blocks
from ttsaccel.tts.speech import Word

Envelope = Literal["audio", "sse", "json"]
ENVELOPE_TYPES = {"sse": "text/event-stream", "json": "application/json"}
MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
LONGEST_HEADER = 2000


def sse_event(**fields: Any) -> bytes:
    return f"data: {json.dumps(fields)}\n\n".encode()


def word_objects(words: list[Word]) -> list[dict[str, Any]]:
    return [
        {"text": word.text, "start": round(word.start, 3), "end": round(word.end, 3), "span": word.span}
        for word in words
    ]


class AudioResponse(Response):
    """A response that is sent while its speech is made.

    The status waits for the first audio, so that whatever fails before then is an ordinary error response.

    Args:
        service: Where the speech is made.
        request: What to say.
        envelope: What the audio is sent in. "json" needs a request for a whole file.
        leave_queue: Gives up the request's place in the queue. It may be called twice.
    """

    def __init__(
        self, service: Service, request: SpeechRequest, envelope: Envelope, leave_queue: Callable[[], None]
    ) -> None:
        super().__init__()
        self.model = service.engines.about.model
        self.request = request
        self.envelope = envelope
        self.leave_queue = leave_queue
        self.speech = MeteredSpeech(service)
        self.spool = Spool(service.queue)
        self.failure: Exception | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self.spool:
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
                self.log(log_fields(scope), is_dropped)
                await asyncio.wait(tasks)

    def log(self, fields: dict[str, Any], is_dropped: bool) -> None:
        self.speech.report(fields)
        if self.failure is not None:
            log_error(fields, self.failure)
        if is_dropped:
            fields["outcome"] = "dropped"

    async def speak(self) -> None:
        """Write the reply to the spool as it is made."""
        try:
            async with aclosing(self.speech.speak(self.request)) as chunks:
                async for chunk in chunks:
                    self.write(chunk)
            self.speech.finish()
            if self.envelope == "sse":
                self.spool.write(sse_event(type="speech.audio.done", **self.summary(chunk)))
        except Exception as error:
            self.failure = error
            self.speech.fail(error)
            if self.envelope == "sse":
                self.spool.write(sse_event(type="error", error=describe(error)))
        finally:
            self.leave_queue()
            self.spool.end()

    def write(self, chunk: AudioChunk) -> None:
        if self.envelope == "audio":
            self.spool.write(chunk.data)
        elif self.envelope == "json":
            audio = base64.b64encode(chunk.data).decode()
            reply = {"audio": audio, "duration": round(chunk.seconds, 3), "words": word_objects(chunk.words)}
            self.spool.write(json.dumps(reply | self.summary(chunk)).encode())
        else:
            for block in blocks(chunk.data):
                self.spool.write(sse_event(type="speech.audio.delta", audio=base64.b64encode(block).decode()))
            if chunk.words:
                self.spool.write(sse_event(type="speech.audio.words", words=word_objects(chunk.words)))

    def summary(self, last_chunk: AudioChunk) -> dict[str, Any]:
        characters = len(str(self.request.text))
        codes = last_chunk.codes
        usage = {"input_tokens": characters, "output_tokens": codes, "total_tokens": characters + codes}
        return {"usage": usage, "warnings": self.speech.warnings}

    async def send(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Send the spool to the client as it fills."""
        await self.spool.wait_beyond(0)
        is_sse = self.envelope == "sse"
        can_end_with_error_event = is_sse and self.speech.first_audio_seconds is not None
        if self.failure and not can_end_with_error_event:
            response = error_response(self.failure)
            await response(scope, receive, send)
            return

        await send({"type": "http.response.start", "status": 200, "headers": self.audio_headers()})
        async with aclosing(self.spool.read()) as body:
            async for block in body:
                async with asyncio.timeout(limits.READING):
                    await send({"type": "http.response.body", "body": block, "more_body": True})

        # Without its last chunk the connection is cut, and no client can take part of the audio for all of it.
        if is_sse or not self.failure:
            async with asyncio.timeout(limits.READING):
                await send({"type": "http.response.body"})

    def audio_headers(self) -> list[tuple[bytes, bytes]]:
        audio_type = MEDIA_TYPES.get(self.request.format, "application/octet-stream")
        headers = {
            "content-type": ENVELOPE_TYPES.get(self.envelope, audio_type),
            "cache-control": "no-store",
            "x-accel-buffering": "no",  # or nginx holds the stream back
            "x-model": self.model,
            "x-seed": str(self.request.options["seed"]),
        }
        if self.request.whole:
            headers["content-length"] = str(self.spool.size)
        if self.speech.warnings:
            headers["x-warning"] = warning_header(self.speech.warnings)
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
