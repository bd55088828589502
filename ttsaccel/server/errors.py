"""Every failure, in OpenAI's shape. Its clients retry 408, 409, 429 and 5xx, so bad input is never one of those."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from ttsaccel.errors import Error, InputError, UnavailableError

ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}
LONGEST_MESSAGE = 600  # some quote the request


class ApiError(HTTPException):
    """An error that is sent to the client.

    Args:
        status: The HTTP status.
        message: What went wrong, and what to do about it.
        param: The request's field at fault.
        code: A name for the error that programs can rely on.
    """

    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(status, message, ERROR_HEADERS.get(status))
        self.param = param
        self.code = code


def as_http_error(error: Exception) -> HTTPException:
    """Choose the status and the message for an exception. The client never sees those of an unexpected one."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, InputError | UnavailableError):  # a retry cannot bring a package that the server lacks
        return ApiError(400, str(error))
    if isinstance(error, Error):
        return ApiError(500, str(error), code="synthesis_failed")
    return ApiError(500, "The server failed. Its log has the cause.")


def describe(error: Exception) -> dict[str, Any]:
    """Return the `error` object of a response or an event."""
    error = as_http_error(error)
    if error.status_code >= 500:
        error_type = "server_error"
    else:
        error_type = ERROR_TYPES.get(error.status_code, "invalid_request_error")
    param = getattr(error, "param", None)
    if param is not None:
        param = param[:LONGEST_MESSAGE]
    return {
        "message": error.detail[:LONGEST_MESSAGE],
        "type": error_type,
        "param": param,
        "code": getattr(error, "code", None),
    }


def error_response(error: Exception) -> JSONResponse:
    """Return the whole response for an exception."""
    error = as_http_error(error)
    return JSONResponse({"error": describe(error)}, error.status_code, error.headers)
