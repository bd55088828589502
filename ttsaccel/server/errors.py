"""Every failure, in OpenAI's shape. Its clients retry 408, 409, 429 and 5xx, so bad input is never one of those."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from ttsaccel.errors import Error, InputError, UnavailableError
from ttsaccel.options import SPECS

KINDS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
LONGEST_MESSAGE = 600  # some quote the request
# The keywords of `stream` that do not come from `extra_params` under their own name.
REQUEST_FIELDS = {
    "text": "input",
    "seed": "seed",
    "speed": "speed",
    "max_mel_tokens": "max_new_tokens",
    "emo_audio_prompt": "extra_params.emo_audio",
}


class ApiError(HTTPException):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}
        super().__init__(status, message, headers.get(status))
        self.param, self.code = param, code


def request_field(keyword: str | None) -> str | None:
    """Return the field of a speech request that a keyword of `stream` came from."""
    if keyword in REQUEST_FIELDS:
        return REQUEST_FIELDS[keyword]
    if keyword in SPECS:
        return f"extra_params.{keyword}"
    return None


def refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, InputError):
        field = request_field(error.param)
        message = str(error)
        if error.param == "max_mel_tokens":  # a name that the client has never seen
            message = message.replace("max_mel_tokens", "max_new_tokens")
        return ApiError(400, message, field)
    if isinstance(error, UnavailableError):  # a package that the server lacks: a retry cannot help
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
