"""Publishing and maintenance of snapshots.

Any number of workers may publish concurrently, because each manifest version can be created only once.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from sketchseek.catalog.model_features import ModelFeatures, read_model_features
from sketchseek.catalog.sync import PUBLISH_INTERVAL_SECONDS
from sketchseek.core.errors import UnavailableError
from sketchseek.indexing.compaction import run_maintenance
from sketchseek.indexing.exports import update_exports
from sketchseek.indexing.publishing import publish_models
from sketchseek.ranking.distances import use_dask_scheduler, use_local_threads
from sketchseek_cluster import dask
from sketchseek_cluster.worker import Worker
from sketchseek_ranking import lease_names

_IDLE_PUBLISH_INTERVAL_SECONDS = 0.25  # Replaces PUBLISH_INTERVAL_SECONDS while the ingestion queues are empty.


class Publisher:
    """Publishes embedded models in batches.

    If the worker dies, the models of its unpublished batch are still pending, and the scheduler dispatches them again.
    """

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._broker = worker.broker
        self._catalog = worker.library.catalog
        self._batch: dict[str, ModelFeatures] = {}
        self._last_publish_time = 0.0

    def add_to_batch(self, content_hash: str, job_id: str) -> None:
        with suppress(FileNotFoundError):  # The model was deleted, or else the scheduler dispatches it again.
            self._batch[content_hash] = read_model_features(self._catalog.store, content_hash, is_coarse=False)

    def flush_batch(self) -> None:
        """Publish the batch, unless it is empty or the publish interval has not elapsed."""
        if not self._batch:
            return
        is_ingesting = self._broker.count_queued_messages("render", "features") > 0
        interval_seconds = PUBLISH_INTERVAL_SECONDS if is_ingesting else _IDLE_PUBLISH_INTERVAL_SECONDS
        if time.monotonic() - self._last_publish_time <= interval_seconds:
            return
        with self._broker.acquire_lease(lease_names.PUBLISHING, is_shared=True):
            batch = self._batch.copy()  # Other threads keep adding to `self._batch`.
            publish_models(self._catalog, batch)
        self._last_publish_time = time.monotonic()
        for content_hash in batch:
            del self._batch[content_hash]
        self._worker.dispatch_tracker.mark_published(list(batch))

    def run_maintenance(self, scope: Literal["full", "required"]) -> None:
        """The `full` scope collects garbage even if the user has deleted nothing."""
        with self._broker.acquire_lease(lease_names.MAINTENANCE) as is_acquired:
            if is_acquired:
                run_maintenance(self._catalog, self._use_distance_scheduler, lambda: scope == "full")
                update_exports(self._catalog.get_latest_snapshot(), self._worker.library.runtime)

    @contextmanager
    def _use_distance_scheduler(self) -> Iterator[None]:
        """Compute pairwise distances on the Dask cluster if one is configured, and otherwise on local threads."""
        if not dask.get_scheduler_address():
            with use_local_threads(self._worker.library.settings.worker_count):
                yield
            return
        try:
            with (
                dask.connect_client() as client,
                use_dask_scheduler(dask.create_interruptible_get(client, self._worker.stop_event)),
            ):
                yield
        except dask.DASK_ERRORS as error:
            raise UnavailableError(f"Dask failed: {error!r}") from error
