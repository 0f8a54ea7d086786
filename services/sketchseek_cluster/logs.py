"""Structured logging as JSON lines on standard error."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import override

# Fields, such as the job ID, that are added to every line that the current thread logs.
log_context: ContextVar[dict[str, str]] = ContextVar("log_context")

# The keys of a logging call's `extra` argument that are copied to the line.
_EXTRA_FIELDS = ("job", "seconds")


class _JsonFormatter(logging.Formatter):
    def __init__(self, service_name: str) -> None:
        super().__init__()
        self._service_name = service_name

    @override
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service_name,
            "message": record.getMessage(),
            **log_context.get({}),
            # `logging` exposes `extra` only as attributes of the record.
            **{name: getattr(record, name) for name in _EXTRA_FIELDS if hasattr(record, name)},
        }
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        return json.dumps(fields)


def configure_logging(service_name: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter(service_name))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for logger_name in ("sketchseek", "sketchseek_gateway", "sketchseek_cluster", f"sketchseek_{service_name}"):
        logger = logging.getLogger(logger_name)
        logger.handlers = []
        logger.setLevel(logging.INFO)
    logging.getLogger("sketchseek.api.jobs").setLevel(logging.DEBUG)
