"""Error responses, as RFC 9457 problem details."""

import logging

import msgspec
from flask import Response
from werkzeug.exceptions import HTTPException
from werkzeug.http import HTTP_STATUS_CODES

from sketchseek.core.errors import BusyError, InputError, NotFoundError, SketchseekError, StoreError, get_error_type
from sketchseek.core.serialization import encode_json

PROBLEM_MEDIA_TYPE = "application/problem+json"

# The first matching class decides, so a subclass precedes its base. Any other `SketchseekError` is a 503.
STATUS_BY_ERROR_CLASS = {NotFoundError: 404, InputError: 400, BusyError: 429, StoreError: 409}
RETRYABLE_STATUSES = (429, 503)

_logger = logging.getLogger(__name__)


class Problem(msgspec.Struct):
    type: str
    title: str
    status: int
    detail: str


def encode_problem(status: int, detail: str, error_type: str = "about:blank") -> bytes:
    return encode_json(Problem(error_type, HTTP_STATUS_CODES[status], status, detail))


def create_problem_response(error: Exception) -> Response:
    """Convert any exception to a response. An unexpected one is logged, and its message is not sent."""
    headers: list[tuple[str, str]] = []
    if isinstance(error, HTTPException):
        status = error.code or 500
        headers = [(name, value) for name, value in error.get_headers() if name != "Content-Type"]
        body = encode_problem(status, error.description or error.name)
    elif isinstance(error, SketchseekError):
        status = _get_error_status(error)
        body = encode_problem(status, str(error), get_error_type(error))
    elif isinstance(error, OSError):
        _logger.error("A store operation failed", exc_info=error)
        status = 503
        body = encode_problem(status, f"the library's store failed: {error.strerror or error}")
    else:
        _logger.error("A request raised an unexpected exception", exc_info=error)
        status = 500
        body = encode_problem(status, "internal error: see the server's log")
    if status in RETRYABLE_STATUSES:
        headers.append(("Retry-After", "1"))
    return Response(body, status, headers, content_type=PROBLEM_MEDIA_TYPE)


def _get_error_status(error: SketchseekError) -> int:
    for error_class, status in STATUS_BY_ERROR_CLASS.items():
        if isinstance(error, error_class):
            return status
    return 503
