"""Errors in OpenAI's shape."""

import logging
import traceback
from typing import Any

from fastapi.responses import JSONResponse

from handrail.errors import ConstraintError, GuardError, HandrailError, ModelError

_log = logging.getLogger("handrail.server")
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class ApiError(HandrailError):
    def __init__(
        self, status: int, message: str, *, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param

    def to_json(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        message = str(self).encode(errors="backslashreplace").decode()  # it may quote a lone surrogate
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code}}

    def to_response(self) -> JSONResponse:
        return JSONResponse(self.to_json(), self.status, _HEADERS.get(self.status))


def unsupported(param: str, reason: str = "is not supported by this server") -> ApiError:
    return ApiError(400, f"{param} {reason}", code="unsupported_parameter", param=param)


def to_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case GuardError():
            return ApiError(400, str(error), code="content_filter")
        case ConstraintError():
            return ApiError(400, str(error), code="invalid_constraint")
        case ModelError():
            return ApiError(500, str(error))
        case HandrailError():
            return ApiError(400, str(error))
    # Another library's message may quote the prompt, so only the type and the place are logged.
    _log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return ApiError(500, f"the server failed with {type(error).__name__}; its log has the place")
