"""The state that the application and its views share."""

import threading
from collections.abc import Callable

from prometheus_client import CollectorRegistry

from sketchseek import Library
from sketchseek.core.limits import MAX_REQUEST_BYTES
from sketchseek_gateway.access import Tokens
from sketchseek_gateway.concurrency import create_limiters


class Gateway:
    """A library, with the configuration and the synchronization objects for serving it.

    `get_readiness_error` returns the reason why searches cannot yet be answered in full, or None if they can.
    `query_concurrency` is the number of queries that run at once. With two, one decodes its sketch while the other
    is in the encoder.
    """

    def __init__(
        self,
        library: Library,
        tokens: Tokens,
        get_readiness_error: Callable[[], str | None] = lambda: None,
        max_upload_bytes: int = MAX_REQUEST_BYTES,
        query_concurrency: int = 2,
    ) -> None:
        self.library = library
        self.tokens = tokens
        self.get_readiness_error = get_readiness_error
        self.max_upload_bytes = max_upload_bytes
        self.limiters = create_limiters(query_concurrency)
        self.metrics_registry = CollectorRegistry()
        # Views set this after storing a job. The thread that runs or announces jobs waits for it, and clears it.
        self.job_submitted_event = threading.Event()
