"""The single-machine gateway, with its job runner thread and its indexer subprocess."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from sketchseek import Library, SketchseekError
from sketchseek.core.limits import MAX_REQUEST_BYTES
from sketchseek.core.settings import Settings
from sketchseek_gateway.access import Tokens
from sketchseek_gateway.gateway import Gateway

# How long readiness waits for the first indexing run to finish, so that a script sees all of a small directory.
INITIAL_INDEXING_TIMEOUT_SECONDS = 60
JOB_POLL_SECONDS = 10
JOB_THREAD_TIMEOUT_SECONDS = 15
INDEXER_POLL_SECONDS = 0.2
INDEXER_RESTART_DELAY_SECONDS = 5

_logger = logging.getLogger(__name__)


class Readiness:
    """Start-up progress, which the background threads update and `/readyz` reports."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._indexing_deadline = time.monotonic() + INITIAL_INDEXING_TIMEOUT_SECONDS
        # The reason why the library is not warmed up, or None once it is.
        self.warm_up_error: str | None = "the encoder is loading"
        self.indexer_idle_event = threading.Event()

    def get_error(self) -> str | None:
        if warm_up_error := self.warm_up_error:
            return warm_up_error
        if self.indexer_idle_event.is_set():
            return None
        if time.monotonic() < self._indexing_deadline or not self._library.status().models:
            return "initial indexing is in progress, so search results are incomplete"
        return None


@contextmanager
def open_local_gateway(
    library: Library, tokens: Tokens, max_upload_bytes: int = MAX_REQUEST_BYTES
) -> Iterator[Gateway]:
    """Yield a gateway, and run its indexer and its jobs in the background until the context exits."""
    readiness = Readiness(library)
    gateway = Gateway(library, tokens, readiness.get_error, max_upload_bytes)
    stop_event = threading.Event()
    indexer_thread = threading.Thread(
        target=_supervise_indexer, args=(library.settings, readiness.indexer_idle_event, stop_event)
    )
    job_thread = threading.Thread(target=_run_job_loop, args=(gateway, readiness, stop_event), daemon=True)
    indexer_thread.start()
    job_thread.start()
    try:
        yield gateway
    finally:
        stop_event.set()
        gateway.job_submitted_event.set()
        indexer_thread.join()
        job_thread.join(JOB_THREAD_TIMEOUT_SECONDS)  # Python aborts if it exits while a thread is in the encoder.


def _run_job_loop(gateway: Gateway, readiness: Readiness, stop_event: threading.Event) -> None:
    """Warm the library up, then run open jobs, including those of an earlier process, and delete expired ones."""
    library = gateway.library
    while not stop_event.is_set():
        gateway.job_submitted_event.clear()
        try:
            if readiness.warm_up_error:
                library.warm_up()
                readiness.warm_up_error = None
            for job in library.jobs.iterate_open_jobs():
                library.jobs.run_search_job(job.id, library.execute_search, stop_event)
            library.jobs.expire_jobs(time.time())
        except (SketchseekError, OSError) as error:
            _logger.warning("%s", error)
            if readiness.warm_up_error:
                readiness.warm_up_error = "the encoder or the library failed to load: see the server's log"
        except Exception:
            _logger.exception("A job failed")
        gateway.job_submitted_event.wait(JOB_POLL_SECONDS)


def _supervise_indexer(settings: Settings, idle_event: threading.Event, stop_event: threading.Event) -> None:
    """Run the indexer subprocess, and restart it whenever it exits, until `stop_event` is set.

    A separate process does not contend with searches for the GIL, and can have a lower priority.
    """
    command = [
        sys.executable,
        "-P",
        # The process is stopped with SIGKILL, after which loky's resource tracker would warn of leaked semaphores.
        "-Wignore:resource_tracker",
        "-m",
        "sketchseek_gateway.indexer",
        msgspec.json.encode(settings, enc_hook=str).decode(),
        str(os.getpid()),
    ]
    while not stop_event.is_set():
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
            threading.Thread(target=_wait_for_idle_report, args=(process, idle_event), daemon=True).start()
            while process.poll() is None and not stop_event.is_set():
                stop_event.wait(INDEXER_POLL_SECONDS)
            process.kill()
        if not stop_event.is_set():
            _logger.warning("The indexer exited with status %s, and will be restarted", process.returncode)
            stop_event.wait(INDEXER_RESTART_DELAY_SECONDS)


def _wait_for_idle_report(process: subprocess.Popen[bytes], idle_event: threading.Event) -> None:
    with suppress(ValueError):  # The supervisor has closed the pipe.
        if process.stdout and process.stdout.readline():
            idle_event.set()
