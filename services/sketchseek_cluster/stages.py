"""Ingestion stages as tasks, with a limit on the attempts per model, so that a poison message blocks no queue."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from sketchseek.core.errors import InputError, SketchseekError
from sketchseek.core.memory import is_out_of_memory
from sketchseek.indexing.failures import TransientError, publish_failures
from sketchseek_cluster.broker import build_redis_key, translate_redis_errors
from sketchseek_cluster.worker import Worker

# A model is marked as failed after it has crashed a worker or raised an unexpected exception this many times.
# The failure is transient, because the file may not be the cause.
MAX_ATTEMPTS = 3
_ATTEMPT_COUNT_EXPIRY_SECONDS = 24 * 60 * 60
# Errors of the environment, such as an unreachable store or a full disk. They do not count as attempts.
_ENVIRONMENT_ERRORS = (SketchseekError, OSError)

_logger = logging.getLogger(__name__)

# Takes a model's content hash and the ID of the job that uploaded it.
type Stage = Callable[[str, str], None]
# Takes a model's content hash and the error with which it failed.
type FailureHandler = Callable[[str, InputError], None]


def get_stage_lease_name(task_name: str, content_hash: str) -> str:
    """Return the name of the lease that a worker owns while it runs a stage on a model."""
    return f"{task_name}:{content_hash}"


class StageRunner:
    """Runs the stages of one worker, which share its threads."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._slots = threading.Semaphore(worker.thread_count)
        # Prevents a deadlock between two tasks that each acquire all slots.
        self._slot_acquisition_lock = threading.Lock()

    def register_stage(self, task_name: str, stage: Stage, on_failure: FailureHandler | None = None) -> None:
        """Run `stage` for each `task_name` message. The default `on_failure` marks the model's records as failed."""
        task = partial(self.run_stage, task_name, stage, on_failure or self._publish_failure)
        self._worker.register_task(task_name, task)

    def run_stage(
        self, task_name: str, stage: Stage, on_failure: FailureHandler, content_hash: str, job_id: str
    ) -> None:
        """Make one attempt. After an exception the model is still pending, and the scheduler dispatches it again."""
        broker = self._worker.broker
        attempt_count_key = build_redis_key("attempts", task_name, content_hash)
        lease_name = get_stage_lease_name(task_name, content_hash)
        with translate_redis_errors(), broker.acquire_lease(lease_name) as is_acquired:
            if not is_acquired:
                return
            is_retry = bool(int(broker.redis.get(attempt_count_key) or 0))
            # A retry runs alone, so that a second crash does not count against other models.
            with self._acquire_slots(self._worker.thread_count if is_retry else 1):
                # Increment before the stage runs, so that a worker crash counts toward MAX_ATTEMPTS.
                attempt_count = broker.increment_counter(attempt_count_key, _ATTEMPT_COUNT_EXPIRY_SECONDS)
                try:
                    if failure := self._attempt_stage(stage, content_hash, job_id, attempt_count):
                        _logger.warning("The stage failed: %s", failure)
                        on_failure(content_hash, failure)
                        self._worker.dispatch_tracker.clear_dispatched(content_hash)
                except _ENVIRONMENT_ERRORS:
                    broker.redis.decr(attempt_count_key)
                    raise
                broker.redis.delete(attempt_count_key)

    def _attempt_stage(self, stage: Stage, content_hash: str, job_id: str, attempt_count: int) -> InputError | None:
        """Return None on success, or the error to record. Raise if the stage should be retried at once."""
        role = self._worker.role
        if attempt_count > MAX_ATTEMPTS:
            return TransientError(
                f"the file crashed the {role} worker {MAX_ATTEMPTS} times, possibly by exhausting its memory"
            )
        try:
            stage(content_hash, job_id)
        except InputError as error:
            return error
        except _ENVIRONMENT_ERRORS:
            raise
        except Exception as error:
            if is_out_of_memory(error):
                return TransientError(f"the {role} worker ran out of memory")
            if attempt_count < MAX_ATTEMPTS:
                raise
            return TransientError(
                f"the {role} worker failed {MAX_ATTEMPTS} times on the file ({type(error).__name__}: {error})"
            )
        return None

    def _publish_failure(self, content_hash: str, error: InputError) -> None:
        publish_failures(self._worker.library.catalog, {content_hash: error})

    @contextmanager
    def _acquire_slots(self, slot_count: int) -> Iterator[None]:
        with ExitStack() as stack:
            with self._slot_acquisition_lock:
                for _ in range(slot_count):
                    stack.enter_context(self._slots)
            yield
