"""The scheduler: enqueues tasks for the work that is pending in the store. One ranking worker at a time runs it."""

import math
import time
from collections.abc import Sequence
from itertools import islice

from sketchseek.catalog.artifacts import list_hashes_with_bags
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.uploads import get_latest_job_id
from sketchseek.indexing.failures import retry_due_failures
from sketchseek.indexing.plan import plan_indexing
from sketchseek_cluster import task_names
from sketchseek_cluster.stages import get_stage_lease_name
from sketchseek_cluster.worker import Worker
from sketchseek_ranking import lease_names

_MIN_POLL_INTERVAL_SECONDS = 0.1  # Limits store reads when gateways notify continuously.
_NOTIFICATION_TIMEOUT_SECONDS = 1.0  # The store is polled after this long without a notification.
# Once the queues have been empty for this long, a dispatched model that no worker has leased is lost.
_IDLE_TIMEOUT_SECONDS = 4.0
# However busy the queues are, an unleased model is also lost this long after a later-dispatched one was published.
_STALE_TIMEOUT_SECONDS = 15.0
_JOB_EXPIRY_INTERVAL_SECONDS = 60
_MAINTENANCE_RETRY_SECONDS = 5
_SEARCH_RETRY_SECONDS = 2
# Garbage collection lists every artifact, so it follows a change only this often, unless the change is a deletion.
_COLLECTION_INTERVAL_SECONDS = 600

_MAX_QUEUED_MODELS = 10_000  # A backlog of this size is enough to trigger any autoscaler.
_MAX_QUEUED_BAGS = 200  # A new upload waits behind these tasks.
_MAX_CONCURRENT_SEARCH_JOBS = 2

_STAGE_TASK_NAMES = (task_names.RENDER, task_names.EMBED, task_names.COMPUTE_BAGS)


class _IntervalTimer:
    """Fires at most once per `interval_seconds`. A new timer is due immediately."""

    def __init__(self, interval_seconds: float) -> None:
        self._interval_seconds = interval_seconds
        self.start_time = -math.inf

    def restart_interval(self) -> None:
        self.start_time = time.monotonic()

    def fire_if_due(self) -> bool:
        """Return whether the interval has elapsed, and restart it if so."""
        is_due = time.monotonic() > self.start_time + self._interval_seconds
        if is_due:
            self.restart_interval()
        return is_due


