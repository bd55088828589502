"""Cartesia's WebSocket: reads a client's messages, and hands each to its context."""

import asyncio
import secrets
from collections.abc import Coroutine
from contextlib import suppress
from typing import NamedTuple

from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from ttsaccel.server import cartesia, limits
from ttsaccel.server.context import Context
from ttsaccel.server.errors import ApiError, error_response
from ttsaccel.server.logs import log_fields
from ttsaccel.server.service import Service

PATH = "/tts/websocket"
LONGEST_ID = 200
UNSENT_CONTEXTS = 64  # beyond the queue's depth, a client must read its replies before it may send more
SERVICE_RESTART = 1012  # a WebSocket's close code


async def serve_socket(service: Service, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer a WebSocket's handshake, and then its messages until either side leaves."""
    await receive()  # the handshake
    if scope["path"].rstrip("/") != PATH:
        response = error_response(ApiError(404, f"There is no socket at {scope['path']}. Speech is at {PATH}."))
        await response(scope, receive, send)
        return
    await send({"type": "websocket.accept"})
    await Connection(service, scope, receive, send).run()


class OpenContext(NamedTuple):
    context: Context
    task: asyncio.Task[None]


class Connection:
    """One client's socket, once it has been accepted."""

    def __init__(self, service: Service, scope: Scope, receive: Receive, send: Send) -> None:
        self._service = service
        self._receive = receive
        self._send = send
        self._log_fields = log_fields(scope)
        self._user_agent = Headers(scope=scope).get("user-agent", "")
        self._contexts: dict[str | None, OpenContext] = {}  # those that take messages
        self._tasks: set[asyncio.Task[None]] = set()  # of all that have something left to send

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._group:
                closing = self._group.create_task(self._close_when_server_stops())
                await self._read_messages()
                for task in (closing, *self._tasks):
                    task.cancel()
        except* TimeoutError:
            self._log_fields["outcome"] = "dropped"

    async def _close_when_server_stops(self) -> None:
        await self._service.queue.stopping.wait()
        while self._tasks:
            await asyncio.wait(self._tasks)
        with suppress(OSError):  # the client has just left
            await self._send({"type": "websocket.close", "code": SERVICE_RESTART})

    async def _read_messages(self) -> None:
        while True:
            while len(self._tasks) > self._service.queue.depth + UNSENT_CONTEXTS:
                await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
            event = await self._receive()
            if event["type"] == "websocket.disconnect":
                return
            data = event.get("text") or event.get("bytes") or ""
            try:
                context_id, fields = read_message(data)
            except ApiError as error:
                self._open(None).text.end(error)
            else:
                await self._hand_over(context_id, fields, len(data))
            await asyncio.sleep(0)  # lets a new context start before it can be cancelled, and other clients be served

    async def _hand_over(self, context_id: str, fields: cartesia.Json, size: int) -> None:
        if fields.get("cancel") is True:
            await self._cancel(context_id)
        elif context_id in self._contexts:
            self._contexts[context_id].context.text.add(fields, size)
        else:
            self._open(context_id).text.add(fields, size)

    def _open(self, context_id: str | None) -> Context:
        fields = {"socket": self._log_fields["id"], "context": context_id, "path": PATH, "status": None}
        context = Context(context_id, self._service, fields | {"client": self._log_fields.get("client")})
        self._contexts[context_id] = OpenContext(context, self._start(self._run_context(context)))
        return context

    def _start(self, sending: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Send from a task of its own, so that a client who is slow to read can still cancel."""
        task = self._group.create_task(sending)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _run_context(self, context: Context) -> None:
        error = await context.run(self._send_text)
        self._contexts.pop(context.id, None)  # first, since a client that has read the end may use the id again
        if error is None:
            await self._send_text(cartesia.done_reply(context.id, context.speech.warnings))
        else:
            await self._send_text(cartesia.error_reply(context.id, error, self._user_agent))

    async def _cancel(self, context_id: str) -> None:
        """A context that has ended is no error: its last message may still be on its way."""
        if context_id not in self._contexts:
            return
        context, task = self._contexts.pop(context_id)
        task.cancel()
        await asyncio.wait([task])
        self._start(self._send_text(cartesia.done_reply(context_id, context.speech.warnings)))

    async def _send_text(self, text: str) -> None:
        try:
            async with asyncio.timeout(limits.READING):
                await self._send({"type": "websocket.send", "text": text})
        except TimeoutError:
            raise
        except (OSError, RuntimeError):  # the socket has closed, as `_read_messages` is about to learn
            pass


def read_message(data: str | bytes) -> tuple[str, cartesia.Json]:
    """Return the context that a message is for, and its fields. One that names no context gets a new one.

    Raises:
        ApiError: The message is not a JSON object, or its `context_id` is bad.
    """
    try:
        fields = from_json(data, allow_inf_nan=False)
    except ValueError as error:
        raise ApiError(400, f"A message must be a JSON object: {error}.") from None
    if not isinstance(fields, dict):
        raise ApiError(400, "A message must be a JSON object.")
    context_id = fields.get("context_id")
    if context_id is None and not fields.get("cancel") and not fields.get("continue"):
        context_id = secrets.token_hex(8)
    if not isinstance(context_id, str) or len(context_id) > LONGEST_ID:
        raise ApiError(400, f"context_id must be a string of up to {LONGEST_ID} characters.", "context_id")
    return context_id, fields
