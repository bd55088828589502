"""The server's log: one line for each request, as text or as JSON. It never holds the text that was spoken."""

import json
import logging
import re
import secrets
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ttsaccel.errors import Error
from ttsaccel.server.errors import as_http_error, describe

logger = logging.getLogger(__name__)

SCOPE_KEY = "ttsaccel.log_fields"
PROBES = ("/health", "/metrics")  # monitors ask for these every few seconds, so they are logged at DEBUG
LONGEST_PATH = 300
PLAIN_VALUE = re.compile(r"[\w./:-]+")
QUOTATION = re.compile(r"""['"].*['"]""", re.DOTALL)  # from the first quotation mark to the last


def log_fields(scope: Scope) -> dict[str, Any]:
    """Return the fields of a request's log line, to which a route may add."""
    return scope.setdefault(SCOPE_KEY, {})


def log_error(fields: dict[str, Any], error: Exception) -> None:
    """Add an error to a request's log line. What its message quotes is left out, since that may be the text."""
    if as_http_error(error).status_code < 500:
        description = describe(error)
        fields["error"] = description["code"] or description["param"] or description["type"]
        return
    fields["error"] = QUOTATION.sub("[removed]", f"{type(error).__name__}: {error}")
    if not isinstance(error, Error | HTTPException):
        fields["traceback"] = "".join(traceback.format_tb(error.__traceback__))


def hide_request_warnings() -> None:
    """Stop this process from printing the model's warnings about requests, which quote their text.

    Clients still get them. Call it once the model has loaded, so that warnings about the glossary are shown.
    """
    warnings.filterwarnings("ignore", category=UserWarning, module="ttsaccel$")


class RequestLogMiddleware:
    """Gives each request an id, which the response carries as `X-Request-Id`, and logs a line when it ends.

    Args:
        app: The application.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        fields = log_fields(scope)
        fields.update(method=scope.get("method", "GET"), path=scope["path"][:LONGEST_PATH], status=None)
        if scope.get("client"):
            fields["client"] = scope["client"][0]

        async def send_with_id(message: Message) -> None:
            status = status_of(message)
            if status is not None:
                fields["status"] = status
                add_header(message, "x-request-id", fields["id"])
            await send(message)

        with logged(fields):
            await self.app(scope, receive, send_with_id)


@contextmanager
def logged(fields: dict[str, Any]) -> Iterator[None]:
    """Give a request or a context an `id`, and log its fields, with its `path` and `status`, when the block ends."""
    start = time.perf_counter()
    fields["id"] = f"req_{secrets.token_hex(8)}"
    try:
        yield
    finally:
        fields["seconds"] = round(time.perf_counter() - start, 3)
        fields.setdefault("outcome", outcome_of(fields["status"]))
        id_first = {"id": fields["id"]} | fields
        logger.log(level_of(fields), "request", extra={"fields": id_first})


def status_of(message: Message) -> int | None:
    """Return the HTTP status of an ASGI message that begins a response or accepts a WebSocket, or else None."""
    if message["type"] == "websocket.accept":
        return 101
    return message.get("status")


def add_header(message: Message, name: str, value: str) -> None:
    message["headers"] = [*message.get("headers", ()), (name.encode(), value.encode())]


def outcome_of(status: int | None) -> str:
    if status is None:
        return "cancelled"
    if status >= 500:
        return "failed"
    if status >= 400:
        return "refused"
    return "done"


def level_of(fields: dict[str, Any]) -> int:
    if fields["path"] in PROBES:
        return logging.DEBUG
    if fields["outcome"] == "failed":
        return logging.ERROR
    return logging.INFO


def time_of(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


class TextFormatter(logging.Formatter):
    """Writes the time, the level and the message, and then a request's fields as `name=value`."""

    def format(self, record: logging.LogRecord) -> str:
        words = [time_of(record), record.levelname, super().format(record)]
        for name, value in getattr(record, "fields", {}).items():
            if not PLAIN_VALUE.fullmatch(str(value)):
                value = json.dumps(value)  # a client must not be able to break the line, or to forge a field
            words.append(f"{name}={value}")
        return " ".join(words)


class JsonFormatter(logging.Formatter):
    """Writes each record as one JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {"time": time_of(record), "level": record.levelname, "message": super().format(record).strip()}
        return json.dumps(entry | getattr(record, "fields", {}))


@contextmanager
def logging_to_stdout(level: str, as_json: bool) -> Iterator[None]:
    """Write the log to standard output for the length of a `with` block.

    Args:
        level: The name of the lowest level that ttsaccel logs. uvicorn logs only warnings and errors.
        as_json: Whether each line is JSON. Python's warnings then join the log, instead of going to standard error.
    """
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(JsonFormatter() if as_json else TextFormatter())
    handler.setLevel(level.upper())
    package_logger = logging.getLogger("ttsaccel")
    previous_level = package_logger.level
    package_logger.setLevel(level.upper())
    loggers = [package_logger, logging.getLogger("uvicorn"), logging.getLogger("py.warnings")]
    for each in loggers:
        each.addHandler(handler)
    logging.captureWarnings(as_json)
    try:
        with warnings.catch_warnings():  # undoes `hide_request_warnings`
            yield
    finally:
        logging.captureWarnings(False)
        for each in loggers:
            each.removeHandler(handler)
        package_logger.setLevel(previous_level)
