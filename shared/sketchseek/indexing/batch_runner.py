"""One pass over a queue of models, on threads that each can use a worker process."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.sync import PUBLISH_INTERVAL_SECONDS
from sketchseek.core.errors import InputError
from sketchseek.core.settings import Renderer
from sketchseek.indexing.plan import RecordsByHash
from sketchseek.indexing.process_pool import ProcessPool
from sketchseek.indexing.stages import GeometryStage, run_geometry_stage
from sketchseek.ranking.distances import use_local_threads
from sketchseek.storage.store import Store


class BatchRunner:
    def __init__(self, store: Store, pool: ProcessPool, renderer: Renderer, thread_count: int) -> None:
        self.records_by_hash: dict[str, list[FileRecord]] = {}  # Every model that is queued, running or finished.
        self._queue: list[str] = []  # The next content hash is the last.
        self._store = store
        self._pool = pool
        self._renderer = renderer
        self._thread_count = thread_count

    def enqueue_models(self, models: RecordsByHash) -> None:
        """Queue new `models` ahead of those already queued. Uploads have priority, because a client is waiting."""
        self._queue += reversed([content_hash for content_hash in models if content_hash not in self.records_by_hash])
        self.records_by_hash |= models
        self._queue.sort(key=lambda content_hash: bool(self.records_by_hash[content_hash][0].upload_key))

    def clear_queue(self) -> None:
        """Drop the queued models. The running ones finish."""
        while self._queue:
            del self.records_by_hash[self._queue.pop()]

    def run_stage(self, stage: GeometryStage, content_hash: str) -> None:
        """Run `stage` on a file that still has `content_hash`. If none has, the next scan updates the records."""
        run_geometry_stage(self._pool, stage, self._store, self.records_by_hash[content_hash], self._renderer)

    def process_queue[T](
        self,
        process_model: Callable[[str], T | None],
        publish_batch: Callable[[dict[str, T], dict[str, InputError]], None],
        report_progress: Callable[[int, int], None],
    ) -> None:
        """Call `process_model` with each content hash.

        At intervals and at the end, `publish_batch` receives the new results other than None, and the new
        `InputError`s, both by content hash. It may enqueue models or clear the queue.
        """
        running: dict[Future[T | None], str] = {}
        results: dict[str, T] = {}
        failures: dict[str, InputError] = {}
        finished_count = 0
        last_publish_time = time.monotonic()
        with use_local_threads(1), ThreadPoolExecutor(self._thread_count) as threads, self._pool.close_on_error():
            report_progress(finished_count, len(self.records_by_hash))
            while finished_count < len(self.records_by_hash):
                while self._queue and len(running) < 2 * self._thread_count:
                    content_hash = self._queue.pop()
                    running[threads.submit(process_model, content_hash)] = content_hash
                for future in wait(running, PUBLISH_INTERVAL_SECONDS, FIRST_COMPLETED).done:
                    content_hash = running.pop(future)
                    finished_count += 1
                    try:
                        if (result := future.result()) is not None:
                            results[content_hash] = result
                    except InputError as error:
                        failures[content_hash] = error
                report_progress(finished_count, len(self.records_by_hash))

                is_finished = finished_count == len(self.records_by_hash)
                if is_finished or time.monotonic() - last_publish_time > PUBLISH_INTERVAL_SECONDS:
                    publish_batch(results, failures)
                    results, failures = {}, {}
                    last_publish_time = time.monotonic()
