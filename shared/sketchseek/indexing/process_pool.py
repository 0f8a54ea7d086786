"""Worker processes for mesh parsing and rendering, so that a crash or a hang affects only one file."""

import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from queue import LifoQueue

from loky import BrokenProcessPool, ProcessPoolExecutor

from sketchseek.core.errors import InputError, SetupError
from sketchseek.core.memory import is_out_of_memory
from sketchseek.core.processes import exit_with_parent
from sketchseek.core.settings import Settings
from sketchseek.indexing import tasks
from sketchseek.indexing.failures import TransientError

TASK_TIMEOUT_SECONDS = 600

_SINGLE_THREAD_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}


class ProcessPool:
    """Up to `size` worker processes, each started when all others are busy. Each runs `initializer` first.

    A worker runs one task at a time, so a crash identifies its task. The workers are loky's which, unlike those of
    `multiprocessing`, do not import the user's main script.
    """

    def __init__(self, size: int, initializer: Callable[[], object] | None = None) -> None:
        self.size = size
        self.is_closed = False
        self._initializer = initializer or _do_nothing
        self._idle_workers: LifoQueue[ProcessPoolExecutor | None] = LifoQueue()  # None is a worker not yet started.
        for _ in range(size):
            self._idle_workers.put(None)
        self._started_workers: list[ProcessPoolExecutor] = []
        self._first_start_lock = threading.Lock()
        self._has_initialized_worker = False

    def run[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `function` in a worker.

        Raise `TransientError` if it times out, lacks an optional package, or twice crashes or runs out of memory.
        """
        task = partial(_run_task, function, *args, **kwargs)
        # Retry once, because the first crash may be the system's out-of-memory killer and unrelated to the file.
        with suppress(BrokenProcessPool, MemoryError):
            return self._run_once(task)
        try:
            return self._run_once(task)
        except MemoryError as error:
            raise TransientError("processing the file ran out of memory") from error
        except BrokenProcessPool as error:
            raise TransientError("the parser crashed or was killed, possibly because it ran out of memory") from error

    def start(self) -> None:
        """Start and initialize one worker now, instead of at the first task."""
        self.run(_do_nothing)

    def close(self) -> None:
        self.is_closed = True
        for worker in self._started_workers:
            worker.shutdown(kill_workers=True)

    @contextmanager
    def close_on_error(self) -> Iterator[None]:
        """Kill the workers if the block raises, so that Ctrl-C does not wait for running tasks."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _run_once[T](self, task: Callable[[], T]) -> T:
        idle_worker = self._idle_workers.get()
        try:
            worker = idle_worker = idle_worker or self._start_worker()
            future: Future[T] = worker.submit(task)
            return _wait_for_result(future)
        except BrokenProcessPool:
            idle_worker = None
            raise
        except TimeoutError as error:
            worker.shutdown(kill_workers=True)
            idle_worker = None
            raise TransientError(f"reading the file took more than {TASK_TIMEOUT_SECONDS} seconds") from error
        finally:
            self._idle_workers.put(idle_worker)

    def _start_worker(self) -> ProcessPoolExecutor:
        if self.is_closed:
            raise RuntimeError("the process pool is closed")
        # loky restarts a worker that has grown, as one does on a large mesh, and would report that as a leak.
        warnings.filterwarnings("ignore", "A worker was restarted", UserWarning, "loky")
        worker = ProcessPoolExecutor(
            1, initializer=_configure_worker, initargs=(os.getpid(),), env=_SINGLE_THREAD_ENVIRONMENT
        )
        self._started_workers.append(worker)
        try:
            # The first worker initializes alone, because it fills the numba cache that the others then read.
            with self._first_start_lock:
                if not self._has_initialized_worker:
                    worker.submit(self._initializer).result()
                    self._has_initialized_worker = True
                    return worker
            worker.submit(self._initializer).result()
        except BrokenProcessPool as error:
            # Not an InputError, which would mark every file as failed.
            raise SetupError(f"the rendering process cannot start, possibly for lack of memory: {error}") from error
        return worker


def create_render_pool(settings: Settings, size: int) -> ProcessPool:
    """Return a pool whose workers compile or load the renderer when they start."""
    return ProcessPool(size, partial(tasks.warm_up_renderer, settings.renderer))


def _wait_for_result[T](future: Future[T]) -> T:
    """Wait in one-second steps, so that time during which the process is suspended does not count as a timeout."""
    for _ in range(TASK_TIMEOUT_SECONDS):
        if wait([future], timeout=1).done:
            break
    return future.result(timeout=0)


def _run_task[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Classify exceptions in the worker, because their causes do not reach the parent process."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        if is_out_of_memory(error):
            raise MemoryError from None
        if isinstance(error, InputError) and isinstance(error.__cause__, ImportError):
            raise TransientError(str(error)) from None
        raise


def _configure_worker(parent_pid: int) -> None:
    exit_with_parent(parent_pid)
    logging.disable()


def _do_nothing() -> None:
    pass
