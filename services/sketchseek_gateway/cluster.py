"""The cluster's gateway, which delegates queries to workers over RPC.

This is the only gateway module that imports `sketchseek_cluster`, so that `sketchseek serve` does not load Celery.
"""

import math
import threading
from functools import partial

from prometheus_client import Gauge

from sketchseek import Library, SketchseekError
from sketchseek.core.errors import UnavailableError
from sketchseek.core.settings import Settings
from sketchseek_cluster.broker import QUEUE_NAMES, Broker
from sketchseek_cluster.rpc import RpcBackend
from sketchseek_gateway.access import Tokens
from sketchseek_gateway.concurrency import MAX_ADMITTED_REQUESTS
from sketchseek_gateway.gateway import Gateway


def create_cluster_gateway(settings: Settings, tokens: Tokens, max_upload_bytes: int) -> Gateway:
    """Return a gateway that reads and writes the catalog itself, but loads no encoder, WordNet or features."""
    broker = Broker()
    library = Library.from_settings(settings, backend=lambda catalog, _: RpcBackend(broker, catalog.store))
    gateway = Gateway(
        library,
        tokens,
        get_readiness_error=partial(_get_readiness_error, library, broker),
        max_upload_bytes=max_upload_bytes,
        query_concurrency=MAX_ADMITTED_REQUESTS,  # Workers run the queries, so no admitted request needs to wait here.
    )
    queue_length_gauge = Gauge(
        "sketchseek_queue_length", "Messages waiting", ["queue"], registry=gateway.metrics_registry
    )
    for queue_name in QUEUE_NAMES:
        queue_length_gauge.labels(queue_name).set_function(partial(_get_queue_length, broker, queue_name))
    threading.Thread(target=_forward_job_notifications, args=(gateway.job_submitted_event, broker), daemon=True).start()
    return gateway


def _get_readiness_error(library: Library, broker: Broker) -> str | None:
    try:
        library.is_initialized()  # Raises if the store is unreachable. An empty library is ready.
        return None if broker.is_leased("query") else "no query worker is running"
    except SketchseekError as error:
        return str(error)


def _get_queue_length(broker: Broker, queue_name: str) -> float:
    """Return NaN while Redis is unreachable, so that the other metrics can still be scraped."""
    try:
        return broker.count_queued_messages(queue_name)
    except UnavailableError:
        return math.nan


def _forward_job_notifications(job_submitted_event: threading.Event, broker: Broker) -> None:
    """Notify the scheduler from this thread, so that submitting a job depends only on the store, not on Redis."""
    while job_submitted_event.wait():
        job_submitted_event.clear()
        broker.notify_scheduler()
