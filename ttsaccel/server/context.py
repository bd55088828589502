"""One context of a WebSocket: text that comes in parts, and the speech that goes back."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any, NamedTuple

from ttsaccel.errors import InputError
from ttsaccel.server import cartesia, limits, schema
from ttsaccel.server.errors import ApiError, as_http_error
from ttsaccel.server.logs import log_error, logged
from ttsaccel.server.service import MeteredSpeech, Service
from ttsaccel.server.spool import Spool, blocks
from ttsaccel.server.text_feed import TextFeed
from ttsaccel.text.sentences import FLUSH


class Passage(NamedTuple):
    """Text that is spoken as one stream. A context has only one, unless it is flushed or its settings change."""

    first_message: cartesia.Generation
    text: TextFeed


class FlushDone(NamedTuple):
    flush_id: int


class ContextText:
    """Turns a context's messages into passages.

    Attributes:
        steps: What to do, in order, and then None.
        transcript: All the text that was accepted.
        has_ended: Whether the text has ended.
        error: The first thing that was wrong with the messages, or None.
    """

    def __init__(self) -> None:
        self.steps: asyncio.Queue[Passage | FlushDone | None] = asyncio.Queue()
        self.transcript = ""
        self.has_ended = False
        self.error: Exception | None = None
        self._passage: Passage | None = None
        self._inherited: cartesia.Json = {}
        self._flushes = 0
        self._size = 0
        self._timers: list[asyncio.TimerHandle] = []

    def add(self, fields: cartesia.Json, size: int) -> None:
        """Take a message of `size` bytes. A bad one ends the text."""
        self._size += size
        try:
            message = cartesia.parse(self._inherited | fields)
            self._check(message)
        except (ApiError, InputError) as error:
            self.end(error)
            return
        if self.has_ended:
            return
        self._inherited = message.settings
        self._inherited.pop("generation_config", None)  # pipecat leaves it out to return to the default
        self._add_transcript(message)
        if message.flush:
            self._end_passage()
            self._flushes += 1
            self.steps.put_nowait(FlushDone(self._flushes))
        if message.continues:
            self._wait_for_more(message.max_buffer_delay_ms)
        else:
            self.end()

    def end(self, error: Exception | None = None) -> None:
        """Take no more text. What has come is still spoken, and the first error is reported after it."""
        self.error = self.error or error
        if not self.has_ended:
            self.has_ended = True
            self._cancel_timers()
            self._end_passage()
            self.steps.put_nowait(None)

    def _check(self, message: cartesia.Generation) -> None:
        if self.has_ended and message.transcript.strip():
            raise ApiError(400, "This context's text has ended. Send more with a new context_id.", "context_id")
        if self._size > limits.BODY:
            raise ApiError(413, f"A context's messages may total {limits.BODY // limits.MIB} MiB.", code="too_large")
        transcript = self.transcript + message.transcript
        is_end_mark = not message.continues and not message.transcript.strip()
        if len(transcript) > limits.TEXT and not is_end_mark:
            advice = "Send the rest with a new context_id"
            raise ApiError(400, f"A context takes at most {limits.TEXT} characters. {advice}.", "transcript")
        schema.check_pauses(transcript, "transcript")

    def _add_transcript(self, message: cartesia.Generation) -> None:
        self.transcript += message.transcript
        if message.transcript.strip():
            if self._passage is not None and message.settings != self._passage.first_message.settings:
                self._end_passage()
            if self._passage is None:
                self._passage = Passage(message, TextFeed())
                self.steps.put_nowait(self._passage)
        if self._passage is not None and message.transcript:
            self._passage.text.add(message.transcript)

    def _end_passage(self) -> None:
        if self._passage is not None:
            self._passage.text.complete()
        self._passage = None

    def _wait_for_more(self, buffer_delay_ms: int | None) -> None:
        self._cancel_timers()
        loop = asyncio.get_running_loop()
        too_slow = ApiError(408, f"The context got no message for {limits.SENDING} s. End it with continue: false.")
        self._timers.append(loop.call_later(limits.SENDING, self.end, too_slow))
        if buffer_delay_ms == 0:
            self._speak_now()
        else:
            seconds = (buffer_delay_ms or cartesia.DEFAULT_BUFFER_DELAY_MS) / 1000
            self._timers.append(loop.call_later(seconds, self._speak_now))

    def _speak_now(self) -> None:
        if self._passage is not None and self._passage.text.parts[-1] is not FLUSH:
            self._passage.text.add(FLUSH)

    def _cancel_timers(self) -> None:
        for timer in self._timers:
            timer.cancel()
        self._timers.clear()


class Context:
    """Speaks a context's text. Like an HTTP request, it has one place in the queue and one line in the log.

    Args:
        context_id: The client's name for it, or None for a message whose context cannot be told.
        service: Where the speech is made.
        log_fields: The first fields of its log line.

    Attributes:
        text: Takes the client's messages.
        speech: How far it has come.
    """

    def __init__(self, context_id: str | None, service: Service, log_fields: dict[str, Any]) -> None:
        self.id = context_id
        self.text = ContextText()
        self.speech = MeteredSpeech(service)
        self._service = service
        self._log_fields = log_fields
        self._spool = Spool(service.queue)
        self._failure: Exception | None = None

    async def run(self, send: Callable[[str], Awaitable[None]]) -> Exception | None:
        """Speak, and send every message but the last. Cancelling this frees the engine, and drops what is unsent.

        Returns:
            The error that ended the context, or None.
        """
        with logged(self._log_fields), self._spool:
            speaking = asyncio.create_task(self._speak())
            is_dropped = False
            try:
                async with aclosing(self._spool.read(by_line=True)) as lines:
                    async for line in lines:
                        await send(line.decode().rstrip())
            except TimeoutError:
                is_dropped = True
                raise
            finally:
                speaking.cancel()
                self.text.end()
                self._log(self._log_fields, is_dropped)
                await asyncio.wait([speaking])
        return self._failure

    def _log(self, fields: dict[str, Any], is_dropped: bool) -> None:
        if self.speech.first_audio_seconds is not None or self.speech.outcome == "done":
            fields["status"] = 200
        elif self._failure is not None:
            fields["status"] = as_http_error(self._failure).status_code
        if fields["status"] is not None:
            self._service.metrics.responses.labels(fields["status"]).inc()
        fields["characters"] = len(self.text.transcript)
        self.speech.report(fields)
        if self._failure is not None:
            log_error(fields, self._failure)
        if is_dropped:
            fields["outcome"] = "dropped"

    async def _speak(self) -> None:
        """Write the messages to the spool as they are made."""
        try:
            with self._service.queue.place():
                await self._take_steps()
            if self.text.error is not None:
                raise self.text.error
            self.speech.finish()
        except Exception as error:
            self._failure = error
            self.speech.fail(error)
        finally:
            self._spool.end()

    async def _take_steps(self) -> None:
        while True:
            step = await self.text.steps.get()
            if step is None:
                return
            if isinstance(step, FlushDone):
                self._write(cartesia.reply("flush_done", self.id, flush_done=True, flush_id=step.flush_id))
            else:
                await self._speak_passage(step)

    async def _speak_passage(self, passage: Passage) -> None:
        message = passage.first_message
        self._log_fields["voice"] = message.voice_name
        request = await asyncio.to_thread(cartesia.speech_request, message, self._service, is_live=True)
        offset = self.speech.seconds
        step_start = time.perf_counter()
        async with aclosing(self.speech.speak(request._replace(text=passage.text))) as chunks:
            async for chunk in chunks:
                for block in blocks(chunk.data):
                    self._write(cartesia.audio_reply(self.id, block, time.perf_counter() - step_start))
                    step_start = time.perf_counter()
                if chunk.words:
                    self._write(cartesia.words_reply(self.id, chunk.words, str(passage.text), offset))

    def _write(self, message: str) -> None:
        self._spool.write(f"{message}\n".encode())
