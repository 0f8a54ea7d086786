"""The process that runs a service's tasks: task logging and metrics, periodic tasks, the heartbeat and shutdown."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from celery import signals
from prometheus_client import Histogram, start_http_server

from sketchseek import Library
from sketchseek.core.blas import limit_blas_threads
from sketchseek.core.errors import SketchseekError, UnavailableError
from sketchseek_cluster import rpc, task_names
from sketchseek_cluster.broker import Broker
from sketchseek_cluster.consumer import ReconnectingConsumer, patch_kombu_qos
from sketchseek_cluster.dispatch import DispatchTracker
from sketchseek_cluster.logs import log_context

UNLIMITED_PREFETCH = 0  # Celery's `prefetch_multiplier` for no limit.

# RPC threads mostly wait for the encoder or the store, and a cheap call must find an idle one.
_RPC_THREAD_COUNT = 8
# The log field of each task argument whose name differs from it.
_LOG_FIELD_NAMES = {"job_id": "job", "content_hash": "content", "call_id": "id"}

_TASK_SECONDS = Histogram(
    "sketchseek_task_seconds",
    "Time in a task",
    ["task", "outcome"],
    buckets=(0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 20, 60, 300),
)
_logger = logging.getLogger(__name__)


class Worker:
    """Consumes the queue named `role`. Tasks run on threads, which share one copy of the encoder and the index."""

    def __init__(self, role: str, library: Library) -> None:
        self.role = role
        self.library = library
        self.broker = Broker()
        self.dispatch_tracker = DispatchTracker(self.broker)
        self.thread_count = library.settings.worker_count
        self.stop_event = threading.Event()

    def register_task(self, task_name: str, function: Callable[..., object], acks_late: bool = True) -> None:
        """Call `function` for each `task_name` message. With `acks_late`, a dead worker's messages are redelivered."""

        def run_task(**arguments: str) -> None:
            log_fields = {_LOG_FIELD_NAMES.get(name, name): value for name, value in arguments.items()}
            log_context.set({"task": task_name, **log_fields})
            start_time = time.perf_counter()
            outcome = "failed"
            try:
                with limit_blas_threads():
                    function(**arguments)
                outcome = "done"
            except SketchseekError as error:
                _logger.warning("%s", error)
            except Exception:
                _logger.exception("The task raised an unexpected exception")
            elapsed_seconds = time.perf_counter() - start_time
            _TASK_SECONDS.labels(task_name, outcome).observe(elapsed_seconds)
            _logger.info(outcome, extra={"seconds": round(elapsed_seconds, 4)})

        self.broker.celery.task(name=task_name, acks_late=acks_late, shared=False, lazy=False)(run_task)

    def register_rpc_handler(self) -> None:
        """Execute the operations that `RpcBackend` sends to this role on the library's backend."""

        def handle_call(call_id: str, operation: str) -> None:
            rpc.handle_call(self.broker, self.library.catalog.store, self.library.backend, call_id)

        self.thread_count = _RPC_THREAD_COUNT
        self.register_task(task_names.HANDLE_CALL, handle_call, acks_late=False)

    def start_periodic_task(self, function: Callable[[], object], interval_seconds: float) -> None:
        """Call `function` repeatedly on a new thread, pausing `interval_seconds`, until the worker stops."""

        def run_periodically() -> None:
            while not self.stop_event.wait(interval_seconds):
                try:
                    function()
                except SketchseekError as error:
                    _logger.warning("%s", error)
                    self.stop_event.wait(1)
                except Exception:
                    _logger.exception("A periodic task raised an unexpected exception")
                    self.stop_event.wait(5)

        threading.Thread(target=run_periodically, daemon=True).start()

    def serve_tasks(self, host: str, port: int, prefetch_multiplier: int) -> None:
        """Consume the queue, and serve metrics at `host` and `port`, until SIGTERM.

        At shutdown, running tasks finish, and prefetched tasks return to the queue.
        """
        patch_kombu_qos()
        start_http_server(port, host)
        signals.setup_logging.connect(lambda **_: None, weak=False)  # Stops Celery from configuring logging.
        signals.worker_shutting_down.connect(lambda **_: self.stop_event.set(), weak=False)
        with ExitStack() as stack:
            self._start_heartbeat(stack)
            _logger.info("ready")
            self.broker.celery.Worker(
                consumer_cls=ReconnectingConsumer,
                pool_cls="threads",
                concurrency=self.thread_count,
                prefetch_multiplier=prefetch_multiplier,
                queues=[self.role],
                without_gossip=True,
                without_mingle=True,
                without_heartbeat=True,
                quiet=True,
            ).start()

    def _start_heartbeat(self, stack: ExitStack) -> None:
        """Own the role's shared lease until `stack` closes. Blocks until Redis is reachable."""
        while True:
            try:
                stack.enter_context(self.broker.acquire_lease(self.role, is_shared=True))
                return
            except UnavailableError:
                time.sleep(1)
