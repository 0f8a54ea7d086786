"""Prometheus metrics."""

import time

from flask import Flask, Response, g, request
from prometheus_client import Gauge, Histogram, ProcessCollector

from sketchseek_gateway.gateway import Gateway

LATENCY_BUCKETS_SECONDS = (0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 20, 60)


def register_metrics(app: Flask, gateway: Gateway) -> None:
    """Add the process, library and latency metrics to the gateway's registry, and time the requests of `app`."""
    library = gateway.library
    registry = gateway.metrics_registry
    ProcessCollector(registry=registry)

    # The `operation` label is the route's endpoint, never request data, so clients cannot raise its cardinality.
    latency_histogram = Histogram(
        "sketchseek_request_seconds",
        "Request latency",
        ["operation", "status"],
        buckets=LATENCY_BUCKETS_SECONDS,
        registry=registry,
    )
    files_gauge = Gauge("sketchseek_files", "Files in the library", ["state"], registry=registry)
    files_gauge.labels("searchable").set_function(lambda: library.status().models)
    files_gauge.labels("pending").set_function(lambda: library.status().pending)
    files_gauge.labels("skipped").set_function(lambda: len(library.status().skipped))
    open_jobs_gauge = Gauge("sketchseek_open_jobs", "Jobs that have not ended", registry=registry)
    open_jobs_gauge.set_function(lambda: len(library.jobs.list_open_ids()))

    @app.before_request
    def start_timer() -> None:
        g.start_time = time.perf_counter()

    @app.after_request
    def record_latency(response: Response) -> Response:
        elapsed_seconds = time.perf_counter() - g.start_time
        latency_histogram.labels(request.endpoint or "unknown", response.status_code).observe(elapsed_seconds)
        return response
