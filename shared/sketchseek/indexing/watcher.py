"""Continuous indexing of a served library, as its directories change and uploads arrive."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sketchseek.core.errors import SketchseekError
from sketchseek.core.memory import translate_memory_errors
from sketchseek.indexing import tasks
from sketchseek.indexing.directory_monitor import POLL_SECONDS, RETRY_SECONDS, DirectoryMonitor
from sketchseek.indexing.failures import retry_due_failures
from sketchseek.indexing.indexer import Indexer
from sketchseek.indexing.plan import plan_indexing
from sketchseek.indexing.runtime import Runtime

IDLE_UNLOAD_SECONDS = 120.0  # The encoder and the render process are unloaded after this long without work.
MAX_RETRY_SECONDS = 60 * RETRY_SECONDS

_log = logging.getLogger(__name__)


def watch_directories(indexer: Indexer, on_idle: Callable[[], object], stop_event: threading.Event) -> None:
    """Index every change until `stop_event` is set. Call `on_idle` at each poll that finds no pending work.

    The directories are scanned on a separate thread, so a deletion takes effect during a long indexing run.
    """
    catalog, runtime = indexer.catalog, indexer.runtime
    monitor = DirectoryMonitor(catalog, runtime.settings, stop_event)
    threading.Thread(target=monitor.run_sync_loop, daemon=True).start()

    indexed_version = -1
    retry_delay_seconds = RETRY_SECONDS
    retry_time, unload_time = 0.0, math.inf
    while not stop_event.wait(POLL_SECONDS):
        try:
            if monitor.change_detected.is_set():  # Warm up during the file's debounce interval.
                monitor.change_detected.clear()
                unload_time = time.monotonic() + IDLE_UNLOAD_SECONDS
                _warm_up_runtime(runtime)
            is_synced = monitor.initial_sync_done.is_set()
            retry_due_failures(catalog, time.time())
            snapshot = catalog.get_latest_snapshot()
            is_changed = snapshot.version != indexed_version
            # An unreachable file stays pending, and no new snapshot signals its return, so it is retried with backoff.
            if is_changed or (time.monotonic() > retry_time and plan_indexing(snapshot).indexable_models):
                indexer.index_pending(follow=True)
                indexer.run_maintenance()
                indexed_version = snapshot.version
                retry_delay_seconds = RETRY_SECONDS if is_changed else min(2 * retry_delay_seconds, MAX_RETRY_SECONDS)
                retry_time = time.monotonic() + retry_delay_seconds
                unload_time = time.monotonic() + IDLE_UNLOAD_SECONDS
            elif time.monotonic() > unload_time:
                runtime.close()
                unload_time = math.inf
            elif is_synced:
                on_idle()
        except (SketchseekError, OSError) as error:
            _log.warning("Indexing failed and will be retried in %g s: %s", RETRY_SECONDS, error)
            stop_event.wait(RETRY_SECONDS)


@translate_memory_errors()
def _warm_up_runtime(runtime: Runtime) -> None:
    with ThreadPoolExecutor(1) as threads:
        renderer_ready = threads.submit(runtime.process_pool.run, tasks.warm_up_renderer, runtime.settings.renderer)
        import sketchseek.indexing.local_executor  # noqa: F401  Its import time is part of the first file's latency.

        runtime.encoder.load_tower("vision")
        renderer_ready.result()
