"""Access control, which runs before any body is read, and the limits on a body's size and time."""

import asyncio
import ipaddress
import secrets

from starlette.datastructures import Headers, QueryParams
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ttsaccel.server import limits
from ttsaccel.server.errors import ApiError, error_response

# Nobody else can register these, and so nobody can point one at this machine.
LOCAL_NAMES = ("localhost", "host.docker.internal", "host.containers.internal")
REMEDY = "Start the server with an API key to allow this."


def is_local_name(host: str) -> bool:
    """Tell whether a Host header is safe from DNS rebinding.

    A web page that rebinds its DNS name to this machine still sends that name, and never an address.
    """
    name = host.partition(":")[0]
    if host.startswith("["):  # an IPv6 address
        name = host[1:].partition("]")[0]
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name.lower() in LOCAL_NAMES
    return True


def is_from_web_page(headers: Headers) -> bool:
    """Browsers put Origin on all but GET and HEAD, and Sec-Fetch-Site on those too."""
    return "origin" in headers or headers.get("sec-fetch-site", "none") != "none"


def has_key(scope: Scope, key: str) -> bool:
    """Look for the key where OpenAI's clients and Cartesia's put it."""
    headers = Headers(scope=scope)
    given = [headers.get("x-api-key", "")]
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        given.append(token)
    if scope["type"] == "websocket":  # a web page cannot give one a header
        given.append(QueryParams(scope["query_string"]).get("api_key", ""))
    return any(secrets.compare_digest(each.strip().encode(), key.encode()) for each in given)


def with_access_control(app: ASGIApp, key: str | None, loopback: bool) -> ASGIApp:
    """Wrap an application in `AccessMiddleware`, whose arguments these are, and allow CORS if there is a key."""
    app = AccessMiddleware(app, key, loopback)
    if key is None:
        return app
    # A web page that lacks the key gets nothing, so any origin may ask.
    return CORSMiddleware(app, allow_origins=["*"], allow_methods=["*"], allow_headers=["*"], expose_headers=["*"])


class AccessMiddleware:
    """Refuses the requests that may not reach the routes, and limits the bodies of the others.

    Args:
        app: The routes.
        key: The API key that clients must send. With None, web pages are refused instead.
        loopback: Whether the server listens on a loopback address only.
    """

    def __init__(self, app: ASGIApp, key: str | None, loopback: bool) -> None:
        self.app = app
        self.key = key
        self.loopback = loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self.check(scope)
        except ApiError as error:
            response = error_response(error)
            await response(scope, receive, send)
        else:
            await self.app(scope, limit_body(receive), send)

    def check(self, scope: Scope) -> None:
        """Raise `ApiError` if a request, or a WebSocket's handshake, is refused."""
        headers = Headers(scope=scope)
        if self.key is not None:
            if scope["path"] != "/health" and not has_key(scope, self.key):
                message = "Send the API key as 'Authorization: Bearer KEY' or 'X-API-Key: KEY'."
                raise ApiError(401, message, code="invalid_api_key")
        elif is_from_web_page(headers):  # we serve no pages, so every page is a foreign one
            raise ApiError(403, f"Requests from web pages are refused. {REMEDY}", code="origin_refused")
        elif self.loopback and not is_local_name(headers.get("host", "localhost")):
            raise ApiError(403, f"Call this server by its address or as localhost. {REMEDY}", code="host_refused")
        if int(headers.get("content-length", 0)) > limits.BODY:
            raise too_large()


def too_large() -> ApiError:
    return ApiError(413, f"The body is over the limit of {limits.BODY // limits.MIB} MiB.", code="too_large")


def limit_body(receive: Receive) -> Receive:
    """Wrap `receive` so that it raises `ApiError` once a body is too large or too slow.

    A chunked body declares no length, and one that never ends would keep its place in the queue.
    """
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
