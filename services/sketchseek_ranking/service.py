"""The ranking service: publishes and compacts snapshots, schedules pending work, and runs search jobs."""

from functools import partial

from sketchseek import InputError, Library
from sketchseek.api.operations import Search
from sketchseek.api.requests import SearchRequest
from sketchseek.core.hashing import compute_short_hash
from sketchseek.core.results import Answer
from sketchseek.core.serialization import encode_json
from sketchseek_cluster import task_names
from sketchseek_cluster.broker import build_redis_key
from sketchseek_cluster.rpc import RpcBackend, WorkerLostError
from sketchseek_cluster.stages import MAX_ATTEMPTS
from sketchseek_cluster.worker import UNLIMITED_PREFETCH, Worker
from sketchseek_ranking.lease_names import get_search_lease_name
from sketchseek_ranking.publisher import Publisher
from sketchseek_ranking.scheduler import Scheduler

_ATTEMPT_COUNT_EXPIRY_SECONDS = 3600


def run_service(library: Library, host: str, port: int) -> None:
    worker = Worker("ranking", library)
    publisher = Publisher(worker)
    rpc_backend = RpcBackend(worker.broker, library.catalog.store)

    def execute_search(job_id: str, request: SearchRequest) -> Answer:
        """Fail a query that has crashed a worker `MAX_ATTEMPTS` times, so that the job continues."""
        try:
            return rpc_backend.execute(Search(request))
        except WorkerLostError as error:
            request_hash = compute_short_hash(encode_json(request), 16)
            attempt_count_key = build_redis_key("attempts", task_names.RUN_SEARCH_JOB, job_id, request_hash)
            if worker.broker.increment_counter(attempt_count_key, _ATTEMPT_COUNT_EXPIRY_SECONDS) >= MAX_ATTEMPTS:
                raise InputError(f"the query crashed the {request.worker_role} worker {MAX_ATTEMPTS} times") from error
            raise

    def run_search_job(job_id: str) -> None:
        with worker.broker.acquire_lease(get_search_lease_name(job_id)) as is_acquired:
            if is_acquired:
                library.jobs.run_search_job(job_id, partial(execute_search, job_id), worker.stop_event)

    worker.register_rpc_handler()
    worker.register_task(task_names.PUBLISH, publisher.add_to_batch, acks_late=False)
    worker.register_task(task_names.RUN_MAINTENANCE, publisher.run_maintenance, acks_late=False)
    worker.register_task(task_names.RUN_SEARCH_JOB, run_search_job, acks_late=False)
    worker.start_periodic_task(publisher.flush_batch, interval_seconds=0.05)
    worker.start_periodic_task(Scheduler(worker).run_while_leased, interval_seconds=1)
    worker.serve_tasks(host, port, UNLIMITED_PREFETCH)
