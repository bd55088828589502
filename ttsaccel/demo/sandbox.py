"""Keeps the page to its own host, and its requests to its own folder.

Left alone, Gradio fetches any URL that is given as a file, and takes uploads from any site.
"""

import json
import os
from pathlib import Path
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

API = "/gradio_api/"
UPLOAD = API + "upload"
EVENTS = {API + name for name in ("queue/join", "run/predict", "call/gen_single", "cancel", "reset")}
OUR_ROUTES = ("/batch/", "/tasks/")
FILES = (API + "file=", API + "file/", API + "proxy=")
LARGEST_EVENT = 4 * 2**20  # bytes
# Whatever another release of Gradio links to, the browser loads nothing from another host.
POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'"


class SandboxMiddleware:
    """ASGI middleware that answers 403 to any request that neither the page nor a client of its API would make.

    Args:
        app: The Gradio application.
        folder: The only folder whose files a request may name.
    """

    def __init__(self, app: ASGIApp, folder: Path) -> None:
        self.app = app
        self.folder = folder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = POLICY
            await send(message)

        path = scope["path"]
        if scope["method"] in ("GET", "HEAD"):
            allowed = all(self.owns(path.removeprefix(start)) for start in FILES if path.startswith(start))
        elif Headers(scope=scope).get("Sec-Fetch-Site", "same-origin") != "same-origin":
            allowed = False
        elif path == UPLOAD:
            allowed = True
        elif path.rstrip("/") in EVENTS or path.startswith(OUR_ROUTES):
            try:
                body = await read(Request(scope, receive))
                allowed = self.names_only_ours(json.loads(body))
                receive = replay(body, receive)
            except (ValueError, RecursionError, ClientDisconnect):
                allowed = False
        else:
            allowed = False

        if allowed:
            await self.app(scope, receive, with_policy)
        else:
            refusal = JSONResponse({"error": "This page takes only its own uploads, and requests of up to 4 MB."}, 403)
            await refusal(scope, receive, with_policy)

    def owns(self, path: object) -> bool:
        if not isinstance(path, str) or not os.path.isabs(path):
            return False
        return self.folder in Path(os.path.normpath(path)).parents

    def names_only_ours(self, value: Any) -> bool:
        """To Gradio, a file is an object with a path, wherever it stands in an event."""
        if isinstance(value, list):
            return all(self.names_only_ours(item) for item in value)
        if not isinstance(value, dict):
            return True
        if "path" in value and not self.owns(value["path"]):
            return False
        return self.names_only_ours(list(value.values()))


async def read(request: Request) -> bytes:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > LARGEST_EVENT:
            raise ValueError("too large")
    return bytes(body)


def replay(body: bytes, receive: Receive) -> Receive:
    """A `receive` that gives the application the body that we have already read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again
