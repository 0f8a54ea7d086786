"""Backpressure: admission control for expensive requests."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from sketchseek.core.errors import BusyError


class RequestClass(StrEnum):
    """A group of expensive operations that share one `ConcurrencyLimiter`, so that no group can starve another."""

    QUERY = "query"
    LARGE_QUERY = "large query"
    GEOMETRY = "geometry"
    UPLOAD = "upload"
    DUPLICATES = "duplicates"


# Running and waiting requests per class. The last sketch query in a full queue waits about one second.
MAX_ADMITTED_REQUESTS = 16
# Enough threads to serve cheap requests while every class is full.
SERVER_THREAD_COUNT = len(RequestClass) * MAX_ADMITTED_REQUESTS + 8
DEFAULT_CONCURRENCY = 2


class ConcurrencyLimiter:
    """Runs `max_concurrency` requests at a time, queues more up to `MAX_ADMITTED_REQUESTS`, and rejects the rest."""

    def __init__(self, request_class: RequestClass, max_concurrency: int) -> None:
        self._request_class = request_class
        self._admission_semaphore = threading.BoundedSemaphore(MAX_ADMITTED_REQUESTS)
        self._execution_semaphore = threading.BoundedSemaphore(max_concurrency)

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        """Block until the caller may run. Raise `BusyError` immediately if the queue is full."""
        if not self._admission_semaphore.acquire(blocking=False):
            raise BusyError(f"{MAX_ADMITTED_REQUESTS} {self._request_class} requests are already running or waiting")
        try:
            with self._execution_semaphore:
                yield
        finally:
            self._admission_semaphore.release()


def create_limiters(query_concurrency: int) -> dict[RequestClass, ConcurrencyLimiter]:
    concurrency_overrides = {RequestClass.QUERY: query_concurrency, RequestClass.DUPLICATES: 1}
    return {
        request_class: ConcurrencyLimiter(request_class, concurrency_overrides.get(request_class, DEFAULT_CONCURRENCY))
        for request_class in RequestClass
    }
