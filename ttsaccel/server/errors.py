"""Every failure, in OpenAI's shape. Its clients retry 408, 409, 429 and 5xx, so bad input is never one of those."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from ttsaccel.errors import Error, InputError, UnavailableError

KINDS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
LONGEST_MESSAGE = 600  # some quote the request


class ApiError(HTTPException):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}
        super().__init__(status, message, headers.get(status))
        self.param, self.code = param, code


def refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, InputError | UnavailableError):  # a package that the server lacks: a retry cannot help
        if str(error).startswith("max_mel_tokens"):  # which has another name here
            return ApiError(400, str(error).replace("max_mel_tokens", "max_new_tokens"), "max_new_tokens")
        return ApiError(400, str(error))
    if isinstance(error, Error):
        return ApiError(500, str(error), code="synthesis_failed")
    return ApiError(500, "The server failed. Its log has the cause.")


def describe(error: Exception) -> dict[str, Any]:
    error = refusal(error)
    param = getattr(error, "param", None)
    return {
        "message": error.detail[:LONGEST_MESSAGE],
        "type": "server_error" if error.status_code >= 500 else KINDS.get(error.status_code, "invalid_request_error"),
        "param": param and param[:LONGEST_MESSAGE],
        "code": getattr(error, "code", None),
    }


def answer(error: Exception) -> JSONResponse:
    error = refusal(error)
    return JSONResponse({"error": describe(error)}, error.status_code, error.headers)
