"""Decides who may ask, before any body is read, and then bounds the body."""

import asyncio
import ipaddress
import secrets

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ttsaccel.server import limits
from ttsaccel.server.errors import ApiError, answer

# Nobody else can register these, and so nobody can point one at this machine.
LOCAL_NAMES = ("localhost", "host.docker.internal", "host.containers.internal")
REMEDY = "Start the server with an API key to allow this."


def is_local_name(host: str) -> bool:
    """`host` is the header. A page that rebinds its DNS name to this machine still sends that name."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return name.lower() in LOCAL_NAMES


class AccessMiddleware:
    def __init__(self, app: ASGIApp, key: str | None, loopback: bool) -> None:
        self.app, self.key, self.loopback = app, key, loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if refused := self.refusal(scope["path"], headers):
            await answer(refused)(scope, receive, send)
        else:
            await self.app(scope, bounded(receive), send)

    def refusal(self, path: str, headers: Headers) -> ApiError | None:
        if self.key is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            right = scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), self.key.encode())
            if not right and path != "/health":
                return ApiError(401, "Send the API key as 'Authorization: Bearer KEY'.", code="invalid_api_key")
        # We serve no pages, so every page is a foreign one. Browsers put Origin on all but GET and HEAD.
        elif "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            return ApiError(403, f"Requests from web pages are refused. {REMEDY}", code="origin_refused")
        elif self.loopback and not is_local_name(headers.get("host", "localhost")):
            return ApiError(403, f"Call this server by its address or as localhost. {REMEDY}", code="host_refused")
        return too_large() if int(headers.get("content-length", 0)) > limits.BODY else None


def too_large() -> ApiError:
    return ApiError(413, f"The body is over the limit of {limits.BODY // limits.MIB} MiB.", code="too_large")


def bounded(receive: Receive) -> Receive:
    """A chunked body declares no length, and one that never ends would keep its place in the queue."""
    size = 0
    deadline: float | None = asyncio.get_running_loop().time() + limits.SENDING

    async def next_message() -> Message:
        nonlocal size, deadline
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            raise ApiError(408, f"The body did not arrive within {limits.SENDING} s.") from None
        size += len(message.get("body", b""))
        if size > limits.BODY:
            raise too_large()
        if not message.get("more_body"):
            deadline = None
        return message

    return next_message
