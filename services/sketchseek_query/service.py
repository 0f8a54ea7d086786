"""The query service: executes searches and listings. It receives no ingestion tasks."""

from contextlib import suppress

from sketchseek import Library
from sketchseek.core.errors import UnavailableError
from sketchseek_cluster.worker import UNLIMITED_PREFETCH, Worker


def run_service(library: Library, host: str, port: int) -> None:
    worker = Worker("query", library)
    # `warm_up` loads the encoder before it reads the store, which may not be reachable yet.
    with suppress(UnavailableError):
        library.warm_up()
    worker.register_rpc_handler()
    worker.serve_tasks(host, port, UNLIMITED_PREFETCH)
