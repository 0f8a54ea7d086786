"""The Dask cluster. A Dask scheduler executes any code that it receives, so every connection uses mutual TLS."""

import asyncio
import base64
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import dask
from distributed import Client, KilledWorker, Scheduler, Security, Worker, wait

from sketchseek.core.blas import limit_blas_threads
from sketchseek.core.errors import SetupError, UnavailableError

DASK_ERRORS = (ConnectionError, TimeoutError, CancelledError, KilledWorker)

# Dask's HTTP routes have no authentication, so they are disabled.
_NO_DASHBOARD_OPTIONS: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_DASK_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.worker-ttl": "30s",
}


def get_scheduler_address() -> str:
    """Return SKETCHSEEK_DASK. If it is empty, the ranking service computes distances on its own threads."""
    return os.environ.get("SKETCHSEEK_DASK", "")


def connect_client() -> Any:
    try:
        return Client(get_scheduler_address(), security=_load_security(), timeout=5, set_as_default=False)
    except OSError as error:
        raise UnavailableError(f"the Dask scheduler cannot be reached: {error}") from error


def create_interruptible_get(client: Any, stop_event: threading.Event) -> Callable[..., Any]:
    """Return a Dask `get` function that waits for workers indefinitely, but raises once `stop_event` is set."""

    def compute_graph(graph: Any, keys: Any, **options: Any) -> Any:
        futures = client.get(graph, keys, sync=False, **options)
        while not stop_event.is_set():
            try:
                with client.as_current():
                    wait(futures, timeout=1)
                return client.gather(futures)
            except TimeoutError:
                continue
        raise UnavailableError("the service is stopping")

    return compute_graph


def run_scheduler(host: str, port: int) -> None:
    _run_node(
        lambda: Scheduler(host=host, port=port, protocol="tls", security=_load_security(), **_NO_DASHBOARD_OPTIONS)
    )


def run_worker(host: str, port: int, thread_count: int) -> None:
    if not get_scheduler_address():
        raise SetupError("a Dask worker requires SKETCHSEEK_DASK, such as tls://HOST:8786")

    def create_worker() -> Any:
        return Worker(
            get_scheduler_address(),
            host=host,
            port=port,
            protocol="tls",
            nthreads=thread_count,
            security=_load_security(),
            memory_limit=0,
            **_NO_DASHBOARD_OPTIONS,
        )

    with limit_blas_threads():
        _run_node(create_worker)


def _run_node(create_node: Callable[[], Any]) -> None:
    """Run a Dask scheduler or worker until SIGTERM or SIGINT."""

    async def serve_until_closed() -> None:
        node = create_node()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, lambda: asyncio.ensure_future(node.close()))
        await node
        await node.finished()

    with dask.config.set(_DASK_CONFIG):
        asyncio.run(serve_until_closed())


def _load_security() -> Any:
    """Use the self-signed certificate in SKETCHSEEK_DASK_TLS as every role's identity, and as the only trusted CA."""
    try:
        identity_pem = base64.b64decode(os.environ["SKETCHSEEK_DASK_TLS"]).decode()
        certificate_start = identity_pem.index("-----BEGIN CERTIFICATE")
    except (KeyError, ValueError) as error:
        raise SetupError("Dask requires SKETCHSEEK_DASK_TLS, as printed by `sketchseek cluster secrets`") from error
    key_pem = identity_pem[:certificate_start]
    certificate_pem = identity_pem[certificate_start:]
    return Security(
        require_encryption=True,
        tls_ca_file=certificate_pem,
        tls_client_key=key_pem,
        tls_client_cert=certificate_pem,
        tls_scheduler_key=key_pem,
        tls_scheduler_cert=certificate_pem,
        tls_worker_key=key_pem,
        tls_worker_cert=certificate_pem,
    )