class Scheduler:
    def __init__(self, worker: Worker) -> None:
        self._stop_event = worker.stop_event
        self._broker = worker.broker
        self._tracker = worker.dispatch_tracker
        self._catalog = worker.library.catalog
        self._jobs = worker.library.jobs
        self._idle_timer = _IntervalTimer(_IDLE_TIMEOUT_SECONDS)
        self._stale_timer = _IntervalTimer(_STALE_TIMEOUT_SECONDS)
        self._job_expiry_timer = _IntervalTimer(_JOB_EXPIRY_INTERVAL_SECONDS)
        self._maintenance_timer = _IntervalTimer(_MAINTENANCE_RETRY_SECONDS)
        self._search_timers: dict[str, _IntervalTimer] = {}
        self._previous_watermark = 0.0
        self._collection_timer = _IntervalTimer(_COLLECTION_INTERVAL_SECONDS)
        self._maintained_version = 0
        self._collected_version = 0

    def run_while_leased(self) -> None:
        """Schedule until the lease is lost or the worker stops. Return immediately if another worker has the lease."""
        with self._broker.acquire_lease(lease_names.SCHEDULER):
            while self._broker.has_lease(lease_names.SCHEDULER) and not self._stop_event.is_set():
                self._recover_lost_models()
                retry_due_failures(self._catalog, time.time())
                self._dispatch_indexing(self._catalog.get_latest_snapshot())
                self._dispatch_search_jobs()
                if self._job_expiry_timer.fire_if_due():
                    self._jobs.expire_jobs(time.time())
                time.sleep(_MIN_POLL_INTERVAL_SECONDS)
                self._broker.wait_for_notification(_NOTIFICATION_TIMEOUT_SECONDS)

    def _recover_lost_models(self) -> None:
        """Clear lost models from the tracker, so that they are dispatched again."""
        max_dispatch_time = 0.0
        if self._stale_timer.fire_if_due():
            max_dispatch_time = self._previous_watermark
            self._previous_watermark = self._tracker.get_watermark()
        queued_count = self._broker.count_queued_messages("render", "features", "ranking")
        if queued_count or self._broker.is_leased(lease_names.PUBLISHING):
            self._idle_timer.restart_interval()
        elif self._idle_timer.fire_if_due():
            max_dispatch_time = math.inf
        candidates = self._tracker.list_dispatched(max_dispatch_time)
        if lost_hashes := [content_hash for content_hash in candidates if not self._is_in_stage(content_hash)]:
            self._tracker.clear_dispatched(*lost_hashes)

    def _is_in_stage(self, content_hash: str) -> bool:
        return any(self._broker.is_leased(get_stage_lease_name(name, content_hash)) for name in _STAGE_TASK_NAMES)

    def _dispatch_indexing(self, snapshot: Snapshot) -> None:
        """Dispatch the first kind of work that is pending: new models, classic features, or maintenance."""
        plan = plan_indexing(snapshot)
        pending_hashes = list(islice(plan.indexable_models, _MAX_QUEUED_MODELS))
        self._dispatch_models(task_names.RENDER, pending_hashes, snapshot)
        if pending_hashes or self._broker.count_queued_messages("render"):
            return
        missing_classic_hashes = plan.missing_classic_hashes - self._tracker.get_classic_failures()
        if missing_classic_hashes:
            hashes_without_bags = sorted(missing_classic_hashes - list_hashes_with_bags(self._catalog.store))
            if hashes_without_bags:
                self._dispatch_models(task_names.COMPUTE_BAGS, hashes_without_bags[:_MAX_QUEUED_BAGS], snapshot)
                return
        self._dispatch_maintenance(snapshot, is_required=bool(missing_classic_hashes) or plan.needs_maintenance)

    def _dispatch_models(self, task_name: str, content_hashes: Sequence[str], snapshot: Snapshot) -> None:
        for content_hash in self._tracker.find_undispatched(content_hashes):
            job_id = get_latest_job_id(snapshot.records_by_hash[content_hash])
            # Send before marking, so that a crash in between duplicates the task instead of losing it.
            self._broker.send_task("render", task_name, content_hash=content_hash, job_id=job_id)
            self._tracker.mark_dispatched(content_hash)
            self._idle_timer.restart_interval()

    def _dispatch_maintenance(self, snapshot: Snapshot, is_required: bool) -> None:
        """Dispatch for a new version, when a collection is due, and after a delay while maintenance `is_required`."""
        if self._broker.is_leased(lease_names.MAINTENANCE):
            return
        if any(map(self._is_in_stage, snapshot.manifest.deleted_hashes)):
            return  # The stage would write its artifact after the collection.
        is_collection_due = snapshot.version != self._collected_version and self._collection_timer.fire_if_due()
        is_retry_due = is_required and self._maintenance_timer.fire_if_due()
        if is_collection_due or is_retry_due or snapshot.version != self._maintained_version:
            self._broker.send_task(
                "ranking", task_names.RUN_MAINTENANCE, scope="full" if is_collection_due else "required"
            )
            self._maintained_version = snapshot.version
        if is_collection_due:
            self._collected_version = snapshot.version

    def _dispatch_search_jobs(self) -> None:
        """Dispatch open search jobs round-robin, so that a stuck job blocks no other.

        Iterating over the open jobs also finalizes those that are complete, including uploads.
        """
        job_ids = [job.id for job in self._jobs.iterate_open_jobs() if job.kind == "search"]
        self._search_timers = {
            job_id: self._search_timers.get(job_id) or _IntervalTimer(_SEARCH_RETRY_SECONDS) for job_id in job_ids
        }
        idle_job_ids = [
            job_id for job_id in job_ids if not self._broker.is_leased(lease_names.get_search_lease_name(job_id))
        ]
        idle_job_ids.sort(key=lambda job_id: self._search_timers[job_id].start_time)
        running_count = len(job_ids) - len(idle_job_ids)
        for job_id in idle_job_ids[: max(_MAX_CONCURRENT_SEARCH_JOBS - running_count, 0)]:
            if self._search_timers[job_id].fire_if_due():
                self._broker.send_task("ranking", task_names.RUN_SEARCH_JOB, job_id=job_id)
